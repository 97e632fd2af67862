//! `hsaprof doctor`, and the warning that it shares with a run.

use testbed::*;

const SOURCE: &str = "tests/programs/fallback.c";

#[track_caller]
fn check(job: Job, status: i32, facts: &[&str]) {
    let run = job.attempt(None);
    let text = run.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        run.status.code() == Some(status) && facts.iter().all(|fact| text.contains(fact)),
        "{facts:?} in\n{}{}",
        run.stdout,
        run.stderr
    );
}

#[test]
fn it_names_what_to_change() {
    let good = Program::offload(SOURCE, &["-g"]);
    let bare = Program::offload(SOURCE, &[]);
    let of =
        |node: &Node, program: &str| node.job(&[hsaprof().to_str().unwrap(), "doctor", program]);
    let node = Node::simulated(2, Rocr::oldest());
    check(
        of(&node, good.name()),
        0,
        &[
            "ok driver",
            "device 1 is gfx90a",
            "ok device code for gfx90a",
            "ok OMPT",
            "ok lines",
            "ok clock",
        ],
    );
    check(
        of(&node, bare.name()).env("OMP_TOOL", "disabled"),
        0,
        &["warning lines", "warning OMPT"],
    );
    check(
        of(&node.clone().with_arch("gfx908"), good.name()),
        1,
        &["PROBLEM device code", "--offload-arch=gfx908"],
    );
    check(
        of(&node, good.name()).env("ROCR_VISIBLE_DEVICES", "1,1,0"),
        1,
        &[
            "device 0 is gfx90a Simulated AMD Instinct, GPU-abcd000000000002",
            "from \"1\" on",
        ],
    );
    check(
        of(&node, good.name()).env("ROCR_VISIBLE_DEVICES", ""),
        1,
        &["Unset ROCR_VISIBLE_DEVICES"],
    );
    check(
        of(&node, Program::with_clang(SOURCE, &["-fopenmp"]).name()),
        1,
        &["1 target region can run only on the host"],
    );
    of(&node, good.source.to_str().unwrap())
        .attempt(None)
        .refused(&["no executable"]);
}

#[test]
fn a_run_says_which_visible_devices_were_ignored() {
    let program = Program::offload(SOURCE, &["-g"]);
    for node in Node::each_runtime(3) {
        let run = |list: &str| {
            node.job(&[program.name()])
                .env("ROCR_VISIBLE_DEVICES", list)
                .profile()
        };
        run("2,7,0").says(&["from \"7\" on, and all after it"]);
        assert!(!run("2,GPU-abcd000000000001").stderr.contains("ignores"));
    }
}

#[test]
fn it_tells_of_a_system_clock_that_is_not_boottime_with_llvm_19() {
    if !Rocr::oldest().has_the_drivers_clock() {
        return skipped("an offset of the system clock", "it needs ROCr 5.2");
    }
    let program = Program::offload(SOURCE, &["-g"]);
    let job = Node::simulated(1, Rocr::oldest())
        .job(&[hsaprof().to_str().unwrap(), "doctor", program.name()])
        .env("KFDSIM_SYSTEM_OFFSET_NS", "5000000000");
    check(job, 0, &["5.00 s from CLOCK_BOOTTIME"]);
}
