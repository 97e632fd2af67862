//! Runs that crash, hang or outgrow their journal.

use crate::truth::{self, EXACT};
use serde_json::{Value, json};
use testbed::*;

fn program() -> Program {
    Program::offload("tests/programs/endings.c", &["-g"])
}

fn job(node: &Node, how: &str) -> Job {
    node.job(&[
        "sh",
        "-c",
        "ulimit -c 0; exec \"$0\" \"$1\"",
        program().name(),
        how,
    ])
}

fn newest(how: &str) -> Job {
    job(&Node::simulated(1, Rocr::usual()), how)
}

fn endings(run: &Run) -> Vec<Value> {
    let report = run.report();
    report["processes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|process| json!([process["ending"], process["exit_code"], process["signal"]]))
        .collect()
}

#[test]
fn every_way_to_end_is_named_and_keeps_the_kernels() {
    for (how, words, ending) in [
        ("11", "SIGSEGV", json!(["signal", null, 11])),
        ("abort", "SIGABRT", json!(["signal", null, 6])),
        ("15", "SIGTERM", json!(["signal", null, 15])),
        ("9", "SIGKILL", json!(["signal", null, 9])),
        ("_exit", "status 5", json!(["exit", 5, null])),
    ] {
        let run = newest(how)
            .attempt(Some(&["-o", "run"]))
            .says(&["did not shut down normally", words]);
        assert_eq!(
            (endings(&run), truth::kernels(&run, EXACT).len()),
            (vec![ending], 3)
        );
    }
    let run = newest("exec").profile().says(&["replaced itself"]);
    assert_eq!(
        (endings(&run), run.count("SELECT count(*) FROM kernels")),
        (
            vec![json!(["exec", null, null]), json!(["exit", 0, null])],
            6
        )
    );
}

#[test]
fn the_kernel_that_hung_is_told_from_those_behind_it() {
    let job = newest("hang")
        .env("KFDSIM_ITEM_PS", "10000000")
        .env("LIBOMPTARGET_AMDGPU_NUM_HSA_QUEUES", "1");
    let line = program().line("hang");
    let report = job
        .attempt(Some(&["-o", "run"]))
        .says(&["Running at the end", &format!("endings.c:{line}")])
        .report();
    let [running] = &report["running"].as_array().unwrap()[..] else {
        panic!("{:#}", report["running"])
    };
    assert_eq!(
        json!([
            running["line"],
            running["gpu"],
            running["behind"],
            report["unfinished"]
        ]),
        json!([line, 0, 2, 3])
    );
}

#[test]
fn a_memory_fault_is_traced_to_its_variable_and_its_kernel() {
    let program = program();
    for (node, mode) in Node::each_runtime(1).zip(["mapped", "buffered"].into_iter().cycle()) {
        let job = || {
            job(&node, "")
                .env("KFDSIM_FAULT", &format!("3:{}+2105344", llvm().argument(1)))
                .env("HSAPROF_JOURNAL_MODE", mode)
        };
        let nearest = format!(
            "8.00 KiB past the end of `a[0:N]` (2.00 MiB, mapped at endings.c:{})",
            program.line("map")
        );
        let run = job().attempt(Some(&["-o", "run"])).says(&[
            "access fault by GPU",
            "GPU 0 had a memory fault",
            &nearest,
        ]);
        assert_eq!(run.status, job().attempt(None).status);
        let report = run.report();
        assert_eq!(
            json!([
                report["running"][0]["line"],
                report["unfinished"],
                report["kernels"][0]["timed"]
            ]),
            json!([program.line("step"), 1, 2])
        );
    }
}

#[test]
fn a_capped_journal_elsewhere_still_gives_its_results() {
    let program = Program::offload("gpu-tests/programs/launches.cpp", &["-g"]);
    let elsewhere = tempfile::tempdir().unwrap();
    let folder = elsewhere.path().join("with a space");
    let script = format!(
        "{} 30000 0 && du -sb --apparent-size '{}'",
        program.name(),
        folder.display()
    );
    let job = Node::simulated(1, Rocr::usual())
        .job(&["sh", "-c", &script])
        .env("KFDSIM_KERNEL_NS", "0");
    let run = job
        .profile_with(&[
            "--max-size",
            "1MiB",
            "--journal-dir",
            folder.to_str().unwrap(),
        ])
        .says(&["reached --max-size"]);
    let bytes: u64 = run
        .stdout
        .lines()
        .last()
        .unwrap()
        .split('\t')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    assert!((700_000..=(1 << 20) + 8192).contains(&bytes), "{bytes}");
    assert!(int(&run.report()["lost"]) > 10_000 && run.count("SELECT count(*) FROM kernels") > 100);
    assert_eq!(
        (run.files(), std::fs::read_dir(folder).unwrap().count()),
        (vec!["run_results.db".into()], 0)
    );
    hsaprof_in(elsewhere.path(), &["--max-size", "100", "--", "true"]).refused(&["1 MiB"]);
}
