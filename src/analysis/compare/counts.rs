//! Changes in counts and bytes, which need no statistics where they are otherwise steady.

use super::pair::{Design, Pair, Settings};
use crate::{analysis::measurement::Count, model::Named};

/// Only this many of a history's latest results need to agree on a count.
const STEADY_NIGHTS: usize = 5;

#[derive(Clone, Debug, PartialEq)]
pub struct Recount {
    pub count: Count,
    pub values: [u64; 2],
    pub is_regression: bool,
}

/// Each side's value of a count, if that is the same in all the side's runs.
fn steady(pair: &Pair, count: Count, design: Design) -> Option<[u64; 2]> {
    let value = |side: usize| {
        let Some(row) = pair.rows[side] else {
            return Some(0);
        };
        let latest = if design == Design::History && side == 0 {
            STEADY_NIGHTS
        } else {
            usize::MAX
        };
        let mut values = row.runs.iter().rev().take(latest).map(|run| run[count]);
        values
            .next()
            .filter(|first| values.all(|value| value == *first))
    };
    Some([value(0)?, value(1)?])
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
            let is_new = pairs[index].rows[0].is_none();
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
            recounts[index].extend((base != new).then_some(Recount {
                count,
                values,
                is_regression,
            }));
        }
    }
    recounts
}
