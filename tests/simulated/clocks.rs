use crate::truth::{self, EXACT};
use testbed::*;

fn job(node: &Node) -> Job {
    node.job(&[
        Program::offload("examples/jacobi_naive.c", &["-g"]).name(),
        "64",
        "300",
    ])
}

#[test]
fn skew_either_way_is_found_removed_and_reported() {
    for (node, skew) in Node::each_runtime(1)
        .zip([300_000i64, -300_000].into_iter().cycle())
        .chain([(Node::simulated(1, Rocr::oldest()), -300_000)])
    {
        let run = job(&node)
            .env("KFDSIM_SKEW_NS", &skew.to_string())
            .profile()
            .says(&["had clock skew"]);
        let found = int(&run.report()["skew"]["max_ns"]);
        assert!(
            (150_000..=300_000 + EXACT).contains(&found),
            "{found} for {skew}"
        );

        // What is left of the skew is less than the host could see, and no duration has changed.
        let (rows, ledger) = (
            run.rows("SELECT * FROM hsaprof_kernels ORDER BY id"),
            run.ledger(),
        );
        assert_eq!(rows.len(), 300);
        for (row, entry) in rows.iter().zip(ledger.kernels()) {
            assert!(int(&row["duration"]).abs_diff(entry.end_ns - entry.start_ns) < EXACT);
            let unshifted = row["start"].as_i64().unwrap() - row["shift"].as_i64().unwrap();
            assert!((unshifted - skew).abs_diff(entry.start_ns as i64) < EXACT);
        }
        let outside = "SELECT count(*) FROM hsaprof_kernels k JOIN regions s ON s.stack_id = k.stack_id
            JOIN regions c ON c.stack_id = s.parent_stack_id WHERE k.start < k.submitted OR k.end > c.end";
        assert_eq!(run.count(outside), 0);
    }
}

#[test]
fn a_system_clock_that_is_not_boottime_is_measured_against_it() {
    if !Rocr::oldest().has_the_drivers_clock() {
        return;
    }
    let run = job(&Node::simulated(1, Rocr::oldest()))
        .env("KFDSIM_SYSTEM_OFFSET_NS", "5000000000")
        .profile();
    assert_eq!(truth::kernels(&run, EXACT).len(), 300);
}

#[test]
fn a_long_kernel_on_a_drifting_clock_keeps_its_times() {
    let program = Program::offload("gpu-tests/programs/launches.cpp", &["-g"]);
    let job = Node::simulated(1, Rocr::usual()).job(&[program.name(), "2", "0"]);
    let run = job
        .env("KFDSIM_KERNEL_NS", "400000000")
        .env("KFDSIM_DRIFT_PPM", "500")
        .profile();
    assert_eq!(truth::kernels(&run, 2 * EXACT).len(), 2);
}
