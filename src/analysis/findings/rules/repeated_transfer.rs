//! The same range is copied many times, and nothing tells whether it changed.

use crate::analysis::{
    finding::{Finding, FindingKind},
    findings::{
        evidence::{MANY, Variable},
        variable_costs::Waste,
        wording::how_much,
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
    let map_once = variable.map_once().to_lowercase();
    let rest = if account.sent.count == 0 {
        format!(
            "from GPU {gpu} {}. If the host needs only the last, {map_once}.",
            how_much(account.returned)
        )
    } else if variable.is_updated() && account.after_mpi > account.sent.count / 2 {
        format!(
            "to GPU {gpu} {}, each time after a call of MPI. If it holds what was received, give a GPU-aware MPI its device address, as with `use_device_ptr`. --check-data tells whether it changes.",
            how_much(account.sent)
        )
    } else {
        let back = if account.returned.count > 0 {
            " and back"
        } else {
            ""
        };
        let advice = if variable.is_updated() {
            &format!("{} it only once", variable.update())
        } else {
            &map_once
        };
        format!(
            "to GPU {gpu}{back} {}. If the host does not change it in between, {advice}. --check-data tells whether it does.",
            how_much(account.sent)
        )
    };
    let message = format!("{} is copied {rest}", variable.name());
    Some(Finding {
        is_at_most: true,
        ..variable.finding(FindingKind::RepeatedTransfer, sum, message)
    })
}
