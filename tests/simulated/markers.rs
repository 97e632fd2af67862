//! ROCTx, and the filters that go by it.

use serde_json::json;
use testbed::*;

fn library() -> Program {
    Program::with_clang("tests/programs/roctx.c", &["-shared", "-fPIC"])
}

fn job(is_linked: bool) -> Job {
    let library = library();
    let node = Node::simulated(1, Rocr::usual());
    if is_linked {
        node.job(&[Program::offload(
            "tests/programs/markers.c",
            &["-g", "-DLINKED", library.name()],
        )
        .name()])
    } else {
        node.job(&[
            Program::offload("tests/programs/markers.c", &["-g"]).name(),
            library.name(),
        ])
    }
}

pub fn linked() -> Job {
    job(true)
}

#[test]
fn a_linked_or_opened_library_is_traced_and_still_answers() {
    for is_linked in [true, false] {
        let run = job(is_linked).profile().says(&["Recording was paused"]);
        assert_eq!(run.stdout, job(is_linked).unprofiled().stdout);
        let covered = "SELECT r.extdata ->> 'message', count(*) FROM regions r JOIN kernels k
            ON r.start < k.start AND k.end < r.end WHERE r.category = 'MARKER_CORE_RANGE_API' GROUP BY 1";
        assert_eq!(
            run.counts(covered),
            json!({ "outer": 2, "crossing": 2, "left open": 8 })
        );
        let marks = "SELECT extdata ->> 'message', count(*) FROM samples WHERE category = 'MARKER_CORE_API'";
        assert_eq!(run.counts(marks), json!({ "=1+1, \"first\"": 1 }));
        let report = run.report();
        assert_eq!(
            json!([report["kernels"][0]["count"], report["sites"][0]["calls"]]),
            json!([1 + 2 + 8, 11])
        );
    }
}

#[test]
fn markers_need_neither_hsa_nor_openmp_and_sanitizers_still_start() {
    let library = library();
    for flags in [&[][..], &["-fsanitize=address"]] {
        let program = Program::with_clang("tests/programs/markers.c", flags);
        let run = Node::PLAIN
            .job(&[program.name(), library.name()])
            .env("ASAN_OPTIONS", "detect_leaks=0");
        let run = run.profile_with(&["--marker-trace", "-f", "csv"]);
        let rows = csv_rows(&run.path("run_marker_api_trace.csv"));
        let names: Vec<_> = rows.iter().map(|row| &row["Function"]).collect();
        assert_eq!(
            names,
            [
                "'=1+1, \"first\"",
                "outer",
                "crossing",
                "roctxProfilerPause",
                "roctxProfilerResume",
                "left open"
            ]
        );
        assert_eq!(
            cell(&rows[5], "End_Timestamp"),
            int(&run.report()["processes"][0]["end_ns"])
        );
        assert!(cell(&rows[5], "End_Timestamp") - cell(&rows[5], "Start_Timestamp") >= 1_000_000);
        let events = &run.report()["host_events"];
        assert!(
            events
                .as_array()
                .unwrap()
                .iter()
                .any(|event| event["name"] == "=1+1, \"first\""),
            "{events}"
        );
    }
}

#[test]
fn selected_regions_start_paused() {
    assert_eq!(
        linked()
            .profile_with(&["--selected-regions"])
            .count("SELECT count(*) FROM kernels"),
        8
    );
}

#[test]
fn kernels_take_the_name_of_the_range_around_them() {
    let run = linked().profile_with(&["--kernel-trace", "--kernel-rename", "-f", "rocpd", "csv"]);
    assert_eq!(
        run.count("SELECT count(*) FROM kernels WHERE region = 'outer'"),
        2
    );
    let rows = csv_rows(&run.path("run_kernel_trace.csv"));
    let renamed: Vec<_> = (0..rows.len())
        .filter(|&row| rows[row]["Kernel_Name"] == "outer")
        .collect();
    assert_eq!((rows.len(), renamed), (11, vec![1, 2]));
}
