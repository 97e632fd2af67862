//! Target regions that ran on the host, though the program did not ask for that.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::{evidence::Evidence, wording::times},
    },
    model::{Catalogue, Place, Setup, Site},
    symbols::device_code::arch_of,
    units,
};

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let catalogue = evidence.catalogue;
    let finding = |site: &Site, count, message| Finding {
        is_certain: true,
        ..Finding::new(
            FindingKind::HostFallback,
            Place::at(site.clone()),
            count,
            message,
            "the region is meant to run on a GPU",
        )
    };
    let mut findings = Vec::new();
    if let Some(cause) = cause(catalogue) {
        findings.extend(evidence.observer.on_host.iter().map(|(&site, &count)| {
            finding(
                &catalogue[site],
                count,
                format!(
                    "This target region ran on the host, {}: {cause}",
                    times(count)
                ),
            )
        }));
    }
    let arch = gpus(catalogue).first().map_or("native", |arch| arch);
    findings.extend(catalogue.sites.iter().filter(|site| site.is_host_only).map(|site| {
        let advice = format!("Compile and link it with `-fopenmp --offload-arch={arch}`.");
        finding(
            site,
            1,
            format!(
                "This target region can only run on the host: its file was built without an offload target. {advice}"
            ),
        )
    }));
    findings
}

/// The architectures of the GPUs that the runtime showed.
fn gpus(catalogue: &Catalogue) -> Vec<&str> {
    let mut names: Vec<_> = catalogue
        .agents
        .iter()
        .filter(|agent| agent.is_gpu)
        .map(|agent| &*agent.name)
        .collect();
    names.sort();
    names.dedup();
    names
}

/// Why regions fell back to the host. `None` if the program asked for the host. A runtime that has a device and may use
/// it fails, and does not fall back.
fn cause(catalogue: &Catalogue) -> Option<String> {
    let Setup {
        environment,
        targets,
        openmp_devices,
        ..
    } = &catalogue.process.setup;
    let setting = |name: &str| environment.get(name).map(|value| format!("{name}={value}"));
    if let Some(setting) =
        setting("OMP_TARGET_OFFLOAD").filter(|setting| setting.to_lowercase().ends_with("disabled"))
    {
        return Some(format!("offload is disabled by `{setting}`. Unset it."));
    }
    let gpus = gpus(catalogue);
    let targets = targets
        .as_ref()
        .map(|targets| targets.iter().map(String::as_str).collect::<Vec<_>>());
    if openmp_devices.map_or(!gpus.is_empty() && targets.is_none(), |count| count > 0) {
        return None;
    }
    let is_for_a_gpu = |target: &&str| gpus.iter().any(|gpu| arch_of(target) == *gpu);
    Some(match (targets, gpus.first()) {
        (Some(targets), _) if targets.is_empty() => {
            "the binary has no code for an AMD GPU. Build with `--offload-arch=native`.".into()
        }
        (_, None) => match setting("ROCR_VISIBLE_DEVICES").filter(|_| !catalogue.agents.is_empty()) {
            Some(setting) => format!("`{setting}` hides every GPU. Unset it, or name a GPU that this job may use."),
            None if catalogue.agents.is_empty() => {
                "the HSA runtime did not start. Check that ROCm is installed and that you may use /dev/kfd.".into()
            }
            None => "the HSA runtime sees no GPU. Under Slurm, ask for one with `--gpus`.".into(),
        },
        (Some(targets), Some(gpu)) if !targets.iter().any(is_for_a_gpu) => format!(
            "the binary has {} code, but the GPU is {}. Build with `--offload-arch={gpu}`.",
            units::listed(&targets),
            units::listed(&gpus)
        ),
        (Some(targets), Some(gpu))
            if targets.iter().filter(|target| is_for_a_gpu(target)).all(|target| target.contains(':')) =>
        {
            format!(
                "the binary has {} code, whose features are not those of the GPU ({}). Set HSA_XNACK to match, or build with `--offload-arch={gpu}`.",
                units::listed(&targets),
                setting("HSA_XNACK").unwrap_or("HSA_XNACK is not set".into())
            )
        }
        (_, Some(gpu)) => format!(
            "OpenMP has no device, though there is a {gpu}. Check that the binary was built with `--offload-arch={gpu}`."
        ),
    })
}
