//! rocprofv3's options that hsaprof cannot follow. Each gets a warning or is refused, and none is silently ignored.

use super::switch::Switch;
use anyhow::{Result, bail};
use clap::{Arg, ArgAction, ArgMatches, Command};

#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Warn,
    Refuse,
}

/// What happens, why, and to which options. `=` marks one that takes values, and a letter after `/` is its short form.
const GROUPS: &[(Answer, &str, &str)] = &[
    (
        Answer::Warn,
        "hsaprof does not trace that layer. The GPU work that it issues is still recorded",
        "hip-graph-trace hip-event-trace rocdecode-trace
        rocjpeg-trace rocshmem-trace hipfile-trace hsa-image-trace hsa-finalizer-trace",
    ),
    (
        Answer::Warn,
        "of the driver's events, hsaprof traces only those of --page-migration-trace",
        "kfd-trace kfd-page-mapping-trace kfd-queue-trace kfd-dropped-events-trace",
    ),
    (
        Answer::Warn,
        "hsaprof streams the Perfetto file itself, with no buffer to fill, and always groups by queue",
        "perfetto-backend= perfetto-buffer-size= perfetto-buffer-fill-policy= perfetto-shmem-size-hint= group-by-queue",
    ),
    (
        Answer::Warn,
        "it sets up rocprofv3 itself",
        "log-level= output-config rocm-root= sdk-version= sdk-soversion= disable-signal-handlers process-sync
        minimum-output-data= mpi-world-rank-variable= mpi-world-size-variable=",
    ),
    (
        Answer::Refuse,
        "hsaprof counts whole launches, and replays none. Use rocprofv3 for that",
        "spm= spm-beta-enabled spm-sample-interval= spm-sample-interval-unit= replay-mode= kernel-replay-beta-enabled",
    ),
    (
        Answer::Refuse,
        "hsaprof does no PC sampling, but `hsaprof report samples` reads what this collects: rocprofv3 \
        --pc-sampling-beta-enabled --pc-sampling-method host_trap --pc-sampling-unit time --pc-sampling-interval 1000 \
        --kernel-trace --output-format csv -d samples -- ./app",
        "pc-sampling-beta-enabled pc-sampling-unit= pc-sampling-method= pc-sampling-interval=",
    ),
    (
        Answer::Refuse,
        "hsaprof does no thread tracing. Use rocprofv3 for that",
        "att advanced-thread-trace att-library-path= att-target-cu= att-simd-select= att-buffer-size=
        att-shader-engine-mask= att-gpu-index= att-perfcounters= att-perfcounter-ctrl= att-activity=
        att-consecutive-kernels= att-serialize-all att-no-intercept att-no-detail att-resource-mode=
        att-perfcounter-target-only",
    ),
    (Answer::Refuse, "`hsaprof doctor` checks a node and a program", "doctor"),
];

/// Each option of rocprofv3 that hsaprof lacks, and how hsaprof answers it.
fn options() -> impl Iterator<Item = (Arg, Answer, &'static str)> {
    let option = |written: &'static str| {
        let names = written.trim_end_matches('=');
        let (long, short) = names.split_once('/').unwrap_or((names, ""));
        let option = Arg::new(long)
            .long(long)
            .short(short.chars().next())
            .hide(true);
        if written.ends_with('=') {
            option.num_args(0..).action(ArgAction::Append)
        } else {
            option.switch()
        }
    };
    GROUPS.iter().flat_map(move |&(answer, reason, names)| {
        names
            .split_whitespace()
            .map(move |name| (option(name), answer, reason))
    })
}

/// The ones that were given.
pub struct Unsupported(Vec<(String, Answer)>);

impl Unsupported {
    /// The warnings to give, unless one is refused.
    pub fn check(&self) -> Result<Vec<&str>> {
        if let Some((message, _)) = self.0.iter().find(|(_, answer)| *answer == Answer::Refuse) {
            bail!("{message}");
        }
        Ok(self.0.iter().map(|(message, _)| message.as_str()).collect())
    }
}

impl clap::FromArgMatches for Unsupported {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = options().filter_map(|(option, answer, reason)| {
            let name = option.get_id().as_str();
            let is_given = matches.contains_id(name)
                && !matches!(matches.try_get_one::<bool>(name), Ok(Some(false)));
            let effect = if answer == Answer::Warn {
                "has no effect"
            } else {
                "is refused"
            };
            is_given.then(|| (format!("--{name} {effect}: {reason}"), answer))
        });
        Ok(Self(given.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}

impl clap::Args for Unsupported {
    fn augment_args(command: Command) -> Command {
        command.args(options().map(|(option, ..)| option))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
