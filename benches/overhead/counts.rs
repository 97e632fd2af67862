//! Counts, which a busy machine does not blur.

use super::{Bench, has};
use std::fs;

const STEPS: u32 = 10_000;

/// What one more step adds to each count, so that start-up cancels out.
fn slope<const N: usize>(what: &str, count: impl Fn(&str) -> [u64; N]) -> [f64; N] {
    let [few, many] = [STEPS, 2 * STEPS].map(|steps| count(&format!("{what} {steps}")));
    std::array::from_fn(|index| (many[index] as f64 - few[index] as f64) / f64::from(STEPS))
}

pub fn gained(bench: &Bench) {
    for (step, what) in [("launch", "kernel"), ("launch between copies", "copies")] {
        for (name, options) in [("unprofiled", None), ("profiled", Some(&[][..]))] {
            if bench.node.simulator.is_some() {
                let [packets, interrupts] = slope(what, |arguments| {
                    let counters = bench
                        .job(&[], arguments)
                        .attempt(options)
                        .succeeded()
                        .ledger()
                        .counters;
                    [counters.aql_packets, counters.interrupts]
                });
                println!(
                    "For each {step}, {name}: {packets:.3} packets and {interrupts:.3} interrupts"
                );
            }
            if has("strace") {
                let [calls, wakeups] = slope(what, |arguments| {
                    let run = bench
                        .job(&["strace", "-o", "calls"], arguments)
                        .without_ledger(options)
                        .succeeded();
                    let log = fs::read_to_string(run.path("calls")).expect("strace wrote it");
                    let wakeups = log.lines().filter(|call| call.contains("FUTEX_WAKE"));
                    [log.lines().count(), wakeups.count()].map(|count| count as u64)
                });
                // ROCr and the simulator wake their threads only if those have gone to sleep, so that count varies.
                println!(
                    "For each {step}, {name}: {wakeups:.3} wake-ups and {:.3} other system calls on the program's thread",
                    calls - wakeups
                );
            }
        }
    }
}

pub fn journal_bytes(bench: &Bench) {
    const HEADER_BYTES: usize = 4096;
    const CHUNK_BYTES: usize = 65536;

    let keep = [
        "sh",
        "-c",
        "\"$@\"; cat \"$HSAPROF_AGENT_JOURNALS\"/*.hsaj > journal",
        "-",
    ];
    for (step, what) in [
        ("launch, target 100", "kernel"),
        ("launch between copies", "copies"),
    ] {
        let [bytes] = slope(what, |arguments| {
            let run = bench
                .job(&keep, arguments)
                .without_ledger(Some(&[]))
                .succeeded();
            let journal = fs::read(run.path("journal")).expect("the job has written it");
            let used = |chunk: &[u8]| {
                chunk
                    .iter()
                    .rposition(|byte| *byte != 0)
                    .map_or(0, |last| last as u64 + 1)
            };
            [journal[HEADER_BYTES..].chunks(CHUNK_BYTES).map(used).sum()]
        });
        println!("The journal's bytes for each {step}: {bytes:.0}");
    }
}

/// The agent's own, inside the program's loop.
fn agents_instructions(bench: &Bench, arguments: &str, options: &[&str]) -> u64 {
    let valgrind = "valgrind --tool=callgrind --fair-sched=yes --toggle-collect=measured --compress-strings=no --callgrind-out-file=counts";
    let run = bench
        .job(&Vec::from_iter(valgrind.split(' ')), arguments)
        .without_ledger(Some(options))
        .succeeded();
    let mut is_ours = false;
    let mut is_callees = false;
    let mut sum = 0;
    for line in fs::read_to_string(run.path("counts"))
        .expect("valgrind wrote it")
        .lines()
    {
        if line.starts_with("ob=") {
            is_ours = line.contains("libhsaprof");
        } else if is_ours
            && !is_callees
            && line.starts_with(|c: char| c.is_ascii_digit() || "+-*".contains(c))
        {
            sum += line
                .split(' ')
                .nth(1)
                .map_or(0, |count| count.parse().expect("it is a count"));
        }
        is_callees = line.starts_with("calls=");
    }
    assert!(sum > 0, "the agent did not run");
    sum
}

pub fn instructions(bench: &Bench) {
    if !has("valgrind") {
        return;
    }
    // Each thread first makes `warm_up` steps, since the agent times its first entries.
    for (name, what, warm_up, count, options) in [
        ("launch", "kernel", 100, 320, &[][..]),
        ("launch between copies", "copies", 50, 320, &[]),
        ("paused launch", "kernel", 4200, 3200, &["--paused"]),
        ("HSA call", "call", 5000, 32_000, &["--hsa-trace"]),
    ] {
        let for_each_step = |threads: u32| {
            let total = |steps| {
                agents_instructions(bench, &format!("{what} {steps} {threads}"), options) as f64
            };
            (total(warm_up + count / threads) - total(warm_up)) / f64::from(count)
        };
        let one = for_each_step(1);
        println!("The agent's instructions for each {name}: {one:.0}");
        // A paused thread's warm-up varies by more than its share of the count.
        if options != ["--paused"] {
            println!(
                "With 16 threads, target 1.2: {:.3} times that",
                for_each_step(16) / one
            );
        }
    }
}
