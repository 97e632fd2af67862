//! `--summary-only`, held against the simulator's ledger.

use serde_json::json;
use std::{fs, os::unix::fs::MetadataExt};
use testbed::*;

#[test]
fn every_operation_counts_and_the_journal_shrinks_while_the_program_runs() {
    let program = Program::offload("tests/programs/phases.c", &["-g"]);
    for mode in ["mapped", "buffered"] {
        let job = Node::simulated(1, Rocr::usual())
            .job(&[program.name()])
            .env("HSAPROF_JOURNAL_MODE", mode);
        let job = job
            .env("KFDSIM_KERNEL_NS", "1000")
            .env("KFDSIM_ITEM_PS", "0");
        let options = ["--summary-only", "--stats", "-o", "run"];
        let folder = job.folder().to_owned();
        let run = std::thread::scope(|scope| {
            let running = scope.spawn(|| job.attempt(Some(&options)));
            let journals = || {
                fs::read_dir(&folder)
                    .unwrap()
                    .flatten()
                    .flat_map(|inner| fs::read_dir(inner.path()))
                    .flatten()
                    .flatten()
            };
            let is_freed =
                |file: fs::Metadata| file.len() > 3 << 20 && file.blocks() * 512 < file.len() / 2;
            wait_until("half of the journal is freed", || {
                journals()
                    .filter(|file| file.path().extension().is_some_and(|found| found == "hsaj"))
                    .flat_map(|journal| journal.metadata())
                    .any(is_freed)
            });
            fs::write(folder.join("go"), "").unwrap();
            running.join().unwrap().succeeded()
        });
        assert!(run.path("run_kernel_stats.csv").exists() && !run.path("run_results.db").exists());
        let report = run
            .hsaprof(&["report", "run_results.hsas", "--format", "json"])
            .succeeded()
            .json();
        let ledger = run.ledger();
        let site = |name| site_at(&report, program.line(name));
        let brief = |name| {
            json!([
                site(name)["construct"],
                site(name)["calls"],
                site(name)["kernels"]["count"],
                site(name)["to_device"]["count"]
            ])
        };
        assert_eq!(
            json!([
                brief("region"),
                brief("early"),
                brief("late"),
                report["complete"],
                report["lost"],
                report["unfinished"]
            ]),
            json!([
                ["target data", 1, 0, 1],
                ["target", 60000, 60000, 0],
                ["target", 10, 10, 10],
                true,
                0,
                0
            ])
        );
        let truth: u64 = ledger
            .kernels()
            .map(|kernel| kernel.end_ns - kernel.start_ns)
            .sum();
        assert!(
            (int(&site("early")["kernels"]["ns"]) + int(&site("late")["kernels"]["ns"]))
                .abs_diff(truth)
                < truth / 50
        );
        let findings = report["findings"].as_array().unwrap();
        let is_found = |kind, name| {
            findings
                .iter()
                .any(|found| found["kind"] == kind && found["line"] == program.line(name))
        };
        assert!(is_found("launch-bound", "early"), "{findings:#?}");
        assert_eq!(site("late")["variables"][0]["name"], "table");
    }
}

#[test]
fn a_range_that_outlasts_the_window_is_counted_and_said_to() {
    let program = Program::offload("tests/programs/phases.c", &["-g"]);
    let job = Node::simulated(1, Rocr::usual())
        .job(&[program.name()])
        .env("KFDSIM_KERNEL_NS", "1000")
        .env("KFDSIM_ITEM_PS", "0");
    fs::write(job.folder().join("go"), "").unwrap();
    let run = job
        .profile_with(&["--summary-only", "--thread-trace"])
        .says(&["what it encloses or overlaps is not known"]);
    let report = run
        .hsaprof(&["report", ".", "--format", "json"])
        .succeeded()
        .json();
    assert_eq!(
        json!([
            report["parallel_regions"][0]["calls"],
            site_at(&report, program.line("early"))["calls"]
        ]),
        json!([1, 60000])
    );
    run.hsaprof(&["convert", "-i", "."])
        .refused(&["only a summary"]);
    run.hsaprof(&["--summary-only", "-f", "csv", "--", "true"])
        .refused(&["--summary-only", "--output-format"]);
}
