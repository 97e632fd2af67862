//! Data is sent, and nothing can have read it. This is the one kind of finding that can be proved.

use crate::{
    analysis::{
        finding::{Basis, Finding, FindingKind},
        findings::{
            evidence::Variable,
            joint_fixes::Judged,
            obstacles::item_key,
            variable_costs::Waste,
            wording::{Advice, how_much},
        },
        proof::{CALLS_CAN_BE_TOLD, ClauseEdit, NEEDED_ELSEWHERE, Removal},
    },
    model::Construct,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

/// Why hsaprof has no edit to offer, and what the user's own edit must take care of.
struct NoEdit {
    reason: &'static str,
    condition: Option<&'static str>,
}

fn edit(variable: &Variable) -> Result<ClauseEdit, NoEdit> {
    let construct = variable.construct;
    let no_edit = |reason, condition| NoEdit { reason, condition };
    let clause = variable.clause().filter(|text| text.clause.copies_to());
    let clause = clause.ok_or(no_edit(
        "the copy cannot be tied to one item of a clause",
        None,
    ))?;
    let Some(((file, line), facts)) = construct
        .file
        .as_ref()
        .zip(construct.line)
        .zip(variable.catalogue.source.file(construct.location()))
    else {
        let reason =
            "its file has changed since the program was built, cannot be read, or is in fixed form";
        return Err(no_edit(
            reason,
            Some("the directive comes from no macro that others share, and has no `depend`"),
        ));
    };
    let from_macro = || {
        no_edit(
            "the directive or its item comes from a macro",
            Some("no other use of the macro needs the copy"),
        )
    };
    variable.directive().ok_or_else(from_macro)?;
    let item = clause
        .written
        .filter(|item| item.is_sent)
        .ok_or_else(from_macro)?;
    if !item.is_editable {
        return Err(no_edit(
            "its clause has a macro, a mapper, an iterator or a side effect",
            Some("nothing relies on what else its clause does"),
        ));
    }
    Ok(ClauseEdit {
        file: file.clone(),
        file_hash: facts.hash,
        line,
        item: item.text.clone(),
    })
}

fn is_header(file: &str) -> bool {
    let extension = Path::new(file)
        .extension()
        .unwrap_or_default()
        .to_ascii_lowercase();
    !["c", "cc", "cpp", "cxx", "f90", "f95", "f03", "f08", "f18"]
        .iter()
        .any(|known| extension == *known)
}

fn removal(variable: &Variable) -> Removal {
    let edit = edit(variable);
    let clause = variable
        .account
        .clause()
        .filter(|clause| clause.copies_to());
    let is_whole_update = variable.construct.construct == Construct::Update
        && variable
            .directive()
            .is_some_and(|directive| directive.items.len() == 1);
    Removal {
        key: item_key(variable.construct, clause.map(|clause| clause.item)),
        advice: match variable.clause() {
            Some(text) if is_whole_update && text.written.is_some() => {
                format!("Drop this `target update to({})`", text.item())
            }
            _ => variable.without_copy_to(),
        },
        condition: edit
            .as_ref()
            .err()
            .and_then(|no_edit| no_edit.condition)
            .map(String::from),
        edit: edit.map_err(|no_edit| no_edit.reason.into()),
        is_in_header: variable.construct.file.as_deref().is_none_or(is_header),
    }
}

fn find(variable: &Variable, waste: Waste, fate: &str) -> Option<Finding> {
    let account = variable.account;
    let sum = Some(account.sum(&[waste])).filter(|sum| sum.count > 0)?;
    let fact = format!(
        "{} is copied to GPU {} {}, {fate}",
        variable.name(),
        variable.subject.gpu,
        how_much(sum)
    );
    let only_these = Advice::new(NEEDED_ELSEWHERE, CALLS_CAN_BE_TOLD);
    let mut finding = variable.finding(FindingKind::UnusedTransfer, sum, &fact, only_these);
    finding.detail = format!("{fate} {}", finding.detail);
    if account.sum(&[Waste::Overwritten, Waste::Unread]).count == account.sent.count {
        finding.message = format!("{fact}.");
        finding.basis = Basis::Removal(Box::new(removal(variable)));
    }
    Some(finding)
}

pub fn overwritten(variable: &Variable) -> Option<Finding> {
    find(
        variable,
        Waste::Overwritten,
        "and is overwritten before anything reads it",
    )
}

pub fn unread(variable: &Variable) -> Option<Finding> {
    find(
        variable,
        Waste::Unread,
        "and no kernel runs and nothing reads it before it is freed",
    )
}

/// A `target update` that loses all its items must go as a whole. That is no proved edit if it does more than copy.
pub fn spare_emptied_updates(judged: &mut [Judged]) {
    let mut lost_items = BTreeMap::<(String, u32), BTreeSet<String>>::new();
    let mut removals = Vec::new();
    for Judged { variable, findings } in judged {
        let is_update = variable.construct.construct == Construct::Update;
        let Some(directive) = variable
            .directive()
            .filter(|directive| is_update && !directive.only_copies)
        else {
            continue;
        };
        for finding in findings {
            if let Basis::Removal(removal) = &mut finding.basis
                && let Ok(edit) = &removal.edit
            {
                let place = (edit.file.clone(), edit.line);
                lost_items
                    .entry(place.clone())
                    .or_default()
                    .insert(edit.item.clone());
                removals.push((place, directive, removal));
            }
        }
    }
    for (place, directive, removal) in removals {
        if directive
            .items
            .iter()
            .all(|item| item.is_sent && lost_items[&place].contains(&item.text))
        {
            removal.edit = Err("the directive does more than copy".into());
            removal.condition =
                Some("nothing relies on the directive's other clauses, such as `depend`".into());
        }
    }
}
