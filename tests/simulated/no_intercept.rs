//! `--no-intercept`, which reads packets at their doorbells.

use crate::{
    late, openmp, plain_hsa,
    truth::{self, EXACT},
};
use serde_json::{Value, json};
use std::fs;
use testbed::*;

const OPTION: &str = "--no-intercept";

fn counts_by_site(report: &Value) -> Vec<String> {
    let sites = report["sites"].as_array().unwrap().iter();
    let mut counts = Vec::from_iter(sites.map(|site| {
        let counts = ["kernels", "to_device", "from_device"].map(|key| &site[key]["count"]);
        json!([site["line"], site["calls"], counts]).to_string()
    }));
    counts.sort();
    counts
}

#[test]
fn an_openmp_program_matches_the_ledger_and_its_default_recording() {
    let program = Program::offload("gpu-tests/programs/launches.cpp", &["-g"]);
    for node in Node::each_runtime(1) {
        let job = || node.job(&[program.name(), "300", "30"]);
        let run = job().profile_with(&[OPTION]);
        truth::assert_flawless(&run.report());
        assert!(truth::kernels(&run, EXACT).len() >= 300);
        assert!(!truth::copies(&run, "true", EXACT).is_empty());
        let intercepted = job().profile();
        assert_eq!(
            counts_by_site(&run.report()),
            counts_by_site(&intercepted.report())
        );
    }
}

#[test]
fn no_kernel_is_missing_or_has_anothers_times_and_no_packet_is_added_with_llvm_19() {
    let node = Node::simulated(1, Rocr::usual());
    for (scenario, kernel_count, _) in plain_hsa::SCENARIOS {
        println!("{scenario}");
        let job = || plain_hsa::job(&node, &[scenario]).env("KFDSIM_FETCH", "rung");
        let run = job().profile_with(&[OPTION]);
        let timed_count = truth::kernels(&run, EXACT).len();
        let shares_signals = ["one_signal", "counted", "barrier", "gated"]
            .iter()
            .any(|start| scenario.starts_with(start));
        assert!(
            shares_signals || timed_count == kernel_count,
            "{timed_count}"
        );
        let packets = |run: Run| run.ledger().counters.aql_packets;
        assert_eq!(packets(run), packets(job().unprofiled()));
    }
}

#[test]
fn kernels_that_wait_for_scratch_memory_match_the_ledger() {
    let program = Program::offload("gpu-tests/programs/node.cpp", &["-g"]);
    for node in Node::each_runtime(2) {
        let run = node.job(&[program.name()]).profile_with(&[OPTION]);
        truth::assert_flawless(&run.report());
        let kernels = truth::kernels(&run, EXACT);
        assert!(kernels.iter().any(|(row, _)| int(&row["scratch_size"]) > 0));
    }
}

#[test]
fn a_hip_program_matches_the_ledger_with_system_rocr() {
    let program = openmp::hip_program();
    let node = Node::simulated(1, Rocr::system());
    let job = node.job(&[program.name()]).env("KFDSIM_FETCH", "rung");
    let run = job.profile_with(&[OPTION]);
    truth::assert_flawless(&run.report());
    assert_eq!(truth::kernels(&run, EXACT).len(), 3201);
}

#[test]
fn each_window_of_a_paused_program_has_the_ledgers_kernels() {
    let node = Node::simulated(1, Rocr::usual());
    let job = node
        .job(&[late::program().name(), "0"])
        .env("KFDSIM_KERNEL_NS", "1000000");
    let running = Running::start(job.command(Some(&[OPTION, "--paused", "-o", "run"]), true));
    wait_until("the program is ready", || {
        job.folder().join("ready").exists()
    });
    let windows = [(); 3].map(|()| {
        // The hooks fall asleep within two sweeps of a window's end.
        std::thread::sleep(std::time::Duration::from_millis(200));
        let attach = ["attach", ".", "--duration", "0.3", "--format", "json"];
        hsaprof_in(job.folder(), &attach).succeeded().json()
    });
    fs::write(job.folder().join("stop"), "").unwrap();
    let run = job.ended(running.wait()).succeeded();
    assert_eq!(run.stdout, late::SUM);
    assert_eq!(run.report()["untimed"], 0);

    let (pairs, unrecorded) = truth::pair_kernels(&run, EXACT);
    for window in windows {
        let [start, end] = ["start_ns", "end_ns"].map(|key| int(&window["processes"][0][key]));
        let submitted = pairs.iter().map(|(row, _)| int(&row["submitted"]));
        let inside = Vec::from_iter(submitted.filter(|time| (start..=end).contains(time)));
        let recorded = *inside.iter().min().unwrap()..*inside.iter().max().unwrap();
        let mut missing = unrecorded.iter().map(|entry| entry.start_ns);
        assert_eq!(missing.find(|time| recorded.contains(time)), None);
    }
}

#[test]
fn counters_are_refused_with_llvm_19() {
    let folder = tempfile::tempdir().unwrap();
    hsaprof_in(folder.path(), &[OPTION, "--roofline", "--", "true"]).refused(&[OPTION]);
}
