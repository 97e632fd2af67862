//! The profiled program comes first.

use serde_json::json;
use std::{
    io::{BufRead, BufReader},
    os::unix::process::ExitStatusExt,
    process::{Command, Stdio},
};
use testbed::*;

pub fn program() -> Program {
    Program::offload("tests/programs/manners.c", &["-g"])
}

pub fn job(what: &str) -> Job {
    Node::simulated(1, Rocr::usual()).job(&[program().name(), what])
}

fn kernels(run: &Run) -> u64 {
    int(&run.report()["kernels"][0]["count"])
}

#[test]
fn output_errno_and_exit_status_are_the_programs_own() {
    for (what, count) in [
        ("", 2),
        ("fail", 2),
        ("abort", 2),
        ("fork", 3),
        ("threads", 302),
    ] {
        let plain = job(what).attempt(None);
        let profiled = job(what).attempt(Some(&["-o", "run"]));
        assert_eq!(
            (profiled.status.code(), profiled.status.signal()),
            (plain.status.code(), plain.status.signal()),
            "{what}"
        );
        assert_eq!(
            (profiled.stdout.as_str(), plain.stdout.as_str()),
            ("errno 33\n", "errno 33\n")
        );
        assert_eq!(
            (kernels(&profiled), &profiled.report()["complete"]),
            (count, &json!(what != "abort")),
            "{what}"
        );
    }
}

/// The program is built for the host alone, since ROCr's own threads would spoil both.
#[test]
fn the_agents_thread_takes_no_signal_and_keeps_no_process_alive() {
    let program = Program::with_clang("tests/programs/manners.c", &["-fopenmp"]);
    for what in ["signal", "leave"] {
        let run = Node::simulated(1, Rocr::oldest())
            .job(&[program.name(), what])
            .profile();
        assert_eq!(run.report()["complete"], true);
    }
}

#[test]
fn the_command_inherits_signal_settings_and_preloads_as_they_were() {
    let probe = "grep -E '^Sig(Blk|Ign)' /proc/self/status; grep -c libm.so /proc/self/maps";
    for traps in ["", "trap '' PIPE INT XFSZ;"] {
        let run = |prefix: &str| {
            let script = format!("{traps} LD_PRELOAD=libm.so.6 exec {prefix} sh -c \"{probe}\"");
            Node::simulated(1, Rocr::oldest())
                .job(&["sh", "-c", &script])
                .unprofiled()
                .stdout
        };
        assert_eq!(run(&format!("{} --", hsaprof().display())), run(""));
    }
}

#[test]
fn a_termination_is_passed_on_and_the_trace_is_finished() {
    let job = job("pause");
    let mut child = job
        .command(Some(&["-o", "run"]), false)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(child.stdout.as_mut().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
    let run = job.ended(child.wait_with_output().unwrap());
    assert_eq!(
        (run.status.signal(), run.files()),
        (Some(15), vec!["run_results.db".into()])
    );
    assert_eq!(site_at(&run.report(), program().line("kernel"))["calls"], 2);
}

#[test]
fn a_descriptor_that_the_program_takes_over_is_left_alone() {
    for mode in ["mapped", "buffered"] {
        assert_eq!(
            kernels(
                &job("descriptors")
                    .env("HSAPROF_JOURNAL_MODE", mode)
                    .profile()
            ),
            5002
        );
    }
}

#[test]
fn a_journal_that_cannot_grow_stops_the_recording_and_not_the_program() {
    for mode in ["mapped", "buffered"] {
        let limited = format!(
            "ulimit -f 1500; unset KFDSIM_LEDGER; exec {} many",
            program().name()
        );
        let job = Node::simulated(1, Rocr::usual())
            .job(&["sh", "-c", &limited])
            .env("HSAPROF_JOURNAL_MODE", mode);
        let run = job
            .profile()
            .says(&["Recording stopped early", "File too large"]);
        let report = run.report();
        assert!(
            report["complete"] == false && int(&report["lost"]) > 20_000,
            "{report}"
        );
        assert!((100..20_000).contains(&kernels(&run)));
    }
}

#[test]
fn an_agent_with_no_place_for_its_journal_says_so_once() {
    let script = format!(
        "HSAPROF_AGENT_JOURNALS=/no/such/folder exec {}",
        program().name()
    );
    let run = Node::simulated(1, Rocr::usual())
        .job(&["sh", "-c", &script])
        .profile();
    assert_eq!(
        (
            run.stderr.matches("cannot create the journal").count(),
            run.ledger().kernels().count()
        ),
        (1, 2)
    );
}

fn library() -> Program {
    Program::offload("tests/programs/manners.c", &["-g", "-shared", "-fPIC"])
}

#[test]
fn a_child_that_forks_without_exec_gets_a_trace_if_it_has_something_to_record() {
    let roctx = Program::with_clang("tests/programs/roctx.c", &["-shared", "-fPIC"]);
    let program = Program::with_clang("tests/programs/forks.c", &[roctx.name()]);
    for mode in ["mapped", "buffered"] {
        let run = Node::simulated(1, Rocr::usual())
            .job(&[program.name(), library().name()])
            .env("HSAPROF_JOURNAL_MODE", mode)
            .profile();
        let sql = "SELECT (SELECT count(*) FROM rocpd_kernel_dispatch k WHERE k.pid = p.id) AS kernels, complete FROM hsaprof_process p ORDER BY 1";
        assert_eq!(
            run.rows(sql),
            [0, 3, 3].map(|kernels| json!({ "kernels": kernels, "complete": 1 }))
        );
        assert_eq!(
            run.count("SELECT count(*) FROM samples WHERE name = 'roctxMarkA'"),
            2
        );
    }
}

#[test]
fn python_in_a_folder_with_spaces_keeps_its_own_hsa_tool_and_its_secrets() {
    let tool = Program::with_clang("tests/programs/own_hsa_tool.c", &["-shared", "-fPIC"]);
    let script = format!(
        "import ctypes; ctypes.CDLL({:?}).launch(4)",
        library().name()
    );
    let job = Node::simulated(1, Rocr::usual())
        .job(&["python3", "-c", &script])
        .env("HSA_TOOLS_LIB", tool.name());
    let job = job
        .env("API_TOKEN", "hunter2")
        .env("OMPX_LICENCE", "hunter2")
        .env("SLURM_JWT", "hunter2");
    let run = job.profile_with(&["-d", "my results", "-f", "rocpd", "json", "csv", "pftrace"]);
    assert_eq!(
        (
            &site_at(&run.report(), program().line("kernel"))["calls"],
            run.stdout.as_str()
        ),
        (&json!(4), "own tool\n")
    );
    let files: Vec<_> = std::fs::read_dir(run.path("my results"))
        .unwrap()
        .map(|file| std::fs::read(file.unwrap().path()).unwrap())
        .collect();
    assert!(
        files.len() > 4
            && !files
                .iter()
                .any(|bytes| bytes.windows(7).any(|text| text == b"hunter2"))
    );
}
