//! Works out when recording was paused: by the program, between periods, or outside the windows of `attach`.

use crate::{
    journal::record,
    model::{Catalogue, Gap, GapCause},
    units,
};

/// How many pauses of one kind are kept. docs/crashes.md states the number.
const MOST_PAUSES: usize = 100_000;

/// The note that older agents journal for a run with pauses, whose times they may not tell.
pub const OLDER_NOTE: &str =
    "Only parts of the run were recorded. Shares of time are still of the whole run.";

fn pause(start: u64, end: u64) -> Gap {
    Gap {
        start,
        end,
        cause: GapCause::Paused,
    }
}

/// The pauses of one switch. The last has no end while the switch is off.
#[derive(Default)]
pub struct Switch(Vec<Gap>);

impl Switch {
    pub fn turn(&mut self, time: u64, is_paused: bool) {
        let current = self.0.last_mut().filter(|last| last.end == u64::MAX);
        match current {
            Some(current) if !is_paused => current.end = time,
            None if is_paused => self.begin_pause(time),
            _ => {}
        }
    }

    /// One pause beyond the limit is kept, as a sign that there were more.
    fn begin_pause(&mut self, time: u64) {
        if self.0.len() <= MOST_PAUSES {
            self.0.push(pause(time, u64::MAX));
        }
    }
}

#[derive(Default)]
pub struct Pauses {
    pub program: Switch,
    pub windows: Switch,
    pub periods: Vec<record::Period>,
}

impl Pauses {
    /// The delays of the periods, up to the one around `end`, and then all the time after the last period.
    fn between_periods(&self, start: u64, end: u64) -> Vec<Gap> {
        let mut gaps = Vec::new();
        let mut time = start;
        for period in &self.periods {
            let cycle_ns = period.delay_ns.saturating_add(period.duration_ns).max(1);
            let repeats = match period.repeats {
                0 => u64::MAX,
                repeats => repeats,
            };
            if period.delay_ns == 0 {
                time = time.saturating_add(cycle_ns.saturating_mul(repeats));
                continue;
            }
            for _ in 0..repeats {
                if time > end || gaps.len() > MOST_PAUSES {
                    return gaps;
                }
                gaps.push(pause(time, time.saturating_add(period.delay_ns)));
                time = time.saturating_add(cycle_ns);
            }
        }
        if !self.periods.is_empty() {
            gaps.push(pause(time, u64::MAX));
        }
        gaps
    }

    /// Gives the process its pauses, as far as they began until `end`.
    pub fn describe(&self, catalogue: &mut Catalogue, end: u64) {
        let between_periods = self.between_periods(catalogue.process.start, end);
        let kinds = [&self.program.0, &self.windows.0, &between_periods];
        if !self.windows.0.is_empty() {
            catalogue.notes.retain(|note| note != OLDER_NOTE);
        }
        if kinds.iter().any(|gaps| gaps.len() > MOST_PAUSES) {
            catalogue.note(format!(
                "Recording was paused more than {} times. The later pauses count as recorded time, so shares are too low.",
                units::count(MOST_PAUSES as u64)
            ));
        }
        catalogue.process.gaps = Vec::from_iter(kinds.into_iter().flatten().copied()).into();
    }
}

#[cfg(test)]
mod tests {
    use super::{Catalogue, Pauses, record};
    use crate::sys::control::{Period, Plan};
    use proptest::{collection::vec, prelude::*};

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_pauses_between_periods_are_when_the_agent_records_nothing(
            periods in vec((0..5u64, 1..5u64, 0..4u64), 0..4),
        ) {
            let mut plan = Plan::default();
            let mut pauses = Pauses::default();
            for (delay_ns, duration_ns, repeats) in periods {
                plan.periods.push(Period { delay_ns, duration_ns, repeats });
                pauses.periods.push(record::Period { delay_ns, duration_ns, repeats });
            }
            let mut catalogue = Catalogue::default();
            catalogue.process.start = 1000;
            pauses.describe(&mut catalogue, 1100);
            for ns in 0..100 {
                let is_recorded = catalogue.process.gaps.recorded_ns(1000 + ns..1001 + ns) == 1;
                prop_assert_eq!(is_recorded, plan.is_in_period(ns));
            }
        }
    }
}
