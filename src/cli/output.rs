//! The options that say which files are written, and how things are named in them. `record` and `convert` share them.

use super::{
    streams::{say, to_stderr, to_stdout},
    switch::{Switch, is_on, one_of},
};
use crate::{
    analysis::{Summary, statistics::Statistics},
    formats::{
        Format, csv, draft,
        otf2::Otf2Writer,
        run_name::{with_ending, without_ending},
    },
    model::{AgentIndex, KernelStyle, Named, Naming},
    pipeline::{self, View, inputs::Input},
    report::statistics::{self, TimeUnit},
};
use anyhow::Result;
use regex::Regex;
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// The folder for results [default: the current one]
    #[arg(short = 'd', long, env = "ROCPROF_OUTPUT_PATH", value_name = "DIR")]
    pub output_directory: Option<OsString>,
    /// Write DIR/NAME_results.db and the like [default: %hostname%/%pid%, or for convert the input's NAME]
    ///
    /// NAME and DIR expand %hostname%, %pid%, %ppid%, %job%, %rank%, %nid%, %size%, %tag%, %cwd%, %launch_date% and
    /// %launch_time%, the same in braces, %h, %p, %j, %r, %s, %env{VARIABLE}% and %q{VARIABLE}.
    #[arg(
        short = 'o',
        long,
        env = "ROCPROF_OUTPUT_FILE_NAME",
        value_name = "NAME"
    )]
    pub output_file: Option<OsString>,
    /// One or more formats
    #[arg(short = 'f', long, num_args = 1.., value_delimiter = ',', ignore_case = true, value_parser = one_of::<Format>())]
    #[arg(
        env = "ROCPROF_OUTPUT_FORMAT",
        default_value = "rocpd",
        value_name = "FORMAT"
    )]
    output_format: Vec<Format>,

    /// Leave the program's text out of an HTML page
    #[arg(long)]
    no_source: bool,

    /// Leave kernels' names mangled
    #[arg(short = 'M', long, switch())]
    pub mangled_kernels: Option<bool>,
    /// Cut kernels' names down to the bare function
    #[arg(short = 'T', long, switch())]
    truncate_kernels: Option<bool>,
    /// Name each kernel after the marker range around its launch
    #[arg(long, switch())]
    pub kernel_rename: Option<bool>,
    /// How agents are numbered
    #[arg(short = 'A', long, value_parser = one_of::<AgentIndex>(), default_value = "relative", value_name = "KIND")]
    agent_index: AgentIndex,

    /// Write each domain's statistics to NAME_<domain>_stats.csv
    #[arg(long, switch())]
    stats: Option<bool>,
    /// Print rocprofv3's table of all domains
    #[arg(short = 'S', long, switch())]
    summary: Option<bool>,
    /// Print one such table for each domain
    #[arg(short = 'D', long, switch())]
    summary_per_domain: Option<bool>,
    /// Print one for the domains that each expression matches
    #[arg(long, num_args = 1.., value_name = "REGEX")]
    summary_groups: Vec<Regex>,
    /// Where those tables go: stderr (the default), stdout, or NAME_FILE.txt
    #[arg(long, value_name = "FILE")]
    summary_output_file: Option<OsString>,
    /// The unit of time in those tables [default: nsec]
    #[arg(short = 'u', long, value_parser = one_of::<TimeUnit>(), value_name = "UNIT")]
    summary_units: Option<TimeUnit>,
}

impl OutputArgs {
    pub fn formats(&self) -> Vec<Format> {
        Format::ALL
            .iter()
            .copied()
            .filter(|format| self.output_format.contains(format))
            .collect()
    }

    /// Finds now what would fail only after the work.
    pub fn check(&self) -> Result<()> {
        if is_on(self.mangled_kernels) && is_on(self.truncate_kernels) {
            say("warning: --mangled-kernels has no effect with --truncate-kernels");
        }
        if self.output_format.contains(&Format::Otf2) {
            Otf2Writer::check()
        } else {
            Ok(())
        }
    }

    pub fn view(&self) -> View {
        let style = match (is_on(self.mangled_kernels), is_on(self.truncate_kernels)) {
            (_, true) => KernelStyle::Truncated,
            (true, _) => KernelStyle::Mangled,
            _ => KernelStyle::Demangled,
        };
        View {
            naming: Naming::new(style, self.agent_index),
            renames: is_on(self.kernel_rename),
            hides_source: self.no_source,
            ..View::default()
        }
    }

    fn tables(&self, statistics: &Statistics) -> String {
        let unit = self.summary_units.unwrap_or(TimeUnit::Nanoseconds);
        let mut tables = String::new();
        for domain in statistics
            .domains()
            .filter(|_| is_on(self.summary_per_domain))
        {
            tables +=
                &statistics::table(statistics, &format!("{} ", domain.name()), unit, |other| {
                    other == domain
                });
        }
        for group in &self.summary_groups {
            let names: Vec<_> = statistics
                .domains()
                .map(Named::name)
                .filter(|name| group.is_match(name))
                .collect();
            if names.is_empty() {
                say(format_args!(
                    "warning: the summary group {group} matches no domain that has events"
                ));
            }
            tables += &statistics::table(statistics, &(names.join(" + ") + " "), unit, |domain| {
                names.contains(&domain.name())
            });
        }
        // A place or a unit for the tables, with none chosen, means this one.
        let is_implied = tables.is_empty()
            && (self.summary_output_file.is_some() || self.summary_units.is_some());
        if self.summary.unwrap_or(is_implied) {
            tables += &statistics::table(statistics, "", unit, |_| true);
        }
        tables
    }

    pub fn write_statistics(&self, summary: &Summary, name: &Path) -> Result<Vec<PathBuf>> {
        let mut written = Vec::new();
        if is_on(self.stats) {
            written.extend(csv::write_statistics(&summary.statistics, name)?);
        }
        let tables = self.tables(&summary.statistics);
        match self.summary_output_file.as_deref() {
            Some(stream) if stream == "stdout" => to_stdout(&tables)?,
            Some(file) if file != "stderr" => {
                let file = Path::new(file);
                let stem = without_ending(file, ".txt").unwrap_or(file);
                let ending = OsString::from_iter(["_".as_ref(), stem.as_os_str(), ".txt".as_ref()]);
                written.push(draft::write(&with_ending(name, ending), &tables)?);
            }
            _ => to_stderr(&tables),
        }
        Ok(written)
    }

    /// Writes all that was asked for, and gives the paths. `name` is the path without the ending that each file adds.
    pub fn write(
        &self,
        inputs: &[Input],
        name: &Path,
        view: &View,
        known: Option<Summary>,
    ) -> Result<(Summary, Vec<PathBuf>)> {
        let (summary, mut written) = pipeline::write(inputs, view, &self.formats(), name, known)?;
        written.extend(self.write_statistics(&summary, name)?);
        let timeless = summary.untimed + summary.unfinished;
        if timeless > 0 && self.formats() != [Format::Rocpd] {
            say(format_args!(
                "only the rocpd format has the GPU operations with no time, of which there are {timeless}"
            ));
        }
        Ok((summary, written))
    }
}

/// A job of many ranks does not fill the log with their names.
pub fn announce(written: &[PathBuf]) {
    let shown = if written.len() > 24 { 3 } else { written.len() };
    for path in written[..shown].iter() {
        say(format_args!("wrote {}", path.display()));
    }
    if shown < written.len() {
        say(format_args!("wrote {} more files", written.len() - shown));
    }
}
