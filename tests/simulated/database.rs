use serde_json::json;
use std::{collections::BTreeMap, fs, process::Command};
use testbed::*;

fn jacobi() -> Run {
    Node::simulated(1, Rocr::usual())
        .job(&[
            Program::offload("examples/jacobi_naive.c", &["-g"]).name(),
            "64",
            "10",
        ])
        .profile()
}

#[test]
fn the_sqlite3_shell_answers_through_the_usual_views() {
    let run = jacobi();
    let sql = "SELECT count(*) FROM kernels; SELECT total_calls, round(percentage) FROM top_kernels;
        SELECT count(*) FROM memory_copies WHERE size = 32768; SELECT count(*) > 0 FROM memory_allocations;
        SELECT count(*) FROM regions WHERE name = 'omp_target_emi';
        SELECT round(total_duration * 1000) = (SELECT sum(duration) FROM kernels) FROM top_kernels;
        PRAGMA integrity_check; PRAGMA foreign_key_check;";
    let output = Command::new("sqlite3")
        .arg(run.path("run_results.db"))
        .arg(sql)
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "10\n10|100.0\n14\n1\n12\n1\nok\n"
    );
}

#[test]
fn it_has_every_table_view_and_column_of_rocpd() {
    let Some(reference) = shared("reference/rocpd-columns.csv") else {
        return;
    };
    let run = jacobi();
    let suffix = run.table_suffix();
    let mut objects = BTreeMap::<_, Vec<_>>::new();
    for line in fs::read_to_string(reference).unwrap().lines().skip(1) {
        let [object, kind, column, declared, required, _] = line.split(',').collect::<Vec<_>>()[..]
        else {
            panic!("{line}")
        };
        let (name, details) = if kind == "table" {
            (
                format!("{object}{suffix}"),
                json!([declared, required == "yes"]),
            )
        } else {
            (object.into(), json!(null))
        };
        objects
            .entry((name, kind.to_owned()))
            .or_default()
            .push(json!([column, details]));
    }
    assert!(objects.len() > 40);
    for ((name, kind), expected) in objects {
        assert_eq!(
            run.rows(&format!(
                "SELECT type FROM sqlite_schema WHERE name = '{name}'"
            )),
            [json!({ "type": kind })],
            "{name}"
        );
        let describe = |column: &serde_json::Value| {
            json!([
                column["name"],
                (kind == "table").then(|| json!([column["type"], column["notnull"] == 1]))
            ])
        };
        assert_eq!(
            run.rows(&format!("SELECT * FROM pragma_table_info('{name}')"))
                .iter()
                .map(describe)
                .collect::<Vec<_>>(),
            expected,
            "{name}"
        );
        run.rows(&format!("SELECT * FROM {name}"));
    }
}

#[test]
fn a_damaged_or_newer_database_is_refused_with_the_cause() {
    let run = jacobi();
    let original = fs::read(run.path("run_results.db")).unwrap();
    let suffix = run.table_suffix();
    for (change, cause) in [
        (
            "UPDATE hsaprof_metadata SET value = '99' WHERE tag = 'format'",
            "format 99",
        ),
        (
            "DELETE FROM rocpd_info_kernel_symbol$",
            "its kernel 1 is not in the database",
        ),
        (
            "UPDATE rocpd_memory_copy$ SET end = start - 1",
            "ends before it starts",
        ),
    ] {
        fs::write(run.path("changed.db"), &original).unwrap();
        rusqlite::Connection::open(run.path("changed.db"))
            .unwrap()
            .execute_batch(&format!(
                "PRAGMA foreign_keys = OFF; {}",
                change.replace('$', &suffix)
            ))
            .unwrap();
        run.hsaprof(&["report", "changed.db"])
            .refused(&["changed.db", cause]);
    }
    fs::write(run.path("cut.db"), &original[..original.len() / 2]).unwrap();
    run.hsaprof(&["report", "cut.db"])
        .refused(&["cut.db", "malformed"]);

    // The stored summary is whole, but the header counts a page that the file lacks.
    let mut short = original.clone();
    let pages = u32::from_be_bytes(short[28..32].try_into().unwrap());
    short[28..32].copy_from_slice(&(pages + 1).to_be_bytes());
    fs::write(run.path("short.db"), short).unwrap();
    run.hsaprof(&["report", "short.db"])
        .refused(&["short.db", "malformed"]);
}

#[test]
fn a_database_that_a_viewer_put_in_wal_mode_reads_the_same() {
    let run = jacobi();
    let expected = run.report();
    let path = run.path("a?b%.db");
    fs::rename(run.path("run_results.db"), &path).unwrap();
    let viewer = rusqlite::Connection::open(&path).unwrap();
    viewer
        .execute_batch("PRAGMA journal_mode = WAL; UPDATE hsaprof_process SET lost = 7")
        .unwrap();
    assert_eq!(run.report()["lost"], 7);
    viewer
        .execute("UPDATE hsaprof_process SET lost = 0", [])
        .unwrap();
    drop(viewer);
    assert_eq!(
        (run.report(), run.files()),
        (expected, vec!["a?b%.db".into()])
    );
}

#[test]
fn its_stored_summary_is_what_its_events_give() {
    let run = jacobi();
    let stored = run.report();
    let text = run.hsaprof(&["report", "."]).stdout;
    // Changing an event behind SQLite's back shows that the events are not read.
    let bytes = fs::read(run.path("run_results.db")).unwrap();
    let mut patched = bytes.clone();
    let at = bytes
        .windows(9)
        .position(|text| text == b"rhs[0:n]\"")
        .unwrap();
    patched[at] = b'"';
    fs::write(run.path("run_results.db"), patched).unwrap();
    assert_eq!(run.report(), stored);
    run.hsaprof(&["convert", "-i", "run_results.db", "-f", "csv"])
        .refused(&["damaged"]);

    fs::write(run.path("run_results.db"), bytes).unwrap();
    rusqlite::Connection::open(run.path("run_results.db"))
        .unwrap()
        .execute("DELETE FROM hsaprof_summary", [])
        .unwrap();
    assert_eq!(
        (run.report(), run.hsaprof(&["report", "."]).stdout),
        (stored, text)
    );
}
