//! Target regions that moved data or submitted, and launched nothing on a GPU.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::{evidence::Evidence, wording::times},
    },
    model::{Place, SiteId},
};

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let catalogue = evidence.catalogue;
    let cause = if catalogue
        .process
        .setup
        .targets
        .as_ref()
        .is_some_and(|targets| targets.is_empty())
    {
        "The binary has no code for an AMD GPU, so its device is another, such as the host's CPU. Build with `--offload-arch=native`."
    } else if catalogue.agents.is_empty() {
        "The HSA runtime was not seen at all. Check that the device is an AMD GPU, and that no script clears HSA_TOOLS_LIB."
    } else {
        "Check that its `device` clause and the default device name an AMD GPU."
    };
    let finding = |(&site, &count): (&SiteId, &u64)| {
        let message = format!(
            "This target region moved data or submitted {}, but no kernel ran on a GPU. {cause}",
            times(count)
        );

        Finding {
            is_certain: true,
            ..Finding::new(
                FindingKind::NoKernel,
                Place::at(catalogue[site].clone()),
                count,
                message,
                "the region is meant to run on an AMD GPU",
            )
        }
    };
    evidence
        .observer
        .without_kernel
        .iter()
        .map(finding)
        .collect()
}
