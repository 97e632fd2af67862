//! `hsaprof record`

use super::{
    fail, fail_on::FailOn, output::OutputArgs, say, switch::is_on, to_stderr, tracing::TracingArgs,
    unsupported::Unsupported,
};
use crate::{
    analysis::Summary,
    launch::{child, environment, output_name::OutputName},
    pipeline::{
        self,
        inputs::{self, Input},
    },
    render::text,
    sys::control::{Layers, Plan, Switches},
    trace::{Process, Setup, from_journal::JournalTrace},
};
use anyhow::{Context, Result, bail, ensure};
use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::{self, Path, PathBuf},
    process::{Command, ExitCode},
};

#[derive(clap::Args)]
pub struct Args {
    /// The program and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,

    /// The most rows in each table of the summary; 0 shows all, and every finding
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,

    /// Hash what OpenMP copies, to find data that is sent again unchanged
    #[arg(long, conflicts_with = "no_preload")]
    check_data: bool,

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
fn plan(args: &mut Args) -> Result<Plan> {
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
    plan.switches.set(Switches::CHECKS_DATA, args.check_data);
    ensure!(
        !args.check_data || plan.layers.contains(Layers::TARGET),
        "--check-data needs OMPT's target events, which the options leave out. Add --ompt-trace target"
    );
    args.fail_on.check(&Process { setup: Setup::of_plan(plan.layers, plan.switches), ..Process::default() })?;
    warnings.extend(args.tracing.warnings(!args.no_preload).map(|warning| -> &str { warning }));
    warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    Ok(plan)
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let plan = plan(&mut args)?;
    let Some((program, arguments)) = args.command.split_first() else {
        bail!("there is no command to profile. Put it after two dashes: hsaprof -- ./app");
    };
    let name =
        OutputName::new(args.output.output_directory.as_deref(), args.output.output_file.as_deref())?.for_each_rank();
    let journals = journal_folder(&name.common_folder())?;
    let mut command = Command::new(program);
    command.args(arguments);
    let settings =
        environment::Settings { journals: &path::absolute(&journals)?, plan: &plan, preloads: &args.preload };
    let status = environment::prepare(&mut command, &settings).and_then(|()| child::run(command));
    let finished = if status.is_ok() { finish(&args, &plan, &name, &journals) } else { Ok(None) };
    // This fails, as it should, while a journal is left.
    _ = fs::remove_dir(&journals);

    let status = status?;
    let verdict = match finished {
        Ok(Some(summary)) => args.fail_on.fails(&summary),
        Ok(None) if args.fail_on.is_set() && plan.records_this_rank() => {
            say("failing, since --fail-on has no trace to judge");
            Ok(true)
        }
        Ok(None) => Ok(false),
        Err(error) => {
            let code = fail(&error);
            say(format_args!(
                "nothing is lost: `hsaprof report` and `hsaprof convert` read the journal in {}",
                journals.display()
            ));
            return Ok(if status.success() { code } else { child::end_like(status) });
        }
    };
    let code = verdict.map_or_else(|error| fail(&error), |fails| ExitCode::from(u8::from(fails)));
    Ok(if status.success() { code } else { child::end_like(status) })
}

fn journal_folder(parent: &Path) -> Result<PathBuf> {
    let create = || {
        fs::create_dir_all(parent)?;
        let folder = tempfile::Builder::new().prefix("hsaprof-journal-").tempdir_in(parent)?.keep();
        std::io::Result::Ok(parent.join(folder.file_name().unwrap_or_default()))
    };
    create().with_context(|| format!("cannot write to the folder {} (choose another with -d)", parent.display()))
}

/// Prints the summary, and turns the journals into the files that were asked for.
fn finish(args: &Args, plan: &Plan, name: &OutputName, folder: &Path) -> Result<Option<Summary>> {
    let journals: Vec<_> = inputs::files_under(folder)?.into_iter().map(|journal| Input(vec![journal])).collect();
    if journals.is_empty() {
        if plan.records_this_rank() {
            let program = args.command[0].display();
            say(format_args!(
                "nothing was recorded: {program} used neither HSA nor an OpenMP runtime with OMPT (GCC's libgomp has none)."
            ));
            say(
                "if it does, check that it is linked dynamically, and that no script or container clears its environment.",
            );
        }
        return Ok(None);
    }
    let summary = pipeline::summarize(&journals, &args.output.view())?;
    to_stderr(&format!("\n{}\n", text::render(&summary, args.top)));

    // Processes whose names come out the same share their files.
    let mut groups = BTreeMap::<String, Vec<Input>>::new();
    for journal in journals {
        let trace = JournalTrace::open(&journal.0[0])?;
        let process = &trace.catalogue().process;
        if trace.is_live() {
            say(format_args!(
                "process {} is still running, and keeps its journal {}",
                process.pid,
                journal.0[0].display()
            ));
        } else {
            groups.entry(name.for_process(process)).or_default().push(journal);
        }
    }
    for (name, journals) in groups {
        args.output.write(&journals, &name)?;
        for journal in journals.iter().flat_map(|journal| &journal.0) {
            fs::remove_file(journal).with_context(|| format!("cannot remove {}", journal.display()))?;
        }
    }
    Ok(Some(summary))
}
