//! The options for hardware counters.

use super::streams::to_stdout;
use crate::{
    counters::{self, Node, Wanted},
    report::plain_text::printable,
    sys::{
        counting::{Counting, LaunchFilter},
        numbers::Numbers,
    },
    units,
};
use anyhow::{Context, Result};
use regex_lite::Regex;
use std::{path::PathBuf, time::Duration};

#[derive(clap::Args)]
#[command(next_help_heading = "Hardware counters")]
pub struct CounterArgs {
    /// Count a few launches of each kernel, for its bytes, its operations and what bounds it
    #[arg(long, conflicts_with_all = ["pmc", "input"])]
    pub roofline: bool,
    /// Under --roofline, run the command again for the kernels that ran too seldom
    #[arg(long, requires = "roofline")]
    pub passes: bool,
    /// Count these in every launch. With several --pmc, the command runs once for each
    #[arg(long, num_args = 1.., value_name = "COUNTER")]
    pub pmc: Vec<String>,
    /// rocprofv3's file of counters and options, as text, YAML or JSON. The command runs once for each job
    #[arg(short, long, value_name = "FILE")]
    pub input: Option<PathBuf>,
    /// List the counters of this node's GPUs
    #[arg(short = 'L', long)]
    pub list_avail: bool,
    /// A YAML file that defines further counters
    #[arg(short = 'E', long, value_name = "FILE")]
    extra_counters: Option<PathBuf>,
    /// Count only the kernels whose names have a match of this
    #[arg(long, value_name = "REGEX")]
    kernel_include_regex: Option<String>,
    /// Count no kernel whose name has a match of this
    #[arg(long, value_name = "REGEX")]
    kernel_exclude_regex: Option<String>,
    /// Count only these launches of each kernel, from 1, such as 2,5-8
    #[arg(long, num_args = 1.., value_name = "LIST")]
    kernel_iteration_range: Vec<String>,
    /// How long a launch may wait for another queue's kernel, so that a counted one is alone
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = units::parse_duration)]
    counter_timeout: Duration,
}

fn checked_regex(option: &str, text: &Option<String>) -> Result<Option<String>> {
    let text = text.clone().filter(|text| !text.is_empty());
    if let Some(text) = &text {
        Regex::new(text)
            .with_context(|| format!("--{option} {text:?} is not a regular expression"))?;
    }
    Ok(text)
}

/// The items of some words that may each be a list.
fn items(words: &[String]) -> Vec<&str> {
    let is_separator = |letter: char| letter.is_whitespace() || ",;[]".contains(letter);
    words
        .iter()
        .flat_map(|word| word.split(is_separator))
        .filter(|item| !item.is_empty())
        .collect()
}

impl CounterArgs {
    pub fn wanted(&self) -> Option<Wanted> {
        let names: Vec<_> = items(&self.pmc).into_iter().map(String::from).collect();
        match self.roofline {
            true => Some(Wanted::Roofline),
            false => (!names.is_empty()).then_some(Wanted::Named(names)),
        }
    }

    /// A warning for each option that needs counters, if there are none.
    pub fn warnings(&self) -> Vec<String> {
        let options = [
            ("kernel-include-regex", self.kernel_include_regex.is_some()),
            ("kernel-exclude-regex", self.kernel_exclude_regex.is_some()),
            (
                "kernel-iteration-range",
                !self.kernel_iteration_range.is_empty(),
            ),
        ];
        let idle = options
            .into_iter()
            .filter(|(_, is_given)| *is_given && self.wanted().is_none());
        idle.map(|(name, _)| format!("--{name} has no effect: it chooses kernels for counters only, so the kernel trace stays whole, as in rocprofv3")).collect()
    }

    fn iterations(&self) -> Result<Numbers> {
        let list = items(&self.kernel_iteration_range).join(",");
        if list.is_empty() {
            return Ok(Numbers::default());
        }
        let iterations = list
            .parse::<Numbers>()
            .ok()
            .filter(|iterations| iterations.last() > Some(0));
        iterations.with_context(|| format!("--kernel-iteration-range {list} is not a list such as 2,5-8, in which the first launch is 1"))
    }

    /// `None` if nothing is to be counted.
    pub fn plan(&self, matches_mangled_names: bool) -> Result<Option<Counting>> {
        let Some(wanted) = self.wanted() else {
            return Ok(None);
        };
        let filter = LaunchFilter {
            include: checked_regex("kernel-include-regex", &self.kernel_include_regex)?,
            exclude: checked_regex("kernel-exclude-regex", &self.kernel_exclude_regex)?,
            matches_mangled_names,
            iterations: self.iterations()?,
            kernels: Vec::new(),
        };
        let node = Node::find(self.extra_counters.as_deref(), !self.roofline)?;
        node.check_names(&wanted)?;
        let timeout_ns = self
            .counter_timeout
            .as_nanos()
            .try_into()
            .unwrap_or(u64::MAX);
        Ok(Some(Counting {
            filter,
            timeout_ns,
            ..node.plan(&wanted)?
        }))
    }

    pub fn list(&self) -> Result<()> {
        let node = Node::find(self.extra_counters.as_deref(), true)?;
        to_stdout(
            &counters::list(&node)
                .iter()
                .map(|line| format!("{}\n", printable(line)))
                .collect::<String>(),
        )
    }
}
