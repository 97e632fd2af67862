//! Shortens a set of names so that they stay distinct. Instances of a template often differ only in their middle.

use super::plain_text::shortened;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// The width of a name in a terminal's table.
pub const NAME_WIDTH: usize = 44;
/// Around a place where names differ, whole words are kept, up to this many characters on each side.
const CONTEXT: usize = 12;

pub struct ShortNames {
    width: usize,
    /// The names that would look like others if only their middle were cut.
    distinguished: FxHashMap<String, String>,
}

/// Keeps a name's two ends, and the words at its `forks`, which are where other names part from it.
fn around_forks(name: &[char], forks: &[usize], width: usize) -> String {
    let is_in_word = |letter: &&char| letter.is_alphanumeric() || **letter == '_';
    let mut is_kept = vec![false; name.len()];
    is_kept[..width / 3].fill(true);
    is_kept[name.len() - width / 4..].fill(true);
    for &fork in forks {
        let before = name[..fork]
            .iter()
            .rev()
            .take(CONTEXT)
            .take_while(is_in_word)
            .count();
        let after = name[fork..]
            .iter()
            .take(CONTEXT)
            .take_while(is_in_word)
            .count();
        is_kept[fork - before..name.len().min(fork + after.max(1))].fill(true);
    }
    let mut text = String::new();
    let mut letters = name.iter();
    for run in is_kept.chunk_by(|one, next| one == next) {
        let piece: String = letters.by_ref().take(run.len()).collect();
        text += if run[0] || run.len() <= 3 {
            &piece
        } else {
            "..."
        };
    }
    text
}

impl ShortNames {
    pub fn new(names: impl IntoIterator<Item = String>, width: usize) -> Self {
        let mut alike = BTreeMap::<String, BTreeSet<Vec<char>>>::new();
        for name in names
            .into_iter()
            .filter(|name| name.chars().count() > width)
        {
            alike
                .entry(shortened(&name, width))
                .or_default()
                .insert(name.chars().collect());
        }
        let mut short_names = Self {
            width,
            distinguished: FxHashMap::default(),
        };
        for group in alike.into_values().filter(|group| group.len() > 1) {
            short_names.distinguish(&Vec::from_iter(group));
        }
        short_names
    }

    /// `sorted` is split again and again at the first place where its names differ.
    fn distinguish(&mut self, sorted: &[Vec<char>]) {
        let mut groups = vec![(sorted, Vec::new())];
        while let Some((group, mut forks)) = groups.pop() {
            match group {
                [first, .., last] => {
                    let fork = first
                        .iter()
                        .zip(last)
                        .take_while(|(one, other)| one == other)
                        .count();
                    forks.push(fork);
                    let branches = group.chunk_by(|one, next| one.get(fork) == next.get(fork));
                    groups.extend(branches.map(|branch| (branch, forks.clone())));
                }
                _ => {
                    let short = around_forks(&group[0], &forks, self.width);
                    self.distinguished.insert(group[0].iter().collect(), short);
                }
            }
        }
    }

    pub fn get(&self, name: &str) -> String {
        let distinguished = self.distinguished.get(name).cloned();
        distinguished.unwrap_or_else(|| shortened(name, self.width))
    }
}

#[cfg(test)]
mod tests {
    use super::ShortNames;
    use proptest::{collection::btree_set, prelude::*};
    use std::collections::BTreeSet;

    fn instance(middle: &str) -> String {
        format!(
            "void solver::stencil_kernel<solver::Layout, {middle}, solver::Boundary::Periodic>(Arguments)"
        )
    }

    #[test]
    fn instances_of_a_template_keep_the_argument_in_which_they_differ() {
        let names = ["float", "double"].map(instance);
        let short = ShortNames::new(names.clone(), 44);
        assert_eq!(short.get(&names[0]), "void solver::s...float...(Arguments)");
        assert_eq!(
            short.get(&names[1]),
            "void solver::s...double...(Arguments)"
        );
        assert_eq!(short.get("daxpy"), "daxpy");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn distinct_names_stay_distinct(middles in btree_set("[ab<, é]{0,40}", 2..12)) {
            let names: Vec<_> = middles.iter().map(|middle| instance(middle)).collect();
            let short = ShortNames::new(names.clone(), 44);
            let distinct: BTreeSet<_> = names.iter().map(|name| short.get(name)).collect();
            prop_assert_eq!(distinct.len(), names.len());
        }
    }
}
