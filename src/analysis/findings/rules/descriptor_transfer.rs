//! Fortran array descriptors that are copied at every call, though the arrays are on the GPU already.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::{
            evidence::{Evidence, MANY},
            variable_costs::Sum,
            wording::times,
        },
    },
    model::{Place, SiteId, UNNAMED_ARRAY},
    units,
};
use std::collections::{BTreeMap, BTreeSet};

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let Evidence {
        catalogue,
        observer,
        ..
    } = evidence;
    // An array that is itself mapped at every call has a finding of its own, whose mend serves its descriptor too.
    let mapped = observer
        .mappings
        .costs
        .accounts
        .iter()
        .filter(|(_, account)| account.allocations >= MANY);
    let mapped: BTreeSet<_> = mapped
        .map(|(subject, _)| {
            (
                observer.placement.constructs[subject.site.0],
                subject.variable,
            )
        })
        .collect();
    let mut sites = BTreeMap::<SiteId, (Sum, BTreeSet<&str>)>::new();
    for ((site, variable), sum) in observer
        .descriptors
        .sums
        .iter()
        .filter(|(key, sum)| sum.count > 0 && !mapped.contains(key))
    {
        let (total, names) = sites.entry(*site).or_default();
        *total += *sum;
        names.extend(variable.and_then(|variable| catalogue[variable].split(' ').next()));
    }
    let finding = |(site, (sum, names)): (SiteId, (Sum, BTreeSet<&str>))| {
        let mut quoted: Vec<_> = names
            .iter()
            .take(3)
            .map(|name| format!("`{name}`"))
            .collect();
        quoted.extend((names.len() > 3).then(|| format!("{} more", names.len() - 3)));
        let message = format!(
            "The descriptor{} of {} {} copied to the GPU {}, since an assumed-shape argument or a pointer gets a new one at each call. Declare {} with an explicit shape, as `{}(n)`, which needs none.",
            if names.len() > 1 { "s" } else { "" },
            if names.is_empty() {
                "an array".into()
            } else {
                units::listed(&quoted)
            },
            if names.len() > 1 { "are" } else { "is" },
            times(sum.count),
            if names.len() > 1 { "them" } else { "it" },
            names
                .iter()
                .find(|name| !name.starts_with(UNNAMED_ARRAY))
                .unwrap_or(&"a"),
        );
        let variable = names
            .first()
            .filter(|_| names.len() == 1)
            .map(|name| name.to_string());
        Finding {
            variable,
            ..Finding::new(
                FindingKind::DescriptorTransfer,
                Place::at(catalogue[site].clone()),
                sum.count,
                message,
                "every caller passes contiguous memory, of a size that the procedure knows",
            )
            .saving(sum.cost)
        }
    };
    sites
        .into_iter()
        .filter(|(_, (sum, names))| sum.count >= MANY * names.len().max(1) as u64)
        .map(finding)
        .collect()
}
