//! `hsaprof accept`

use super::{history::chosen_cases, judging::RuleArgs, streams::say};
use crate::{
    formats::{
        draft,
        new_level::{self, NewLevel},
    },
    pipeline::history::{self, History},
    units,
};
use anyhow::{Context, Result};
use std::{path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
pub struct Args {
    /// The folder that `bench --history` adds to
    #[arg(value_name = "HISTORY")]
    folder: PathBuf,
    /// The case to accept [default: each that fails]
    #[arg(long, value_name = "CASE")]
    name: Option<String>,
    /// Why the new level is right
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    reason: String,
    #[command(
        flatten,
        next_help_heading = "For results that were not judged with --until-accepted"
    )]
    rule_args: RuleArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let history = History::open(&args.folder)?;
    let mut has_accepted = false;
    for case in chosen_cases(&history, &args.folder, args.name.as_deref())? {
        let held = case.sift(args.rule_args.rules(true))?.held;
        let Some((first, last)) = held.first().zip(held.last()) else {
            continue;
        };
        let [first_created, last_created] = [first, last].map(|result| {
            result.about.created.clone().with_context(|| {
                format!("{} does not say when it was created", result.path.display())
            })
        });
        let level = NewLevel::new(
            first.about.name.clone(),
            [first_created?, last_created?],
            args.reason.clone(),
        );
        let path = history::new_file(&args.folder, jiff::Timestamp::now(), new_level::ENDING);
        draft::write(&path, level.text())?;
        let results = units::counted(held.len() as u64, "result");
        say(format_args!(
            "accepted the last {results} of {:?} as its new level, in {}",
            case.title(),
            path.display()
        ));
        has_accepted = true;
    }
    if !has_accepted {
        say("there is nothing to accept, since no latest result has failed");
    }
    Ok(ExitCode::SUCCESS)
}
