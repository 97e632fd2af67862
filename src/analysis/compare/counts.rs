//! Changes in counts and bytes, which need no statistics where they are otherwise steady.

use super::pair::{Design, Pair, Settings};
use crate::{
    analysis::measurement::{Count, Figures},
    model::Named,
};

/// A count is steady once so many of a history's latest results agree on it.
const STEADY_NIGHTS: usize = 5;
/// After a level of so many results, a new one needs only two.
const SETTLED_NIGHTS: usize = 3;
const CONFIRMING_NIGHTS: usize = 2;

#[derive(Clone, Debug, PartialEq)]
pub struct Recount {
    pub count: Count,
    pub values: [u64; 2],
    pub is_regression: bool,
}

/// The usual value of a count in a history. One night that differs from the rest does not change it.
fn usual_level(nights: &[u64], tonight: u64) -> Option<u64> {
    let level_of = |nights: &[u64]| {
        let mut levels = nights.chunk_by(PartialEq::eq).rev();
        let last = levels.next()?;
        let is_confirmed = |before: &[u64]| {
            last.len() >= CONFIRMING_NIGHTS
                && (before.len() >= SETTLED_NIGHTS || before.len() + last.len() == nights.len())
        };
        (last.len() >= STEADY_NIGHTS || levels.next().is_none_or(is_confirmed)).then_some(last[0])
    };
    let without_stray = |stray: usize| {
        let others = [&nights[..stray], &nights[stray + 1..]].concat();
        level_of(&others).filter(|_| others.len() >= SETTLED_NIGHTS || nights[stray] == tonight)
    };
    level_of(nights).or_else(|| {
        (0..nights.len())
            .rev()
            .take(STEADY_NIGHTS)
            .find_map(without_stray)
    })
}

fn values_of(pair: &Pair, count: Count) -> [Vec<u64>; 2] {
    pair.rows.map(|row| {
        row.map_or(vec![0], |row| {
            row.runs.iter().map(|run| run[count]).collect()
        })
    })
}

/// Each side's value of a count, if that is the same in all the side's runs.
fn steady(pair: &Pair, count: Count, design: Design) -> Option<[u64; 2]> {
    let [base, new] = values_of(pair, count);
    let only_value = |values: &[u64]| {
        values
            .first()
            .copied()
            .filter(|first| values.iter().all(|value| value == first))
    };
    let new = only_value(&new)?;
    let base = if design == Design::History {
        usual_level(&base, new)
    } else {
        only_value(&base)
    };
    Some([base?, new])
}

/// Whether the last result of a history has made a greater amount of work the usual one.
pub fn has_new_level(pair: &Pair) -> bool {
    Count::ALL
        .iter()
        .filter(|count| **count != Count::Calls)
        .any(|&count| {
            let [nights, _] = values_of(pair, count);
            let Some((last, earlier)) = nights.split_last() else {
                return false;
            };
            usual_level(&nights, *last) == Some(*last)
                && usual_level(earlier, *last).is_some_and(|before| before < *last)
        })
}

/// Judges the counts of each pair. `matters` says whether a pair is large enough to fail a build by its time.
pub fn judge(
    pairs: &[Pair],
    matters: impl Fn(usize) -> bool,
    settings: &Settings,
) -> Vec<Vec<Recount>> {
    let mut recounts = vec![Vec::new(); pairs.len()];
    let most_calls = pairs
        .iter()
        .flat_map(|pair| pair.rows)
        .flatten()
        .flat_map(|row| &row.runs)
        .map(|run| run[Count::Calls].max(run[Count::Launches]))
        .max();
    for &count in Count::ALL {
        let values: Vec<_> = pairs
            .iter()
            .map(|pair| steady(pair, count, settings.design))
            .collect();
        let total = [0, 1].map(|side| {
            values
                .iter()
                .flatten()
                .map(|values| values[side] as f64)
                .sum::<f64>()
        });
        for (index, values @ [base, new]) in values
            .into_iter()
            .enumerate()
            .filter_map(|(index, values)| Some((index, values?)))
        {
            let added = new.saturating_sub(base);
            let is_new =
                pairs[index].rows[0].is_none() || (settings.design == Design::History && base == 0);
            // What comes with each iteration matters even where no clock can see it.
            let is_frequent = added > 1 && added >= most_calls.unwrap_or(0) / 100;
            // Work that only moved to another construct is no more work.
            let is_more = added > 0 && total[1] > total[0];
            let is_regression = match count {
                Count::HostCalls => is_more,
                Count::Calls => false,
                // A kernel that is split in two makes a new construct, and only the total time can judge that.
                Count::Launches => is_more && !is_new && (is_frequent || matters(index)),
                Count::CopiesIn | Count::CopiesOut | Count::OtherCopies => {
                    is_more && (is_frequent || matters(index))
                }
                Count::BytesIn | Count::BytesOut | Count::OtherBytes => {
                    let is_much = |of: f64| added as f64 > of * settings.threshold;
                    is_more
                        && is_much(base as f64)
                        && (matters(index) || (is_much(total[0]) && added >= 1 << 20))
                }
            };
            let is_slight = || {
                let [before, after] = pairs[index].medians(settings.design, Figures::cost_ns);
                let least_ns = settings.least_change_ns;
                count != Count::HostCalls && least_ns > 0 && after - before < least_ns as f64
            };
            let is_regression = is_regression && !is_slight();
            recounts[index].extend((base != new).then_some(Recount {
                count,
                values,
                is_regression,
            }));
        }
    }
    recounts
}

#[cfg(test)]
mod tests {
    use super::usual_level;

    #[test]
    fn a_new_count_is_usual_after_two_nights_and_a_varying_one_never() {
        assert_eq!(usual_level(&[0, 0, 0, 0, 0], 9), Some(0));
        assert_eq!(usual_level(&[0, 0, 0, 0, 0, 9], 9), Some(0));
        assert_eq!(usual_level(&[0, 0, 0, 0, 0, 9, 9], 9), Some(9));
        assert_eq!(usual_level(&[0, 0, 0, 0, 9, 0], 9), Some(0));
        assert_eq!(usual_level(&[0, 9], 9), Some(0));
        assert_eq!(usual_level(&[50, 51], 52), None);
        assert_eq!(usual_level(&[50, 53, 51, 54, 52, 52], 55), None);
    }
}
