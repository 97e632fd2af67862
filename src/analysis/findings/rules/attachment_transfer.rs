//! An update of a buffer that holds attached pointers, after which the runtime sends every one of them again.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::{
            evidence::Variable,
            variable_costs::Waste,
            wording::{Advice, times},
        },
    },
    units,
};

const MANY_POINTERS: u64 = 100;

pub fn find(variable: &Variable) -> Option<Finding> {
    let sum = Some(variable.account.sum(&[Waste::ResentPointer]))
        .filter(|sum| sum.count >= MANY_POINTERS)?;
    let updates = variable.account.sent.count.max(1);
    let fact = format!(
        "{} is updated on GPU {} {}, and each time the runtime sends the {} in its buffer again, one by one",
        variable.name(),
        variable.subject.gpu,
        times(updates),
        units::counted(sum.count / updates, "attached pointer"),
    );
    let advice = Advice::new(
        "Keep what is updated in an array of its own, which holds no pointers, and update that",
        "the data's layout can change",
    );
    Some(variable.finding(FindingKind::AttachmentTransfer, sum, &fact, advice))
}
