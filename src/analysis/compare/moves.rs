//! Work that one construct has taken over from others, as when a copy is hoisted out of a loop.

use super::{
    change::Verdict,
    pair::{Design, Pair},
    times::Times,
};
use crate::{
    analysis::measurement::{Clock, Count},
    model::{Named, named_enum, without_subscripts},
};
use std::collections::BTreeSet;

named_enum! {
    Work {
        Kernels = "kernels",
        Copies = "copies",
        /// Allocating and freeing a variable's buffer.
        Mappings = "mappings",
    }
}

/// `from` and `to` are indices of pairs.
pub struct PairMove {
    pub work: Work,
    pub from: Vec<usize>,
    pub to: usize,
}

impl Work {
    fn counts(self) -> &'static [Count] {
        match self {
            Self::Kernels => &[Count::Launches],
            Self::Copies => &[
                Count::CopiesIn,
                Count::BytesIn,
                Count::CopiesOut,
                Count::BytesOut,
                Count::OtherCopies,
                Count::OtherBytes,
            ],
            Self::Mappings => &[],
        }
    }

    /// The times that a construct gains with such work.
    pub fn clocks(self) -> &'static [Clock] {
        match self {
            Self::Kernels => &[Clock::Kernel, Clock::Host],
            Self::Copies => &[Clock::Copy, Clock::Host],
            Self::Mappings => &[Clock::Host],
        }
    }
}

/// Pairs have taken work over if what they gained is at most what others lost, in each count of that work.
fn counted_moves(pairs: &[Pair], design: Design, work: Work) -> Vec<PairMove> {
    let rises_of = |&count: &Count| {
        let rise = |pair: &Pair| {
            let [base, new] = pair.counts(design, count);
            new - base
        };
        Vec::from_iter(pairs.iter().map(rise))
    };
    let rises: Vec<Vec<f64>> = work.counts().iter().map(rises_of).collect();
    if rises
        .iter()
        .any(|of_count| of_count.iter().sum::<f64>() > 0.0)
    {
        return Vec::new();
    }
    let move_to = |to: usize| {
        let gained: Vec<_> = rises.iter().filter(|of_count| of_count[to] > 0.0).collect();
        if gained.is_empty() {
            return None;
        }
        let has_lost =
            |from: &usize| *from != to && gained.iter().any(|of_count| of_count[*from] < 0.0);
        Some(PairMove {
            work,
            from: (0..pairs.len()).filter(has_lost).collect(),
            to,
        })
    };
    (0..pairs.len()).filter_map(move_to).collect()
}

fn variables(pair: &Pair, side: usize) -> BTreeSet<String> {
    let site = pair.rows[side].and_then(|row| row.place.site());
    site.iter()
        .flat_map(|site| &site.variables)
        .map(|name| without_subscripts(name))
        .collect()
}

/// A pair has taken mappings over if it names new variables, which pairs that are now faster or gone had.
fn mapping_moves(pairs: &[Pair], times: &Times) -> Vec<PairMove> {
    let host_verdict = |index: usize| {
        let host = times.clocks[index]
            .iter()
            .find(|time| time.clock == Clock::Host);
        host.map(|time| time.change.verdict)
    };
    let move_to = |to: usize| {
        let gained = &variables(&pairs[to], 1) - &variables(&pairs[to], 0);
        let has_given = |from: &usize| {
            let is_relieved =
                host_verdict(*from) == Some(Verdict::Faster) || pairs[*from].rows[1].is_none();
            is_relieved && !gained.is_disjoint(&variables(&pairs[*from], 0))
        };
        let from: Vec<_> = (0..pairs.len()).filter(has_given).collect();
        (!from.is_empty()).then_some(PairMove {
            work: Work::Mappings,
            from,
            to,
        })
    };
    let slower = (0..pairs.len()).filter(|index| host_verdict(*index) == Some(Verdict::Slower));
    slower.filter_map(move_to).collect()
}

/// Work counts as moved only if the program's total count, bytes and time for it have not risen.
pub fn find(pairs: &[Pair], times: &Times, design: Design) -> Vec<PairMove> {
    let mut moves = Vec::<PairMove>::new();
    for &work in Work::ALL
        .iter()
        .filter(|work| !times.risen_clocks.contains(&work.clocks()[0]))
    {
        let mut found = match work {
            Work::Mappings => mapping_moves(pairs, times),
            _ => counted_moves(pairs, design, work),
        };
        found.retain(|one| work != Work::Mappings || moves.iter().all(|known| known.to != one.to));
        moves.extend(found);
    }
    moves
}
