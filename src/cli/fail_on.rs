//! `--fail-on`, which `record`, `report` and `kernels` share.

use super::streams::say;
use crate::{
    analysis::{Summary, finding::FindingKind, findings::blind_spot, review::Review},
    model::{Named, Process},
    units,
};
use anyhow::{Result, bail, ensure};
use clap::builder::PossibleValuesParser;

const ANY: &str = "any";

#[derive(clap::Args)]
pub struct FailOn {
    /// Exit with 1 if there is a finding of one of these kinds that has not been accepted
    #[arg(long, value_name = "KIND,...", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(FindingKind::ALL.iter().map(|kind| kind.name()).chain([ANY])))]
    fail_on: Vec<String>,
}

impl FailOn {
    pub fn is_set(&self) -> bool {
        !self.fail_on.is_empty()
    }

    fn has(&self, kind: FindingKind) -> bool {
        self.fail_on
            .iter()
            .any(|name| (name == ANY && !kind.is_praise()) || name == kind.name())
    }

    /// Refuses a check that could not fail.
    pub fn check(&self, process: &Process) -> Result<()> {
        for kind in self.named_kinds() {
            if let Some(reason) = blind_spot(kind, process) {
                bail!(
                    "--fail-on {} needs what this run does not show: {reason}",
                    kind.name()
                );
            }
        }
        Ok(())
    }

    /// Fails if a wanted kind of finding about a whole job could not be found in this run.
    pub fn check_job(&self, is_job: bool, knows_cores: bool) -> Result<()> {
        for kind in self.named_kinds() {
            match kind {
                FindingKind::RankImbalance | FindingKind::SharedGpu if !is_job => bail!(
                    "--fail-on {} needs several ranks. Use it with `hsaprof report` on the job's folder",
                    kind.name()
                ),
                FindingKind::RemoteGpu if !knows_cores => bail!(
                    "--fail-on remote-gpu needs what this run does not show: the cores that its GPUs are attached to"
                ),
                _ => {}
            }
        }
        Ok(())
    }

    /// The kinds that are asked for by their names.
    pub fn named_kinds(&self) -> impl Iterator<Item = FindingKind> {
        self.fail_on
            .iter()
            .filter_map(|name| FindingKind::from_name(name))
    }

    /// Whether the flaws of machine code are asked for.
    pub fn wants_machine_code(&self) -> bool {
        FindingKind::ALL
            .iter()
            .any(|kind| kind.is_of_machine_code() && self.has(*kind))
    }

    /// Whether the summary has a finding that must fail the build. If so, this also tells the user which.
    pub fn has_failing_finding(&self, summary: &Summary) -> bool {
        let review = Review::of(summary);
        let count = |kind: FindingKind| {
            review
                .new_entries()
                .filter(|entry| entry.worded.finding.kind == kind)
                .count() as u64
        };
        let found = FindingKind::ALL
            .iter()
            .filter(|kind| self.has(**kind) && count(**kind) > 0);
        let found: Vec<_> = found
            .map(|&kind| units::counted(count(kind), &format!("{} finding", kind.name())))
            .collect();
        if !found.is_empty() {
            say(format_args!("failing on {}", units::listed(&found)));
        }
        !found.is_empty()
    }

    /// Whether a run must fail the build. It is an error if the run cannot show a kind that is asked for.
    pub fn fails(&self, summary: &Summary) -> Result<bool> {
        if self.has_failing_finding(summary) {
            return Ok(true);
        }
        ensure!(
            !self.is_set() || summary.pc_samples.is_empty() || !summary.processes.is_empty(),
            "--fail-on needs a trace, and PC samples alone give no findings"
        );
        // The optimizer can leave no trace of a region that was built for no device.
        let has_code = |process: &Process| {
            process
                .setup
                .targets
                .as_ref()
                .is_none_or(|targets| !targets.is_empty())
        };
        if self.has(FindingKind::HostFallback)
            && summary.sites.is_empty()
            && summary.activities.is_empty()
            && !summary.processes.iter().any(has_code)
        {
            say(
                "failing on host-fallback: the program has no code for an AMD GPU, and used none. Build with --offload-arch",
            );
            return Ok(true);
        }
        let knows_cores = summary
            .processes
            .iter()
            .flat_map(|process| &process.setup.near_cores)
            .any(|cores| !cores.is_empty());
        self.check_job(summary.is_job(), knows_cores)?;
        summary
            .processes
            .iter()
            .try_for_each(|process| self.check(process))
            .map(|()| false)
    }
}
