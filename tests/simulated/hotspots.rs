//! CPU sampling, and OpenMP's threads. The programs spin for given amounts of CPU time, which a busy machine does not change.

use serde_json::{Value, json};
use testbed::*;

fn for_host(flags: &[&str]) -> Program {
    Program::with_clang(
        "tests/programs/hotspots.c",
        &[&["-O2", "-g", "-fopenmp"], flags].concat(),
    )
}

fn heat(report: &Value, function: &str, key: &str) -> f64 {
    report["hotspots"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|spot| spot["function"] == function)
        .map(|spot| int(&spot[key]))
        .sum::<u64>() as f64
}

fn finding<'a>(report: &'a Value, kind: &str) -> Vec<&'a Value> {
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["kind"] == kind)
        .collect()
}

#[test]
fn hotspots_have_their_shares_and_the_one_between_kernels_gets_the_blame() {
    let program = Program::offload("tests/programs/hotspots.c", &["-g"]);
    let job = Node::simulated(1, Rocr::usual())
        .job(&["./app"])
        .env("KFDSIM_KERNEL_NS", "400000000")
        .env("HSA_ENABLE_INTERRUPT", "0");
    std::fs::copy(&program.path, job.folder().join("app")).unwrap();
    let run = job
        .profile_with(&["--cpu-sampling"])
        .says(&["(waiting in a runtime"]);
    std::fs::remove_file(run.path("app")).unwrap();
    rusqlite::Connection::open(run.path("run_results.db"))
        .unwrap()
        .execute("DELETE FROM hsaprof_summary", [])
        .unwrap();
    let report = run.report();

    // With no interrupts, a thread spins in ROCr for as long as its kernel runs.
    let all: u64 = report["hotspots"]
        .as_array()
        .unwrap()
        .iter()
        .map(|spot| int(&spot["ns"]))
        .sum();
    let [between, beside] = [
        heat(&report, "between", "ns"),
        heat(&report, "churn", "ns") + heat(&report, "beside", "ns"),
    ]
    .map(|ns| ns / all as f64);
    assert!(
        (between - 0.7).abs() < 0.05
            && (beside - 0.3).abs() < 0.05
            && int(&report["cpu_waiting_ns"]) > all / 2,
        "{}",
        run.stderr
    );
    let hottest = |function: &str| {
        report["hotspots"]
            .as_array()
            .unwrap()
            .iter()
            .find(|spot| spot["function"] == function)
            .unwrap()
    };
    assert_eq!(
        [&hottest("between")["line"], &hottest("churn")["line"]],
        [program.line("between"), program.line("churn")]
    );
    assert_eq!(hottest("churn")["inlined_in"][0]["function"], "beside");

    assert!(heat(&report, "between", "gpu_idle_ns") > 0.95 * heat(&report, "between", "ns"));
    assert!(heat(&report, "churn", "gpu_idle_ns") < 0.4 * heat(&report, "churn", "ns"));
    let idle = finding(&report, "gpu-idle")[0]["message"].as_str().unwrap();
    assert!(
        idle.contains(&format!(
            "running `between` (hotspots.c:{}",
            program.line("between")
        )) && !idle.contains("churn"),
        "{idle}"
    );
    assert_eq!(
        finding(&report, "offload-candidate")
            .iter()
            .map(|found| &found["function"])
            .collect::<Vec<_>>(),
        ["between"]
    );
}

#[test]
fn a_program_that_calls_no_runtime_is_sampled_and_its_shell_is_not() {
    let program = for_host(&[]);
    let report = Node::PLAIN
        .job(&["sh", "-c", &format!("{} serial; true", program.name())])
        .profile_with(&["--cpu-sampling", "100"])
        .report();
    let found = finding(&report, "offload-candidate");
    assert_eq!(
        json!([
            report["processes"].as_array().unwrap().len(),
            found[0]["line"]
        ]),
        json!([1, program.line("between")])
    );
    assert!(
        (440_000_000..560_000_000).contains(&int(&found[0]["saving_ns"])),
        "{}",
        found[0]
    );
}

#[test]
fn sampling_breaks_no_sleep_and_no_timer_and_gives_its_signal_up() {
    let report = Node::PLAIN
        .job(&[for_host(&[]).name(), "manners"])
        .profile_with(&["--cpu-sampling", "1000"])
        .report();
    assert!(
        heat(&report, "churn", "ns") > 2e8 && heat(&report, "between", "ns") > 3e8,
        "{:#}",
        report["hotspots"]
    );
}

#[test]
fn regions_have_their_lines_and_their_threads_waits() {
    let program = for_host(&[]);
    let run = Node::PLAIN
        .job(&[program.name(), "threads"])
        .profile_with(&["--thread-trace"])
        .says(&["Parallel region", "Lock"]);
    let report = run.report();
    let region = |name| {
        report["parallel_regions"]
            .as_array()
            .unwrap()
            .iter()
            .find(|region| region["line"] == program.line(name))
            .unwrap()
    };
    let [first, second] = [0, 1].map(|thread| &region("uneven")["threads"][thread]);
    assert!(
        int(&second["work_ns"]) >= 600_000_000
            && int(&first["barrier_ns"]) > 2 * int(&first["work_ns"]),
        "{}",
        run.stderr
    );
    assert!(int(&second["work_ns"]) + int(&second["barrier_ns"]) <= int(&region("uneven")["ns"]));
    assert_eq!(
        json!([
            report["locks"][0]["line"],
            report["locks"][0]["count"],
            report["locks"][0]["threads"]
        ]),
        json!([program.line("critical"), 40, 2])
    );

    let has = |kind, site| {
        finding(&report, kind)
            .iter()
            .any(|found| found["line"] == program.line(site))
    };
    assert!(
        has("thread-imbalance", "uneven")
            && has("lock-contention", "critical")
            && has("offload-candidate", "locked"),
        "{}",
        run.stderr
    );
    Node::PLAIN
        .job(&["true"])
        .attempt(Some(&["--fail-on", "lock-contention"]))
        .refused(&["--thread-trace"]);
}
