//! Differences between two sides that are not the program's.

use crate::analysis::measurement::About;
use std::collections::BTreeSet;

/// These variables name another GPU in each job, so a difference in them is no cause for a warning.
const VARY_BY_JOB: [&str; 4] = [
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
];

pub fn warnings(base: &About, new: &About) -> Vec<String> {
    let listed = |names: &BTreeSet<String>| {
        Some(
            names
                .iter()
                .map(String::as_str)
                .collect::<Vec<_>>()
                .join(", "),
        )
        .filter(|list| !list.is_empty())
    };
    let variables: BTreeSet<_> = [base, new]
        .iter()
        .flat_map(|about| &about.environment)
        .flat_map(|set| set.keys())
        .collect();
    let describe = |about: &About| {
        let models = about
            .gpus
            .iter()
            .map(|gpu| format!("{} {}", gpu.arch, gpu.model).trim().to_owned())
            .collect();
        let arguments = (!about.command.is_empty()).then(|| format!("`{}`", about.arguments()));
        let mut facts = vec![
            ("GPU model", listed(&models)),
            (
                "number of GPUs",
                Some(about.gpus.len())
                    .filter(|count| *count > 0)
                    .map(|count| count.to_string()),
            ),
            ("number of ranks", Some(about.ranks.to_string())),
            ("runtime", listed(&about.runtime)),
            ("compiler", listed(&about.compiler)),
            ("arguments", arguments),
            (
                "--range",
                Some(about.range.clone().unwrap_or("none".into())),
            ),
            ("--skip", Some(about.skip.to_string())),
        ];
        for name in variables
            .iter()
            .filter(|name| !VARY_BY_JOB.contains(&name.as_str()))
        {
            facts.push((
                name,
                about
                    .environment
                    .as_ref()
                    .map(|set| set.get(*name).cloned().unwrap_or("not set".into())),
            ));
        }
        facts
    };
    let differences =
        describe(base)
            .into_iter()
            .zip(describe(new))
            .filter_map(|((what, base), (_, new))| {
                base.zip(new)
                    .filter(|(base, new)| base != new)
                    .map(|(base, new)| format!("The sides differ in {what}: {base} against {new}."))
            });
    differences
        .chain(base.warnings.union(&new.warnings).cloned())
        .collect()
}
