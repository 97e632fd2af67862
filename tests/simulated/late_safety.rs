//! What `hsaprof attach` does to a process that hsaprof did not start, and when it leaves that alone.

use crate::late::{self, SUM};
use std::{fs, process::Command};
use testbed::*;

const UNCHANGED: &str = "unchanged\n";

fn borrowed_job(how: &str, more_flags: &[&str]) -> Job {
    let flags = [
        &["-O1", "-Wl,--no-as-needed", "-lhsa-runtime64"],
        more_flags,
    ]
    .concat();
    let program = Program::build(&llvm().clang(), "tests/programs/attach/borrowed.c", &flags);
    Unprepared::job(&Node::PLAIN, &program, &[how])
}

fn borrowed(how: &str, more_flags: &[&str]) -> Unprepared {
    Unprepared::start(borrowed_job(how, more_flags), 1)
}

#[test]
fn a_borrowed_thread_keeps_its_registers_errno_signal_mask_and_waits_with_system_rocr() {
    for how in ["compute", "sleep", "poll"] {
        let target = borrowed(how, &[]);
        for _ in 0..4 {
            target.attach(&[]).refused(&["has not started HSA"]);
            target.attach(&["--stacks"]).succeeded();
        }
        assert!(target.has_agent(), "{how}");
        target.stop(UNCHANGED);
    }
}

#[test]
fn threads_that_launch_allocate_and_load_libraries_go_on_unchanged() {
    let program = Program::offload("tests/programs/attach/busy.c", &["-g"]);
    for node in Node::each_runtime(1) {
        let target = Unprepared::start(Unprepared::job(&node, &program, &[]), 1);
        for _ in 0..4 {
            target.attach(&["--duration", "0.1"]).succeeded();
        }
        target.stop(UNCHANGED);
    }
}

#[track_caller]
fn assert_refused_untouched(target: &Unprepared, words: &[&str]) {
    target.attach(&[]).refused(words);
    assert!(!target.has_agent());
}

#[test]
fn a_process_with_no_safe_moment_is_left_untouched_with_system_rocr() {
    let target = borrowed("locked", &[]);
    assert_refused_untouched(&target, &["none of its threads", "--stacks"]);
    assert!(
        target
            .attach(&["--stacks"])
            .stdout
            .contains("dl_iterate_phdr")
    );
    target.stop(UNCHANGED);
}

#[test]
fn a_process_under_a_sanitizer_is_left_untouched_with_system_rocr() {
    let target = borrowed("sleep", &["-fsanitize=address"]);
    assert_refused_untouched(&target, &["sanitizer", "--paused"]);
}

#[test]
fn a_process_whose_library_has_been_replaced_is_left_untouched_with_system_rocr() {
    // With CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE, root could still open the old file.
    for capability in [21, 40] {
        // SAFETY: this only takes a right from what this thread starts.
        unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability) };
    }
    for (library, words) in [
        ("libc.so.6", "its C library has been replaced"),
        ("libhsa-runtime64.so.1", "its ROCr has been replaced"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let copy = folder.path().join(library);
        fs::copy(format!("/usr/lib/x86_64-linux-gnu/{library}"), &copy).unwrap();
        let job =
            borrowed_job("sleep", &[]).env("LD_LIBRARY_PATH", folder.path().to_str().unwrap());
        let target = Unprepared::start(job, 1);
        fs::remove_file(&copy).unwrap();
        fs::copy("/usr/lib/x86_64-linux-gnu/libm.so.6", &copy).unwrap();
        assert_refused_untouched(&target, &[words, "--paused"]);
        target.stop(UNCHANGED);
    }
}

#[test]
fn a_rocr_that_is_hooked_or_unknown_is_left_untouched() {
    let source = "tests/programs/attach/other_tool.c";
    let tool = Program::build("cc", source, &["-shared", "-fPIC"]);
    let node = Node::simulated(1, Rocr::usual());
    let job = || late::job(&node, &late::program()).env("HSA_TOOLS_LIB", tool.name());
    for (job, words) in [
        (job(), "has hooked its ROCr"),
        (job().env("NEW_VERSION", "1"), "a table of version 99"),
    ] {
        let target = Unprepared::start(job, 1);
        assert_refused_untouched(&target, &[words]);
        target.stop(SUM);
    }
}

#[test]
fn a_stopped_process_stays_stopped_and_untouched() {
    let target = late::start();
    let status = || fs::read_to_string(format!("/proc/{}/status", target.pids[0])).unwrap();
    target.running.signal("STOP");
    wait_until("it has stopped", || status().contains("T (stopped)"));
    assert_refused_untouched(&target, &["it is stopped", "kill -CONT"]);
    assert!(
        target
            .attach(&["--stacks"])
            .succeeded()
            .stdout
            .contains("main at")
    );
    wait_until("it is stopped as before", || {
        status().contains("T (stopped)")
    });
    target.running.signal("CONT");
    target.stop(SUM);
}

#[test]
fn a_process_that_is_being_traced_is_left_to_its_tracer() {
    let target = late::start();
    let mut tracer = Command::new("strace");
    tracer.args(["-o", "/dev/null", "-p", &target.pids[0]]);
    let tracer = Running::start(tracer);
    wait_until("it is traced", || {
        let status = fs::read_to_string(format!("/proc/{}/status", target.pids[0])).unwrap();
        !status.contains("TracerPid:\t0")
    });
    assert_refused_untouched(&target, &["strace (process", "Detach that first"]);
    drop(tracer);
    target.stop(SUM);
}

#[test]
fn a_container_that_cannot_see_the_agent_is_told_the_remedy_and_that_works() {
    let hidden = tempfile::tempdir().unwrap();
    let hide = format!(
        "mount -t tmpfs none {} && exec \"$@\"",
        hidden.path().display()
    );
    let container = ["unshare", "--mount", "sh", "-c", &hide, "-"];
    if !Command::new(container[0])
        .args(&container[1..])
        .arg("true")
        .status()
        .unwrap()
        .success()
    {
        return skipped("attaching to a container", "only root can mount");
    }
    let command = [&container[..], &[&traceable(), late::program().name(), "0"]]
        .concat()
        .join("\n");
    let job = Node::simulated(1, Rocr::usual()).job(&Vec::from_iter(command.lines()));
    let target = Unprepared::start(job, 1);
    let mut outside = target.attach_command(&[]);
    outside.env("TMPDIR", hidden.path());
    Run::of(outside).refused(&["container cannot see the agent", "TMPDIR"]);
    assert!(!target.has_agent());
    Run::of(target.attach_command(&["--duration", "0.1"])).succeeded();
    target.stop(SUM);
}
