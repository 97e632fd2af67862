//! Other profilers' files in the shapes that people keep them in. Those in tests/files are made up, in real files' shapes.

use flate2::{Compression, write::GzEncoder};
use rusqlite::Connection;
use serde_json::{Value, json};
use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};
use tempfile::TempDir;
use testbed::*;

/// A copy of tests/files, to work in.
struct Files(TempDir);

impl Files {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let copied = [Path::new("-r"), &repository("tests/files/."), folder.path()];
        output_of("cp", &copied);
        Self(folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn hsaprof(&self, line: &str) -> Run {
        hsaprof_in(self.0.path(), &line.split(' ').collect::<Vec<_>>())
    }

    fn report(&self, inputs: &str) -> Value {
        let run = self.hsaprof(&format!("report {inputs} --format json"));
        run.succeeded().json()
    }

    /// The rows of the CSV file of one kind that `input` converts to.
    fn converted(&self, input: &str, kind: &str) -> Vec<CsvRow> {
        self.hsaprof(&format!("convert -i {input} -f csv -d csv -o converted"))
            .succeeded();
        csv_rows(&self.path(&format!("csv/converted_{kind}.csv")))
    }

    fn edit(&self, name: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.path(name)).unwrap();
        assert!(text.contains(old), "{name} has no {old}");
        fs::write(self.path(name), text.replace(old, new)).unwrap();
    }

    /// Makes foreign_results.db, with rocprofv3's tables alone. In `changes`, `$` stands for the tables' suffix.
    fn foreign_database(&self, changes: &str) {
        self.hsaprof("convert -i lds_and_marker_results.json -f rocpd -d . -o foreign")
            .succeeded();
        let path = self.path("foreign_results.db");
        let own_objects = query(
            &path,
            "SELECT type, name FROM sqlite_schema WHERE name LIKE 'hsaprof%'",
        );
        let suffix = query(&path, "SELECT value FROM rocpd_metadata WHERE tag = 'uuid'");
        let database = Connection::open(path).unwrap();
        database.pragma_update(None, "foreign_keys", false).unwrap();
        for object in own_objects {
            let [kind, name] = ["type", "name"].map(|key| object[key].as_str().unwrap());
            database
                .execute_batch(&format!("DROP {kind} {name}"))
                .unwrap();
        }
        let changes = changes.replace('$', suffix[0]["value"].as_str().unwrap());
        database.execute_batch(&changes).unwrap();
    }
}

fn column(rows: &Value, key: &str) -> Value {
    Value::from_iter(rows.as_array().unwrap().iter().map(|row| row[key].clone()))
}

fn assert_three_kernels(report: &Value, input: &str) {
    let figures = ["count", "ns"].map(|key| column(&report["kernels"], key));
    assert_eq!(json!(figures), json!([[2, 1], [40_000, 20_000]]), "{input}");
}

fn packed(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_shape_gives_the_same_three_kernels() {
    let files = Files::new();
    for input in [
        "times_with_fraction.csv",
        "gpu_id_8.0.csv",
        "huge_queue_id.csv",
        "heading_21_rows_19.csv",
        "not_utf8_results.json",
        "packed_results.json.gz",
        "long_names_kernel_trace.csv",
        "counters_only",
        "counters_only/4100_counter_collection.csv",
    ] {
        assert_three_kernels(&files.report(input), input);
    }
    assert_eq!(
        files.report("counters_only")["kernels"][0]["counters"],
        json!({ "FETCH_SIZE": 8192, "SQ_WAVES": 16384 })
    );
}

#[test]
fn the_passes_of_a_workload_are_counted_once() {
    let Some(workload) = shared("samples/counters/vcopy/MI200") else {
        return;
    };
    let kernel = &Files::new().report(workload.to_str().unwrap())["kernels"][0];
    assert_eq!([&kernel["count"], &kernel["ns"]], [3, 52_320]);
}

#[test]
fn files_with_the_same_dispatches_are_counted_once() {
    let files = Files::new();
    files
        .hsaprof("convert -i packed_results.json.gz -f csv json -d all")
        .succeeded();
    fs::copy(
        files.path("packed_results.json.gz"),
        files.path("all/again_results.json.gz"),
    )
    .unwrap();
    let report = files.report("all");
    assert_three_kernels(&report, "all");
    assert!(report["notes"].to_string().contains("counted once"));

    let different = files.report("gpu_id_8.0.csv huge_queue_id.csv");
    assert_eq!(column(&different["kernels"], "count"), json!([4, 2]));
}

#[test]
fn databases_of_other_formats_are_named() {
    let files = Files::new();
    for (name, table) in [("rocprof1/results.db", "KERN"), ("soup.rpd", "rocpd_op")] {
        let database = Connection::open(files.path(name)).unwrap();
        database
            .execute_batch(&format!("CREATE TABLE {table} (id)"))
            .unwrap();
    }
    assert_three_kernels(&files.report("rocprof1"), "rocprof1");
    files
        .hsaprof("report rocprof1/results.db")
        .refused(&["rocprof 1's database", "CSV"]);
    files
        .hsaprof("report soup.rpd")
        .refused(&["rocmProfileData", "version 3"]);
}

#[test]
fn a_number_is_read_as_it_stands_or_refused() {
    let files = Files::new();
    let rows = files.converted("gpu_id_8.0.csv", "kernel_trace");
    assert_eq!(rows[0]["Agent_Id"], "Agent 8");
    let rows = files.converted("huge_queue_id.csv", "kernel_trace");
    let queues: Vec<_> = rows.iter().map(|row| cell(row, "Queue_Id")).collect();
    assert_eq!(queues, [139637976731648, 139637976739840, 139637976731648]);

    for (name, old, new) in [
        ("gpu_id_8.0.csv", ",8.0,", ",8.5,"),
        ("gpu_id_8.0.csv", ",8.0,", ",-8,"),
        ("gpu_id_8.0.csv", ",256,", ",25.6,"),
        (
            "lds_and_marker_results.json",
            ": 5000050001",
            ": -5000050001",
        ),
        ("lds_and_marker_results.json", ": 1048576", ": 4294967297"),
    ] {
        let files = Files::new();
        files.edit(name, old, new);
        let value = new.trim_matches([',', ':', ' ']);
        files
            .hsaprof(&format!("report {name}"))
            .refused(&[name, value]);
    }
}

#[test]
fn any_format_may_be_packed_up_to_the_limit() {
    let files = Files::new();
    files
        .hsaprof("convert -i huge_queue_id.csv -f rocpd -d . -o own")
        .succeeded();
    for name in ["own_results.db", "huge_queue_id.csv"] {
        let bytes = packed(&fs::read(files.path(name)).unwrap());
        fs::write(files.path(&format!("{name}.gz")), &bytes).unwrap();
        assert_three_kernels(&files.report(&format!("{name}.gz")), name);

        fs::write(files.path("cut.gz"), &bytes[..bytes.len() - 20]).unwrap();
        files
            .hsaprof("report cut.gz")
            .refused(&["cut.gz", "could not be unpacked"]);
    }
    let mebibyte = packed(&[b' '; 1 << 20]);
    fs::write(files.path("vast.json.gz"), mebibyte.repeat(1025)).unwrap();
    files
        .hsaprof("report vast.json.gz")
        .refused(&["vast.json.gz", "more than 1 GiB"]);
}

#[test]
fn names_keep_their_quotes_and_what_tells_them_apart() {
    let files = Files::new();
    let names = json!(["load \"salt\" now", "step {\"pot\": 1, \"lid\": 2}"]);
    let ranges = &files.report("bare_quotes_marker_api_trace.csv")["host_events"];
    assert_eq!(column(ranges, "name"), names);
    assert_eq!(column(ranges, "ns"), json!([10_000, 10_000]));
    let rows = files.converted("bare_quotes_marker_api_trace.csv", "marker_api_trace");
    assert_eq!(json!([rows[0]["Function"], rows[1]["Function"]]), names);

    let table = files.hsaprof("report long_names_kernel_trace.csv").stdout;
    for [name, time] in [["Whisk", "40.0 us"], ["Knead", "20.0 us"]] {
        let mut lines = table.lines();
        assert!(
            lines
                .find(|line| line.contains(name))
                .unwrap()
                .contains(time)
        );
    }
}

#[test]
fn a_librarys_kernel_gets_no_advice() {
    let report = Files::new().report("library_kernel_trace.csv");
    assert_eq!(report["kernels"][0]["ns"], 9_000_000);
    assert_eq!(report["findings"], json!([]));
}

#[test]
fn the_conclusion_names_a_slowdown_that_is_too_small_to_fail() {
    let run = Files::new().hsaprof("compare small_slowdown/base small_slowdown/new");
    let output = run.succeeded().stdout;
    let conclusion = output.lines().next().unwrap();
    assert!(conclusion.contains("skim_foam takes 1.50 times as long"));
}

#[test]
fn csv_has_rocprofv3s_queues_lds_and_domains() {
    let files = Files::new();
    files.foreign_database(
        "UPDATE rocpd_info_queue$ SET id = 16, name = 'Queue 0' WHERE id = (SELECT queue_id FROM rocpd_kernel_dispatch);
        UPDATE rocpd_kernel_dispatch$ SET queue_id = 16",
    );
    let rows = files.converted("foreign_results.db", "kernel_trace");
    assert_eq!(rows[0]["Queue_Id"], "16");

    let input = "lds_and_marker_results.json";
    assert_eq!(
        files.converted(input, "kernel_trace")[0]["LDS_Block_Size"],
        "512"
    );
    assert_eq!(
        files.converted(input, "marker_api_trace")[0]["Domain"],
        "MARKER_CORE_RANGE_API"
    );
    assert_eq!(files.converted(input, "agent_info")[0]["Family_Id"], "141");
}

#[test]
fn every_schema_of_version_3_is_read() {
    for version in ["3", "3.0.1", "3.0.2", "3.0.3", "3.0.4", "4.0.0"] {
        let files = Files::new();
        files.foreign_database(&format!(
            "UPDATE rocpd_metadata$ SET value = '{version}' WHERE tag = 'schema_version';
            CREATE TABLE rocpd_graph_launch$ AS SELECT 1 AS id"
        ));
        if version.starts_with('4') {
            files
                .hsaprof("report foreign_results.db")
                .refused(&[version]);
            continue;
        }
        let report = files.report("foreign_results.db");
        assert_eq!(report["kernels"][0]["ns"], 10_000);
        assert!(report["notes"].to_string().contains("rocpd_graph_launch"));
    }
}

#[test]
fn openmps_copies_within_a_gpu_are_put_right_by_their_addresses() {
    let copies = "UPDATE rocpd_info_kernel_symbol$ SET kernel_name = '__omp_offloading_32_2f3c6_main_l26.kd';
        INSERT INTO rocpd_info_agent$ (id, nid, pid, type, absolute_index, logical_index, type_index)
            SELECT 90, nid, pid, 'CPU', 0, 0, 0 FROM rocpd_info_agent;
        INSERT INTO rocpd_string$ (id, string) VALUES (90, 'MEMORY_COPY_DEVICE_TO_DEVICE');
        INSERT INTO rocpd_memory_copy$ (nid, pid, tid, start, end, name_id, src_agent_id, src_address, dst_agent_id, dst_address, size, event_id)
            SELECT nid, pid, tid, start + column1, start + column1 + 10, 90, agent_id, column2, agent_id, column3, column1, event_id
            FROM rocpd_kernel_dispatch, (VALUES (100, 900000, 4096), (200, 4200, 900000), (300, 4096, 4500));";
    let allocation = "INSERT INTO rocpd_memory_allocate$ (nid, pid, tid, agent_id, type, level, start, end, address, size, event_id)
        SELECT nid, pid, tid, agent_id, 'ALLOC', 'REAL', start - 20, start - 10, 4096, 1024, event_id FROM rocpd_kernel_dispatch";
    let report_of = |changes: &str| {
        let files = Files::new();
        files.foreign_database(changes);
        files.report("foreign_results.db")
    };
    let bytes = |report: &Value| {
        let rows = report["copies"].as_array().unwrap().iter();
        Value::from_iter(rows.map(|row| (row["name"].as_str().unwrap(), row["bytes"].clone())))
    };

    let corrected = report_of(&format!("{copies}{allocation}"));
    assert_eq!(
        bytes(&corrected),
        json!({ "MEMORY_COPY_HOST_TO_DEVICE": 100, "MEMORY_COPY_DEVICE_TO_HOST": 200, "MEMORY_COPY_DEVICE_TO_DEVICE": 300 })
    );
    assert!(
        corrected["notes"]
            .to_string()
            .contains("2 of them was put right")
    );

    let doubtful = report_of(copies);
    assert_eq!(
        bytes(&doubtful),
        json!({ "MEMORY_COPY_DEVICE_TO_DEVICE": 600 })
    );
    assert!(
        doubtful["notes"]
            .to_string()
            .contains("3 may be to or from the host")
    );
}

#[test]
fn an_agent_has_what_amds_loader_needs_and_its_unknown_values_stay_unknown() {
    let files = Files::new();
    files.foreign_database("");
    let rows = query(
        &files.path("foreign_results.db"),
        "SELECT extdata FROM rocpd_info_agent",
    );
    let agent: Value = serde_json::from_str(rows[0]["extdata"].as_str().unwrap()).unwrap();
    for key in [
        "/size",
        "/id/handle",
        "/fw_version/Stepping",
        "/sdma_fw_version/uCodeRes",
        "/cu_count",
    ] {
        assert!(agent.pointer(key).unwrap().is_u64(), "{key}");
    }
    assert_eq!(agent["capability"].as_object().unwrap().len(), 23);
    assert_eq!(
        json!([agent["mem_banks"], agent["caches"], agent["io_links"]]),
        json!([[], [], []])
    );
    assert_eq!(
        files.converted("foreign_results.db", "agent_info")[0]["Cu_Count"],
        ""
    );
}
