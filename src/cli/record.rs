//! `hsaprof record`

use super::{
    criteria::CriteriaArgs,
    fail_on::FailOn,
    output::OutputArgs,
    report::LayoutArgs,
    results::{self, Results},
    streams::{fail, say},
    switch::is_on,
    tracing::TracingArgs,
    unsupported::Unsupported,
};
use crate::{
    analysis::Summary,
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
use anyhow::{Result, bail, ensure};
use std::{
    ffi::OsString,
    fs,
    path::{self, Path, PathBuf},
    process::{Command, ExitCode, ExitStatus},
};

#[derive(clap::Args)]
pub struct Args {
    /// The program and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,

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
    output: OutputArgs,

    #[command(flatten)]
    tracing: TracingArgs,

    #[command(flatten)]
    unsupported: Unsupported,
}

/// Refuses or warns about what cannot be done, before anything is created.
fn plan(args: &mut Args, ranks: &Numbers) -> Result<Plan> {
    let mut warnings = args.unsupported.check()?;
    let mut plan = args.tracing.plan(!args.no_preload)?;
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
    plan.most_journal_bytes = args.max_size;
    plan.switches.set(Switches::CHECKS_DATA, args.check_data);
    plan.switches.set(Switches::SUMMARY_ONLY, args.summary_only);
    ensure!(
        !args.check_data || plan.layers.contains(Layers::TARGET),
        "--check-data needs OMPT's target events, which the options leave out. Add --ompt-trace target"
    );
    args.fail_on.check(&Process {
        setup: Setup {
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

pub fn run(mut args: Args) -> Result<ExitCode> {
    let ranks = args.tracing.ranks()?;
    let plan = plan(&mut args, &ranks)?;
    let criteria = args.criteria.read()?;
    let Some((program, arguments)) = args.command.split_first() else {
        bail!("there is no command to profile. Put it after two dashes: hsaprof -- ./app");
    };
    let name = OutputName::new(
        args.output.output_directory.as_deref(),
        args.output.output_file.as_deref(),
    )?
    .for_each_rank();
    // Making one among the results shows that they can be written.
    let mut journals = journals::new_folder(&name.common_folder(), "-d")?;
    if let Some(parent) = &args.journal_dir {
        _ = fs::remove_dir(&journals);
        journals = journals::new_folder(parent, "--journal-dir")?;
    }
    let outpost = outpost(&args, &name);
    let mut command = Command::new(program);
    command.args(arguments);
    let settings = environment::AgentSetup {
        journals: &path::absolute(&journals)?,
        plan: &plan,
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
    let finished = status.as_ref().map_or(Ok(None), |ending| {
        let results = Results {
            output: &args.output,
            name: &name,
            layout: args.layout.layout(),
            criteria: &criteria,
            ranks: &ranks,
            summary_only: args.summary_only,
        };
        finish(&args, &results, &journals, folds, *ending)
    });
    // Removing the folder fails, as it should, while a journal is left in it.
    _ = fs::remove_dir(&journals);

    let (_, status) = status?;
    let verdict = match finished {
        Ok(Some(summary)) => args.fail_on.fails(&summary),
        Ok(None)
            if args.fail_on.is_set()
                && job::rank()
                    .is_none_or(|rank| ranks.is_empty() || ranks.contains(rank.index)) =>
        {
            say("failing, since --fail-on has no trace to judge");
            Ok(true)
        }
        Ok(None) => Ok(false),
        Err(error) => {
            let code = fail(&error);
            say(describe_what_is_kept(&journals, args.summary_only));
            return Ok(if status.success() {
                code
            } else {
                child::end_like(status)
            });
        }
    };
    let code = verdict.map_or_else(
        |error| fail(&error),
        |fails| ExitCode::from(u8::from(fails)),
    );
    Ok(if status.success() {
        code
    } else {
        child::end_like(status)
    })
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
