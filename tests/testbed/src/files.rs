//! Reads output files with readers that are not hsaprof's.

use serde_json::Value;
use std::{collections::BTreeMap, ffi::OsStr, path::Path, process::Command};

pub type CsvRow = BTreeMap<String, String>;

pub fn csv_rows(path: &Path) -> Vec<CsvRow> {
    let rows = csv::Reader::from_path(path).and_then(|file| file.into_deserialize().collect());
    rows.unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

#[track_caller]
pub fn cell(row: &CsvRow, column: &str) -> u64 {
    row[column]
        .parse()
        .unwrap_or_else(|_| panic!("{column} in {row:?}"))
}

/// Requires success, and silence on stderr.
pub fn output_of(program: impl AsRef<OsStr>, arguments: &[&Path]) -> String {
    let mut command = Command::new(program);
    let output = command.args(arguments).output();
    let output = output
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}. Run scripts/setup.sh"));
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into()
}

/// The packets of a Perfetto trace. Numbers of 64 bits are strings.
pub fn perfetto_packets(path: &Path) -> Vec<Value> {
    let script = crate::repository("tests/programs/print_perfetto.py");
    let text = output_of(crate::installed("python/bin/python"), &[&script, path]);
    let mut trace: Value = serde_json::from_str(&text).expect("the script prints JSON");
    serde_json::from_value(trace["packet"].take()).expect("the trace has packets")
}
