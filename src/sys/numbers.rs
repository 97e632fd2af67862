//! Lists such as `0-3,8`, of ranks, GPUs or cores.

use serde::{Deserialize, Serialize};
use std::{fmt, ops::RangeInclusive, str::FromStr};

/// A set of numbers, as ranges that are in order and neither touch nor overlap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Numbers(Vec<RangeInclusive<u32>>);

impl Numbers {
    pub fn of_ranges(ranges: impl IntoIterator<Item = RangeInclusive<u32>>) -> Self {
        let mut ranges: Vec<_> = ranges
            .into_iter()
            .filter(|range| !range.is_empty())
            .collect();
        ranges.sort_by_key(|range| *range.start());
        ranges.dedup_by(|next, kept| {
            let joins = *next.start() <= kept.end().saturating_add(1);
            if joins {
                *kept = *kept.start()..=*kept.end().max(next.end());
            }
            joins
        });
        Self(ranges)
    }

    pub fn ranges(&self) -> &[RangeInclusive<u32>] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn count(&self) -> u64 {
        self.0
            .iter()
            .map(|range| u64::from(range.end() - range.start()) + 1)
            .sum()
    }

    pub fn last(&self) -> Option<u32> {
        self.0.last().map(|range| *range.end())
    }

    #[inline]
    pub fn contains(&self, number: u32) -> bool {
        self.0.iter().any(|range| range.contains(&number))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().any(|own| {
            other
                .0
                .iter()
                .any(|other| own.start() <= other.end() && other.start() <= own.end())
        })
    }

    /// The numbers below `end` that are not in the set.
    pub fn missing_below(&self, end: u32) -> Self {
        let starts = [Some(0)]
            .into_iter()
            .chain(self.0.iter().map(|range| range.end().checked_add(1)));
        let ends = self
            .0
            .iter()
            .map(|range| end.min(*range.start()))
            .chain([end]);
        Self::of_ranges(
            starts
                .zip(ends)
                .filter_map(|(start, end)| Some(start?..=end.checked_sub(1)?)),
        )
    }
}

impl FromIterator<u32> for Numbers {
    fn from_iter<T: IntoIterator<Item = u32>>(numbers: T) -> Self {
        Self::of_ranges(numbers.into_iter().map(|number| number..=number))
    }
}

impl FromStr for Numbers {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
                .filter(|range| !range.is_empty())
        };
        let ranges: Option<Vec<_>> = list.split(',').map(range).collect();
        ranges
            .map(Self::of_ranges)
            .ok_or_else(|| "it must be a list such as 0-3,8".into())
    }
}

impl fmt::Display for Numbers {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (index, range) in self.0.iter().enumerate() {
            let separator = if index == 0 { "" } else { "," };
            write!(out, "{separator}{}", range.start())?;
            if range.start() != range.end() {
                write!(out, "-{}", range.end())?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Numbers;

    #[test]
    fn a_list_is_tidied_and_knows_its_gaps() {
        let list: Numbers = "8, 2-3,0-2,4,4294967295".parse().unwrap();
        assert_eq!(
            (list.to_string(), list.count()),
            ("0-4,8,4294967295".into(), 7)
        );
        assert_eq!(
            [11, 9, 6, 0].map(|end| list.missing_below(end).to_string()),
            ["5-7,9-10", "5-7", "5", ""]
        );
        assert!(list.overlaps(&"5-8".parse().unwrap()) && !list.overlaps(&"5-7".parse().unwrap()));
        assert!(
            ["", "3-1", "1,", "a", "-1"]
                .iter()
                .all(|bad| bad.parse::<Numbers>().is_err())
        );
    }
}
