//! `hsaprof convert`

use super::{
    output::{self, OutputArgs},
    part::{PartArgs, RangeArgs},
    streams::say,
};
use crate::{
    analysis::survey::Start,
    formats::{Format, draft::folder_of},
    launch::output_name::OutputName,
    model::{Catalogue, Event, Excerpt, Process, Sink},
    pipeline::{
        View,
        inputs::{self, Input},
        parts, repeats,
    },
    report::notes,
    sys::numbers::Numbers,
    units,
};
use anyhow::{Result, ensure};
use std::{
    ffi::OsString,
    fs,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    process::ExitCode,
};

#[derive(clap::Args)]
pub struct Args {
    /// Databases, journals, JSON or CSV traces, or folders of them. All go into one set of files
    #[arg(short, long, required = true, num_args = 1.., value_name = "PATH")]
    input: Vec<PathBuf>,

    /// Only these ranks, such as 0-3,8
    #[arg(long, value_name = "RANKS")]
    ranks: Option<Numbers>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    range: RangeArgs,
    #[command(flatten)]
    part: PartArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.output.check()?;
    let choice = args.part.choice(args.range.range.clone())?;
    let (mut inputs, summaries) = inputs::find_events(&args.input)?;
    if summaries > 0 && args.ranks.is_none() {
        say(format_args!(
            "note: leaving out {} with no events, but a summary or PC samples",
            units::counted(summaries as u64, "file")
        ));
    }
    let name = OutputName::new(
        args.output.output_directory.as_deref(),
        Some(
            &args
                .output
                .output_file
                .clone()
                .unwrap_or_else(|| default_name(&inputs)),
        ),
    )?;
    let mut first = FirstProcess(None);
    if name.depends_on_process() {
        inputs[0].open()?.replay(&mut first)?;
    }
    let name = name.for_process(&first.0.unwrap_or_default());
    for file in inputs.iter().flat_map(|input| &input.0) {
        ensure!(
            !would_replace(file, &name, &args.output.formats()),
            "{} is an input, and would be overwritten. Choose another name with -o or -d",
            file.display()
        );
    }
    if repeats::remove(&mut inputs)? {
        say(format_args!("note: {}", repeats::NOTE));
    }
    let mut view = View {
        excerpt: Excerpt {
            ranks: args.ranks.clone(),
            ..Excerpt::default()
        },
        ..args.output.view()
    };
    parts::choose(&mut view, &inputs, &choice, Start::OfFirstProcess)?;
    let (summary, written) = args.output.write(&inputs, &name, &view, None)?;
    output::announce(&written);
    if let Some(part) = notes::part(&summary) {
        say(format_args!("note: the files have only {part}"));
    }
    for note in notes::remarks(&summary) {
        say(format_args!("note: {note}"));
    }
    if let Some(asked) = args
        .ranks
        .filter(|asked| asked.count() > summary.ranks().count())
    {
        say(format_args!(
            "note: of the ranks {asked}, there are events only of {}",
            summary.ranks()
        ));
    }
    Ok(ExitCode::SUCCESS)
}

fn default_name(inputs: &[Input]) -> OsString {
    let [Input(files)] = inputs else {
        return "merged".into();
    };
    let name = inputs::run_of(&files[0]).map_or(files[0].file_stem(), Path::file_name);
    // An input's name has no placeholders.
    let plain = |byte: &u8| if b"%{".contains(byte) { b'_' } else { *byte };
    OsString::from_vec(
        name.unwrap_or_default()
            .as_bytes()
            .iter()
            .map(plain)
            .collect(),
    )
}

fn would_replace(input: &Path, name: &Path, formats: &[Format]) -> bool {
    let resolved = |name: &Path| {
        Some(
            fs::canonicalize(folder_of(name))
                .ok()?
                .join(name.file_name()?),
        )
    };
    let Ok(input) = fs::canonicalize(input) else {
        return false;
    };
    let format = match input.extension().and_then(|extension| extension.to_str()) {
        Some("db") => Format::Rocpd,
        Some("json") => Format::Json,
        _ => Format::Csv,
    };
    formats.contains(&format)
        && inputs::run_of(&input).is_some_and(|run| resolved(name).is_some_and(|name| name == run))
}

/// The process that gives placeholders their values.
struct FirstProcess(Option<Process>);

impl Sink for FirstProcess {
    fn event(&mut self, _: &Catalogue, _: &Event) -> Result<()> {
        Ok(())
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        self.0.get_or_insert_with(|| catalogue.process.clone());
        Ok(())
    }
}
