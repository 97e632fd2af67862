//! Findings in a team's CI: SARIF for a pull request, and a build that fails only on what is new.

use serde_json::{Value, json};
use std::{fs, process::Command};
use testbed::*;

const ONE_EDIT: &str = "tests/programs/advice/one_edit.c";
/// A busy machine may really leave the GPU idle.
const FAIL_ON: &str = "--fail-on=repeated-transfer,repeated-allocation";

fn project(path: &str) -> Project {
    let project = Project::with_copy(ONE_EDIT, path);
    project.replace("step < 50", "step < 10");
    project
}

fn valid_sarif(project: &Project, run: &Run, options: &[&str]) -> Value {
    project
        .report(
            run,
            &[&["--format", "sarif", "-o", "out.sarif"], options].concat(),
        )
        .succeeded();
    let path = project.root().join("out.sarif");
    let validate = || {
        let mut command = Command::new("node");
        command.arg(repository("tests/sarif.js")).arg(&path);
        Run::of(command)
    };
    validate().succeeded();
    let text = fs::read_to_string(&path).unwrap();
    fs::write(&path, text.replace("startLine", "firstLine")).unwrap();
    assert!(!validate().status.success());
    serde_json::from_str(&text).unwrap()
}

#[test]
fn sarif_is_valid_and_has_paths_from_the_top_of_the_repository() {
    let project = project("my src/one.c");
    let run = project.job(&[]).profile();
    let log = valid_sarif(&project, &run, &[]);
    let result = &log["runs"][0]["results"][0];
    let location = json!({ "artifactLocation": { "uri": "my%20src/one.c", "uriBaseId": "%SRCROOT%" }, "region": { "startLine": 7 } });
    assert_eq!(
        json!([
            result["ruleId"],
            result["locations"][0]["physicalLocation"],
            result["suppressions"]
        ]),
        json!(["repeated-transfer", location, []])
    );
    let from_elsewhere = run
        .hsaprof(&["report", ".", "--format", "sarif"])
        .succeeded()
        .json();
    assert_eq!(from_elsewhere["runs"][0]["results"][0], *result);

    project.replace("#pragma", "// hsaprof: accept repeated-transfer\n#pragma");
    let log = valid_sarif(&project, &project.job(&[]).profile(), &[]);
    assert_eq!(
        log["runs"][0]["results"][0]["suppressions"][0]["status"],
        "accepted"
    );
}

#[test]
fn a_comment_accepts_a_finding_and_warns_once_that_is_gone() {
    let project = project("one.c");
    let attempt = || project.job(&[]).attempt(Some(&[FAIL_ON]));
    project.replace("#pragma", "// hsaprof: accept repeated-transfer(a), repeated-transfer(b) since they are small\n#pragma");
    let partly = attempt()
        .says(&["failing on 1 repeated-transfer finding and 1 repeated-allocation finding"]);
    assert_eq!(partly.status.code(), Some(1));

    project.replace(
        "(a), repeated-transfer(b)",
        ", unused-transfer, repeated-transfers",
    );
    let accepted = attempt().succeeded().says(&[
        "1 finding is accepted",
        "warning: the comment at one.c:8 accepts unused-transfer, and this run has no such finding there",
        "`repeated-transfers`, which is no kind of finding",
    ]);
    assert!(!accepted.stderr.contains("around the loop"));
    assert_eq!(accepted.report()["findings"][0]["accepted"], true);
}

#[test]
fn a_file_accepts_findings_whose_lines_have_moved_and_no_new_one() {
    let project = project("src/one.c");
    let first = project.job(&[]).profile();
    project
        .report(&first, &["--format", "accepted", "-o", "known.toml"])
        .succeeded();
    project
        .report(&first, &["--accept", "known.toml", "--fail-on", "any"])
        .succeeded();
    let judge = || {
        project.report(
            &project.job(&[]).profile(),
            &["--accept", "known.toml", FAIL_ON],
        )
    };

    project.replace("int main", "\n\n// Three lines more.\nint main");
    assert!(!judge().succeeded().stderr.contains("repeated"));

    let text = project.text();
    let the_loop = &text[text.find("  for (int step").unwrap()..text.rfind('}').unwrap()];
    project.replace(the_loop, &the_loop.repeat(2));
    assert_eq!(
        judge()
            .says(&["failing on 3 repeated-transfer findings"])
            .status
            .code(),
        Some(1)
    );

    project.replace(&the_loop.repeat(2), "#pragma omp target\n;\n");
    judge().succeeded().says(&[
        "warning: the accepted repeated-transfer of `a` in `main` in src/one.c matches no finding",
    ]);
}

#[test]
fn a_file_is_read_however_it_was_saved_and_a_bad_one_is_refused() {
    let project = project("one.c");
    let run = project.job(&[]).profile();
    let judge = |saved: &[u8]| {
        fs::write(project.root().join("known.toml"), saved).unwrap();
        project.report(&run, &["--accept", "known.toml", FAIL_ON])
    };
    let text =
        "[[accept]]\r\nkind = \"repeated-transfer\"\r\nfile = \"one.c\"\r\nreason = \"café\"\r\n";
    let utf_16: Vec<_> = "\u{feff}"
        .encode_utf16()
        .chain(text.encode_utf16())
        .flat_map(u16::to_le_bytes)
        .collect();
    for saved in [
        text.as_bytes(),
        format!("\u{feff}{text}").as_bytes(),
        &utf_16,
    ] {
        judge(saved).succeeded();
    }
    assert!(
        project
            .report(&run, &["--accept", "known.toml", "--format", "accepted"])
            .stdout
            .contains("reason = \"café\"")
    );
    assert_eq!(judge(b"").status.code(), Some(1));
    judge(text.replace("file", "path").as_bytes()).refused(&["known.toml", "line 3", "`path`"]);
    judge(text.replace("-transfer", "").as_bytes()).refused(&[
        "line 2",
        "`repeated`",
        "`repeated-transfer`",
    ]);
    judge(b"format = 2").refused(&["newer hsaprof"]);
    judge(&vec![b'\n'; 5 << 20]).refused(&["larger than 4 MiB"]);

    // The program does not start if the file cannot be read.
    let refused = project
        .job(&[])
        .attempt(Some(&["--accept", "missing.toml"]))
        .refused(&["missing.toml"]);
    assert!(refused.files().is_empty());
}
