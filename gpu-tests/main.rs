//! What must hold on any node. These run on real GPUs with amdclang++ where there are some, and else on the simulator.

use serde_json::json;
use std::{io::Write, sync::LazyLock};
use testbed::*;

/// Each site of node.cpp is called this often.
const CALLS: u64 = 32;

static NODE: LazyLock<Node> = LazyLock::new(|| {
    let node = Node::any(2);
    let gpus = if node.simulator.is_some() {
        "the simulator, since this machine has no AMD GPU"
    } else {
        "real GPUs"
    };
    _ = writeln!(std::io::stderr(), "gpu-tests run on {gpus}");
    node
});
static PROGRAM: LazyLock<Program> =
    LazyLock::new(|| Program::offload_for(&NODE, "gpu-tests/programs/node.cpp", &["-g"]));
static RUN: LazyLock<Run> = LazyLock::new(|| job().profile());

/// An APU would otherwise map without copying.
fn job() -> Job {
    NODE.job(&[PROGRAM.name()])
        .env("HSA_XNACK", "0")
        .env("OMP_TARGET_OFFLOAD", "mandatory")
}

#[test]
fn the_programs_results_are_unchanged() {
    let unprofiled = job().unprofiled();
    assert!(unprofiled.stdout.trim().parse::<u64>().unwrap() > 0);
    assert_eq!(RUN.stdout, unprofiled.stdout);
}

#[test]
fn every_kernel_is_under_its_line() {
    let report = RUN.report();
    assert_eq!(
        (&report["complete"], &report["lost"], &report["unfinished"]),
        (&json!(true), &json!(0), &json!(0))
    );
    for name in ["later", "blocking", "scratch"] {
        let site = site_at(&report, PROGRAM.line(name));
        assert_eq!(
            (int(&site["calls"]), int(&site["kernels"]["count"])),
            (CALLS, CALLS),
            "{name}"
        );
        assert_eq!(
            (&site["function"], &site["file"]),
            (&json!("work"), &json!(PROGRAM.source))
        );
    }
}

#[test]
fn every_copy_has_its_direction_size_and_variable() {
    let report = RUN.report();
    for (site, variable, direction, bytes) in [
        ("later", "later[0:SMALL / 2]", "to_device", 400),
        ("later", "later[0:SMALL / 2]", "from_device", 400),
        ("region", "large[0:LARGE]", "to_device", 2_400_000),
        ("update", "small[0:SMALL]", "to_device", 800),
        ("scratch", "large[0:LARGE]", "from_device", 2_400_000),
    ] {
        let variables = site_at(&report, PROGRAM.line(site))["variables"]
            .as_array()
            .unwrap();
        let copies = &variables
            .iter()
            .find(|found| found["name"] == variable)
            .unwrap()[direction];
        assert_eq!(
            (int(&copies["count"]), int(&copies["bytes"])),
            (CALLS, CALLS * bytes),
            "{site} {direction}"
        );
    }
}

#[test]
fn gpu_times_lie_inside_their_blocking_constructs() {
    let line = PROGRAM.line("blocking");
    let inside = RUN.count(&format!(
        "SELECT count(*) FROM hsaprof_kernels k JOIN regions submit ON submit.stack_id = k.stack_id
        JOIN regions construct ON construct.stack_id = submit.parent_stack_id
        WHERE k.line = {line} AND construct.start <= k.submitted AND k.submitted <= k.start AND k.end <= construct.end"
    ));
    assert!(inside >= CALLS * 9 / 10, "{inside}");
    assert_eq!(
        inside,
        RUN.count(&format!(
            "SELECT count(*) FROM hsaprof_kernels WHERE line = {line}"
        ))
    );
}

#[test]
fn the_clocks_agree_to_a_millisecond_and_few_operations_are_untimed() {
    let report = RUN.report();
    assert!(
        int(&report["skew"]["max_ns"]) < 1_000_000,
        "{}",
        report["skew"]
    );
    assert!(
        int(&report["untimed"]) <= CALLS / 4,
        "{}",
        report["untimed"]
    );
}

#[test]
fn thousands_of_launches_and_copies_are_all_there() {
    let program = Program::offload_for(&NODE, "gpu-tests/programs/launches.cpp", &["-g"]);
    let report = NODE
        .job(&[program.name(), "20000", "500"])
        .env("HSA_XNACK", "0")
        .profile()
        .report();
    assert_eq!(
        site_at(&report, program.line("kernel"))["kernels"]["count"],
        20_000
    );
    let copied = |way: &str| {
        report["sites"]
            .as_array()
            .unwrap()
            .iter()
            .map(|site| int(&site[way]["bytes"]))
            .sum::<u64>()
    };
    assert_eq!(
        (copied("to_device"), copied("from_device")),
        (501 * 512, 500 * 512)
    );
}

#[test]
fn the_self_test_passes() {
    let hsaprof = hsaprof();
    let mut command = vec![hsaprof.to_str().unwrap(), "doctor", "--self-test"];
    let clangxx = llvm().clangxx();
    if NODE.simulator.is_some() {
        // The simulator's own tests have the Fortran part.
        command.extend(["--cxx", &clangxx, "--fc", "false"]);
    }
    assert!(
        NODE.job(&command)
            .env("KFDSIM_ITEM_PS", SELF_TEST_ITEM_PS)
            .env("KFDSIM_WORK", SELF_TEST_WORK)
            .unprofiled()
            .stdout
            .contains("ok       times")
    );
}
