//! The programs in tests/programs/harm, which tests and benchmarks share.

use crate::{Program, Run, int};
use std::collections::BTreeMap;

/// The journal's two ways to its file, as `HSAPROF_JOURNAL_MODE` names them.
pub const JOURNAL_MODES: [&str; 2] = ["mapped", "buffered"];

fn quiet_roctx() -> Program {
    Program::with_clang("tests/programs/harm/quiet_roctx.c", &["-shared", "-fPIC"])
}

impl Program {
    /// One of those programs, built for the host alone and linked to a ROCTx library.
    pub fn with_markers(name: &str, flags: &[&str]) -> Self {
        let roctx = quiet_roctx();
        let flags = [&["-O1", "-g", "-pthread", roctx.name(), "-lm"], flags].concat();
        Self::with_clang(&format!("tests/programs/harm/{name}.c"), &flags)
    }

    pub fn offload_with_markers(name: &str) -> Self {
        Self::linked_to_roctx("gfx90a", &format!("tests/programs/harm/{name}.c"))
    }

    pub fn linked_to_roctx(arch: &str, source: &str) -> Self {
        Self::offload_to(arch, source, &["-g", quiet_roctx().name()])
    }
}

/// Holds each construct of timed_constructs.c against the program's own times for the calls that were recorded.
/// Returns how many calls those are.
#[track_caller]
pub fn check_against_own_times(run: &Run) -> u64 {
    let mut own_times = BTreeMap::<u64, Vec<u64>>::new();
    for call in run.stdout.lines() {
        let (line, ns) = call.split_once(' ').expect("a call has two numbers");
        let number = |text: &str| text.parse::<u64>().expect("it is a number");
        own_times.entry(number(line)).or_default().push(number(ns));
    }
    let report = run.report();
    let mut recorded_calls = 0;
    for site in report["sites"].as_array().expect("it has sites") {
        let calls = int(&site["calls"]);
        let recorded = &own_times[&int(&site["line"])][..calls as usize];
        let own_ns: u64 = recorded.iter().sum();
        let parts = site["breakdown"].as_object().expect("it has a breakdown");
        let parts_ns = parts.values().map(int).sum();
        for reported_ns in [int(&site["host_ns"]), int(&site["kernels"]["ns"]), parts_ns] {
            assert!(
                reported_ns <= own_ns,
                "the program measured {own_ns} ns for {site}"
            );
        }
        recorded_calls += calls;
    }
    recorded_calls
}
