//! The options of `hsaprof record`, and one run of its command.

use super::{
    counters::CounterArgs,
    criteria::CriteriaArgs,
    fail_on::FailOn,
    output::OutputArgs,
    report::LayoutArgs,
    results::{self, Results},
    streams::{fail, say},
    switch::{Switch, is_on},
    targets::Targets,
    tracing::TracingArgs,
    unsupported::Unsupported,
    windows::{self, UNTIL_INTERRUPTED, WindowOptions},
};
use crate::{
    analysis::{Summary, acceptance::Criteria},
    formats::from_journal::JournalTrace,
    launch::{
        child, environment, journals, kokkos,
        nodes::{self, Outpost},
        output_name::OutputName,
    },
    model::{Process, Setup},
    pipeline::{inputs, live::Folds},
    sys::{
        control::{Layers, Plan, Switches},
        job,
        numbers::Numbers,
    },
};
use anyhow::{Context, Result, anyhow, ensure};
use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs,
    path::{self, Path, PathBuf},
    process::{Command, ExitCode, ExitStatus},
    time::Duration,
};

#[derive(clap::Args)]
pub struct Args {
    /// The program and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,

    #[command(flatten)]
    layout: LayoutArgs,
    /// Hash what OpenMP copies, to find data that is sent again unchanged
    #[arg(long, conflicts_with = "no_preload")]
    check_data: bool,

    /// Keep the summary and no events. Disk and memory then stay flat, however long the command runs
    #[arg(long, conflicts_with_all = ["output_format", "paused", "max_size"])]
    summary_only: bool,

    /// Keep the journals in this folder while the command runs, as on a local disk [default: with the results]
    #[arg(long, value_name = "DIR")]
    journal_dir: Option<PathBuf>,

    /// Stop recording a process when its journal reaches this size, such as 2GiB
    #[arg(long, value_name = "SIZE", value_parser = journal_size)]
    max_size: Option<u64>,

    #[command(flatten)]
    criteria: CriteriaArgs,
    #[command(flatten)]
    fail_on: FailOn,

    /// Do not use LD_PRELOAD. Lines then come from OMPT and kernel symbols, and there are no variables or markers
    #[arg(long)]
    no_preload: bool,

    /// Libraries to put first in the command's LD_PRELOAD
    #[arg(long, num_args = 0.., env = "ROCPROF_PRELOAD", value_name = "LIBRARY")]
    preload: Vec<OsString>,

    #[command(flatten)]
    pub attaching: AttachingArgs,

    #[command(flatten)]
    output: OutputArgs,

    #[command(flatten)]
    tracing: TracingArgs,

    #[command(flatten)]
    pub counters: CounterArgs,

    #[command(flatten)]
    unsupported: Unsupported,
}

/// rocprofv3's way to ask for what `hsaprof attach` does.
#[derive(clap::Args)]
#[command(next_help_heading = "Attaching, as with rocprofv3 (see also `hsaprof attach`)")]
pub struct AttachingArgs {
    /// Record this running process, in place of a command
    #[arg(
        short = 'p',
        long = "attach",
        visible_alias = "pid",
        value_name = "PID"
    )]
    #[arg(conflicts_with_all = ["command", "check_data", "summary_only", "journal_dir", "no_preload"])]
    pub pid: Option<u32>,
    /// How long to record it [default: until Ctrl-C]
    #[arg(long, value_name = "MSEC", requires = "pid", value_parser = clap::value_parser!(u64).range(1..1 << 39))]
    attach_duration_msec: Option<u64>,
    /// Whether its descendants are recorded too [default: true]
    #[arg(long, switch(), requires = "pid")]
    attach_children: Option<bool>,
    /// hsaprof always writes its files before it ends.
    #[arg(long = "attach-sync-output", switch(), hide = true)]
    _attach_sync_output: Option<bool>,
}

/// Refuses or warns about what cannot be done, before anything is created.
fn plan(args: &mut Args, ranks: &Numbers) -> Result<Plan> {
    let mut warnings = args.unsupported.check()?;
    let counter_warnings = args.counters.warnings();
    warnings.extend(counter_warnings.iter().map(String::as_str));
    let mut plan = match args.attaching.pid {
        Some(_) => args.tracing.late_plan()?,
        None => args.tracing.plan(!args.no_preload)?,
    };
    let wants_counters = args.counters.wanted().is_some() || args.counters.input.is_some();
    ensure!(
        !(wants_counters && plan.is_late()),
        "counters work only from a program's start. Leave them out, or start the program under hsaprof"
    );
    ensure!(
        !(wants_counters && plan.reads_live_queues()),
        "counters need intercepted queues, so leave out --no-intercept"
    );
    ensure!(
        !(args.no_preload && (args.tracing.needs_preload() || is_on(args.output.kernel_rename))),
        "ROCTx is seen only through the preload, so leave out --no-preload"
    );
    args.output.check()?;
    if is_on(args.tracing.kokkos_trace) {
        args.output.kernel_rename.get_or_insert(true);
    }
    if is_on(args.output.kernel_rename) {
        plan.layers |= Layers::MARKERS;
    }
    plan.counting = args
        .counters
        .plan(is_on(args.output.mangled_kernels))?
        .map(Box::new);
    let mut counters = BTreeSet::new();
    if let Some(counting) = &plan.counting {
        plan.layers |= Layers::KERNELS;
        let outputs = counting
            .selections
            .values()
            .flat_map(|selection| &selection.outputs);
        counters.extend(outputs.map(|output| output.name.clone()));
    }
    plan.most_journal_bytes = args.max_size;
    plan.switches.set(Switches::CHECKS_DATA, args.check_data);
    plan.switches.set(Switches::SUMMARY_ONLY, args.summary_only);
    ensure!(
        !args.check_data || plan.layers.contains(Layers::TARGET),
        "--check-data needs OMPT's target events, which the options leave out. Add --ompt-trace target"
    );
    args.fail_on.check(&Process {
        setup: Setup {
            counters,
            samples_cpu: plan.sampling_ns > 0,
            ..Setup::of_plan(plan.layers, plan.switches)
        },
        ..Process::default()
    })?;
    args.fail_on.check_job(job::rank().is_none(), true)?;
    warnings.extend(
        args.tracing
            .warnings(!args.no_preload)
            .map(|warning| -> &str { warning }),
    );
    for warning in warnings.iter().filter(|_| results::has_the_word(ranks)) {
        say(format_args!("warning: {warning}"));
    }
    Ok(plan)
}

/// A run of the command that has been checked, and can begin.
pub struct Recording {
    pub args: Args,
    pub plan: Plan,
    ranks: Numbers,
    criteria: Criteria,
    name: OutputName,
}

/// How one run of the command ended.
pub struct Ending {
    pub status: ExitStatus,
    /// `Ok(None)` if no process left a journal. An error has been shown already, and leaves its exit code.
    pub summary: Result<Option<Summary>, ExitCode>,
}

impl Recording {
    pub fn new(mut args: Args) -> Result<Self> {
        let ranks = args.tracing.ranks()?;
        let plan = plan(&mut args, &ranks)?;
        let criteria = args.criteria.read()?;
        ensure!(
            !args.command.is_empty() || plan.is_late(),
            "there is no command to profile. Put it after two dashes: hsaprof -- ./app"
        );
        let name = OutputName::new(
            args.output.output_directory.as_deref(),
            args.output.output_file.as_deref(),
        )?
        .for_each_rank();
        Ok(Self {
            args,
            plan,
            ranks,
            criteria,
            name,
        })
    }

    pub fn has_the_word(&self) -> bool {
        results::has_the_word(&self.ranks)
    }

    fn results<'a>(&'a self, name: &'a OutputName, is_one_of_passes: bool) -> Results<'a> {
        Results {
            output: &self.args.output,
            name,
            layout: self.args.layout.layout(),
            criteria: &self.criteria,
            ranks: &self.ranks,
            summary_only: self.args.summary_only,
            is_one_of_passes,
        }
    }

    pub fn print(&self, summary: &Summary) {
        self.results(&self.name, false).print(summary);
    }

    /// Runs the command, and writes its results, into `subfolder` if there is one.
    pub fn run(&self, subfolder: Option<&str>, is_one_of_passes: bool) -> Result<Ending> {
        let args = &self.args;
        let name = self
            .name
            .within(args.output.output_directory.as_deref(), subfolder);
        // Making one among the results shows that they can be written.
        let mut journals = journals::new_folder(&name.common_folder(), "-d")?;
        if let Some(parent) = &args.journal_dir {
            _ = fs::remove_dir(&journals);
            journals = journals::new_folder(parent, "--journal-dir")?;
        }
        let outpost = outpost(args, &name);
        let mut command = Command::new(&args.command[0]);
        command.args(&args.command[1..]);
        let settings = environment::AgentSetup {
            journals: &path::absolute(&journals)?,
            plan: &self.plan,
            preloads: &args.preload,
            tool_variables: if is_on(args.tracing.kokkos_trace) {
                kokkos::variables(&args.command)
            } else {
                &[]
            },
            outpost: outpost.as_ref(),
        };
        let mut folds = Folds::new(&journals, args.output.view());
        let status = environment::prepare(&mut command, &settings).and_then(|()| {
            child::run(
                command,
                args.summary_only.then_some(&mut || folds.advance()),
            )
        });
        let results = self.results(&name, is_one_of_passes);
        let finished = status.as_ref().map_or(Ok(None), |ending| {
            finish(args, &results, &journals, folds, *ending)
        });
        // Removing the folder fails, as it should, while a journal is left in it.
        _ = fs::remove_dir(&journals);

        let (_, status) = status?;
        let summary = finished.map_err(|error| {
            let code = fail(&error);
            say(describe_what_is_kept(&journals, args.summary_only));
            code
        });
        Ok(Ending { status, summary })
    }

    /// Records a window of a running process, and writes its results.
    pub fn attach(&self, pid: u32) -> Result<Ending> {
        let attaching = &self.args.attaching;
        let mut targets = Targets::default();
        targets.add_process(pid, attaching.attach_children != Some(false))?;
        ensure!(
            targets.listeners()?.is_empty(),
            "hsaprof has started process {pid} with --paused. Use `hsaprof attach {pid}`"
        );
        let folder = self.name.common_folder();
        let options = WindowOptions {
            plan: &self.plan,
            duration: attaching
                .attach_duration_msec
                .map_or(UNTIL_INTERRUPTED, Duration::from_millis),
            results: Some(&folder),
            is_quiet: false,
        };
        let recorded = windows::record(Vec::new(), &targets.unprepared, &options)?;
        recorded.notes.iter().for_each(say);
        let journals = recorded.late_journals.clone();
        let folds = Folds::new(&folder, self.args.output.view());
        let written = self.results(&self.name, false).write(journals, folds);
        let summary = written.with_context(|| {
            format!(
                "the window is kept in {}",
                recorded.late_journals[0].display()
            )
        })?;
        Ok(Ending {
            status: ExitStatus::default(),
            summary: Ok(Some(summary)),
        })
    }

    /// The command's own failure comes before hsaprof's, and that before `--fail-on`'s.
    pub fn exit_code(&self, ending: Ending) -> ExitCode {
        let fail_on = &self.args.fail_on;
        let keeps_events =
            job::rank().is_none_or(|rank| self.ranks.is_empty() || self.ranks.contains(rank.index));
        let code = match ending.summary {
            // One rank may lack a range that others have.
            Ok(Some(summary))
                if job::rank().is_none() && summary.lack_of_recorded_range().is_some() =>
            {
                fail(&anyhow!("--range matched no range of the run"))
            }
            Ok(Some(summary)) => fail_on
                .fails(&summary)
                .map_or_else(|error| fail(&error), |fails| u8::from(fails).into()),
            Ok(None) if fail_on.is_set() && keeps_events => {
                say("failing, since --fail-on has no trace to judge");
                ExitCode::FAILURE
            }
            Ok(None) => ExitCode::SUCCESS,
            Err(code) => code,
        };
        if ending.status.success() {
            code
        } else {
            child::end_like(ending.status)
        }
    }
}

/// What is left of the run when its files could not be written.
fn describe_what_is_kept(folder: &Path, is_summary_only: bool) -> String {
    let journals = inputs::files_under(folder).unwrap_or_default();
    let folder = folder.display();
    let wholeness: Vec<_> = journals
        .iter()
        .map(|journal| JournalTrace::is_whole(journal))
        .collect();
    let kept = if wholeness.iter().all(Option::is_none) {
        return format!("the run is lost, since no journal in {folder} can be read");
    } else if wholeness.iter().all(|is_whole| *is_whole == Some(true)) {
        "what was recorded is kept"
    } else if is_summary_only {
        "only the end of the run is kept"
    } else {
        "the journal has only a part of the run, which is kept"
    };
    format!("{kept}: `hsaprof report` and `hsaprof convert` read the journal in {folder}")
}

fn journal_size(text: &str) -> Result<u64, String> {
    let bytes = text.parse::<bytesize::ByteSize>()?.as_u64();
    if bytes < 1 << 20 {
        Err("it must be 1 MiB or more, as in 500MB or 2GiB".into())
    } else {
        Ok(bytes)
    }
}

/// Sets up what other nodes need. If that fails, a job still works on this node, and the report names the ranks that
/// are missing.
fn outpost(args: &Args, name: &OutputName) -> Option<Outpost> {
    let outpost = nodes::may_spread(&args.command).then(|| Outpost::new(&name.common_folder()))?;
    if args.journal_dir.is_some() {
        say(
            "warning: ranks on other nodes are recorded only if they see --journal-dir. For local disks, run one hsaprof for each rank",
        );
    }
    let warn = |error: &anyhow::Error| {
        say(format_args!(
            "warning: ranks on other nodes will not be recorded, since the agent cannot be loaded from the output folder: {error}"
        ))
    };
    outpost.inspect_err(warn).ok()
}

/// Turns the journals into the summary and the files. `None` if no process left a journal.
fn finish(
    args: &Args,
    results: &Results,
    folder: &Path,
    folds: Folds,
    (pid, status): (u32, ExitStatus),
) -> Result<Option<Summary>> {
    let journals = inputs::files_under(folder)?;
    journals::note_termination(&journals, pid, status);
    if !journals.is_empty() {
        return results.write(journals, folds).map(Some);
    }
    if results::has_the_word(results.ranks) {
        let program = args.command[0].display();
        say(format_args!(
            "nothing was recorded: {program} used neither HSA nor an OpenMP runtime with OMPT (GCC's libgomp has none). --cpu-sampling shows any program's hotspots."
        ));
        say(
            "if it does, check that it is linked dynamically, and that no script or container clears its environment.",
        );
    }
    Ok(None)
}
