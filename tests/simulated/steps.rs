//! A run's steps, and reports of a part of a run.

use crate::{jobs::shell, page::browse};
use serde_json::{Value, json};
use testbed::*;

const SOURCE: &str = "tests/programs/time_steps.c";
const MARKED: &[&str] = &["-g", "-DMARKED"];

/// A team takes 25.6 us, so each planted fault takes 700 ms or more.
fn job(flags: &[&str], steps: &str, fault: &str) -> Job {
    Node::simulated(1, Rocr::usual())
        .job(&[Program::offload(SOURCE, flags).name(), steps, fault])
        .env("KFDSIM_KERNEL_NS", "150000")
        .env("KFDSIM_ITEM_PS", "100000")
        .env("KFDSIM_EXACT_TIMES", "1")
}

fn line(site: &str) -> u64 {
    Program::offload(SOURCE, &["-g"]).line(site)
}

/// How often the solver's kernel runs in these steps, by the program's own rule.
fn iterations(steps: std::ops::Range<u64>) -> u64 {
    steps.map(|step| 3 + step * 7 % 6).sum()
}

fn part(run: &Run, options: &[&str]) -> Value {
    let report = ["report", "run_results.db", "--format", "json"];
    run.hsaprof(&[&report, options].concat()).succeeded().json()
}

fn calls(report: &Value, site: &str) -> u64 {
    int(&site_at(report, line(site))["calls"])
}

#[test]
fn a_thousand_unmarked_steps_are_counted_and_the_slow_one_has_its_cause() {
    let run = job(&["-g"], "1000", "solver")
        .profile_with(&["-f", "rocpd", "html"])
        .says(&["Steps: 1,000", "ran 4,000 times", "Only 20 steps have"]);
    let report = run.report();
    let steps = &report["steps"];
    let slowest = &steps["slowest"][0];
    let cause = &slowest["causes"][0];
    assert_eq!(
        json!([
            steps["count"],
            steps["begins_with"]["line"],
            slowest["index"],
            cause["kind"],
            cause["line"]
        ]),
        json!([1000, line("assemble"), 412, "calls", line("solve")])
    );
    // The step reaches a little further than the program's own timing, to the next step's first construct.
    let own_ns: u64 = run.stdout.trim().parse().unwrap();
    assert!(
        int(&slowest["ns"]).abs_diff(own_ns) < own_ns / 10,
        "{slowest:#} against {own_ns}"
    );
    let typical = steps["typical"]["work"].as_array().unwrap();
    let parts_ns: u64 = typical.iter().map(|work| int(&work["ns"])).sum();
    assert_eq!(parts_ns, int(&steps["typical"]["ns"]));

    let slow = part(&run, &["--steps", "412"]);
    assert_eq!(
        json!([
            slow["part"],
            calls(&slow, "solve"),
            calls(&slow, "advance"),
            slow["steps"]["slowest"][0]["index"]
        ]),
        json!(["step 412", 4000, 1, 412])
    );
    assert_eq!(slow["processes"][0]["recorded_ns"], slowest["ns"]);
    assert_eq!(
        slow["devices"][0]["peak_mapped_bytes"],
        report["devices"][0]["peak_mapped_bytes"]
    );
    let hundred = part(&run, &["--steps", "100..199"]);
    assert_eq!(
        [
            calls(&hundred, "solve"),
            calls(&hundred, "output"),
            int(&hundred["steps"]["count"])
        ],
        [iterations(100..200), 2, 100]
    );
    run.hsaprof(&["report", ".", "--steps", "1000.."])
        .refused(&["only the steps 0..999"]);
    run.hsaprof(&["report", ".", "--range", "step"])
        .refused(&["no marker ranges"]);
    browse(
        "steps",
        &run.path("run_results.html"),
        &line("solve").to_string(),
    );
}

#[test]
fn a_slow_kernel_and_slow_host_code_are_told_apart_under_summary_only() {
    for (fault, kind) in [("kernel", "kernel"), ("host", "host")] {
        let run = job(&["-g"], "60", fault).profile_with(&["--summary-only"]);
        let report = run.hsaprof(&["report", ".", "--format", "json"]).json();
        let slowest = &report["steps"]["slowest"][0];
        let cause = &slowest["causes"][0];
        assert_eq!(
            json!([
                report["steps"]["count"],
                slowest["index"],
                cause["kind"],
                cause["line"]
            ]),
            json!([60, 412 % 60, kind, line("assemble")])
        );
        run.hsaprof(&["report", ".", "--steps", "3"])
            .refused(&["stored summary", "no parts"]);
    }
}

#[test]
fn memory_that_grows_with_each_step_is_named_at_its_line() {
    let run = job(&["-g"], "30", "leak")
        .profile()
        .says(&["Mapped memory grows by 4.00 KiB a step"]);
    let growth = &run.report()["steps"]["memory_growth"];
    assert_eq!(
        json!([growth["line"], growth["variable"], growth["bytes_per_step"]]),
        json!([line("leak"), "history[0:LEAKED]", 4096])
    );
}

#[test]
fn steps_that_grow_slower_are_named_with_the_kernel_that_does() {
    let run = job(&["-g"], "80", "slower")
        .profile()
        .says(&["Steps grow slower"]);
    let steps = &run.report()["steps"];
    let cause = &steps["slowdown"]["cause"];
    assert_eq!(
        json!([cause["kind"], cause["line"], steps["memory_growth"]]),
        json!(["kernel", line("assemble"), null])
    );
}

#[test]
fn ranges_choose_a_part_for_report_convert_and_compare() {
    let run = job(MARKED, "20", "none").profile();
    // The glob `solve[0]` would match only `solve0`.
    let solving = part(&run, &["--range", "solve[0]", "--group-by", "range"]);
    let group = &solving["groups"][0];
    assert_eq!(
        json!([
            solving["sites"].as_array().unwrap().len(),
            group["name"],
            group["runs"],
            group["calls"]
        ]),
        json!([1, "solve[0]", 20, iterations(0..20)])
    );
    let stepping = part(
        &run,
        &["--range", "st*", "--steps", "2..4", "--step-range", "step"],
    );
    assert_eq!(
        [calls(&stepping, "solve"), calls(&stepping, "advance")],
        [iterations(2..5), 3]
    );
    run.hsaprof(&["report", ".", "--range", "io*"]).refused(&[
        "\"io*\"",
        "\"solve[0]\"",
        "\"step\"",
    ]);
    let text = run
        .hsaprof(&["report", ".", "--range", "step", "--group-by", "range"])
        .stdout;
    assert!(
        text.lines()
            .next()
            .unwrap()
            .contains("only the ranges `step`")
            && text.contains("Runs"),
        "{text}"
    );

    run.hsaprof(&[
        "convert",
        "-i",
        "run_results.db",
        "--steps",
        "5..6",
        "-d",
        "cut",
        "-f",
        "rocpd",
        "csv",
    ])
    .succeeded()
    .says(&["only steps 5 to 6"]);
    assert_eq!(
        csv_rows(&run.path("cut/run_kernel_trace.csv")).len() as u64,
        iterations(5..7) + 4
    );
    let converted = run.hsaprof(&["report", "cut", "--format", "json"]).json();
    assert_eq!(
        json!([converted["part"], calls(&converted, "advance")]),
        json!(["steps 5 to 6", 2])
    );

    let sides = [
        "compare",
        "run_results.db",
        "run_results.db",
        "--format",
        "json",
    ];
    let compared = run
        .hsaprof(&[&sides[..], &["--steps", "1..", "--range", "solve?0?"]].concat())
        .json();
    assert_eq!(
        json!([compared["part"], compared["rows"].as_array().unwrap().len()]),
        json!(["the ranges `solve?0?` in the steps from 1 on", 1])
    );
}

#[test]
fn a_recording_of_a_range_has_just_its_work() {
    let run =
        job(MARKED, "20", "none").profile_with(&["--range", "sol*]", "--step-range", "solve[0]"]);
    let report = run.report();
    assert_eq!(
        json!([
            report["part"],
            report["sites"].as_array().unwrap().len(),
            calls(&report, "solve"),
            report["steps"]["count"]
        ]),
        json!(["the ranges `sol*]`", 1, iterations(0..20), 20])
    );
    job(MARKED, "2", "none")
        .attempt(Some(&["--range", "io"]))
        .refused(&["Nothing was recorded", "\"solve[0]\"", "\"step\""]);
}

#[test]
fn a_slow_step_names_the_rank_that_the_others_waited_for() {
    let program = Program::with_mpi(Mpi::Open, SOURCE, &["-g", "-DWITH_MPI"]);
    let command = format!(
        "hsaprof -o run -- {} -n 3 {} 20 host",
        Mpi::Open.launcher(),
        program.name()
    );
    let run = shell(1, &command)
        .unprofiled()
        .says(&["Waited for", "(host code)"]);
    let report = run.report();
    let slowest = &report["steps"]["slowest"][0];
    assert_eq!(
        json!([
            report["steps"]["count"],
            report["steps"]["processes"],
            slowest["index"],
            slowest["rank"],
            slowest["causes"][0]["kind"]
        ]),
        json!([20, 3, 412 % 20, 1, "host"])
    );
    run.hsaprof(&["report", ".", "--format", "html", "-o", "job.html"])
        .succeeded();
    browse("late", &run.path("job.html"), "rank 1");
}
