//! `hsaprof doctor --self-test`, on a simulator that behaves and on one that does not.

use std::fs;
use testbed::*;

/// A compiler's command that works on the simulator.
fn command(compiler: String) -> String {
    [compiler]
        .into_iter()
        .chain(llvm().offload_flags())
        .collect::<Vec<_>>()
        .join(" ")
}

fn job(gpus: u32, fortran: &str) -> Job {
    job_on(&Node::simulated(gpus, Rocr::usual()), fortran)
}

pub fn job_on(node: &Node, fortran: &str) -> Job {
    let arguments = [
        "doctor",
        "--self-test",
        "--cxx",
        &command(llvm().clangxx()),
        "--fc",
        fortran,
    ];
    node.job(&[&[hsaprof().to_str().unwrap()], &arguments[..]].concat())
        .env("KFDSIM_ITEM_PS", SELF_TEST_ITEM_PS)
        .env("KFDSIM_WORK", SELF_TEST_WORK)
}

/// The subjects of the lines in this state.
fn subjects<'a>(run: &'a Run, state: &str) -> Vec<&'a str> {
    let lines = run
        .stdout
        .lines()
        .filter_map(|line| line.strip_prefix(state));
    lines
        .map(|line| line.split_whitespace().next().unwrap())
        // Counters depend on a library that only some machines have, and have tests of their own.
        .filter(|subject| *subject != "counters")
        .collect()
}

#[test]
fn it_passes_on_each_gpu_and_leaves_one_file_without_secrets() {
    let job = job(2, &command(llvm().flang()))
        .env("API_TOKEN", "hunter2")
        .env("HSA_XNACK", "0");
    let run = job.attempt(None).succeeded();
    let has_fortran = llvm().version >= 21;
    let passed = |subject: &str| {
        subjects(&run, "ok")
            .into_iter()
            .filter(|found| *found == subject)
            .count()
    };
    let programs = if has_fortran { 5 } else { 3 };
    assert_eq!(
        ["output", "kernels", "copies", "times"].map(passed),
        [programs, programs, programs, 2],
        "{}",
        run.stdout
    );
    let forbids_attaching = run.stdout.contains("ptrace_scope");
    assert_eq!(passed("attaching"), usize::from(!forbids_attaching));
    assert_eq!(subjects(&run, "measured"), ["overhead"; 2]);
    assert_eq!(
        subjects(&run, "skipped"),
        if has_fortran { &[][..] } else { &["Fortran"] }
    );

    assert_eq!(run.files(), ["hsaprof-self-test.txt"]);
    let file = fs::read_to_string(run.path("hsaprof-self-test.txt")).unwrap();
    assert!(
        file.contains("timed.cpp on GPU 1")
            && file.contains("HSA_XNACK=0")
            && !file.contains("hunter2"),
        "{file}"
    );
}

#[test]
fn it_fails_on_a_node_that_misbehaves() {
    for (variable, value, problem) in [
        ("KFDSIM_LATE_STAMP_NS", "50000000", "times"),
        ("KFDSIM_SKEW_NS", "20000000", "times"),
        ("KFDSIM_NO_STAMPS", "1", "trace"),
        ("KFDSIM_FAULT", "3:1+0", "run"),
    ] {
        let run = job(1, "false").env(variable, value).attempt(None);
        assert!(
            run.status.code() == Some(1) && subjects(&run, "PROBLEM").contains(&problem),
            "{variable}:\n{}",
            run.stdout
        );
        assert_eq!(subjects(&run, "skipped"), ["Fortran"]);
    }
}

#[test]
fn it_finds_the_nodes_compiler_and_the_flags_that_it_needs() {
    let folder = llvm().tool("");
    let path = format!("{folder}:/usr/bin:/bin");
    let job = Node::simulated(1, Rocr::usual()).job(&[
        hsaprof().to_str().unwrap(),
        "doctor",
        "--self-test",
        "--fc",
        "false",
    ]);
    let run = job
        .env("PATH", &path)
        .env("KFDSIM_ITEM_PS", SELF_TEST_ITEM_PS)
        .env("KFDSIM_WORK", SELF_TEST_WORK)
        .env("ROCM_PATH", "/nowhere")
        .attempt(None)
        .succeeded();
    assert!(
        run.stdout.contains(&format!("built with {folder}clang++")),
        "{}",
        run.stdout
    );
}
