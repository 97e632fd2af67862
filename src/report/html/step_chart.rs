//! The steps that the page's chart leads to. Past a number, only the longest of neighbours is kept.

use crate::analysis::steps::{Step, StepFold, are_same_steps};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// docs/html.md states the number.
const MOST_STEPS: usize = 65_536;

#[derive(Clone, Copy)]
struct Bar {
    index: u64,
    issued: u64,
    end: u64,
    ns: u64,
}

#[derive(Clone, Default)]
pub struct StepChart {
    /// By a step's index without its lowest `shift` bits.
    bars: BTreeMap<u64, Bar>,
    shift: u32,
    count: u64,
    total_ns: u64,
}

impl StepChart {
    fn keep_if_longest(&mut self, bar: Bar) {
        let known = self.bars.entry(bar.index >> self.shift).or_insert(bar);
        if bar.ns > known.ns {
            *known = bar;
        }
    }

    fn add(&mut self, bar: Bar) {
        self.keep_if_longest(bar);
        if self.bars.len() > MOST_STEPS {
            self.shift += 1;
            for bar in std::mem::take(&mut self.bars).into_values() {
                self.keep_if_longest(bar);
            }
        }
    }

    /// Each step is shown on the process where it took longest. Processes are merged as they are in the summary.
    pub fn add_process(&mut self, other: Self) {
        if self.count > 0 && are_same_steps(self.count, other.count) {
            self.total_ns = self.total_ns.saturating_add(other.total_ns);
            other.bars.into_values().for_each(|bar| self.add(bar));
        } else if other.total_ns > self.total_ns {
            *self = other;
        }
    }

    /// Columns, with times from `origin`.
    pub fn json(&self, origin: u64) -> Value {
        let column =
            |figure: &dyn Fn(&Bar) -> u64| self.bars.values().map(figure).collect::<Value>();
        json!({
            "indices": column(&|bar| bar.index),
            "starts": column(&|bar| bar.issued.saturating_sub(origin)),
            "lengths": column(&|bar| bar.end.saturating_sub(bar.issued)),
            "times": column(&|bar| bar.ns),
            "group": 1u64 << self.shift,
        })
    }
}

impl StepFold for StepChart {
    fn step(&mut self, step: &Step) {
        if step.is_in_part() {
            self.count += 1;
            self.total_ns = self.total_ns.saturating_add(step.ns);
            self.add(Bar {
                index: step.index,
                issued: step.issued.start,
                end: step.time.end,
                ns: step.ns,
            });
        }
    }
}
