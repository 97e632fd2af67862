//! Many copies at one site whose cost is latency, not bytes.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::{
            evidence::{Evidence, Variable},
            variable_costs::{Subject, Sum, Waste},
            wording::{Advice, some_of},
        },
    },
    model::Construct,
    units,
};
use std::{cmp::Reverse, collections::BTreeMap};

const MANY_COPIES: u64 = 100;
/// Up to this size, a variable can go with the kernel's arguments.
const ARGUMENT_BYTES: u64 = 16;

/// Each finding is of a site, and comes with the variable that has most of its copies.
pub fn find(evidence: &Evidence) -> Vec<(Subject, Finding)> {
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

fn at_site(mut variables: Vec<(Variable, Sum)>, launches: u64) -> Option<(Subject, Finding)> {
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
    let named = variables
        .iter()
        .filter(|(variable, _)| variable.written().is_some());
    let names: Vec<_> = named.map(|(variable, _)| variable.name()).collect();
    let has_firstprivate = first
        .directive()
        .is_some_and(|directive| directive.has("firstprivate"));
    let advice = if are_arguments && !has_firstprivate {
        Advice::new(
            "Pass scalars to kernels by value, with `firstprivate`",
            "no kernel writes them",
        )
    } else if first.site().construct == Construct::Target && first.account.ranges < MANY_COPIES {
        Advice::new(
            "Map what does not change once, in a `target data` region, and put the rest in one structure",
            "neither the host nor a kernel changes what is mapped once",
        )
    } else {
        Advice::new(
            "Gather them in an array of their own, and copy that at once",
            "nothing needs one piece before the last is ready",
        )
    };
    let verb = if names.len() > 1 { "are" } else { "is" };
    let fact = format!(
        "{} {verb} copied in {} pieces of {} on average, so their cost is latency and not bytes",
        if names.is_empty() {
            "Data".into()
        } else {
            some_of(names, 3)
        },
        units::count(total.count),
        units::bytes(total.bytes / total.count),
    );
    Some((
        first.subject,
        first.finding(FindingKind::SmallTransfers, total, &fact, advice),
    ))
}
