//! Cuts one process's work into steps, in one pass and in bounded memory.
//!
//! Work is logged until the log is full or the trace ends. The period is then found in the log, whose steps are passed
//! on, and each later step is passed on as it ends. A loop whose next step does not come before the log is full again
//! has ended. Of several loops, the one that took longest has the steps.

use super::{
    log::{Entry, Subject, SubjectId, Token, WorkLog},
    period::{self, Period},
};
use crate::{
    model::{Catalogue, Event},
    sys::name_pattern::{Match, NamePattern},
};
use std::ops::Range;

/// docs/steps.md states the number.
const MOST_ENTRIES: usize = 100_000;

pub struct Step<'a> {
    pub index: u64,
    /// When the step's work was issued. It differs from `time` where launches do not wait.
    pub issued: Range<u64>,
    pub time: Range<u64>,
    /// The step's time, without any in which recording was off.
    pub ns: u64,
    pub is_last: bool,
    pub entries: &'a [Entry],
}

impl Step<'_> {
    /// Whether the step began in the part of the run that was chosen.
    pub fn is_in_part(&self) -> bool {
        self.entries[0].is_in_part
    }
}

/// Adds up the steps of one loop. Each loop gets a clone of a blank one.
pub trait StepFold: Clone {
    fn step(&mut self, step: &Step);
}

/// The steps of one loop so far.
pub struct Loop<Fold> {
    pub fold: Fold,
    pub count: u64,
    /// What each step begins with.
    pub opener: SubjectId,
    ns: u64,
}

/// Where a step's issuing ended, and where its work did.
#[derive(Clone, Copy)]
struct StepEnd {
    issued: u64,
    time: u64,
    is_last: bool,
}

impl<Fold: StepFold> Loop<Fold> {
    fn new(fold: Fold, opener: SubjectId) -> Self {
        Self {
            fold,
            count: 0,
            opener,
            ns: 0,
        }
    }

    #[inline]
    fn add(&mut self, catalogue: &Catalogue, entries: &[Entry], end: StepEnd) {
        let first = &entries[0];
        let time = first.start..end.time.max(first.start);
        let step = Step {
            index: self.count,
            issued: first.issued..end.issued,
            ns: catalogue.process.observed_ns(time.clone()),
            time,
            is_last: end.is_last,
            entries,
        };
        self.fold.step(&step);
        self.count += 1;
        self.ns = self.ns.saturating_add(step.ns);
    }
}

/// A loop whose period has been found, and that may go on.
struct Following<Fold> {
    steps: Loop<Fold>,
    period: Period,
    awaits_opener: bool,
}

impl<Fold: StepFold> Following<Fold> {
    #[inline]
    fn begins_step(&mut self, token: Token) -> bool {
        let begins = self.awaits_opener && token == self.period.opener;
        self.awaits_opener = token == self.period.closer || (self.awaits_opener && !begins);
        begins
    }

    /// The last entry is the first of the next step.
    #[inline]
    fn add_all_but_last(&mut self, catalogue: &Catalogue, entries: &[Entry]) {
        if let Some((next, step)) = entries.split_last() {
            let end = StepEnd {
                issued: next.issued,
                time: next.start,
                is_last: false,
            };
            self.steps.add(catalogue, step, end);
        }
    }

    /// Passes on the steps of a log that has not been cut yet, and leaves the last one in it.
    fn catch_up(&mut self, catalogue: &Catalogue, entries: &mut Vec<Entry>) {
        let mut start = None;
        for (index, entry) in entries.iter().enumerate() {
            if entry.token.is_some_and(|token| self.begins_step(token))
                && let Some(previous) = start.replace(index)
                && (self.steps.count > 0 || self.period.is_like_a_step(&entries[previous..index]))
            {
                self.add_all_but_last(catalogue, &entries[previous..=index]);
            }
        }
        entries.drain(..start.unwrap_or(0));
    }

    /// The last step ends with the last work that steps usually have.
    fn end(mut self, catalogue: &Catalogue, entries: &mut Vec<Entry>) -> Loop<Fold> {
        let usual = &self.period.usual_subjects;
        let last_usual = entries
            .iter()
            .rposition(|entry| entry.token.is_some() && usual.contains(&entry.subject));
        let after = last_usual.map_or(1, |index| index + 1);
        let followers = entries[after..]
            .iter()
            .take_while(|entry| entry.token.is_none());
        let length = after + followers.take_while(|entry| entry.costs.calls == 0).count();
        let step = &mut entries[..length];
        // What the host does after the last work is not known to be the step's.
        step[after - 1].costs.host_after_ns = 0;
        let time = step.iter().map(|entry| entry.end).max().unwrap_or(0);
        let end = StepEnd {
            issued: time.saturating_add(1),
            time,
            is_last: true,
        };
        self.steps.add(catalogue, step, end);
        entries.drain(..length);
        self.steps
    }
}

/// Steps that are marker ranges of the user's choice.
struct Marked {
    pattern: NamePattern,
    best_match: Match,
    /// The end of the range that is under way.
    open_until: Option<u64>,
}

pub struct StepFinder<Fold> {
    blank: Fold,
    log: WorkLog,
    following: Option<Following<Fold>>,
    /// The longest loop that has ended, or the marked steps so far.
    longest: Option<Loop<Fold>>,
    marked: Option<Marked>,
}

impl<Fold: StepFold + Default> Default for StepFinder<Fold> {
    fn default() -> Self {
        Self::new(Fold::default())
    }
}

impl<Fold: StepFold> StepFinder<Fold> {
    pub fn new(blank: Fold) -> Self {
        Self {
            blank,
            log: WorkLog::default(),
            following: None,
            longest: None,
            marked: None,
        }
    }

    #[inline]
    pub fn event(&mut self, catalogue: &Catalogue, event: &Event) {
        if !event.is_cut() {
            self.follow(catalogue, event, true);
        }
    }

    /// A marker range that lies across an edge of the part comes this way too, uncut.
    pub fn event_outside_part(&mut self, catalogue: &Catalogue, event: &Event) {
        let begins_in_part = !catalogue.process.gaps.excludes(event.time);
        self.follow(catalogue, event, begins_in_part);
    }

    #[inline]
    fn follow(&mut self, catalogue: &Catalogue, event: &Event, is_in_part: bool) {
        if let Some(pattern) = &catalogue.process.setup.step_range {
            return self.follow_marked(catalogue, event, is_in_part, pattern);
        }
        if let Some(token) = self.log.add(catalogue, event, is_in_part)
            && let Some(following) = &mut self.following
            && following.begins_step(token)
        {
            let entries = &mut self.log.entries;
            following.add_all_but_last(catalogue, entries);
            entries.drain(..entries.len() - 1);
        }
        if self.log.entries.len() >= MOST_ENTRIES {
            self.make_room(catalogue);
        }
    }

    #[cold]
    fn make_room(&mut self, catalogue: &Catalogue) {
        self.end_loop(catalogue);
        self.find_loop(catalogue, false);
        if self.log.entries.len() > MOST_ENTRIES / 2 {
            self.end_loop(catalogue);
            let surplus = self.log.entries.len().saturating_sub(MOST_ENTRIES / 2);
            self.log.entries.drain(..surplus);
        }
    }

    fn find_loop(&mut self, catalogue: &Catalogue, reaches_end: bool) {
        self.following = period::find(&self.log, reaches_end).map(|period| {
            let mut following = Following {
                steps: Loop::new(self.blank.clone(), period.opener.subject),
                period,
                awaits_opener: true,
            };
            following.catch_up(catalogue, &mut self.log.entries);
            following
        });
    }

    fn end_loop(&mut self, catalogue: &Catalogue) {
        if let Some(following) = self.following.take() {
            let ended = following.end(catalogue, &mut self.log.entries);
            if self
                .longest
                .as_ref()
                .is_none_or(|longest| ended.ns > longest.ns)
            {
                self.longest = Some(ended);
            }
        }
    }

    fn follow_marked(
        &mut self,
        catalogue: &Catalogue,
        event: &Event,
        is_in_part: bool,
        pattern: &str,
    ) {
        let marked = self.marked.get_or_insert_with(|| Marked {
            pattern: NamePattern::new(pattern),
            best_match: Match::Glob,
            open_until: None,
        });
        let found = event
            .marker_range()
            .and_then(|name| marked.pattern.matches(name));
        if found > Some(marked.best_match) {
            marked.best_match = Match::Exact;
            marked.open_until = None;
            self.longest = None;
        }
        let is_chosen = found == Some(marked.best_match);
        if let Some(end) = marked.open_until.take_if(|end| *end <= event.time) {
            self.end_marked(catalogue, end, false);
        }
        let Some(marked) = &mut self.marked else {
            return;
        };
        if is_chosen && marked.open_until.is_none() {
            marked.open_until = Some(event.end());
            self.log.entries.clear();
            let token = self
                .log
                .add_range_as(catalogue, event, Subject::Range(pattern.into()));
            self.log.entries[0].is_in_part = is_in_part;
            self.longest
                .get_or_insert_with(|| Loop::new(self.blank.clone(), token.subject));
        } else {
            self.log.add(catalogue, event, is_in_part);
        }
        if self.log.entries.len() >= MOST_ENTRIES {
            self.log.compact();
        }
    }

    fn end_marked(&mut self, catalogue: &Catalogue, time: u64, is_last: bool) {
        self.log.idle_until(catalogue, time);
        if let Some(steps) = &mut self.longest {
            let end = StepEnd {
                issued: time,
                time,
                is_last,
            };
            steps.add(catalogue, &self.log.entries, end);
        }
    }

    /// The loop that has the steps, and the log that knows its subjects. `None` if there are no steps.
    pub fn finish(mut self, catalogue: &Catalogue) -> Option<(Loop<Fold>, WorkLog)> {
        if let Some(marked) = &self.marked {
            if let Some(end) = marked.open_until {
                self.end_marked(catalogue, end, true);
            }
        } else {
            self.end_loop(catalogue);
            self.find_loop(catalogue, catalogue.process.complete);
            self.end_loop(catalogue);
        }
        Some((self.longest?, self.log))
    }
}
