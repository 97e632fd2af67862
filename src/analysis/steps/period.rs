//! Finds the loop over steps in a log of work.
//!
//! A token that recurs may be once in each step, in each iteration of an inner solver, or in every so many steps. The
//! stretches between its occurrences are its *rounds*. The steps are the rounds of the outermost token whose rounds are
//! alike, unless that token looks like occasional work. docs/steps.md has the rules for users.

use super::log::{Entry, Subject, SubjectId, Token, WorkLog};
use rustc_hash::{FxHashMap, FxHashSet};

/// Fewer repetitions are no clear period.
pub const FEWEST_STEPS: usize = 5;
/// A fixed number of inner rounds up to this is taken for the stages of one step, as in Runge-Kutta methods.
const MOST_STAGES: usize = 4;
const MOST_CANDIDATES: usize = 32;

/// How the start of a step is told.
pub struct Period {
    pub opener: Token,
    /// The opener begins a step only after this token has come. The two are the same if the opener is once in a step.
    pub closer: Token,
    /// The subjects that nearly every step has.
    pub usual_subjects: FxHashSet<SubjectId>,
}

impl Period {
    /// The opener may also occur in the set-up, as a HIP program's copies do, with little of a step after it.
    pub fn is_like_a_step(&self, entries: &[Entry]) -> bool {
        let subjects: FxHashSet<_> = entries.iter().map(|entry| entry.subject).collect();
        2 * subjects.intersection(&self.usual_subjects).count() >= self.usual_subjects.len()
    }
}

/// What is known of one token over the whole log.
struct Occurrences {
    token: Token,
    /// Indices into the sequence.
    positions: Vec<usize>,
    has_kernel: bool,
    copies_to_gpu: bool,
    is_range: bool,
}

/// The log's tokens, each as an index into `tokens`, which is in order of first appearance.
struct Sequence<'a> {
    order: Vec<usize>,
    entries: Vec<&'a Entry>,
    tokens: Vec<Occurrences>,
}

/// How one token lies in another's rounds.
#[derive(Clone, Default)]
struct Presence {
    rounds: usize,
    rounds_with_several: usize,
    latest_round: usize,
    count_in_latest: usize,
    /// The number of rounds from one with the token to the next.
    spacing: usize,
    is_spacing_uneven: bool,
}

/// The rounds of one token, the anchor.
struct Level<'a> {
    sequence: &'a Sequence<'a>,
    anchor: usize,
    presences: Vec<Presence>,
}

impl<'a> Sequence<'a> {
    fn of(log: &'a WorkLog) -> Self {
        let mut sequence = Self {
            order: Vec::new(),
            entries: Vec::new(),
            tokens: Vec::new(),
        };
        let mut indices = FxHashMap::<Token, usize>::default();
        for entry in &log.entries {
            let Some(token) = entry.token else {
                continue;
            };
            let index = *indices.entry(token).or_insert_with(|| {
                sequence.tokens.push(Occurrences {
                    token,
                    positions: Vec::new(),
                    has_kernel: false,
                    copies_to_gpu: false,
                    is_range: matches!(log.subject(token.subject), Subject::Range(_)),
                });
                sequence.tokens.len() - 1
            });
            let occurrences = &mut sequence.tokens[index];
            occurrences.positions.push(sequence.order.len());
            occurrences.has_kernel |= entry.has_kernel;
            occurrences.copies_to_gpu |= entry.copies_to_gpu;
            sequence.order.push(index);
            sequence.entries.push(entry);
        }
        sequence
    }

    fn positions(&self, token: usize) -> &[usize] {
        &self.tokens[token].positions
    }

    fn first(&self, token: usize) -> usize {
        self.positions(token)[0]
    }

    fn last(&self, token: usize) -> usize {
        self.positions(token)[self.positions(token).len() - 1]
    }

    /// How often a token has occurred before a position.
    fn count_before(&self, token: usize, position: usize) -> usize {
        self.positions(token).partition_point(|at| *at < position)
    }

    /// The time of a token's rounds, with the last taken to be of average length.
    fn span_ns(&self, token: usize) -> u64 {
        let first = self.entries[self.first(token)];
        let last = self.entries[self.last(token)];
        let ns = last.start.saturating_sub(first.start);
        ns.saturating_add(ns / (self.positions(token).len() as u64 - 1))
    }

    /// The tokens whose rounds may be the steps, with the outermost first. Of tokens that recur together, the earliest
    /// stands for all.
    fn candidates(&self, allows_ranges: bool) -> Vec<usize> {
        let mut recurring: Vec<usize> = (0..self.tokens.len())
            .filter(|token| self.positions(*token).len() >= FEWEST_STEPS)
            .filter(|token| allows_ranges || !self.tokens[*token].is_range)
            .collect();
        let spans = recurring.iter().map(|token| self.span_ns(*token));
        let longest_ns = spans.max().unwrap_or(0);
        recurring.retain(|token| self.span_ns(*token) >= longest_ns / 2);
        let mut candidates = Vec::<usize>::new();
        for token in recurring {
            let count = self.positions(token).len();
            let is_companion = |earlier: &usize| {
                self.positions(*earlier).len().abs_diff(count) <= 1
                    && self.first(token) < self.positions(*earlier)[1]
            };
            if !candidates.iter().any(is_companion) && candidates.len() < MOST_CANDIDATES {
                candidates.push(token);
            }
        }
        candidates.sort_by_key(|token| self.positions(*token).len());
        candidates
    }

    /// Whether a token's rounds make up much of the log, by its time or by its tokens.
    fn is_mostly_in_rounds_of(&self, token: usize) -> bool {
        let last = self.entries[self.entries.len() - 1];
        // The first construct waits for its GPU to start.
        let whole_ns = last.end.saturating_sub(self.entries[0].end);
        self.span_ns(token) >= whole_ns / 4
            || self.last(token) - self.first(token) >= self.order.len() / 2
    }
}

impl Presence {
    fn see_in(&mut self, round: usize) {
        if self.rounds > 0 && self.latest_round == round {
            self.count_in_latest += 1;
            self.rounds_with_several += usize::from(self.count_in_latest == 2);
            return;
        }
        let spacing = round - self.latest_round;
        self.is_spacing_uneven |= self.rounds > 1 && spacing != self.spacing;
        self.spacing = spacing;
        self.rounds += 1;
        self.latest_round = round;
        self.count_in_latest = 1;
    }
}

impl<'a> Level<'a> {
    fn of(sequence: &'a Sequence, anchor: usize) -> Self {
        let mut presences = vec![Presence::default(); sequence.tokens.len()];
        for (round, edges) in sequence.positions(anchor).windows(2).enumerate() {
            for token in &sequence.order[edges[0]..edges[1]] {
                presences[*token].see_in(round);
            }
        }
        Self {
            sequence,
            anchor,
            presences,
        }
    }

    fn starts(&self) -> &'a [usize] {
        self.sequence.positions(self.anchor)
    }

    fn is_nearly_all(&self, rounds: usize) -> bool {
        10 * rounds >= 9 * (self.starts().len() - 1)
    }

    fn is_usual(&self, token: usize) -> bool {
        self.is_nearly_all(self.presences[token].rounds)
    }

    fn is_once_a_round(&self, token: usize) -> bool {
        let presence = &self.presences[token];
        self.is_nearly_all(presence.rounds - presence.rounds_with_several)
    }

    fn tokens_that(&self, applies: impl Fn(usize) -> bool) -> Vec<usize> {
        (0..self.presences.len())
            .filter(|token| applies(*token))
            .collect()
    }

    /// Whether the rounds are alike. In a random order of constructs, most come in about every other round, unevenly.
    fn is_clear(&self) -> bool {
        let is_work = |token: usize| !self.sequence.tokens[token].is_range;
        let fifth = (self.starts().len() - 1) / 5;
        let erratic = self.tokens_that(|token| {
            is_work(token) && !self.is_usual(token) && self.presences[token].is_spacing_uneven
        });
        let erratic_rounds = erratic.iter().map(|token| self.presences[*token].rounds);
        let usual = self.tokens_that(|token| is_work(token) && self.is_usual(token));
        if erratic_rounds.clone().sum::<usize>() <= fifth {
            return !usual.is_empty();
        }
        let once = self.tokens_that(|token| self.is_once_a_round(token));
        once.len() >= 2 && erratic_rounds.filter(|rounds| *rounds > fifth).count() < usual.len()
    }

    /// Whether this level's rounds are steps around the inner level's, and not work for every so many of those.
    fn is_step_around(&self, inner: &Self, reaches_end: bool) -> bool {
        let sequence = self.sequence;
        let own = self.tokens_that(|token| self.is_usual(token) && !inner.is_usual(token));
        let facts = || own.iter().map(|token| &sequence.tokens[*token]);
        if own.is_empty() || own.iter().any(|token| inner.is_enclosed_by_range(*token)) {
            return true;
        }
        // Work that only copies from a GPU is output.
        if !facts().any(|token| token.has_kernel || token.copies_to_gpu) {
            return false;
        }
        let inner_rounds = |edges: &[usize]| {
            sequence.count_before(inner.anchor, edges[1])
                - sequence.count_before(inner.anchor, edges[0])
        };
        let ratio = inner_rounds(&self.starts()[..2]);
        let mut rounds = self.starts().windows(2);
        if rounds.all(|edges| inner_rounds(edges) == ratio) {
            return self.is_step_around_fixed(inner, &own, ratio);
        }
        let begins_later = own
            .iter()
            .all(|token| sequence.first(*token) > sequence.first(inner.anchor));
        let ends_earlier = own
            .iter()
            .all(|token| sequence.last(*token) < sequence.last(inner.anchor));
        let lies_within_inner = reaches_end && begins_later && ends_earlier;
        !lies_within_inner && !self.interrupts(inner)
    }

    /// `own` are the tokens that this level has and the inner one lacks. Each round has `ratio` inner rounds.
    fn is_step_around_fixed(&self, inner: &Self, own: &[usize], ratio: usize) -> bool {
        let sequence = self.sequence;
        let kernels = |tokens: &[usize]| {
            let with_kernel = tokens
                .iter()
                .filter(|token| sequence.tokens[**token].has_kernel);
            with_kernel.count()
        };
        let inner_tokens = inner.tokens_that(|token| inner.is_usual(token));
        let inner_has_solver = inner_tokens
            .iter()
            .any(|token| !inner.is_once_a_round(*token));
        // How many inner rounds have begun when each of this level's own tokens first comes.
        let places: FxHashSet<usize> = own
            .iter()
            .map(|token| sequence.count_before(inner.anchor, sequence.first(*token)))
            .collect();
        if ratio <= MOST_STAGES || (places.contains(&0) && places.contains(&ratio)) {
            true
        } else if inner_has_solver {
            false
        } else if places.len() > 1 || places.contains(&0) {
            kernels(own) >= kernels(&inner_tokens)
        } else {
            places.contains(&ratio) && kernels(own) > kernels(&inner_tokens)
        }
    }

    /// Whether a token is a range in which this level's rounds begin.
    fn is_enclosed_by_range(&self, token: usize) -> bool {
        let sequence = self.sequence;
        let position = sequence.first(token);
        let next = self
            .starts()
            .get(sequence.count_before(self.anchor, position));
        sequence.tokens[token].is_range
            && next
                .is_some_and(|next| sequence.entries[*next].issued < sequence.entries[position].end)
    }

    /// Whether the anchor mostly comes in the middle of an inner round, which then goes on.
    fn interrupts(&self, inner: &Self) -> bool {
        let once_count = inner
            .tokens_that(|token| inner.is_once_a_round(token))
            .len();
        let count_once = |tokens: &[usize]| {
            let once = tokens.iter().filter(|token| inner.is_once_a_round(**token));
            once.count()
        };
        let is_in_the_middle = |position: &&usize| {
            let next = self.sequence.count_before(inner.anchor, **position);
            let Some(&[start, end]) = inner.starts().get(next.wrapping_sub(1)..next + 1) else {
                return false;
            };
            let order = &self.sequence.order;
            count_once(&order[**position..end]) > 0 && count_once(&order[start..end]) == once_count
        };
        2 * self.starts().iter().filter(is_in_the_middle).count() > self.starts().len()
    }

    /// The anchor need not come first in a step: an inner solver may lead up to it.
    fn period(&self, reaches_end: bool) -> Period {
        let sequence = self.sequence;
        let [first_start, second_start] = [self.starts()[0], self.starts()[1]];
        let first_round = &sequence.order[first_start..second_start];
        let last_once = first_round
            .iter()
            .rposition(|token| self.is_once_a_round(*token))
            .unwrap_or(0);
        let mut rest = first_round[last_once + 1..].iter().copied();
        let follower = rest.find(|token| self.is_usual(*token));
        let leads_up = |token: &usize| {
            sequence.first(*token) < first_start
                && !(reaches_end && sequence.last(*token) > sequence.last(first_round[last_once]))
        };
        let (opener, closer) = match follower.filter(leads_up) {
            Some(opener) => (opener, first_round[last_once]),
            None => (self.anchor, self.anchor),
        };
        let usual = self.tokens_that(|token| self.is_usual(token));
        Period {
            opener: sequence.tokens[opener].token,
            closer: sequence.tokens[closer].token,
            usual_subjects: usual
                .into_iter()
                .map(|token| sequence.tokens[token].token.subject)
                .collect(),
        }
    }
}

/// `reaches_end` is whether the log goes on to the program's normal end. `None` if it has no clear period.
pub fn find(log: &WorkLog, reaches_end: bool) -> Option<Period> {
    let sequence = Sequence::of(log);
    // A range around launches that do not wait tells how long they took to issue, and not to run.
    let is_bare_kernel =
        |known: &Occurrences| matches!(log.subject(known.token.subject), Subject::Kernel(..));
    let allows_ranges = !sequence.tokens.iter().any(is_bare_kernel);
    let candidates = sequence.candidates(allows_ranges).into_iter();
    let mut levels = candidates
        .map(|anchor| Level::of(&sequence, anchor))
        .filter(Level::is_clear);
    let mut chosen = levels.next()?;
    for inner in levels {
        if chosen.is_step_around(&inner, reaches_end) {
            break;
        }
        chosen = inner;
    }
    sequence
        .is_mostly_in_rounds_of(chosen.anchor)
        .then(|| chosen.period(reaches_end))
}
