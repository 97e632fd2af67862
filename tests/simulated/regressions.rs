//! `bench`, `compare` and `history`, at the default threshold.
//!
//! The simulator gives each kernel an exact time here. Times on the host depend on the machine's load, so a test takes
//! them out of a baseline before it is used. benches/regressions.rs measures how those are judged.

use serde_json::{Value, json};
use std::{fs, path::Path};
use testbed::*;

pub const MORE: &str = "    /* more */\n";

pub fn edition(name: &str, edits: &[(&str, &str)]) -> Program {
    Program::edited("tests/programs/steps.c", name, edits)
}

fn moved() -> Program {
    edition(
        "moved",
        &[
            ("int main", "\n\n/* More lines. */\n\nint main"),
            (MORE, "\n\n"),
        ],
    )
}

/// A kernel takes about 10 ms.
pub fn hsaprof(folder: &Path, words: &[&str]) -> Run {
    let mut command = Node::simulated(1, Rocr::usual()).command_with_rocr(testbed::hsaprof());
    command
        .args(words)
        .current_dir(folder)
        .env("KFDSIM_ITEM_PS", "200000")
        .env("KFDSIM_EXACT_TIMES", "1")
        .env("SECRET_TOKEN", "hunter2")
        .env("OMP_NUM_THREADS", "2");
    Run::of(command)
}

fn rows(report: &Value, keys: &[&str]) -> Vec<Value> {
    let mut rows: Vec<_> = report["rows"].as_array().unwrap().iter().collect();
    rows.sort_by_key(|row| row["line"].as_u64());
    rows.iter()
        .map(|row| {
            keys.iter()
                .map(|key| row.pointer(key).cloned().unwrap_or_default())
                .collect()
        })
        .collect()
}

/// The order of the rows depends on the times on the host.
pub fn only_regression(report: &Value) -> &Value {
    let rows = report["rows"].as_array().unwrap().iter();
    let failed: Vec<_> = rows.filter(|row| row["regression"] == true).collect();
    assert_eq!(failed.len(), 1, "{report:#}");
    failed[0]
}

pub fn saved(folder: &Path, name: &str) -> Value {
    serde_json::from_str(&fs::read_to_string(folder.join(name)).unwrap()).unwrap()
}

/// Leaves a saved result with only the times that the simulator sets.
pub fn forget_host_times(path: &Path) {
    let mut result: Value = serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    result["wall_is_commands"] = false.into();
    for row in result["rows"].as_array_mut().unwrap() {
        row["times"].as_object_mut().unwrap().remove("host");
    }
    fs::write(path, result.to_string()).unwrap();
}

/// [`forget_host_times`], for each result of a history.
pub fn forget_nights_host_times(history: &Path) {
    let files = fs::read_dir(history)
        .unwrap()
        .map(|file| file.unwrap().path());
    files
        .filter(|path| path.extension().unwrap() == "json")
        .for_each(|path| forget_host_times(&path));
}

#[test]
fn a_rebuild_passes_and_a_slower_kernel_or_an_added_copy_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let original = edition("original", &[]);
    hsaprof(
        folder,
        &[
            "bench",
            "--runs",
            "8",
            "--save",
            "base.json",
            "--",
            original.name(),
        ],
    )
    .succeeded();
    let base = saved(folder, "base.json");
    let text = fs::read_to_string(folder.join("base.json")).unwrap();
    assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
    assert_eq!(
        json!([
            base["format"],
            base["gpus"][0]["arch"],
            base["environment"],
            base["command"]
        ]),
        json!([1, "gfx90a", { "OMP_NUM_THREADS": "2" }, original.name()])
    );
    assert!(
        [
            &*format!("clang version {}", llvm().version),
            "libhsa-runtime64.so.1",
            "libomptarget.so",
            "GPU-abcd"
        ]
        .iter()
        .all(|fact| text.contains(fact)),
        "{text}"
    );
    assert!(
        !text.contains("hunter2")
            && text.len() < 16 << 10
            && text.contains("\"launches\": [8,8,8,8,8,8,8,8]\n")
    );

    forget_host_times(&folder.join("base.json"));
    let judge = |program: &Program, runs: &str, status: i32| {
        let options = [
            "bench",
            "--runs",
            runs,
            "--baseline",
            "base.json",
            "--save",
            "new.json",
            "--format",
            "json",
        ];
        let run = hsaprof(folder, &[&options[..], &["--", program.name()]].concat());
        assert_eq!(
            run.status.code(),
            Some(status),
            "{}{}",
            run.stdout,
            run.stderr
        );
        run.json()
    };
    let report = judge(&moved(), "3", 0);
    assert_eq!(
        rows(&report, &["/times/kernel/verdict"])[1..],
        vec![json!(["same"]); 3]
    );
    assert_eq!(
        rows(&report, &["/base/line", "/line"]),
        [[7, 11], [9, 13], [12, 17], [14, 19]].map(|pair| json!(pair))
    );
    let only_warning =
        "Wall time is not compared: one side has the command's, and the other a trace's.";
    assert_eq!(report["warnings"], json!([only_warning]));

    // The new construct has its neighbours' directive and variable. It adds a third to the GPU's time.
    let directive = "#pragma omp target teams distribute parallel for num_teams(TEAMS)\n    for (int i = 0; i < N; i++) a[i] /= 7;\n";
    let report = judge(&edition("longer", &[(MORE, directive)]), "1", 1);
    assert_eq!(
        rows(&report, &["/base/line", "/status"])[1..],
        [
            json!([9, "matched"]),
            json!([null, "new"]),
            json!([12, "matched"]),
            json!([14, "matched"])
        ]
    );

    let report = judge(
        &edition("copying", &[(MORE, "#pragma omp target update to(b)\n")]),
        "1",
        1,
    );
    let failed: Vec<_> = rows(&report, &["/regression", "/line", "/construct"])
        .into_iter()
        .filter(|row| row[0] == true)
        .collect();
    assert_eq!(failed, [json!([true, 11, "target update"])]);

    let report = judge(
        &edition("slower", &[("MIDDLE_TEAMS = 200", "MIDDLE_TEAMS = 210")]),
        "1",
        1,
    );
    let first = only_regression(&report);
    assert_eq!(
        json!([
            first["line"],
            first["regression"],
            first["times"]["kernel"]["verdict"]
        ]),
        json!([12, true, "slower"])
    );
    assert_eq!(
        first["resources"],
        json!([{ "name": "grid", "base": 200 * 256, "new": 210 * 256 }])
    );

    let compared = |format: &str| {
        let run = hsaprof_in(
            folder,
            &["compare", "base.json", "new.json", "--format", format],
        );
        assert_eq!(run.status.code(), Some(1));
        run.stdout
    };
    assert_eq!(
        serde_json::from_str::<Value>(&compared("json")).unwrap(),
        report
    );
    assert!(
        compared("text").contains("Regression in steps.c:12")
            && compared("markdown").contains("| steps.c:12 target teams | kernel |")
    );
    fs::write(folder.join("junit.xml"), compared("junit")).unwrap();
    let script = "import sys, xml.etree.ElementTree as x; print([c.get('name') for c in x.parse(sys.argv[1]).iterfind('.//testcase[failure]')])";
    let failures = output_of(
        installed("python/bin/python"),
        &[
            Path::new("-c"),
            Path::new(script),
            &folder.join("junit.xml"),
        ],
    );
    assert!(
        failures.contains("'steps.c:12 target teams'") && !failures.contains("steps.c:9"),
        "{failures}"
    );
}

#[test]
fn traces_and_rocprofv3s_files_are_compared_too() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let original = edition("original", &[]);
    let moved = moved();
    for _ in 0..2 {
        hsaprof(folder, &["-d", "runs", "--", original.name()]).succeeded();
    }
    hsaprof(
        folder,
        &[
            "-o",
            "new",
            "--kernel-trace",
            "-f",
            "csv",
            "-M",
            "--",
            moved.name(),
        ],
    )
    .succeeded();
    let report = hsaprof_in(
        folder,
        &[
            "compare",
            "runs",
            "new_kernel_trace.csv",
            "--skip",
            "3",
            "--format",
            "json",
        ],
    )
    .succeeded()
    .json();
    assert_eq!(
        json!([report["base_runs"], report["new_runs"]]),
        json!([2, 1])
    );
    assert_eq!(
        rows(&report, &["/base/line", "/line"]),
        [[9, 13], [12, 17], [14, 19]].map(|pair| json!(pair))
    );

    let run = hsaprof_in(
        folder,
        &["compare", "new_kernel_trace.csv", "new_kernel_trace.csv"],
    )
    .succeeded();
    assert!(run.stdout.contains("With one run a side"), "{}", run.stdout);

    // The same binary on another GPU runs on the host.
    let job = Node::simulated(1, Rocr::usual())
        .with_arch("gfx908")
        .job(&[original.name()]);
    let run = job.env("OMP_NUM_THREADS", "1").profile().hsaprof(&[
        "compare",
        folder.join("runs").to_str().unwrap(),
        ".",
    ]);
    assert_eq!(run.status.code(), Some(1));
    assert!(
        [
            "calls that ran on the host 0 -> 8 (REGRESSION)",
            "differ in OMP_NUM_THREADS: 2 against 1"
        ]
        .iter()
        .all(|fact| run.stdout.contains(fact)),
        "{}",
        run.stdout
    );
}

#[test]
fn ranks_ranges_and_skipped_calls() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let program = edition("original", &[]);
    let script = format!(
        "export SLURM_STEP_NUM_TASKS=2; SLURM_PROCID=0 {0}; SLURM_PROCID=1 {0}; SLURM_PROCID=1 {0}",
        program.name()
    );
    let once = ["bench", "--runs", "1", "--warmup", "0", "--format", "json"];
    let result = hsaprof(
        folder,
        &[&once[..], &["--skip", "3", "--", "sh", "-c", &script]].concat(),
    )
    .succeeded()
    .json();
    assert_eq!(
        (
            &result["ranks"],
            rows(&result, &["/counts/calls", "/counts/launches"])
        ),
        (&json!(2), vec![json!([[10], [10]]); 3])
    );

    let library = Program::with_clang("tests/programs/roctx.c", &["-shared", "-fPIC"]);
    let marked = Program::offload(
        "tests/programs/markers.c",
        &["-g", "-DLINKED", library.name()],
    );
    let in_range = |name: &str| {
        hsaprof(
            folder,
            &[&once[..], &["--range", name, "--", marked.name()]].concat(),
        )
    };
    assert_eq!(
        rows(&in_range("outer").succeeded().json(), &["/counts/launches"]),
        [json!([[2]])]
    );
    in_range("inner loop").refused(&["no marker range named \"inner loop\""]);
}

#[test]
fn two_builds_take_turns_and_each_run_starts_afresh() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let program = edition("original", &[]);
    let [old, new] = ["old", "new"].map(|name| {
        format!(
            "echo {name} $(grep SigBlk /proc/self/status | tr -dc 1-9) >> order; {}",
            program.name()
        )
    });
    let run = hsaprof(
        folder,
        &[
            "bench",
            "--runs",
            "2",
            "--format",
            "json",
            "--against",
            &old,
            "--",
            "bash",
            "-c",
            &new,
        ],
    );
    let report = run.json();
    assert_eq!([&report["base_runs"], &report["new_runs"]], [2, 2]);
    assert_eq!(
        rows(&report, &["/times/kernel/verdict"])[1..],
        vec![json!(["same"]); 3]
    );
    // Only a time on the host, which nothing here controls, could fail this run.
    assert_eq!(run.status.success(), report["regression"] == false);
    assert_eq!(
        fs::read_to_string(folder.join("order")).unwrap(),
        "old\nnew\nnew\nold\nold\nnew\n"
    );
}

#[test]
fn a_history_judges_tonight_and_shows_the_night_of_a_shift() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let copying = edition("copying", &[(MORE, "#pragma omp target update to(b)\n")]);
    let nights = [edition("original", &[]), moved(), moved(), copying];
    let statuses: Vec<_> = (0..)
        .zip(&nights)
        .map(|(night, program)| {
            let options = [
                "bench",
                "--warmup",
                "0",
                "--history",
                "nights",
                "--baseline",
                "nights",
                "--label",
            ];
            let run = hsaprof(
                folder,
                &[
                    &options[..],
                    &[&format!("commit {night}"), "--", program.name()],
                ]
                .concat(),
            );
            forget_nights_host_times(&folder.join("nights"));
            run.status.code()
        })
        .collect();
    assert_eq!(statuses, [0, 0, 0, 1].map(Some));
    let report = hsaprof_in(folder, &["history", "nights", "--format", "json"])
        .succeeded()
        .json();
    assert_eq!(
        rows(&report, &["/line", "/shifts/0/result"]),
        [
            json!([7, null]),
            json!([9, null]),
            json!([11, 3]),
            json!([12, null]),
            json!([14, null])
        ]
    );
    assert!(
        hsaprof_in(folder, &["history", "nights"])
            .stdout
            .contains("commit 3):\n  steps.c:11 target update: calls 0 -> 8")
    );
}

#[test]
fn a_failure_stops_it_and_leaves_the_old_result() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let program = edition("original", &[]);
    fs::write(folder.join("base.json"), "old").unwrap();
    let script = format!(
        "{} && echo fine >> runs && test $(wc -l < runs) -lt 3 || {{ echo diverged; exit 9; }}",
        program.name()
    );
    let run = hsaprof(
        folder,
        &["bench", "--save", "base.json", "--", "sh", "-c", &script],
    )
    .refused(&["diverged", "run 2 of 10", "exit status: 9"]);
    assert_eq!(
        (
            fs::read_to_string(folder.join("base.json")).unwrap(),
            fs::read_dir(folder).unwrap().count(),
            &*run.stdout
        ),
        ("old".into(), 2, "")
    );
    for (options, cause) in [
        (["--baseline", "absent.json"], "absent.json"),
        (["--save", "runs/x.json"], "runs/x.json"),
        (["--runs", "0"], "--runs"),
    ] {
        hsaprof(
            folder,
            &[&["bench"], &options[..], &["--", "touch", "ran"]].concat(),
        )
        .refused(&[cause]);
    }
    assert!(!folder.join("ran").exists());
    hsaprof(folder, &["bench", "--", "true"]).refused(&["nothing was recorded"]);
}
