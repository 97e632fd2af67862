//! Each format, held against the database of the same run.

use crate::markers;
use serde_json::{Value, json};
use std::{collections::BTreeMap, fs};
use testbed::*;

const FORMATS: [&str; 6] = ["-f", "rocpd", "csv", "json", "pftrace", "otf2"];

fn node_run() -> Run {
    let program = Program::offload("gpu-tests/programs/node.cpp", &["-g"]);
    Node::simulated(2, Rocr::usual())
        .job(&[program.name()])
        .profile_with(&[&["-r"], &FORMATS[..]].concat())
}

type Slice = (u64, u64, String);

/// All that the database has a time for, in order.
fn slices(run: &Run) -> Vec<Slice> {
    let sql =
        "SELECT start, end, name FROM kernels UNION ALL SELECT start, end, name FROM memory_copies
        UNION ALL SELECT start, end, coalesce(extdata ->> 'message', name) FROM regions
        UNION ALL SELECT timestamp, timestamp, coalesce(extdata ->> 'message', name) FROM samples
        WHERE category != 'GPU_SENSOR'
        ORDER BY 1, 2, 3";
    run.rows(sql)
        .iter()
        .map(|row| {
            (
                int(&row["start"]),
                int(&row["end"]),
                row["name"].as_str().unwrap().into(),
            )
        })
        .collect()
}

/// Pairs each lane's begins and ends as a viewer does. An end has no name.
fn paired(events: impl Iterator<Item = (String, u64, Option<String>)>) -> Vec<Slice> {
    let (mut lanes, mut slices) = (BTreeMap::<_, (u64, Vec<_>)>::new(), Vec::new());
    for (lane, time, name) in events {
        let (now, open) = lanes.entry(lane).or_default();
        assert!(std::mem::replace(now, time) <= time);
        match name {
            Some(name) => open.push((time, name)),
            None => slices.push(open.pop().map(|(start, name)| (start, time, name)).unwrap()),
        }
    }
    assert!(lanes.values().all(|(_, open)| open.is_empty()));
    slices.retain(|(.., name)| {
        !name.starts_with("MEMORY_ALLOCATION") && !name.starts_with("SCRATCH")
    });
    slices.sort();
    slices
}

#[track_caller]
fn assert_same(found: &[Slice], run: &Run) {
    let expected = slices(run);
    assert_eq!(
        found
            .iter()
            .zip(&expected)
            .find(|(found, expected)| found != expected),
        None
    );
    assert_eq!(found.len(), expected.len());
}

fn long(value: &Value) -> u64 {
    value.as_str().unwrap().parse().unwrap()
}

#[test]
fn perfetto_and_otf2_have_every_event() {
    for run in [
        node_run(),
        markers::linked().profile_with(&[&["-s"], &FORMATS[..]].concat()),
    ] {
        let packets = perfetto_packets(&run.path("run_results.pftrace"));
        let events = packets.iter().flat_map(|packet| {
            let event = &packet["track_event"];
            let at = |name: Option<&str>| {
                (
                    event["track_uuid"].to_string(),
                    long(&packet["timestamp"]),
                    name.map(String::from),
                )
            };
            match event["type"].as_str() {
                Some("TYPE_SLICE_BEGIN") => vec![at(event["name"].as_str())],
                Some("TYPE_INSTANT") => vec![at(event["name"].as_str()), at(None)],
                Some("TYPE_SLICE_END") => vec![at(None)],
                _ => vec![],
            }
        });
        assert_same(&paired(events), &run);

        let text = output_of(
            "otf2-print",
            &["-Werror".as_ref(), &run.path("run_results.otf2")],
        );
        let events = text
            .lines()
            .filter(|line| line.starts_with("ENTER") || line.starts_with("LEAVE"))
            .map(|line| {
                let words: Vec<_> = line.split_whitespace().collect();
                let name = &line[line.find('"').unwrap() + 1..line.rfind('"').unwrap()];
                (
                    words[1].into(),
                    words[2].parse().unwrap(),
                    (words[0] == "ENTER").then(|| name.into()),
                )
            });
        assert_same(&paired(events), &run);
    }
}

#[test]
fn perfetto_has_tracks_arrows_and_counters() {
    let run = node_run();
    let packets = perfetto_packets(&run.path("run_results.pftrace"));
    let tracks: Vec<_> = packets
        .iter()
        .filter_map(|packet| packet.get("track_descriptor"))
        .collect();
    let named = |part: &'static str| {
        tracks.iter().filter(move |track| {
            track["name"]
                .as_str()
                .is_some_and(|name| name.contains(part) && !name.ends_with(')'))
        })
    };
    assert_eq!(
        [
            "copy host to device",
            "copy device to host",
            "memory in use"
        ]
        .map(|part| named(part).count()),
        [2; 3]
    );
    assert_eq!(
        named(" queue ").count() as u64,
        run.count("SELECT count(DISTINCT queue_id) FROM kernels")
    );
    let threads = tracks
        .iter()
        .filter(|track| track["thread"].is_object())
        .count() as u64;
    assert_eq!(threads, run.count("SELECT count(*) FROM (SELECT tid FROM regions UNION SELECT tid FROM samples UNION SELECT tid FROM memory_allocations)"));

    let events: Vec<_> = packets
        .iter()
        .filter_map(|packet| packet.get("track_event"))
        .collect();
    let site = |event: &Value| {
        event["debug_annotations"]
            .as_array()
            .unwrap()
            .iter()
            .find(|note| note["name"] == "site")
            .cloned()
            .unwrap()
    };
    let kernels: Vec<_> = events
        .iter()
        .filter(|event| event["categories"][0] == "kernel_dispatch")
        .collect();
    assert_eq!(
        kernels.len() as u64,
        run.count("SELECT count(*) FROM kernels")
    );
    for kernel in kernels {
        let arrow = &kernel["terminating_flow_ids"];
        let from: Vec<_> = events
            .iter()
            .filter(|event| arrow.is_array() && event["flow_ids"] == *arrow)
            .collect();
        assert_eq!(
            from.iter()
                .map(|from| json!([from["name"], site(from)]))
                .collect::<Value>(),
            json!([["omp_target_emi", site(kernel)]])
        );
    }

    let peak = |track: &&Value| {
        events
            .iter()
            .filter(|event| event["track_uuid"] == track["uuid"])
            .map(|event| long(&event["counter_value"]))
            .max()
    };
    let highest = "SELECT max(used) FROM (SELECT sum(iif(type = 'ALLOC', size, -size))
        OVER (PARTITION BY agent_abs_index ORDER BY start) AS used
        FROM memory_allocations WHERE agent_type = 'GPU' AND level = 'REAL')";
    assert_eq!(
        named("memory in use").filter_map(peak).max(),
        Some(run.count(highest))
    );
}

/// The parts of a report that every format keeps.
fn gpu_work(run: &Run, path: &str) -> Value {
    let report = run
        .hsaprof(&["report", path, "--format", "json"])
        .succeeded()
        .json();
    let busy: Value = report["devices"]
        .as_array()
        .unwrap()
        .iter()
        .map(|gpu| gpu["busy_ns"].clone())
        .collect();
    let kernels = report["kernels"].as_array().unwrap().iter();
    let kernels: Value = kernels
        .map(|kernel| {
            json!([
                kernel["name"],
                kernel["count"],
                kernel["ns"],
                kernel["p99_ns"]
            ])
        })
        .collect();
    json!([kernels, report["copies"], busy])
}

#[test]
fn csv_json_and_a_plain_rocpd_database_read_back_the_same() {
    let run = node_run();
    run.hsaprof(&["convert", "-i", "run_results.db", "-d", "csv", "-f", "csv"])
        .succeeded();
    for file in fs::read_dir(run.path("csv")).unwrap().flatten() {
        let recorded = fs::read(run.path(file.file_name().to_str().unwrap())).unwrap();
        assert!(fs::read(file.path()).unwrap() == recorded, "{file:?}");
    }

    fs::copy(run.path("run_results.db"), run.path("csv/.plain.db")).unwrap();
    let plain = rusqlite::Connection::open(run.path("csv/.plain.db")).unwrap();
    for own in run
        .rows("SELECT type, name FROM sqlite_schema WHERE name LIKE 'hsaprof%' AND type != 'index'")
    {
        let sql = format!(
            "PRAGMA foreign_keys = OFF; DROP {} {}",
            own["type"].as_str().unwrap(),
            own["name"]
        );
        plain.execute_batch(&sql).unwrap();
    }

    let expected = gpu_work(&run, "run_results.db");
    let rows = "SELECT name, start, end, grid_x, queue, tid FROM kernels ORDER BY start, queue";
    for path in ["csv", "run_results.json", "csv/.plain.db"] {
        assert_eq!(gpu_work(&run, path), expected, "{path}");
        run.hsaprof(&["convert", "-i", path, "-o", ".back"])
            .succeeded();
        assert_eq!(
            query(&run.path(".back_results.db"), rows),
            run.rows(rows),
            "{path}"
        );
        let instants = "SELECT name, timestamp FROM samples WHERE category = 'OMPT' ORDER BY 2, 1";
        assert!(
            query(&run.path(".back_results.db"), instants) == run.rows(instants),
            "{path}"
        );
    }

    let suffix = run.table_suffix();
    plain
        .execute(
            &format!("UPDATE rocpd_metadata{suffix} SET value = '9' WHERE tag = 'schema_version'"),
            [],
        )
        .unwrap();
    run.hsaprof(&["report", "csv/.plain.db"])
        .refused(&[".plain.db", "schema", "9"]);
    let json = fs::read(run.path("run_results.json")).unwrap();
    fs::write(run.path("cut.json"), &json[..json.len() / 2]).unwrap();
    run.hsaprof(&["report", "cut.json"])
        .refused(&["cut.json", "cut off", "column"]);
}

#[test]
fn csv_files_begin_with_rocprofv3s_columns() {
    let Some(samples) = shared("samples/rocprofv3") else {
        return;
    };
    let run = markers::linked().profile_with(&["-s", "--stats", "-f", "csv"]);
    let heading = |path| {
        fs::read_to_string(path)
            .unwrap()
            .lines()
            .next()
            .unwrap()
            .to_owned()
    };
    for name in [
        "kernel",
        "memory_copy",
        "memory_allocation",
        "hsa_api",
        "marker_api",
    ] {
        let own = heading(run.path(&format!("run_{name}_trace.csv")));
        assert!(
            own.starts_with(&heading(samples.join(format!("{name}_trace.csv")))),
            "{own}"
        );
    }
    assert_eq!(
        heading(run.path("run_domain_stats.csv")),
        heading(samples.join("hip_domain_stats.csv"))
    );
}

#[test]
fn a_missing_otf2_library_stops_the_run_before_it_starts() {
    let job = Node::PLAIN
        .job(&["echo", "ran"])
        .env("HSAPROF_OTF2_LIBRARY", "libabsent.so");
    assert_eq!(
        job.attempt(Some(&["-f", "otf2"]))
            .refused(&["libabsent.so", "OTF2"])
            .stdout,
        ""
    );
}
