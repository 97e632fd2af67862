//! Files of each version of each format, which must open whole for ever. They are never made again.
//!
//! Version 1 is one run on the simulator, with constructs, markers, OMPT's host side and HSA calls. Version 2 of the
//! database is a run with `--check-data`, and its journal has the kinds of record that came with it. Version 3 has
//! callers, routines, threads and samples, and version 1 of the summary is the same program with `--summary-only`.
//! Version 4 and version 2 of the summary are a run with `--roofline`, whose findings are the accepted ones. The history
//! is two nights of the suite, of which the second was slower and was accepted.
//!
//! The journals that are named after those versions are all of version 1. `journal2` is of version 2: 501 launches,
//! each between two copies, nearly all of whose records are repeats.

mod snapshots;

use serde_json::{Value, json};
use std::{fs, path::Path, process::Command};
use testbed::*;

/// Later releases may add keys, and word their advice anew.
fn assert_holds(found: &Value, expected: &Value, place: &str) {
    match expected {
        Value::Object(keys) => keys
            .iter()
            .filter(|(key, _)| !["notes", "findings"].contains(&key.as_str()))
            .for_each(|(key, value)| assert_holds(&found[key], value, &format!("{place}.{key}"))),
        Value::Array(items) => {
            assert_eq!(found.as_array().map(Vec::len), Some(items.len()), "{place}");
            (0..)
                .zip(items)
                .for_each(|(at, item)| assert_holds(&found[at], item, &format!("{place}[{at}]")));
        }
        _ => assert_eq!(found, expected, "{place}"),
    }
}

fn unpack(name: &str, folder: &Path) {
    let unpacked = Command::new("gzip")
        .arg("-dc")
        .arg(repository(&format!("tests/formats/{name}.gz")))
        .output();
    fs::write(folder.join(name), unpacked.unwrap().stdout).unwrap();
}

#[test]
fn version_1_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let report = fs::read_to_string(repository("tests/formats/v1.report.json")).unwrap();
    // A journal finds a file's folder in the program's debug information, and the program is gone.
    for (name, expected) in [
        ("v1.db", report.clone()),
        ("v1.hsaj", report.replace("/srv/app/app.cpp", "app.cpp")),
    ] {
        unpack(name, folder.path());
        hsaprof_in(folder.path(), &["convert", "-i", name, "-o", "new"]).succeeded();
        let events = query(
            &folder.path().join("new_results.db"),
            "SELECT id FROM rocpd_event",
        );
        assert_eq!(events.len(), 180, "{name}");
        for input in [name, "new_results.db"] {
            let found = hsaprof_in(folder.path(), &["report", input, "--format", "json"])
                .succeeded()
                .json();
            assert_holds(&found, &serde_json::from_str(&expected).unwrap(), name);
        }
    }
}

#[test]
fn version_2_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let expected = serde_json::from_str(
        &fs::read_to_string(repository("tests/formats/v2.report.json")).unwrap(),
    )
    .unwrap();
    // A journal finds a kernel's mode in the program.
    let duplicate = json!(["duplicate-transfer", 8, "b", 2]);
    let generic = json!(["generic-mode", 8, null, 3]);
    for (name, findings) in [
        ("v2.db", vec![duplicate.clone(), generic]),
        ("v2.hsaj", vec![duplicate]),
    ] {
        unpack(name, folder.path());
        hsaprof_in(folder.path(), &["convert", "-i", name, "-o", "new"]).succeeded();
        assert_eq!(
            query(
                &folder.path().join("new_results.db"),
                "SELECT id FROM rocpd_event"
            )
            .len(),
            58,
            "{name}"
        );
        for input in [name, "new_results.db"] {
            let found = hsaprof_in(folder.path(), &["report", input, "--format", "json"])
                .succeeded()
                .json();
            let brief = |finding: &Value| {
                json!([
                    finding["kind"],
                    finding["line"],
                    finding["variable"],
                    finding["count"]
                ])
            };
            assert_eq!(
                found["findings"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(brief)
                    .collect::<Vec<_>>(),
                findings
            );
            if name == "v2.db" {
                assert_holds(&found, &expected, name);
            }
        }
    }
}

#[test]
fn a_journal_of_version_2_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    unpack("journal2.hsaj", folder.path());
    let expected = fs::read_to_string(repository("tests/formats/journal2.report.json")).unwrap();
    let found = hsaprof_in(
        folder.path(),
        &["report", "journal2.hsaj", "--format", "json"],
    );
    let found = found.succeeded().json();
    assert_holds(
        &found,
        &serde_json::from_str(&expected).unwrap(),
        "journal2",
    );
    let site = &found["sites"][0];
    assert_eq!(
        json!([
            site["calls"],
            site["kernels"]["count"],
            site["to_device"]["bytes"],
            found["untimed"]
        ]),
        json!([501, 501, 501 * 512, 0])
    );
}

#[test]
fn a_result_of_version_1_opens_whole_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let text = fs::read_to_string(repository("tests/formats/v1.bench.json")).unwrap();
    unpack("v2.db", folder.path());
    let compare = |saved: &[u8]| {
        fs::write(folder.path().join("base.json"), saved).unwrap();
        hsaprof_in(
            folder.path(),
            &["compare", "base.json", "v2.db", "--format", "json"],
        )
    };
    let found = compare(text.as_bytes()).succeeded().json();
    let kernel = found["rows"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["line"] == 8)
        .unwrap();
    assert_eq!(
        json!([
            found["base_runs"],
            kernel["base"]["file"],
            kernel["counts"],
            kernel["resources"]
        ]),
        json!([3, "app.c", [], []])
    );
    assert_eq!(
        kernel["times"]
            .as_object()
            .unwrap()
            .keys()
            .collect::<Vec<_>>(),
        ["kernel", "copy", "host"]
    );

    let wide: Vec<u8> = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for saved in [
        format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
        wide,
    ] {
        assert_eq!(compare(&saved).succeeded().json(), found);
    }
    for (old, new, cause) in [
        ("\"format\": 1", "\"format\": 9", "format 9"),
        (
            "  \"wall_ns\"",
            "<<<<<<< HEAD\n  \"wall_ns\"",
            "merge conflict",
        ),
        ("\"wall_ns\": [", "\"wall_ns\": [1,", "there are 4 runs"),
        ("\"HIST", "\"MIST", "histogram"),
    ] {
        compare(text.replacen(old, new, 1).as_bytes()).refused(&["base.json", cause]);
    }
}

#[test]
fn version_3_and_a_summary_of_version_1_open_whole() {
    let folder = tempfile::tempdir().unwrap();
    let expected = |name: &str| -> Value {
        serde_json::from_str(
            &fs::read_to_string(repository(&format!("tests/formats/{name}.report.json"))).unwrap(),
        )
        .unwrap()
    };
    let report = |name: &str| {
        hsaprof_in(folder.path(), &["report", name, "--format", "json"])
            .succeeded()
            .json()
    };
    ["v3.db", "v3.hsaj", "v1.hsas"]
        .into_iter()
        .for_each(|name| unpack(name, folder.path()));
    assert_holds(&report("v1.hsas"), &expected("v1.summary"), "v1.hsas");
    assert_holds(&report("v3.db"), &expected("v3"), "the stored summary");
    hsaprof_in(folder.path(), &["convert", "-i", "v3.db", "-o", "new"]).succeeded();
    assert_holds(&report("new_results.db"), &expected("v3"), "the events");

    // A journal finds its lines in the program, which is gone.
    hsaprof_in(
        folder.path(),
        &["convert", "-i", "v3.hsaj", "-o", "journal"],
    )
    .succeeded();
    let [events, from_journal] = ["v3.db", "journal_results.db"]
        .map(|name| query(&folder.path().join(name), "SELECT id FROM rocpd_event").len());
    assert!(
        events > 50 && events == from_journal,
        "{events} and {from_journal}"
    );
}

#[test]
fn version_4_and_a_summary_of_version_2_open_whole() {
    let folder = tempfile::tempdir().unwrap();
    let expected: Value = serde_json::from_str(
        &fs::read_to_string(repository("tests/formats/v4.report.json")).unwrap(),
    )
    .unwrap();
    let report = |name: &str| {
        hsaprof_in(folder.path(), &["report", name, "--format", "json"])
            .succeeded()
            .json()
    };
    for name in ["v4.db", "v4.hsaj", "v2.hsas"] {
        unpack(name, folder.path());
    }
    assert_holds(&report("v4.db"), &expected, "the stored summary");
    assert_holds(&report("v2.hsas"), &expected, "v2.hsas");
    hsaprof_in(folder.path(), &["convert", "-i", "v4.db", "-o", "new"]).succeeded();
    assert_holds(&report("new_results.db"), &expected, "the events");
    let metrics = |report: &Value| {
        Vec::from_iter(
            report["kernels"]
                .as_array()
                .unwrap()
                .iter()
                .map(|kernel| kernel["metrics"].clone()),
        )
    };
    assert_holds(
        &json!(metrics(&report("v4.hsaj"))),
        &json!(metrics(&expected)),
        "v4.hsaj",
    );
}

fn stored(name: &str) -> String {
    repository(&format!("tests/formats/{name}"))
        .display()
        .to_string()
}

#[test]
fn accepted_findings_of_version_1_still_match() {
    let folder = tempfile::tempdir().unwrap();
    unpack("v4.db", folder.path());
    let gate = ["report", "v4.db", "--fail-on", "any"];
    assert_eq!(hsaprof_in(folder.path(), &gate).status.code(), Some(1));
    let accepted = stored("v1.findings.toml");
    hsaprof_in(
        folder.path(),
        &[&gate[..], &["--accept", &accepted]].concat(),
    )
    .succeeded();
}

#[test]
fn a_history_of_version_1_keeps_its_name_its_sensors_and_its_accepted_level() {
    let folder = tempfile::tempdir().unwrap();
    let history = hsaprof_in(
        folder.path(),
        &["history", &stored("v1.history"), "--format", "json"],
    )
    .succeeded()
    .json();
    assert_eq!(history["case"], "jacobi side=64");
    assert_eq!(history["wall"]["ns"], json!([35_763_327, 50_565_749]));
    assert_eq!(history["results"][0]["accepted"], Value::Null);
    assert_eq!(history["results"][1]["accepted"], "a longer kernel");
    assert_eq!(history["results"][1]["gpu_state"]["energy_joules"], 4.33113);
}

#[test]
fn version_4_keeps_the_flaws_of_kernels_and_the_loops_of_the_host() {
    let folder = tempfile::tempdir().unwrap();
    unpack("v4.code.db", folder.path());
    hsaprof_in(folder.path(), &["convert", "-i", "v4.code.db", "-o", "new"]).succeeded();
    for name in ["v4.code.db", "new_results.db"] {
        let report = hsaprof_in(folder.path(), &["report", name, "--format", "json"])
            .succeeded()
            .json();
        let findings = report["findings"].as_array().unwrap();
        let line_of = |kind| {
            &findings
                .iter()
                .find(|finding| finding["kind"] == kind)
                .unwrap()["line"]
        };
        assert_eq!(
            ["slow-atomic", "spill-in-loop", "scalar-loop"].map(line_of),
            [51, 98, 17],
            "{name}"
        );
        assert_eq!(report["hotspots"][0]["arithmetic"]["scalar"], 1.0, "{name}");
    }
}

#[test]
fn a_stored_summary_of_version_3_has_its_steps() {
    let folder = tempfile::tempdir().unwrap();
    let expected = fs::read_to_string(repository("tests/formats/v3.summary.report.json")).unwrap();
    unpack("v3.hsas", folder.path());
    let report = hsaprof_in(folder.path(), &["report", "v3.hsas", "--format", "json"])
        .succeeded()
        .json();
    assert_eq!(report["steps"]["count"], 60);
    assert_holds(
        &report,
        &serde_json::from_str(&expected).unwrap(),
        "v3.hsas",
    );
}

#[test]
fn a_report_is_the_same_on_a_node_that_can_start_no_thread() {
    let folder = tempfile::tempdir().unwrap();
    let names = ["journal2.hsaj", "v2.db", "v3.hsas"];
    names.iter().for_each(|name| unpack(name, folder.path()));
    let report = |stack_bytes: u64| {
        let mut command = Command::new(hsaprof());
        command.arg("report").args(names).current_dir(folder.path());
        command.env("RUST_MIN_STACK", stack_bytes.to_string());
        Run::of(command).succeeded().stdout
    };
    // No address space has room for the first stack.
    assert_eq!(report(1 << 60), report(2 << 20));
}
