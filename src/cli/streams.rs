//! What the subcommands write to stdout, to stderr, or to the file that the user names.

use crate::{formats::draft, report::plain_text::printable};
use anyhow::Context;
use std::{
    fmt::Display,
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

/// Reports an error, and returns the exit status for it.
pub fn fail(error: &anyhow::Error) -> ExitCode {
    say(format_args!("error: {error:#}"));
    ExitCode::from(2)
}

pub fn say(message: impl Display) {
    to_stderr(&format!("hsaprof: {}\n", printable(&message.to_string())));
}

/// Writes a text in one piece, so that ranks that share a log do not mix their lines. A closed stderr is no reason to
/// stop.
pub fn to_stderr(text: &str) {
    _ = std::io::stderr().write_all(text.as_bytes());
}

/// A reader that has seen enough and closed the pipe is no error.
pub fn to_stdout(text: &(impl AsRef<[u8]> + ?Sized)) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

pub fn write_report(
    output: Option<&Path>,
    text: &(impl AsRef<[u8]> + ?Sized),
) -> anyhow::Result<()> {
    output.map_or_else(
        || to_stdout(text),
        |path| draft::write(path, text).map(drop),
    )
}

/// Refuses to write a report over a file that it is made from.
pub fn spare_inputs<'a>(
    output: Option<&Path>,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> anyhow::Result<()> {
    let Some(output) = output else { return Ok(()) };
    let real = output.canonicalize().ok();
    let is_input = inputs
        .into_iter()
        .any(|input| input == output || (real.is_some() && input.canonicalize().ok() == real));
    anyhow::ensure!(
        !is_input,
        "{} is an input, and would be overwritten. Choose another file with -o",
        output.display()
    );
    Ok(())
}
