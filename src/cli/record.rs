//! `hsaprof record`

use super::{fail, say, to_stderr};
use crate::{
    launch::{child, environment, output_name::OutputName},
    pipeline,
    render::text,
    trace::from_journal::JournalTrace,
};
use anyhow::{Context, Result, bail};
use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::{self, Path, PathBuf},
    process::{Command, ExitCode},
};

#[derive(clap::Args)]
pub struct Args {
    /// The folder for results [default: the current one]
    #[arg(short = 'd', long, value_name = "DIR")]
    output_directory: Option<String>,

    /// Write DIR/NAME_results.db [default: %hostname%/%pid%]
    ///
    /// NAME and DIR expand %hostname%, %pid%, %ppid%, %job%, %rank%, %nid%, %size%, %tag%, %cwd%, %launch_date% and
    /// %launch_time%, the same in braces, %h, %p, %j, %r, %s, %env{VARIABLE}% and %q{VARIABLE}.
    #[arg(short = 'o', long, value_name = "NAME")]
    output_file: Option<String>,

    /// The most rows in each table of the summary; 0 shows all
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,

    /// Do not use LD_PRELOAD. Lines then come from OMPT and kernel symbols, and variables have no names
    #[arg(long)]
    no_preload: bool,

    /// The program and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Some((program, arguments)) = args.command.split_first() else {
        bail!("there is no command to profile. Put it after two dashes: hsaprof -- ./app");
    };
    let name = OutputName::new(args.output_directory.as_deref(), args.output_file.as_deref())?;
    let journals = journal_folder(&name.common_folder())?;
    let mut command = Command::new(program);
    command.args(arguments);
    let settings = environment::Settings { journals: &path::absolute(&journals)?, preload: !args.no_preload };
    let status = environment::prepare(&mut command, &settings).and_then(|()| child::run(command));
    let finished = if status.is_ok() { finish(&args, &name, &journals) } else { Ok(()) };
    // This fails, as it should, while a journal is left.
    _ = fs::remove_dir(&journals);

    let status = status?;
    if let Err(error) = finished {
        let code = fail(&error);
        say(format_args!("nothing is lost: `hsaprof report {}` reads the journal", journals.display()));
        if status.success() {
            return Ok(code);
        }
    }
    Ok(child::end_like(status))
}

fn journal_folder(parent: &Path) -> Result<PathBuf> {
    let create = || {
        fs::create_dir_all(parent)?;
        let folder = tempfile::Builder::new().prefix("hsaprof-journal-").tempdir_in(parent)?.keep();
        std::io::Result::Ok(parent.join(folder.file_name().unwrap_or_default()))
    };
    create().with_context(|| format!("cannot write to the folder {} (choose another with -d)", parent.display()))
}

/// Prints the summary, and turns the journals into databases.
fn finish(args: &Args, name: &OutputName, folder: &Path) -> Result<()> {
    let mut journals = Vec::new();
    pipeline::find_files(folder, &pipeline::is_journal, &mut journals)?;
    if journals.is_empty() {
        let program = args.command[0].display();
        say(format_args!("nothing was recorded: {program} used neither HSA nor an OpenMP runtime that takes tools."));
        say("if it does, check that it is linked dynamically, and that no script or container clears its environment.");
        return Ok(());
    }
    to_stderr(&format!("\n{}\n", text::render(&pipeline::summarize(&journals)?, args.top)));

    // Processes whose names come out the same share a database.
    let mut groups = BTreeMap::<String, Vec<PathBuf>>::new();
    for journal in journals {
        let trace = JournalTrace::open(&journal)?;
        if trace.is_live() {
            say(format_args!(
                "process {} is still running, and keeps its journal {}",
                trace.catalogue().process.pid,
                journal.display()
            ));
        } else {
            groups.entry(name.for_process(&trace.catalogue().process)).or_default().push(journal);
        }
    }
    for (name, journals) in groups {
        say(format_args!("wrote {}", pipeline::write_database(&journals, &name)?.display()));
        for journal in journals {
            fs::remove_file(&journal).with_context(|| format!("cannot remove {}", journal.display()))?;
        }
    }
    Ok(())
}
