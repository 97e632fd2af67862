//! `hsaprof completions` and `hsaprof man`

use super::streams::to_stdout;
use anyhow::Result;
use clap::Command;
use clap_mangen::{
    Man,
    roff::{Roff, roman},
};
use std::process::ExitCode;

fn print(text: &[u8]) -> Result<ExitCode> {
    to_stdout(text).map(|()| ExitCode::SUCCESS)
}

pub fn completions(mut command: Command, shell: clap_complete::Shell) -> Result<ExitCode> {
    let mut text = Vec::new();
    clap_complete::generate(shell, &mut command, "hsaprof", &mut text);
    print(&text)
}

/// Prints the man page, which has a section for each subcommand.
pub fn page(command: Command) -> Result<ExitCode> {
    let mut text = Vec::new();
    let man = Man::new(command.clone());
    man.render_title(&mut text)?;
    man.render_name_section(&mut text)?;
    for subcommand in command.get_subcommands() {
        let name = subcommand.get_name();
        let mut section = Roff::new();
        section.control("SH", [&*format!("hsaprof {name}")]);
        section
            .text([roman(
                subcommand.get_about().unwrap_or_default().to_string(),
            )])
            .control("PP", [])
            .control("nf", []);
        section
            .text([roman(
                subcommand.get_after_help().unwrap_or_default().to_string(),
            )])
            .control("fi", []);
        section.to_writer(&mut text)?;
        let mut options = Vec::new();
        Man::new(subcommand.clone().disable_help_flag(true))
            .render_options_section(&mut options)?;
        text.extend(
            String::from_utf8_lossy(&options)
                .replace("\n.SH ", "\n.SS ")
                .bytes(),
        );
    }
    print(&text)
}
