use crate::truth::{self, EXACT, ROUGH};
use serde_json::{Value, json};
use std::os::unix::process::ExitStatusExt;
use testbed::*;

pub fn program() -> Program {
    Program::build(
        &llvm().clangxx(),
        "tests/programs/plain_hsa.cpp",
        &["-O1", "-lhsa-runtime64"],
    )
}

pub fn kernels() -> Program {
    let flags = [
        "--target=amdgcn-amd-amdhsa",
        "-mcpu=gfx90a",
        "-nogpulib",
        "-O2",
        "-mcode-object-version=4",
    ];
    Program::with_clang("tests/programs/kernels.cl", &flags)
}

pub fn job(node: &Node, scenarios: &[&str]) -> Job {
    node.job(&[&[program().name(), kernels().name()], scenarios].concat())
}

/// The nodes whose ROCr can start again after a shutdown. Some versions abort then, with no profiler too.
fn restartable_nodes() -> Vec<Node> {
    let can_restart = |node: &Node| {
        let twice = job(node, &["own_signal", "own_signal"]);
        twice.attempt(None).status.success()
    };
    let nodes: Vec<_> = Node::each_runtime(1).filter(can_restart).collect();
    if nodes.is_empty() {
        skipped("a second start of ROCr", "no installed version survives it");
    }
    nodes
}

/// Each scenario, its kernels, and how many of those can have no time.
pub const SCENARIOS: [(&str, usize, usize); 11] = [
    ("own_signal", 200, 0),
    ("hidden_reset", 200, 0),
    ("no_signal", 2000, 0),
    ("one_signal_for_many", 1001, 0),
    ("counted_up", 20, 1),
    ("counted_below_zero", 20, 1),
    ("barrier_on_the_same_signal", 50, 0),
    ("ipc_signals", 300, 0),
    ("profiling_off", 20, 0),
    ("full_queue", 1000, 0),
    ("gated_batch", 63, 0),
];

#[test]
fn no_use_of_signals_gives_a_kernel_anothers_times() {
    for node in Node::each_runtime(1) {
        for (scenario, kernels, untimed) in SCENARIOS {
            println!("{scenario}");
            let run = job(&node, &[scenario]).profile();
            assert_eq!(truth::kernels(&run, EXACT).len(), kernels - untimed);
            let report = run.report();
            assert_eq!(
                json!([
                    report["untimed"],
                    report["unfinished"],
                    report["skew"]["shifted"]
                ]),
                json!([untimed, 0, 0])
            );
            truth::copies(&run, "true", EXACT);
        }
    }
}

#[test]
fn a_paused_process_keeps_its_rings_from_filling_and_adds_no_packet_where_each_has_its_own_signal()
{
    for node in restartable_nodes() {
        let run = job(&node, &SCENARIOS.map(|(name, ..)| name)).profile_with(&["--paused"]);
        assert_eq!(run.report()["kernels"], json!([]));
        let packets = |run: Run| run.ledger().counters.aql_packets;
        let added = |names| {
            packets(job(&node, names).profile_with(&["--paused"]))
                - packets(job(&node, names).unprofiled())
        };
        assert_eq!(added(&["own_signal", "hidden_reset"]), 0);
        // A shared signal does not tell which of its 1,000 packets have left, so a barrier follows now and then.
        assert!(added(&["one_signal_for_many"]) < 100);
    }
}

#[test]
fn no_kernel_has_anothers_times_in_rough_mode_through_many_lives_of_the_runtime() {
    for (seed, node) in (1..).zip(restartable_nodes()) {
        let run = job(&node.rough(seed), &SCENARIOS.map(|(name, ..)| name)).profile();
        let timed = truth::kernels(&run, ROUGH).len() as u64;
        let all: usize = SCENARIOS.iter().map(|(_, kernels, _)| kernels).sum();
        assert!(
            timed + run.ledger().counters.spoiled_stamps + 10 >= all as u64,
            "{timed}"
        );
        truth::copies(&run, "true", ROUGH);
        assert_eq!(run.report()["devices"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn only_a_shared_signal_costs_a_packet_and_the_program_still_reads_its_kernels_times() {
    for node in Node::each_runtime(1) {
        let added = |scenario| {
            let plain = job(&node, &[scenario]).unprofiled();
            let profiled = job(&node, &[scenario]).profile();
            // A runtime with assertions would warn here about leaked signals.
            assert!(
                profiled
                    .stderr
                    .strip_prefix(&plain.stderr)
                    .is_some_and(|rest| rest.trim_start().starts_with("hsaprof:")),
                "{}",
                profiled.stderr
            );
            let before = plain.ledger().counters;
            let after = profiled.ledger().counters;
            (
                (
                    after.aql_packets - before.aql_packets,
                    after.interrupts - before.interrupts,
                ),
                profiled,
            )
        };
        assert_eq!(added("no_signal").0, (0, 0));
        let (cost, run) = added("one_signal_for_many");
        assert_eq!(cost, (1000, 0));
        let last = *run
            .ledger()
            .kernels()
            .find(|entry| entry.size == 1000)
            .unwrap();
        assert!(
            run.stdout
                .trim()
                .parse::<u64>()
                .unwrap()
                .abs_diff(last.end_ns - last.start_ns)
                < EXACT
        );
    }
}

#[test]
fn a_packet_that_another_thread_carries_keeps_its_own() {
    for node in Node::each_runtime(1) {
        let run = job(&node, &["carried_packet"]).profile();
        let other: u64 = run.stdout.trim().parse().unwrap();
        let kernels = run.rows("SELECT pid, tid FROM kernels ORDER BY grid_x");
        assert_eq!(
            (&kernels[0]["tid"], int(&kernels[1]["tid"])),
            (&kernels[0]["pid"], other)
        );
    }
}

#[test]
fn a_kernel_has_its_resources() {
    for node in Node::each_runtime(1) {
        let columns = "name, vgpr_count, accum_vgpr_count, sgpr_count, lds_size, static_lds_size, scratch_size, queue";
        let run = job(&node, &["own_signal"]).profile();
        // The kernel names v37, a5 and s40, and registers are given out in blocks.
        let expected = json!(["plain", 40, 8, 48, 2048, 1024, 0, "Queue 1"]).to_string();
        assert_eq!(
            run.rows(&format!(
                "SELECT DISTINCT json_array({columns}) AS kernel FROM kernels"
            )),
            [json!({ "kernel": expected })]
        );
    }
}

#[test]
fn every_kind_of_copy_and_allocation_is_recorded() {
    for (node, source) in
        Node::each_runtime(1).flat_map(|node| [(node.clone(), "signal"), (node, "runtime")])
    {
        let run = job(&node, &["copies"])
            .env("HSAPROF_COPY_TIMES", source)
            .profile();
        let list = |sql| {
            run.rows(sql)
                .iter()
                .map(|row| json!([row["name"], row["size"]]))
                .collect::<Value>()
        };
        let copies = json!([
            ["MEMORY_COPY_HOST_TO_DEVICE", 101],
            ["MEMORY_COPY_DEVICE_TO_HOST", 102],
            ["MEMORY_COPY_HOST_TO_DEVICE", 128],
            ["MEMORY_COPY_DEVICE_TO_HOST", 106],
            ["MEMORY_FILL", 200],
        ]);
        assert_eq!(
            list("SELECT name, size FROM memory_copies WHERE size != 103 ORDER BY id"),
            copies
        );
        assert_eq!(
            truth::copies(&run, "size IN (101, 102, 128)", EXACT).len(),
            3
        );
        // The empty copy, and the two that share a signal.
        assert_eq!(
            list("SELECT NULL AS name, size FROM hsaprof_untimed_copy WHERE size != 103"),
            json!([[null, 0], [null, 104], [null, 105]])
        );
        // ROCr 5.2 does not stamp a copy between CPUs.
        let report = run.report();
        let on_host = report["copies"]
            .as_array()
            .unwrap()
            .iter()
            .find(|copies| copies["name"] == "MEMORY_COPY_HOST_TO_HOST")
            .unwrap();
        assert_eq!(
            json!([on_host["bytes"], on_host["timed"]]),
            json!([103, u8::from(node.rocr.version != "5.2.3")])
        );

        // A blocking call's times are the host's, around the GPU's.
        for row in run.rows("SELECT * FROM memory_copies WHERE size IN (106, 200)") {
            let entry = *run
                .ledger()
                .entries
                .iter()
                .find(|entry| row["size"] == entry.size)
                .unwrap();
            assert!(int(&row["start"]) <= entry.start_ns && entry.end_ns <= int(&row["end"]));
        }
        let blocks = json!([
            ["ALLOC CPU", 1 << 16],
            ["ALLOC GPU", 1 << 17],
            ["FREE CPU", 1 << 16],
            ["FREE GPU", 1 << 17]
        ]);
        assert_eq!(
            list(
                "SELECT type || ' ' || agent_type AS name, size FROM memory_allocations ORDER BY id"
            ),
            blocks
        );
    }
}

#[test]
fn a_killed_program_keeps_what_finished_and_invents_nothing_for_the_rest() {
    for mode in ["mapped", "buffered"] {
        let job =
            job(&Node::simulated(1, Rocr::usual()), &["killed"]).env("HSAPROF_JOURNAL_MODE", mode);
        let run = job.attempt(Some(&["-o", "run"])).says(&[
            "did not shut down normally",
            "1 GPU operation had not been seen to finish",
        ]);
        assert_eq!(run.status.signal(), Some(9));
        assert_eq!(
            run.rows("SELECT grid_x FROM kernels"),
            [json!({ "grid_x": 1 })]
        );
        let report = run.report();
        assert_eq!(
            json!([
                report["complete"],
                report["unfinished"],
                report["kernels"][0]["count"]
            ]),
            json!([false, 1, 2])
        );
    }
}
