//! A map that forgets what has not been used for long, so that its size has a bound.

use rustc_hash::FxHashMap;
use std::hash::Hash;

/// The map remembers at least this many keys, and at most twice as many.
pub const REMEMBERED: usize = 1 << 14;

pub struct Recent<K, V> {
    new: FxHashMap<K, V>,
    old: FxHashMap<K, V>,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self {
            new: FxHashMap::default(),
            old: FxHashMap::default(),
        }
    }
}

impl<K: Eq + Hash, V: Default> Recent<K, V> {
    /// `forget` is given each value that has to make room.
    pub fn entry(&mut self, key: K, forget: impl FnMut(V)) -> &mut V {
        let known = self.old.remove(&key);
        if self.new.len() >= REMEMBERED && !self.new.contains_key(&key) {
            std::mem::replace(&mut self.old, std::mem::take(&mut self.new))
                .into_values()
                .for_each(forget);
        }
        self.new
            .entry(key)
            .or_insert_with(|| known.unwrap_or_default())
    }

    pub fn drain(&mut self) -> impl Iterator<Item = V> {
        self.old
            .drain()
            .chain(self.new.drain())
            .map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_in_use_stays_and_nothing_is_lost() {
        let mut recent = Recent::<usize, usize>::default();
        let mut forgotten = 0;
        for key in 1..=5 * REMEMBERED {
            *recent.entry(key, |uses| forgotten += uses) += 1;
            *recent.entry(0, |uses| forgotten += uses) += 1;
            assert!(recent.new.len() + recent.old.len() <= 2 * REMEMBERED);
        }
        assert_eq!(*recent.entry(0, |_| {}), 5 * REMEMBERED);
        assert_eq!(forgotten + recent.drain().sum::<usize>(), 10 * REMEMBERED);
    }
}
