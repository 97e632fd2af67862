//! Under `--range`: keeps the gate open for as long as any thread is in a marker range of that name.

use super::{session::Session, thread::Thread};
use crate::{
    journal::record::fact,
    sys::name_pattern::{Match, NamePattern},
};
use rustc_hash::FxHashSet;
use std::sync::{
    Mutex, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

/// This many other names are journalled, for the message of a choice that matched nothing.
const MOST_OTHER_NAMES: usize = 32;

#[derive(Default)]
struct RangeFilter {
    pattern: OnceLock<NamePattern>,
    /// Once a range has had exactly the chosen name, that name is no longer read as a glob.
    has_exact_name: AtomicBool,
    other_names: Mutex<FxHashSet<String>>,
}

/// For each chosen range that the thread is in, how many ranges are around it.
#[derive(Default)]
struct ChosenDepths(Vec<usize>);

/// A range is about to begin. Returns whether it is a chosen one, whose end the gate must be told of.
pub fn enter(session: &'static Session, name: &[u8]) -> bool {
    let Some(chosen) = &session.plan.range else {
        return false;
    };
    let filter: &RangeFilter = session.states.get();
    let name = String::from_utf8_lossy(name);
    let is_chosen = match filter
        .pattern
        .get_or_init(|| NamePattern::new(chosen))
        .matches(&name)
    {
        Some(Match::Exact) => {
            filter.has_exact_name.store(true, Relaxed);
            true
        }
        Some(Match::Glob) => !filter.has_exact_name.load(Relaxed),
        None => false,
    };
    if is_chosen {
        session.gate.enter_chosen_range(&session.journal);
        return true;
    }
    let mut other_names = filter.other_names.lock().unwrap();
    let is_new = other_names.len() < MOST_OTHER_NAMES && other_names.insert(name.to_string());
    drop(other_names);
    if is_new {
        session.define_fact(fact::OTHER_RANGE, &name);
    }
    false
}

/// The thread is about to begin a range, which it ends in the reverse order.
pub fn enter_nested(thread: &mut Thread, name: &[u8]) {
    if enter(thread.session, name) {
        let depth = thread.marker_depth();
        thread.states.get::<ChosenDepths>().0.push(depth);
    }
}

/// The thread has ended its innermost range.
pub fn leave_nested(thread: &mut Thread) {
    let session = thread.session;
    if session.plan.range.is_none() {
        return;
    }
    let depth = thread.marker_depth();
    let depths = &mut thread.states.get::<ChosenDepths>().0;
    if depths.pop_if(|chosen| *chosen >= depth).is_some() {
        session.gate.leave_chosen_range(&session.journal);
    }
}
