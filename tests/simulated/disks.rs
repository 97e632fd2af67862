//! File systems that are full, or that cannot be mapped. Each is mounted in a namespace of the test's own.

use crate::manners::program;
use std::process::Command;
use testbed::*;

fn on_mount(kind: &str, command: &str) -> Option<Job> {
    if !Command::new("unshare")
        .args(["-rm", "true"])
        .output()
        .is_ok_and(|output| output.status.success())
    {
        skipped(
            "a test of a file system",
            "this machine allows no mount namespace",
        );
        return None;
    }
    let script = format!("mkdir disk && mount -t {kind} none disk && {command}");
    let job = Node::simulated(1, Rocr::usual()).job(&["unshare", "-rm", "sh", "-c", &script]);
    Some(
        job.env("HSAPROF", hsaprof().to_str().unwrap())
            .env("APP", program().name()),
    )
}

#[test]
fn a_full_disk_stops_the_recording_and_not_the_program() {
    for mode in ["mapped", "buffered"] {
        let Some(job) = on_mount(
            "tmpfs -o size=768k",
            "$HSAPROF -o run --journal-dir disk -- $APP many",
        ) else {
            return;
        };
        let run = job
            .env("HSAPROF_JOURNAL_MODE", mode)
            .unprofiled()
            .says(&["Recording stopped early", "No space left"]);
        let report = run.report();
        assert_eq!(
            (run.ledger().kernels().count(), run.stdout.as_str()),
            (20_002, "errno 33\n")
        );
        assert!(
            report["complete"] == false
                && int(&report["lost"]) > 20_000
                && int(&report["kernels"][0]["count"]) > 100,
            "{report}"
        );
    }
}

#[test]
fn a_journal_outlasts_results_that_do_not_fit() {
    let command = "$HSAPROF -d disk -- $APP many; echo status $?; $HSAPROF report disk";
    let Some(job) = on_mount("tmpfs -o size=768k", command) else {
        return;
    };
    let run = job
        .unprofiled()
        .says(&["the journal has only a part of the run"]);
    assert!(
        run.stdout.contains("status 2") && run.stdout.contains("manners.c:"),
        "{}",
        run.stdout
    );
}

/// hsaprof maps only the file systems that it knows, so ramfs is treated as Lustre and NFS are.
#[test]
fn an_unknown_file_system_is_written_and_never_mapped() {
    let look = "$APP pause & until grep -q kfdsim /proc/$!/maps && ls disk/*/*.hsaj; do sleep 0.1; done >/dev/null 2>&1; sleep 1;
        grep -c hsaj /proc/$!/maps; kill -9 $!";
    for (kind, is_mapped) in [("ramfs", false), ("tmpfs", true)] {
        let Some(job) = on_mount(
            kind,
            &format!("$HSAPROF -o run --journal-dir disk -- sh -c '{look}; wait'"),
        ) else {
            return;
        };
        let run = job.unprofiled();
        assert_eq!(
            !run.stdout.lines().any(|line| line == "0"),
            is_mapped,
            "{}",
            run.stdout
        );
        assert_eq!(run.report()["complete"], false);
    }
}
