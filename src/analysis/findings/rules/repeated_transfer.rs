//! The same range is copied many times, and nothing tells whether it changed.

use crate::analysis::{
    finding::{Finding, FindingKind},
    findings::{
        evidence::{MANY, Variable},
        remapping,
        variable_costs::Waste,
        wording::{Advice, CHECK_DATA_TELLS, how_much},
    },
};

pub fn find(variable: &Variable) -> Option<Finding> {
    let account = variable.account;
    let gpu = variable.subject.gpu;
    let wastes: &[_] = if account.is_piecemeal() {
        &[Waste::Repeated]
    } else {
        &[Waste::Repeated, Waste::RepeatedSmall]
    };
    let sum = Some(account.sum(wastes)).filter(|sum| sum.count + 1 >= MANY)?;
    let name = variable.name();
    let kind = FindingKind::RepeatedTransfer;
    let fact = match (account.sent.count, account.returned.count) {
        (0, _) => format!(
            "{name} is copied from GPU {gpu} {}",
            how_much(account.returned)
        ),
        (_, 0) => format!("{name} is copied to GPU {gpu} {}", how_much(account.sent)),
        _ => format!(
            "{name} is copied to GPU {gpu} and back {}",
            how_much(account.sent)
        ),
    };
    let mut finding = if !variable.is_updated() {
        remapping::finding(variable, kind, sum, &fact)
    } else if account.after_mpi > account.sent.count / 2 {
        let advice = Advice::new(
            "Give MPI its device address, as with `use_device_ptr`",
            "it holds what was received, and that the MPI is GPU-aware",
        );
        variable.finding(
            kind,
            sum,
            &format!("{fact}, each time after a call of MPI"),
            advice,
        )
    } else {
        let advice = Advice::new(
            format!("{} it only once", variable.update()),
            "neither the host nor a kernel changes it in between",
        );
        variable.finding(kind, sum, &fact, advice)
    };
    if account.sent.count > 0 {
        finding.message += CHECK_DATA_TELLS;
    }
    Some(Finding {
        is_at_most: true,
        ..finding
    })
}
