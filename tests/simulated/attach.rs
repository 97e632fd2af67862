//! `--paused` and `hsaprof attach`.

use crate::jobs::shell;
use serde_json::{Value, json};
use std::{fs, process::Command};
use testbed::*;

fn program() -> Program {
    Program::offload("tests/programs/endings.c", &["-g"])
}

/// Once this many processes have a journal.
fn start(job: &Job, processes: usize) -> Running {
    let running = Running::start(job.command(None, false));
    wait_until("the program uses its GPU", || {
        let run = hsaprof_in(job.folder(), &["report", ".", "--format", "json"]);
        run.status.success() && run.json()["devices"].as_array().unwrap().len() == processes
    });
    running
}

fn window(job: &Job, target: &str) -> Value {
    hsaprof_in(
        job.folder(),
        &["attach", target, "--duration", "1.5", "--format", "json"],
    )
    .succeeded()
    .json()
}

fn launches(report: &Value) -> u64 {
    report["kernels"]
        .as_array()
        .unwrap()
        .iter()
        .map(|kernel| int(&kernel["count"]))
        .sum()
}

#[test]
fn each_window_has_its_own_kernels_and_the_trace_has_those_alone() {
    for mode in ["mapped", "buffered"] {
        let job = shell(
            1,
            &format!("hsaprof --paused -o run -- {} forever", program().name()),
        )
        .env("HSAPROF_JOURNAL_MODE", mode);
        let mut running = start(&job, 1);
        let before = hsaprof_in(job.folder(), &["report", ".", "--format", "json"]).json();
        assert_eq!(
            (launches(&before), &before["processes"][0]["running"]),
            (0, &json!(true))
        );

        let windows = [running.pid(), before["processes"][0]["pid"].to_string()]
            .map(|pid| window(&job, &pid));
        assert!(running.is_running() && windows.iter().all(|window| launches(window) > 0));
        for window in &windows {
            assert_eq!(window["devices"][0]["peak_bytes"], Value::Null);
            let step = site_at(window, program().line("step"));
            assert_eq!(
                (
                    int(&step["kernels"]["count"]),
                    window["sites"].as_array().unwrap().len()
                ),
                (launches(window), 1)
            );
        }
        running.signal("TERM");
        let run = job.ended(running.wait());
        assert_eq!(run.files(), ["run_results.db"]);
        let inside = windows.each_ref().map(|window| {
            let [start, end] = ["start_ns", "end_ns"].map(|key| int(&window["processes"][0][key]));
            assert!(end - start >= 1_500_000_000);
            run.count(&format!(
                "SELECT count(*) FROM hsaprof_kernels WHERE submitted BETWEEN {start} AND {end}"
            ))
        });
        // A launch that had passed the gate as it closed comes after its window.
        assert_eq!(inside, windows.each_ref().map(launches));
        assert!(launches(&run.report()) - inside.iter().sum::<u64>() <= 2);
    }
}

#[test]
fn a_folder_stands_for_every_rank_and_an_interrupt_ends_the_window() {
    let job = shell(
        1,
        &format!(
            "{} -n 2 hsaprof --paused -- {} forever",
            Mpi::Open.launcher(),
            program().name()
        ),
    );
    let mut running = start(&job, 2);
    let report = window(&job, ".");
    assert_eq!(
        site_at(&report, program().line("step"))["spread"]["processes"],
        2
    );

    let mut command = Command::new(hsaprof());
    command
        .args(["attach", ".", "--duration", "1000"])
        .current_dir(job.folder());
    let attached = Running::start(command);
    let recorded =
        || launches(&hsaprof_in(job.folder(), &["report", ".", "--format", "json"]).json());
    let before = launches(&report);
    wait_until("the window is open", || recorded() > before + 8);
    hsaprof_in(job.folder(), &["attach", "."]).refused(&["another `hsaprof attach`"]);
    attached.signal("INT");
    let output = attached.wait();
    assert!(
        output.status.success()
            && String::from_utf8_lossy(&output.stdout).contains("endings.c:")
            && running.is_running()
    );
}

#[test]
fn any_other_process_is_told_how_to_start() {
    let job = shell(1, &format!("hsaprof -- {} forever", program().name()));
    let running = start(&job, 1);
    let attach = |target: &str| hsaprof_in(job.folder(), &["attach", target]);
    attach(&running.pid()).refused(&["recording already", "hsaprof --paused -- ./app"]);
    let mut sleep = Command::new("sleep");
    sleep.arg("1000");
    attach(&Running::start(sleep).pid())
        .refused(&["has not loaded ROCr, nor has any that it started"]);
    attach("4194304").refused(&["no process 4194304"]);

    let mut other = Command::new("setpriv");
    other.args(["--reuid", "65534", "sleep", "1000"]);
    let mut other = Running::start(other);
    let status = format!("/proc/{}/status", other.pid());
    wait_until("it has changed its user", || {
        !other.is_running()
            || fs::read_to_string(&status).is_ok_and(|status| status.contains("Name:\tsleep"))
    });
    if other.is_running() {
        attach(&other.pid()).refused(&["another user's"]);
    } else {
        skipped(
            "attaching to another user's process",
            "only root can start one",
        );
    }
}
