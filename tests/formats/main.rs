//! Files of each version of each format, which must open whole for ever. They are never made again.
//!
//! Version 1 is one run on the simulator, with constructs, markers, OMPT's host side and HSA calls.

use serde_json::Value;
use std::{fs, process::Command};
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
            (0..).zip(items).for_each(|(at, item)| assert_holds(&found[at], item, &format!("{place}[{at}]")));
        }
        _ => assert_eq!(found, expected, "{place}"),
    }
}

#[test]
fn version_1_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let report = fs::read_to_string(repository("tests/formats/v1.report.json")).unwrap();
    // A journal finds a file's folder in the program's debug information, and the program is gone.
    for (name, expected) in [("v1.db", report.clone()), ("v1.hsaj", report.replace("/srv/app/app.cpp", "app.cpp"))] {
        let unpacked = Command::new("gzip").arg("-dc").arg(repository(&format!("tests/formats/{name}.gz"))).output();
        fs::write(folder.path().join(name), unpacked.unwrap().stdout).unwrap();
        hsaprof_in(folder.path(), &["convert", "-i", name, "-o", "new"]).succeeded();
        let events = query(&folder.path().join("new_results.db"), "SELECT id FROM rocpd_event");
        assert_eq!(events.len(), 180, "{name}");
        for input in [name, "new_results.db"] {
            let found = hsaprof_in(folder.path(), &["report", input, "--format", "json"]).succeeded().json();
            assert_holds(&found, &serde_json::from_str(&expected).unwrap(), name);
        }
    }
}
