//! Programs in which one line serves many.

use serde_json::{Value, json};
use testbed::*;

fn program(flags: &[&str]) -> Program {
    Program::offload("tests/programs/wrappers.cpp", flags)
}

fn job(program: &Program) -> Job {
    Node::simulated(1, Rocr::usual())
        .job(&[program.name()])
        .env("KFDSIM_BYTE_PS", "1000")
}

/// Of every site on a line of the header, in order: each caller's line, its calls, and one more of its figures.
fn callers(report: &Value, site: &str, figure: &str) -> Vec<[u64; 3]> {
    let header = Program {
        source: repository("tests/programs/wrappers.h"),
        path: "".into(),
    };
    let sites = report["sites"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|found| found["line"] == header.line(site));
    let brief = |caller: &Value| {
        assert!(
            caller["file"].as_str().unwrap().ends_with("/wrappers.cpp")
                && caller["function"] == "main"
                && int(&caller["ns"]) > 0
        );
        [
            &caller["line"],
            &caller["calls"],
            caller.pointer(figure).unwrap(),
        ]
        .map(int)
    };
    let mut callers: Vec<_> = sites
        .flat_map(|site| site["callers"].as_array().unwrap())
        .map(brief)
        .collect();
    callers.sort();
    callers
}

#[test]
fn each_cost_is_at_its_true_caller_inlined_or_not_and_with_no_frame_pointers() {
    for flags in [
        &["-g", "-fomit-frame-pointer"][..],
        &[
            "-gline-tables-only",
            "-fno-inline",
            "-fno-omit-frame-pointer",
        ],
    ] {
        let program = program(flags);
        let run = job(&program).profile();
        let line = |site| program.line(site);
        let report = run.report();
        assert_eq!(
            callers(&report, "allocate", "/to_device/bytes"),
            [[line("field"), 1, 0], [line("table"), 1, 0]]
        );
        assert_eq!(
            callers(&report, "send", "/to_device/bytes"),
            [
                [line("send_field"), 1, 2 << 20],
                [line("send_table"), 12, 96 << 20]
            ]
        );
        assert_eq!(
            callers(&report, "forall", "/kernels/count"),
            [[line("light"), 12, 12], [line("heavy"), 12, 12]]
        );

        let table = format!("data[0:n] from wrappers.cpp:{}", line("table"));
        let bytes = run.counts(
            "SELECT variable, sum(size) FROM hsaprof_copies WHERE variable LIKE 'data%' GROUP BY 1",
        );
        assert_eq!(
            bytes,
            json!({ format!("data[0:n] from wrappers.cpp:{}", line("field")): 2 << 20, &table: 96 << 20 })
        );
        let repeated = report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .find(|finding| finding["kind"] == "repeated-transfer")
            .unwrap();
        assert_eq!(
            json!([repeated["line"], repeated["variable"], repeated["count"]]),
            json!([line("send_table"), table, 11])
        );
        run.says(&[
            &format!("  from wrappers.cpp:{}", line("send_table")),
            &format!("teams from wrappers.cpp:{}", line("heavy")),
        ]);
    }
}

#[test]
fn every_grouping_has_all_the_work() {
    let roctx = Program::with_clang("tests/programs/roctx.c", &["-shared", "-fPIC"]);
    let marked = [
        (
            "int main() {",
            "extern \"C\" int roctxRangePushA(const char *), roctxRangePop();\nint main() {",
        ),
        (
            "// site: light",
            "roctxRangePushA(\"step\"); roctxRangePushA(\"light\");",
        ),
        ("// site: heavy", "roctxRangePop();"),
        ("*= 2; });", "*= 2; }); roctxRangePop();"),
    ];
    let program = Program::edited_with(
        "tests/programs/wrappers.cpp",
        "marked",
        &marked,
        &[roctx.name()],
    );
    let run = job(&program).profile();
    let groups = |by: &str| -> Vec<(String, u64)> {
        let report = run
            .hsaprof(&["report", ".", "--group-by", by, "--format", "json"])
            .json();
        let groups = report["groups"].as_array().unwrap();
        let sum = |list: &[Value], key| {
            list.iter()
                .map(|row| int(row.pointer(key).unwrap()))
                .sum::<u64>()
        };
        for key in ["/kernels/ns", "/to_device/bytes", "/host_ns"] {
            assert_eq!(
                sum(groups, key),
                sum(report["sites"].as_array().unwrap(), key),
                "{by} {key}"
            );
        }
        let launching = groups.iter().filter(|group| group["kernels"]["count"] != 0);
        let mut launching: Vec<_> = launching
            .map(|group| {
                (
                    group["name"].as_str().unwrap().into(),
                    int(&group["kernels"]["count"]),
                )
            })
            .collect();
        launching.sort();
        assert!(launching.iter().all(|(name, _): &(String, _)| {
            run.hsaprof(&["report", ".", "--group-by", by])
                .stdout
                .contains(name)
        }));
        launching
    };
    assert_eq!(groups("range"), [("light".into(), 12), ("step".into(), 12)]);
    assert!(
        groups("caller")
            .iter()
            .all(|(name, count)| name.starts_with("wrappers.cpp:") && *count == 12)
    );
    assert_eq!(groups("kernel").len(), 2);
}

#[test]
fn a_comparison_names_the_caller_that_changed() {
    let edition = |name, edits: &[_]| {
        job(&Program::edited_with(
            "tests/programs/wrappers.cpp",
            name,
            edits,
            &[],
        ))
        .profile()
    };
    let base = edition("plain", &[]);
    let new = edition(
        "twice",
        &[
            ("int main() {", "\n\nint main() {"),
            (
                "  send(field);",
                "  _Pragma(\"nounroll\") for (volatile int i = 0; i < 9; i = i + 1)\n  send(field);",
            ),
        ],
    );
    let paths = [&base, &new].map(|run| run.path("run_results.db").display().to_string());
    let compared = base
        .hsaprof(&["compare", &paths[0], &paths[1], "--format", "json"])
        .json();
    let recounted = compared["rows"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| !row["through"].is_null() && row["counts"] != json!([]));
    let line = program(&["-g"]).line("send_field");
    assert_eq!(
        recounted
            .map(|row| json!([row["line"], row["base"]["line"]]))
            .collect::<Vec<_>>(),
        [json!([line + 3, line])]
    );
}
