//! Programs that do not offload, and `--fail-on`.

use crate::findings::{assert_says, findings, only};
use serde_json::json;
use testbed::*;

const SOURCE: &str = "tests/programs/fallback.c";
const GATE: &[&str] = &["-o", "run", "--fail-on", "no-kernel,host-fallback"];

fn node() -> Node {
    Node::simulated(1, Rocr::usual())
}

fn built_with(flags: &[&str]) -> Program {
    Program::with_clang(SOURCE, &[&["-O2", "-g"], flags].concat())
}

#[test]
fn each_cause_is_named_and_fails_the_run() {
    let usual = Program::offload(SOURCE, &["-g"]);
    let for_xnack = Program::offload_to("gfx90a:xnack+", SOURCE, &["-g"]);
    let for_none = built_with(&["-fopenmp"]);
    let for_cpu = built_with(&["-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu"]);
    let job = |program: &Program| node().job(&[program.name()]);
    for (job, kind, count, cause) in [
        (
            node().with_arch("gfx908").job(&[usual.name()]),
            "host-fallback",
            3,
            "the binary has gfx90a code, but the GPU is gfx908",
        ),
        (
            job(&usual).env("ROCR_VISIBLE_DEVICES", "7"),
            "host-fallback",
            3,
            "`ROCR_VISIBLE_DEVICES=7` hides every GPU",
        ),
        (
            job(&usual).env("OMP_TARGET_OFFLOAD", "DISABLED"),
            "host-fallback",
            3,
            "offload is disabled",
        ),
        (
            job(&for_xnack).env("HSA_XNACK", "0"),
            "host-fallback",
            3,
            "gfx90a:xnack+ code, whose features are not those of the GPU (HSA_XNACK=0)",
        ),
        (
            job(&for_none),
            "host-fallback",
            1,
            "built without an offload target",
        ),
        (job(&for_cpu), "no-kernel", 3, "no code for an AMD GPU"),
    ] {
        let run = job
            .attempt(Some(GATE))
            .says(&[&format!("failing on 1 {kind} finding")]);
        let found = only(&run, kind);
        assert_eq!(
            json!([found["file"], found["line"], found["count"]]),
            json!([usual.source, usual.line("region"), count])
        );
        assert_says(&found, &[cause]);
        assert_eq!((run.status.code(), findings(&run).len()), (Some(1), 1));
        let status = |kinds: &str| {
            run.hsaprof(&["report", ".", "--fail-on", kinds])
                .status
                .code()
        };
        assert_eq!(
            [kind, "any", "gpu-idle"].map(status),
            [Some(1), Some(1), Some(0)]
        );
    }
}

#[test]
fn a_program_that_offloads_or_asks_for_the_host_passes() {
    let program = Program::offload(SOURCE, &["-g"]);
    for how in ["", "device", "default", "if"] {
        let report = node()
            .job(&[program.name(), how])
            .attempt(Some(GATE))
            .succeeded()
            .report();
        assert_eq!(
            report["kernels"].as_array().unwrap().len(),
            usize::from(how.is_empty())
        );
    }
}

#[test]
fn a_gate_is_never_passed_for_want_of_evidence() {
    let program = Program::offload(SOURCE, &["-g"]);
    let attempt = |options: &[&str]| node().job(&[program.name()]).attempt(Some(options));
    for (options, reason) in [
        (&["--fail-on", "round-trip"][..], "--check-data"),
        (
            &["--fail-on", "host-fallback", "--no-preload"],
            "--no-preload",
        ),
        (
            &["--fail-on", "no-kernel", "--memory-copy-trace"],
            "kernels were not traced",
        ),
        (&["--fail-on", "hostfallback"], "host-fallback"),
        (&["--check-data", "--kernel-trace"], "--ompt-trace target"),
    ] {
        assert!(attempt(options).refused(&[reason]).files().is_empty());
    }
    attempt(&[])
        .hsaprof(&["report", ".", "--fail-on", "duplicate-transfer"])
        .refused(&["--check-data"]);

    let stripped = built_with(&["-fopenmp", "-s"]);
    let run = node()
        .job(&[stripped.name()])
        .attempt(Some(GATE))
        .says(&["no code for an AMD GPU"]);
    assert_eq!(run.status.code(), Some(1));
    // The command's own failure comes first.
    for (script, status) in [("exit 0", 1), ("exit 7", 7)] {
        let run = node()
            .job(&["sh", "-c", script])
            .attempt(Some(GATE))
            .says(&["no trace to judge"]);
        assert_eq!(run.status.code(), Some(status));
    }
}
