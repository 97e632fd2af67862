//! Many copies at one site whose cost is latency, not bytes.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::{
            evidence::{Evidence, Variable},
            variable_costs::{Sum, Waste},
        },
    },
    model::Construct,
    units,
};
use std::{cmp::Reverse, collections::BTreeMap};

const MANY_COPIES: u64 = 100;
/// Up to this size, a variable can go with the kernel's arguments.
const ARGUMENT_BYTES: u64 = 16;

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let mut sites = BTreeMap::<_, Vec<(Variable, Sum)>>::new();
    for variable in evidence.variables() {
        let account = variable.account;
        let sum = account.sum(if account.is_piecemeal() {
            &[Waste::Small, Waste::RepeatedSmall]
        } else {
            &[Waste::Small]
        });
        if sum.count > 0 {
            sites
                .entry((variable.subject.site, variable.subject.gpu))
                .or_default()
                .push((variable, sum));
        }
    }
    sites
        .into_iter()
        .filter_map(|((_, gpu), variables)| at_site(variables, evidence.launches_on(gpu)))
        .collect()
}

fn at_site(mut variables: Vec<(Variable, Sum)>, launches: u64) -> Option<Finding> {
    variables.sort_by_key(|(_, sum)| Reverse(sum.count));
    let mut total = Sum::default();
    for (_, sum) in variables.iter() {
        total += *sum;
    }
    let (first, _) = variables.first()?;
    let is_argument = |(variable, _): &(Variable, Sum)| {
        variable.account.returned.count == 0
            && variable.account.largest <= ARGUMENT_BYTES
            && variable.account.ranges < MANY_COPIES
    };
    let are_arguments = variables.iter().all(is_argument);
    // One copy for each kernel leaves nothing to gather.
    if total.count < MANY_COPIES
        || (total.count <= launches + launches / 2
            && !are_arguments
            && first.account.ranges < total.count)
    {
        return None;
    }
    let mut names: Vec<_> = variables
        .iter()
        .filter_map(|(variable, _)| variable.written())
        .map(|name| format!("`{name}`"))
        .collect();
    if names.len() > 3 {
        let more = names.split_off(2).len();
        names.push(format!("{more} more"));
    }
    let advice = if are_arguments {
        "Pass scalars to kernels by value, with `firstprivate`"
    } else if first.site().construct == Construct::Target && first.account.ranges < MANY_COPIES {
        "Map what does not change once, in a `target data` region, and put the rest in one structure"
    } else {
        "Gather them in one array, and copy that at once"
    };
    let message = format!(
        "{} {} copied in {} pieces of {} on average, so their cost is latency and not bytes. {advice}.",
        if names.is_empty() {
            "Data".into()
        } else {
            units::listed(&names)
        },
        if names.len() > 1 { "are" } else { "is" },
        units::count(total.count),
        units::bytes(total.bytes / total.count),
    );
    Some(first.finding(FindingKind::SmallTransfers, total, message))
}
