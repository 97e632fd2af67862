//! Whole reports in each format, so that any change of output shows as a diff.
//!
//! After a change that is meant, `INSTA_UPDATE=always cargo test --test formats` writes the snapshots anew.
//!
//! runs/ has recordings of the main test programs on the simulator. The journals are read without their programs, which
//! were in /srv/app and are gone. A run whose lines come from debug information is therefore kept as a database.

use super::unpack;
use insta::assert_snapshot;
use serde_json::{Value, json};
use std::{fs, path::Path};
use testbed::{hsaprof_in, repository};

const RELEASED_FILES: [&str; 10] = [
    "v1.db", "v1.hsaj", "v1.hsas", "v2.db", "v2.hsaj", "v2.hsas", "v3.db", "v3.hsaj", "v4.db",
    "v4.hsaj",
];

fn output_of(folder: &Path, arguments: &[&str]) -> String {
    hsaprof_in(folder, arguments).succeeded().stdout
}

/// A line for each key of an object, and for each element of an array under a key.
fn json_lines(object: &Value) -> String {
    let mut lines = String::new();
    for (key, value) in object.as_object().unwrap() {
        match value.as_array().filter(|elements| !elements.is_empty()) {
            Some(elements) => {
                for element in elements {
                    lines += &format!("{key}[]: {element}\n");
                }
            }
            None => lines += &format!("{key}: {value}\n"),
        }
    }
    lines
}

/// The order of an object's keys has no meaning, so it is not pinned.
fn sorted_json(text: &str) -> Value {
    let mut value: Value = serde_json::from_str(text).unwrap();
    value.sort_all_objects();
    value
}

fn page_data(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"id="data">"#).unwrap();
    let (data, _) = rest.split_once("</script>").unwrap();
    serde_json::from_str(data).unwrap()
}

/// Pins the reports of one run, which is in one file for each process.
fn assert_reports(name: &str, files: &[&str], groupings: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("runs")).unwrap();
    for file in files {
        unpack(&format!("runs/{file}"), folder.path());
    }
    let report = |options: &[&str]| {
        let arguments = [&["report", "runs"], options].concat();
        output_of(folder.path(), &arguments)
    };
    let json_report = |options: &[&str]| -> Value {
        let text = report(&[&["--format", "json"], options].concat());
        sorted_json(&text)
    };

    assert_snapshot!(format!("{name}.text"), report(&[]));
    assert_snapshot!(format!("{name}.top-0.text"), report(&["--top", "0"]));
    assert_snapshot!(format!("{name}.top-2.text"), report(&["--top", "2"]));
    assert_snapshot!(
        format!("{name}.markdown"),
        report(&["--format", "markdown"])
    );
    assert_snapshot!(format!("{name}.json"), json_lines(&json_report(&[])));
    for grouping in groupings {
        let options = ["--group-by", grouping];
        let groups = json_report(&options)["groups"].to_string();
        let both = report(&options) + &groups.replace("},{", "},\n{");
        assert_snapshot!(format!("{name}.by-{grouping}"), both);
    }

    let mut data = page_data(&report(&["--format", "html", "--no-source"]));
    let embedded_report = data.as_object_mut().unwrap().shift_remove("report");
    assert_eq!(embedded_report, Some(json_report(&[])));
    let tables = data.as_object_mut().unwrap().shift_remove("tables");
    assert_snapshot!(
        format!("{name}.page-tables"),
        json_lines(&json!({ "tables": tables }))
    );
    assert_snapshot!(format!("{name}.page"), json_lines(&data));
}

#[test]
fn each_released_file_gives_the_report_of_its_snapshot() {
    let folder = tempfile::tempdir().unwrap();
    for file in RELEASED_FILES {
        unpack(file, folder.path());
        for format in ["text", "json"] {
            let arguments = ["report", file, "--format", format, "--top", "0"];
            let mut report = output_of(folder.path(), &arguments);
            if format == "json" {
                report = format!("{:#}", sorted_json(&report));
            }
            assert_snapshot!(format!("{file}.{format}"), report);
        }
    }
}

#[test]
fn a_comparison_with_the_released_result() {
    let folder = tempfile::tempdir().unwrap();
    let baseline = repository("tests/formats/v1.bench.json");
    fs::copy(baseline, folder.path().join("base.json")).unwrap();
    for candidate in ["v2.db", "v3.db"] {
        unpack(candidate, folder.path());
        let compare = |format| {
            let arguments = ["compare", "base.json", candidate, "--format", format];
            hsaprof_in(folder.path(), &arguments).stdout
        };
        for format in ["text", "markdown", "junit"] {
            assert_snapshot!(format!("compare-{candidate}.{format}"), compare(format));
        }
        let json = serde_json::from_str(&compare("json")).unwrap();
        assert_snapshot!(format!("compare-{candidate}.json"), json_lines(&json));
        let data = page_data(&compare("html"));
        assert_snapshot!(format!("compare-{candidate}.page"), json_lines(&data));
    }
}

#[test]
fn the_jacobi_solver_with_its_data_checked() {
    assert_reports("jacobi", &["jacobi.hsaj"], &["kernel"]);
}

#[test]
fn threads_on_two_gpus() {
    assert_reports("node", &["node.hsaj"], &[]);
}

#[test]
fn page_faults_under_zero_copy() {
    assert_reports("paging", &["paging.hsaj"], &[]);
}

#[test]
fn a_process_that_was_killed_while_its_kernels_hung() {
    assert_reports("hang", &["hang.hsaj"], &[]);
}

#[test]
fn marker_ranges() {
    assert_reports("markers", &["markers.hsaj"], &["range"]);
}

#[test]
fn fortran_arrays() {
    assert_reports("fortran", &["fortran.hsaj"], &[]);
}

#[test]
fn two_mpi_ranks() {
    assert_reports("ranks", &["rank0.hsaj", "rank1.hsaj"], &[]);
}

#[test]
fn constructs_behind_wrappers() {
    assert_reports("callers", &["callers.db"], &["caller"]);
}

#[test]
fn cpu_samples() {
    assert_reports("sampled", &["sampled.db"], &[]);
}

#[test]
fn parallel_regions_and_locks() {
    assert_reports("threads", &["threads.db"], &[]);
}
