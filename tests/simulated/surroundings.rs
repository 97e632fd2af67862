//! A program cannot tell that it is profiled, but for what docs/recording.md lists.

use crate::plain_hsa;
use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    process::{Command, Output},
};
use testbed::*;

pub fn hazard(what: &str) -> Job {
    Node::PLAIN.job(&[Program::with_markers("hazards", &[]).name(), what])
}

/// A job whose shell runs `script`, in which `$RUN` profiles a hazard.
fn hazard_in_shell(script: &str) -> Job {
    let program = Program::with_markers("hazards", &[]);
    let job = Node::PLAIN.job(&["sh", "-c", script]);
    let job = job.env("RUN", &format!("{} -o run --", hsaprof().display()));
    job.env("APP", program.name())
}

const RECORDING_MODES: [&[&str]; 13] = [
    &[],
    &["--summary-only"],
    &["--cpu-sampling"],
    &["--check-data"],
    &["--sys-trace"],
    &["--thread-trace"],
    &["--page-migration-trace"],
    &["--no-callers"],
    &["--no-preload"],
    &["--paused"],
    &["--selected-regions"],
    &["--max-size", "1MiB"],
    &[
        "--collection-period",
        "0:20:0",
        "--collection-period-unit",
        "msec",
    ],
];

fn check_self_view(node: &Node, program: &Program) {
    let plain = node.job(&[program.name()]).without_ledger(None);
    assert_eq!(plain.status.code(), Some(23));
    assert!(plain.stdout.contains("errno 33\n") && plain.stdout.contains("received 1\n"));
    let modes = RECORDING_MODES.map(|options| ("mapped", options));
    for (journal, options) in modes.into_iter().chain([("buffered", &[][..])]) {
        let job = node
            .job(&[program.name()])
            .env("HSAPROF_JOURNAL_MODE", journal);
        let profiled = job.without_ledger(Some(options));
        let mut lines = plain.stdout.lines().zip(profiled.stdout.lines());
        let difference = lines.find(|(plain, profiled)| plain != profiled);
        assert_eq!(difference, None, "{journal} {options:?}");
        assert_eq!(
            (&profiled.stdout, profiled.status),
            (&plain.stdout, plain.status)
        );
    }
}

#[test]
fn a_host_program_sees_the_same_of_itself_in_every_mode() {
    check_self_view(&Node::PLAIN, &Program::with_markers("self_view", &[]));
}

#[test]
fn an_offload_program_sees_the_same_of_itself_in_every_mode() {
    let node = Node::simulated(1, Rocr::usual());
    check_self_view(&node, &Program::offload_with_markers("self_view"));
}

#[test]
fn the_agent_takes_at_most_2_kib_of_a_stack() {
    let program = Program::offload_with_markers("stack_use");
    let node = Node::simulated(1, Rocr::usual());
    for (kind, kib) in [
        ("thread", "256"),
        ("thread", "16"),
        ("fiber", "256"),
        ("fiber", "8"),
        ("local", "64"),
    ] {
        // Binding a symbol at its first call takes more stack than the runtimes do, and would hide the agent's.
        let job = || {
            node.job(&[program.name(), kind, kib])
                .env("LD_BIND_NOW", "1")
        };
        let used = |run: &Run| run.stdout.trim().parse::<u64>().unwrap();
        let plain = used(&job().unprofiled());
        for options in [&[][..], &["--check-data"], &["--sys-trace"]] {
            let run = job().profile_with(options);
            assert!(
                used(&run) <= plain + 2048,
                "{kind} {kib} {options:?}: {} and {plain}",
                used(&run)
            );
            assert_eq!(run.count("SELECT count(*) FROM kernels"), 2);
        }
    }
}

#[test]
fn sanitizers_find_nothing_and_leave_the_status() {
    for sanitizer in ["thread", "address", "memory", "undefined"] {
        let flags = [&format!("-fsanitize={sanitizer}"), "-pthread", "-g"];
        let roctx = Program::build(
            "clang-19",
            "tests/programs/harm/quiet_roctx.c",
            &["-shared", "-fPIC"],
        );
        let flags = [&flags[..], &[roctx.name()]].concat();
        let program = Program::build("clang-19", "tests/programs/harm/sanitized.c", &flags);
        for mode in JOURNAL_MODES {
            let job = Node::PLAIN
                .job(&[program.name()])
                .env("HSAPROF_JOURNAL_MODE", mode);
            let run = job.attempt(Some(&["-o", "run"]));
            assert!(!run.stderr.contains("Sanitizer"), "{}", run.stderr);
            assert_eq!(
                (run.status.code(), &*run.stdout),
                (Some(5), "done\n"),
                "{sanitizer}"
            );
            assert_eq!(run.count("SELECT count(*) FROM regions"), 40_000);
        }
    }
}

#[test]
fn the_agent_raises_neither_sigxfsz_nor_sigpipe() {
    let past_limit =
        "head -c 200000 /dev/zero >log; $RUN prlimit --fsize=1024 $APP many_marks 2>>log";
    for mode in JOURNAL_MODES {
        for script in [
            "$RUN $APP lower_file_limit",
            "$RUN $APP break_stderr",
            past_limit,
        ] {
            let job = hazard_in_shell(script).env("HSAPROF_JOURNAL_MODE", mode);
            assert_eq!(job.unprofiled().stdout, "done\n", "{script}");
        }
    }
}

#[test]
fn closed_standard_descriptors_stay_closed() {
    for (closing, open_bits) in [("<&- >&- 2>&-", 0), ("<&-", 6), (">&-", 5), ("2>&-", 3)] {
        let run =
            hazard_in_shell(&format!("$RUN $APP standard_descriptors {closing}")).attempt(None);
        assert_eq!(run.status.code(), Some(open_bits), "{closing}");
        assert_eq!(run.report()["complete"], true);
    }
}

#[test]
fn sampling_takes_no_low_descriptor_and_no_alternate_stack_and_outlasts_queries() {
    for what in ["reopen", "small_alternate_stack", "read_actions"] {
        let run = hazard(what).profile_with(&["--cpu-sampling"]);
        assert_eq!(run.stdout, "done\n");
        assert!(!run.stderr.contains("SIGURG"), "{}", run.stderr);
        if what != "reopen" {
            assert_eq!(run.report()["hotspots"][0]["function"], "compute", "{what}");
        }
    }
}

#[test]
fn a_handler_that_is_installed_while_the_sampler_takes_its_signal_stays() {
    let program = Program::with_clang("tests/programs/harm/handler_race.c", &["-g", "-rdynamic"]);
    let run = Node::PLAIN
        .job(&[program.name()])
        .profile_with(&["--cpu-sampling"]);
    assert_eq!(run.stdout, "installed 1, received 1\n");
    assert_eq!(run.report()["hotspots"][0]["function"], "main");
}

fn queue_hangs(node: &Node, arguments: &[&str]) {
    let flags = ["-O1", "-rdynamic", "-lhsa-runtime64"];
    let program = Program::build(
        &llvm().clangxx(),
        "tests/programs/harm/queue_hangs.cpp",
        &flags,
    );
    let code_object = plain_hsa::kernels();
    let command = [
        &["timeout", "60", program.name(), code_object.name()],
        arguments,
    ]
    .concat();
    let run = node.job(&command).profile();
    assert_eq!(run.stdout, "done\n");
    assert_eq!(run.count("SELECT count(*) FROM kernels"), 1);
}

#[test]
fn a_queue_of_the_greatest_size_can_be_filled_behind_a_barrier() {
    Node::each_runtime(1).for_each(|node| queue_hangs(&node, &[]));
}

#[test]
fn a_packet_does_not_wait_for_a_thread_in_dlopen() {
    let library = Program::with_clang("tests/programs/harm/calls_back.c", &["-shared", "-fPIC"]);
    queue_hangs(&Node::simulated(1, Rocr::usual()), &[library.name()]);
}

#[test]
fn paths_need_not_be_utf8() {
    let program = Program::with_markers("marker_load", &[]);
    let root = tempfile::tempdir().unwrap();
    let latin1 = OsStr::from_bytes(b"caf\xe9");
    let folder = root.path().join(latin1);
    fs::create_dir(&folder).unwrap();
    let record = |directory: &OsStr, name: &OsStr| -> Output {
        let mut command = Command::new(hsaprof());
        command.arg("-d").arg(directory).arg("-o").arg(name);
        command.args(["-f", "rocpd", "csv", "--", program.name(), "in-turn", "3"]);
        command
            .env("WHERE", latin1)
            .current_dir(&folder)
            .output()
            .unwrap()
    };
    let bytes = OsStr::from_bytes;
    for (directory, name, written) in [
        (latin1, latin1, &b"caf\xe9/caf\xe9_results.db"[..]),
        (
            bytes(b"%env{WHERE}%/env"),
            bytes(b"r"),
            b"caf\xe9/env/r_results.db",
        ),
        (bytes(b"%cwd%/cwd"), bytes(b"r"), b"cwd/r_results.db"),
    ] {
        assert!(record(directory, name).status.success());
        assert!(folder.join(bytes(written)).exists(), "{directory:?}");
    }
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    assert_eq!(
        record(bytes(b"%env{UNSET}%/results"), bytes(b"r"))
            .status
            .code(),
        Some(2)
    );

    fs::remove_file(folder.join("cwd/r_results.db")).unwrap();
    let mut report = Command::new(hsaprof());
    report
        .args(["report", "--format", "json"])
        .arg(folder.join("cwd"));
    let processes = Run::of(report).succeeded().json()["processes"].take();
    assert_eq!(processes.as_array().unwrap().len(), 1);
}
