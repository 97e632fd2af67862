use crate::truth::{self, EXACT};
use testbed::*;

fn job(node: &Node) -> Job {
    node.job(&[
        Program::offload("examples/jacobi_naive.c", &["-g"]).name(),
        "64",
        "300",
    ])
}

/// The host sees skew only where it puts a kernel before its launch began, or after its construct ended. On a busy
/// machine each kernel waits a time slice for the simulator's thread, which hides that much skew. So the skew here is
/// longer than any such wait, and what must be found comes from the ledger and not from a guess at the waits.
#[test]
fn skew_either_way_is_found_removed_and_reported() {
    const SKEW_NS: i64 = 200_000_000;
    let directions = [SKEW_NS, -SKEW_NS].into_iter().cycle();
    let oldest = Node::simulated(1, Rocr::oldest());
    let cases = Node::each_runtime(1).zip(directions);
    for (node, skew) in cases.chain([(oldest, -SKEW_NS)]) {
        let run = job(&node)
            .env("KFDSIM_SKEW_NS", &skew.to_string())
            .profile()
            .says(&["had clock skew"]);
        let rows = run.rows(
            "SELECT k.start, k.shift, k.duration, k.submitted, c.end AS construct_end
            FROM hsaprof_kernels k JOIN regions s ON s.stack_id = k.stack_id
            JOIN regions c ON c.stack_id = s.parent_stack_id ORDER BY k.id",
        );
        assert_eq!(rows.len(), 300);

        let mut shortest_wait = u64::MAX;
        for (row, entry) in rows.iter().zip(run.ledger().kernels()) {
            assert!(int(&row["duration"]).abs_diff(entry.end_ns - entry.start_ns) < EXACT);
            let unshifted = row["start"].as_i64().unwrap() - row["shift"].as_i64().unwrap();
            assert!((unshifted - skew).abs_diff(entry.start_ns as i64) < EXACT);
            let wait = if skew > 0 {
                int(&row["construct_end"]) - entry.end_ns
            } else {
                entry.start_ns - int(&row["submitted"])
            };
            shortest_wait = shortest_wait.min(wait);
        }
        let visible = skew.unsigned_abs() - shortest_wait;
        let found = int(&run.report()["skew"]["max_ns"]);
        assert!(
            (visible - EXACT..=skew.unsigned_abs() + EXACT).contains(&found),
            "{found} was found of {skew}, of which {visible} is visible"
        );

        let outside = "SELECT count(*) FROM hsaprof_kernels k JOIN regions s ON s.stack_id = k.stack_id
            JOIN regions c ON c.stack_id = s.parent_stack_id WHERE k.start < k.submitted OR k.end > c.end";
        assert_eq!(run.count(outside), 0);
    }
}

#[test]
fn a_system_clock_that_is_not_boottime_is_measured_against_it_with_llvm_19() {
    if !Rocr::oldest().has_the_drivers_clock() {
        return skipped("an offset of the system clock", "it needs ROCr 5.2");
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
