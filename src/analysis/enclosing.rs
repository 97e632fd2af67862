//! The marker range that each event is in.

use crate::trace::*;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Enclosing {
    pub names: Vec<String>,
    numbers: FxHashMap<String, usize>,
    /// The end and the name of each range that may be open, by thread. A started range is every thread's.
    open: FxHashMap<Option<u32>, Vec<(u64, usize)>>,
}

impl Enclosing {
    pub fn add(&mut self, event: &Event, label: &Label) {
        let Some(message) = &label.message else {
            return;
        };
        let name = self.numbers.get(message).copied().unwrap_or_else(|| {
            self.numbers.insert(message.clone(), self.names.len());
            self.names.push(message.clone());
            self.names.len() - 1
        });
        let open = self
            .open
            .entry((label.name != PROCESS_RANGE).then_some(event.thread))
            .or_default();
        while open.pop_if(|(end, _)| *end < event.time).is_some() {}
        open.push((event.end(), name));
    }

    /// The innermost of its own thread, else the latest that was started.
    #[inline]
    pub fn of(&mut self, event: &Event) -> Option<usize> {
        [Some(event.thread), None]
            .into_iter()
            .filter(|_| !self.names.is_empty())
            .find_map(|owner| {
                let open = self.open.get_mut(&owner)?;
                while open.pop_if(|(end, _)| *end < event.time).is_some() {}
                open.last().map(|(_, name)| *name)
            })
    }
}
