//! A map that is read with no lock and only grows. Its keys are addresses, of which a program reuses few.

use crate::sys::hashing::{self, SPREAD};
use std::sync::OnceLock;

const FIRST_LEVEL: usize = 256;
/// Each level is four times as large as the one before, so memory runs out before the last.
const LEVELS: usize = 14;
const PROBES: usize = 4;

struct Entry<T> {
    key: u64,
    value: Box<T>,
}

type Cell<T> = OnceLock<Entry<T>>;

/// A key lives in the first cell of its probe sequence that was free, so a free cell ends a search.
pub struct AddressMap<T> {
    levels: [OnceLock<Box<[Cell<T>]>>; LEVELS],
}

impl<T> Default for AddressMap<T> {
    fn default() -> Self {
        Self {
            levels: [const { OnceLock::new() }; LEVELS],
        }
    }
}

/// One key for several words. Each step is one-to-one, so lists that differ in one word never collide.
#[inline]
pub fn combine(words: &[u64]) -> u64 {
    words.iter().fold(SPREAD, |key, word| {
        let mixed = (key ^ word).wrapping_mul(SPREAD);
        (mixed ^ mixed >> 32).wrapping_mul(SPREAD).rotate_left(32)
    })
}

#[inline(always)]
fn probes<T>(level: &[Cell<T>], depth: usize, key: u64) -> impl Iterator<Item = &Cell<T>> {
    let length = FIRST_LEVEL << (2 * depth);
    let first = hashing::place_of(key, length.trailing_zeros());
    (0..PROBES).map(move |step| &level[(first + step) & (length - 1)])
}

impl<T> AddressMap<T> {
    /// Nearly every search ends at its first cell.
    #[inline(always)]
    pub fn get(&self, key: u64) -> Option<&T> {
        let entry = probes(self.levels[0].get()?, 0, key).next()?.get()?;
        if entry.key == key {
            Some(&entry.value)
        } else {
            self.search(key)
        }
    }

    #[inline(never)]
    fn search(&self, key: u64) -> Option<&T> {
        for (depth, level) in self.levels.iter().enumerate() {
            for cell in probes(level.get()?, depth, key) {
                let entry = cell.get()?;
                if entry.key == key {
                    return Some(&entry.value);
                }
            }
        }
        None
    }

    /// `create` runs at most once for a key, and must not use this map.
    #[inline]
    pub fn get_or_insert(&self, key: u64, create: impl FnOnce() -> T) -> &T {
        self.get(key).unwrap_or_else(|| self.insert(key, create))
    }

    #[cold]
    fn insert(&self, key: u64, create: impl FnOnce() -> T) -> &T {
        let mut create = Some(create);
        for (depth, level) in self.levels.iter().enumerate() {
            let level = level.get_or_init(|| {
                (0..FIRST_LEVEL << (2 * depth))
                    .map(|_| OnceLock::new())
                    .collect()
            });
            for cell in probes(level, depth, key) {
                let entry = cell.get_or_init(|| {
                    let create = create.take().expect("only one cell is filled");
                    let value = Box::new(create());
                    Entry { key, value }
                });
                if entry.key == key {
                    return &entry.value;
                }
            }
        }
        unreachable!("memory runs out before the levels do")
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.levels
            .iter()
            .map_while(OnceLock::get)
            .flatten()
            .filter_map(OnceLock::get)
            .map(|entry| &*entry.value)
    }
}

#[cfg(test)]
mod tests {
    use super::{AddressMap, combine};
    use std::sync::atomic::{AtomicU64, Ordering};

    #[test]
    fn racing_threads_create_each_value_once() {
        let map = AddressMap::default();
        let created = AtomicU64::new(0);
        let keys = || (1..=50_000u64).map(|index| 0x7f00_0000_0000 + index * 128);
        let create = |key: u64| {
            created.fetch_add(1, Ordering::Relaxed);
            !key
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    keys().for_each(|key| assert_eq!(*map.get_or_insert(key, || create(key)), !key))
                });
            }
        });
        assert_eq!(
            (created.into_inner(), map.values().count()),
            (50_000, 50_000)
        );
        assert_eq!(map.get(0x7f00_0000_0040), None);
    }

    #[test]
    fn nearby_addresses_and_small_numbers_combine_to_different_keys() {
        let lists = (0..1 << 18).map(|index: u64| {
            [
                0x40_1000 + (index & 63),
                (index >> 6 & 63) << 32,
                index >> 12,
            ]
        });
        let keys: rustc_hash::FxHashSet<_> = lists.map(|words| combine(&words) >> 16).collect();
        assert_eq!(keys.len(), 1 << 18);
    }
}
