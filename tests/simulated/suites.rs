//! `bench --suite`. As in regressions.rs, times on the host are set aside.

use crate::{
    nightly::field,
    page::browse,
    regressions::{forget_nights_host_times, hsaprof},
};
use serde_json::{Value, json};
use std::{fs, os::unix::fs::symlink, path::Path};
use testbed::*;

const SWEEP: &str = r#"
[defaults]
warmup = 0
launcher = "env LAUNCHED=yes"

[[case]]
name = "field"
command = "./app {size}"
sweep = { size = [4096, 65536], OMP_NUM_THREADS = [1] }
"#;

const TROUBLE: &str = r#"
[[case]]
name = "crash <&>"
command = "sleep 1000 & echo $! >orphan; echo launched $LAUNCHED $WORD; kill -SEGV $$"
env.WORD = "loudly"

[[case]]
name = "hang"
command = "setsid sh -c 'trap \"\" TERM; echo $$ >deaf; exec sleep 1000' & until test -s deaf; do :; done; echo waiting; wait"
timeout = 2

[[case]]
name = "odd status"
command = "./app; exit 3"
expect_status = [0, 3]
"#;

fn install(folder: &Path, program: &Program) {
    _ = fs::remove_file(folder.join("app"));
    symlink(&program.path, folder.join("app")).unwrap();
}

fn night(folder: &Path, options: &[&str]) -> Run {
    let run = hsaprof(
        folder,
        &[
            &["bench", "--suite", "suite.toml", "--history", "nights"],
            options,
        ]
        .concat(),
    );
    forget_nights_host_times(&folder.join("nights"));
    run
}

fn statuses(report: &Value) -> Value {
    let cases = report["cases"].as_array().unwrap().iter();
    cases
        .map(|case| (case["name"].as_str().unwrap(), case["status"].clone()))
        .collect()
}

#[test]
fn a_crash_and_a_hang_are_reported_and_ended_and_the_other_cases_are_saved() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    install(folder, &field(&[]));
    fs::write(
        folder.join("suite.toml"),
        format!("\u{feff}{SWEEP}{TROUBLE}").replace('\n', "\r\n"),
    )
    .unwrap();
    let run = night(folder, &["--format", "json"]);
    assert_eq!(run.status.code(), Some(2), "{}", run.stderr);
    let report = run.json();
    assert_eq!(
        statuses(&report),
        json!({
            "field OMP_NUM_THREADS=1 size=4096": "no baseline",
            "field OMP_NUM_THREADS=1 size=65536": "no baseline",
            "crash <&>": "crashed",
            "hang": "timed out",
            "odd status": "no baseline",
        })
    );
    assert_eq!(
        [&report["cases"][2]["output"], &report["cases"][3]["output"]],
        ["launched yes loudly\n", "waiting\n"]
    );
    for file in ["orphan", "deaf"] {
        let pid = fs::read_to_string(folder.join(file)).unwrap();
        assert!(!Path::new("/proc").join(pid.trim()).exists(), "{file}");
    }
    assert_eq!(fs::read_dir(folder.join("nights")).unwrap().count(), 3);

    let text = night(folder, &["--name", "crash <&>"]).stdout;
    assert!(
        text.starts_with("Of 1 case, 1 crashed.") && text.contains("    launched yes loudly\n"),
        "{text}"
    );
    night(
        folder,
        &[
            "--name",
            "crash <&>",
            "--format",
            "junit",
            "-o",
            "junit.xml",
        ],
    );
    let script = "import sys, xml.etree.ElementTree as x; s = x.parse(sys.argv[1]).find('testsuite'); print(s.get('name'), s.find('.//error').text)";
    let arguments = [
        Path::new("-c"),
        Path::new(script),
        &folder.join("junit.xml"),
    ];
    assert_eq!(
        output_of(installed("python/bin/python"), &arguments),
        "crash <&> launched yes loudly\n\n"
    );
}

#[test]
fn a_suite_fails_until_each_case_is_accepted() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::write(folder.join("suite.toml"), SWEEP).unwrap();
    let status = |options: &[&str]| night(folder, options).status.code().unwrap();
    install(folder, &field(&[]));
    assert_eq!([(); 3].map(|()| status(&[])), [0; 3]);
    install(folder, &field(&["-DFETCHES"]));
    assert_eq!(
        [
            status(&[]),
            status(&["--format", "html", "-o", "suite.html"])
        ],
        [1; 2]
    );
    browse("suite", &folder.join("suite.html"), "field.c:13");
    let text = night(folder, &[]).stdout;
    assert!(
        text.starts_with("Of 2 cases, 2 had a regression.")
            && text.contains("Regression in field.c:13"),
        "{text}"
    );

    let small = "field OMP_NUM_THREADS=1 size=4096";
    hsaprof_in(
        folder,
        &["accept", "nights", "--name", small, "--reason", "output"],
    )
    .succeeded();
    let found = statuses(&night(folder, &["--format", "json"]).json());
    assert_eq!(
        Vec::from_iter(found.as_object().unwrap().values()),
        ["passed", "regression"]
    );
    hsaprof_in(folder, &["accept", "nights", "--reason", "output"]).succeeded();
    assert_eq!(status(&[]), 0);
}

#[test]
fn a_mistake_is_named_by_its_line_before_anything_runs() {
    let folder = tempfile::tempdir().unwrap();
    let suite = "[[case]]\nname = 'a'\ncommand = 'touch ran'\n[[case]]\nname = 'b'\ncommand = './app {size}'\n";
    fs::write(folder.path().join("suite.toml"), suite).unwrap();
    hsaprof_in(folder.path(), &["bench", "--suite", "suite.toml"])
        .refused(&["suite.toml: line 6: the case has no sweep named size"]);
    assert!(!folder.path().join("ran").exists());
}

#[test]
fn a_suite_of_version_1_runs_its_case() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let program = Program::offload("examples/jacobi_naive.c", &["-g"]);
    symlink(&program.path, folder.join("jacobi")).unwrap();
    fs::copy(
        repository("tests/formats/v1.suite.toml"),
        folder.join("suite.toml"),
    )
    .unwrap();
    let report = night(folder, &["--format", "json"]).succeeded().json();
    assert_eq!(
        statuses(&report),
        json!({ "jacobi side=64": "no baseline" })
    );
}
