//! Time in which nothing was recorded is in no figure.

use crate::{page::browse, surroundings::hazard};
use serde_json::{Value, json};
use testbed::*;

fn causes(report: &Value) -> Vec<&Value> {
    let gaps = report["processes"][0]["gaps"].as_array().unwrap();
    gaps.iter().map(|gap| &gap["cause"]).collect()
}

fn markers(run: &Run) -> u64 {
    run.count("SELECT count(*) FROM samples WHERE name = 'roctxMarkA'")
}

#[test]
fn a_journal_that_stops_gives_no_construct_more_than_the_program_measured() {
    let program = Program::offload("tests/programs/harm/timed_constructs.c", &["-g"]);
    let command = [program.name(), "1", "16000", "500"];
    let node = Node::simulated(1, Rocr::usual());
    for mode in JOURNAL_MODES {
        let limited = [&["prlimit", "--fsize=900000"], &command[..]].concat();
        for (words, options) in [(&command[..], &["--max-size", "1MiB"][..]), (&limited, &[])] {
            let job = node.job(words).env("HSAPROF_JOURNAL_MODE", mode);
            let options = [&["-o", "run", "-f", "rocpd", "html"], options].concat();
            let run = job.without_ledger(Some(&options)).succeeded();
            let run = run.says(&["Nothing was recorded from", "Recording stopped early"]);
            assert!((100..16_000).contains(&check_against_own_times(&run)));

            let report = run.report();
            let process = &report["processes"][0];
            let run_ns = int(&process["end_ns"]) - int(&process["start_ns"]);
            assert!(
                int(&process["recorded_ns"]) + 400_000_000 < run_ns,
                "{process}"
            );
            assert_eq!(causes(&report), ["stopped"]);
            assert_eq!(
                [&report["whereabouts"], &report["running"]],
                [&json!([]); 2]
            );
            if mode == "mapped" && words == command {
                browse("track", &run.path("run_results.html"), "Not recorded");
            }
        }
    }
}

#[test]
fn max_size_keeps_all_that_fits() {
    let program = Program::with_markers("marker_load", &[]);
    let kept = |threads, marks, size| {
        let job = Node::PLAIN.job(&[program.name(), "together", threads, marks]);
        let run = job.profile_with(&["--max-size", size]);
        (markers(&run), run.stderr.contains("--max-size"))
    };
    // A marker takes 48 bytes. The header and the definitions take a chunk each, and the rest is for markers.
    let fitting = (4 * 16 - 2) * ((1 << 16) / 48 - 30);
    for _ in 0..5 {
        let (count, is_full) = kept("1", "1000000", "4MiB");
        assert!(is_full && count >= fitting, "{count} of {fitting}");
        assert_eq!(kept("12", "10", "1MiB"), (120, false));
    }
}

#[test]
fn results_that_cannot_be_written_never_claim_that_a_cut_journal_is_whole() {
    let program = Program::with_markers("hazards", &[]);
    // The first run unpacks the agent, which is larger than the limit.
    let script = format!(
        "{0} -d unpack -- true; prlimit --fsize=280000 {0} -o run -- {1} many_marks",
        hsaprof().display(),
        program.name()
    );
    let run = Node::PLAIN.job(&["sh", "-c", &script]).attempt(None);
    let run = run.refused(&["could not be written or read", "only a part of the run"]);
    assert!(!run.stderr.contains("nothing is lost"));
}

#[test]
fn a_buffered_journal_survives_truncation_and_says_what_it_lost() {
    let truncated = |what| {
        let run = hazard(what)
            .env("HSAPROF_JOURNAL_MODE", "buffered")
            .profile();
        assert_eq!(run.stdout, "done\n");
        (markers(&run), run.report())
    };
    let (count, report) = truncated("truncate_journals");
    assert_eq!((count, &report["complete"]), (1001, &json!(true)));
    let (count, report) = truncated("truncate_long_journals");
    assert!((1000..51_001).contains(&count), "{count}");
    assert!(
        report["complete"] == false && report["notes"] != json!([]),
        "{report}"
    );
}

#[test]
fn an_emptied_mapped_journal_is_said_to_be_lost() {
    let job = hazard("truncate_journals").env("HSAPROF_JOURNAL_MODE", "mapped");
    job.attempt(Some(&[])).says(&["the run is lost"]);
}

fn long_kernels(what: &str, kernel_ns: &str) -> (Program, Job) {
    let program = Program::offload_with_markers("long_kernels");
    let job = Node::simulated(1, Rocr::usual()).job(&[program.name(), what]);
    (program, job.env("KFDSIM_KERNEL_NS", kernel_ns))
}

#[test]
fn a_kernel_that_never_finished_is_not_charged_to_its_copy() {
    let (program, job) = long_kernels("die", "20000000000");
    let run = job.attempt(Some(&["-o", "run", "-f", "rocpd", "html"]));
    let run = run.says(&["Unfinished kernel"]);
    let report = run.report();
    let site = site_at(&report, program.line("kernel"));
    let breakdown = &site["breakdown"];
    assert!(
        int(&breakdown["unfinished_ns"]) > int(&site["host_ns"]) * 3 / 4,
        "{site}"
    );
    browse("killed", &run.path("run_results.html"), "GPU 0 unfinished");
}

#[test]
fn a_paused_runs_busy_share_is_of_its_windows() {
    let run = long_kernels("pause", "300000000").1.profile();
    let report = run.report();
    let process = &report["processes"][0];
    let recorded_ns = int(&process["recorded_ns"]);
    let paused_ns = int(&process["end_ns"]) - int(&process["start_ns"]) - recorded_ns;
    assert_eq!(causes(&report), ["paused"]);
    assert!(paused_ns >= 1_000_000_000, "{process}");
    let ledger = run.ledger();
    let kernel_ns: u64 = ledger
        .kernels()
        .map(|kernel| kernel.end_ns - kernel.start_ns)
        .sum();
    assert!(recorded_ns > kernel_ns);
    let share = 100.0 * int(&report["devices"][0]["busy_ns"]) as f64 / recorded_ns as f64;
    run.says(&[&format!(" {share:.1}% "), "Recording was paused from"]);
}
