//! Loads and files that could take time or memory without end. `cargo bench --bench bounds` measures the growth.

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::ZlibDecoder, write::ZlibEncoder};
use serde_json::Value;
use std::{
    fs,
    io::{Read, Write},
};
use testbed::*;

fn load(shape: &str, count: &str) -> Job {
    Node::PLAIN.job(&[
        Program::with_markers("marker_load", &[]).name(),
        shape,
        count,
    ])
}

/// Runs hsaprof in a folder with so many bytes for its data.
fn hsaprof_within(bytes: u64, run: &Run, arguments: &[&str]) -> Run {
    let mut command = std::process::Command::new("prlimit");
    command
        .arg(format!("--data={bytes}"))
        .arg(hsaprof())
        .args(arguments);
    command.current_dir(run.path(""));
    Run::of(command)
}

#[test]
fn ranges_that_are_never_closed_are_all_kept_and_shown() {
    let run = load("unclosed", "200000").profile_with(&["-f", "rocpd", "html"]);
    assert_eq!(run.report()["host_events"][0]["count"], 200_000);
    assert!(run.path("run_results.html").exists());
}

#[test]
fn summary_only_folds_the_rarest_names_and_keeps_the_count() {
    let run = load("named", "100000").profile_with(&["--summary-only"]);
    let run = run.says(&["the rarest were folded together"]);
    let report = run.report();
    let events = report["host_events"].as_array().unwrap();
    let often = events
        .iter()
        .find(|event| event["name"] == "often")
        .unwrap();
    assert_eq!(often["count"], 10_000);
    assert_eq!(
        events.iter().map(|event| int(&event["count"])).sum::<u64>(),
        110_000
    );
    assert!(events.len() < 20_000, "{}", events.len());
}

#[test]
fn otf2_needs_no_buffer_for_each_thread() {
    let run = load("in-turn", "1000").profile();
    let convert = [
        "convert",
        "-i",
        "run_results.db",
        "-f",
        "otf2",
        "-d",
        "out",
        "-o",
        "run",
    ];
    hsaprof_within(100 << 20, &run, &convert).succeeded();
    let printed = output_of("otf2-print", &[&run.path("out/run_results.otf2")]);
    assert_eq!(printed.matches("ENTER").count(), 1000);
}

#[test]
fn a_view_that_never_ends_is_refused() {
    let run = load("in-turn", "2").profile();
    for table in [
        format!("rocpd_region{}", run.table_suffix()),
        "hsaprof_process".into(),
    ] {
        fs::copy(run.path("run_results.db"), run.path("bad.db")).unwrap();
        let database = rusqlite::Connection::open(run.path("bad.db")).unwrap();
        let sql = format!(
            "CREATE TABLE kept AS SELECT * FROM {table}; DROP TABLE {table};
             CREATE VIEW {table} AS
             WITH RECURSIVE endless AS (SELECT * FROM kept UNION ALL SELECT * FROM endless) SELECT * FROM endless"
        );
        database.execute_batch(&sql).unwrap();
        run.hsaprof(&["report", "bad.db"])
            .refused(&["bad.db", &format!("{table} is a view")]);
    }
}

/// Writes `bytes` into the head of a stored histogram, which is compressed behind eight bytes.
fn with_head(histogram: &Value, offset: usize, bytes: &[u8]) -> Value {
    let packed = BASE64_STANDARD.decode(histogram.as_str().unwrap()).unwrap();
    let mut plain = Vec::new();
    ZlibDecoder::new(&packed[8..])
        .read_to_end(&mut plain)
        .unwrap();
    plain[offset..][..bytes.len()].copy_from_slice(bytes);
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&plain).unwrap();
    let compressed = encoder.finish().unwrap();
    let length = (compressed.len() as u32).to_be_bytes();
    BASE64_STANDARD
        .encode([&packed[..4], &length, &compressed].concat())
        .into()
}

#[test]
fn a_histogram_that_declares_a_huge_size_is_refused() {
    let good = repository("tests/formats/v1.bench.json");
    let run = Node::PLAIN.job(&["true"]).unprofiled();
    let five_digits = [
        &5u32.to_be_bytes()[..],
        &1u64.to_be_bytes(),
        &(1u64 << 63).to_be_bytes(),
    ]
    .concat();
    for (offset, bytes, cause) in [
        (4, &[0xff; 4][..], "bytes of counts"),
        (12, &five_digits, "5 significant digits"),
    ] {
        let mut result: Value = serde_json::from_slice(&fs::read(&good).unwrap()).unwrap();
        let times = result["rows"][0]["times"].as_object_mut().unwrap();
        let histogram = &mut times.values_mut().next().unwrap()["histograms"][0];
        *histogram = with_head(histogram, offset, bytes);
        fs::write(run.path("bad.json"), result.to_string()).unwrap();
        hsaprof_within(
            100 << 20,
            &run,
            &["compare", good.to_str().unwrap(), "bad.json"],
        )
        .refused(&["bad.json", cause]);
    }
}
