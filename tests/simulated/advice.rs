//! Advice is safe to follow, is not what the program does already, and is given where it is due.

use crate::findings::{assert_says, findings, of_kind, only};
use serde_json::{Value, json};
use testbed::*;

const LONG_KERNELS: &str = "2000000";

fn job(name: &str) -> Job {
    let program = Program::offload(&format!("tests/programs/advice/{name}.c"), &["-g"]);
    Node::simulated(2, Rocr::usual()).job(&[program.name()])
}

fn every_finding(run: &Run) -> Value {
    run.hsaprof(&["report", ".", "--format", "json", "--min-share", "0"])
        .succeeded()
        .json()
}

fn kinds(report: &Value) -> Vec<&str> {
    let findings = report["findings"].as_array().unwrap();
    findings
        .iter()
        .map(|finding| finding["kind"].as_str().unwrap())
        .collect()
}

#[track_caller]
fn assert_never_says(finding: &Value, words: &[&str]) {
    let message = finding["message"].as_str().unwrap();
    assert!(
        !words.iter().any(|word| message.contains(word)),
        "{message}"
    );
}

#[test]
fn a_copy_that_is_read_back_is_needed() {
    let report = every_finding(&job("read_back").profile());
    assert!(
        !kinds(&report).contains(&"unused-transfer"),
        "{:#}",
        report["findings"]
    );
}

#[test]
fn a_needless_copy_in_leaves_the_copy_out() {
    let found = only(&job("needed_back").profile(), "unused-transfer");
    assert_says(
        &found,
        &["Change `map(tofrom: a[0:N])` to `map(from: a[0:N])`"],
    );
    assert_eq!(
        json!([found["line"], found["certainty"], found["condition"]]),
        json!([7, "proved", null])
    );
}

#[test]
fn an_update_is_needed_though_its_pointers_are_sent_again() {
    let report = every_finding(&job("member_update").profile());
    let found = of_kind(&report, "attachment-transfer");
    assert_says(
        &found,
        &["200 times", "100 attached pointers", "array of its own"],
    );
    assert_eq!(json!([found["line"], found["count"]]), json!([17, 20_000]));
    let at_update = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["line"] == 17 && finding["kind"] != "gpu-idle");
    for finding in at_update {
        assert_eq!(finding["fix"], found["fix"], "{finding:#}");
    }
}

#[test]
fn a_loop_over_steps_is_never_shared_out() {
    let found = only(
        &job("time_loop")
            .env("KFDSIM_KERNEL_NS", LONG_KERNELS)
            .profile(),
        "low-parallelism",
    );
    assert_says(
        &found,
        &[
            "Move the loop at line 10 out of the region",
            "share the loop at line 12 among teams",
        ],
    );
    assert!(
        found["condition"]
            .as_str()
            .unwrap()
            .contains("the loop at line 12 are independent")
    );
}

#[test]
fn slow_input_hides_no_fault_of_the_kernels() {
    let run = job("slow_input")
        .env("KFDSIM_KERNEL_NS", LONG_KERNELS)
        .profile();
    assert_says(&only(&run, "low-parallelism"), &["1 team of"]);
}

#[test]
fn advice_is_not_what_the_directive_has() {
    let fewer_steps = [("2000", "200"), ("2000", "200")];
    let program = Program::edited(
        "tests/programs/advice/already_there.c",
        "fewer-steps",
        &fewer_steps,
    );
    let job = Node::simulated(1, Rocr::usual()).job(&[program.name()]);
    let report = every_finding(&job.env("KFDSIM_KERNEL_NS", LONG_KERNELS).profile());
    let all = report["findings"].as_array().unwrap();
    for (line, has) in [(8, &["collapse"][..]), (13, &["collapse", "nowait"])] {
        let at_line: Vec<_> = all
            .iter()
            .filter(|finding| finding["line"] == line)
            .collect();
        assert!(
            at_line
                .iter()
                .any(|finding| finding["kind"] == "low-parallelism"),
            "{all:#?}"
        );
        at_line
            .iter()
            .for_each(|finding| assert_never_says(finding, has));
    }
}

#[test]
fn an_array_that_is_only_read_and_one_of_zeros_are_found_and_never_proved() {
    let report = every_finding(&job("read_only").profile_with(&["--check-data"]));
    let returned = of_kind(&report, "round-trip");
    assert_says(
        &returned,
        &["`matrix[0:N]`", "`map(release: matrix[0:N])`", "`delete`"],
    );
    let zeros = of_kind(&report, "zero-transfer");
    assert_says(
        &zeros,
        &[
            "`map(to: work[0:N])` to `map(alloc: work[0:N])`",
            "set it to zero",
        ],
    );
    assert_eq!(
        [&returned["certainty"], &zeros["certainty"]],
        ["conditional"; 2]
    );
}

#[test]
fn faults_that_one_edit_mends_are_one_fix_with_the_whole_saving() {
    let directive = "target data map(to: a[0:N], b[0:N]) map(tofrom: c[0:N])";
    for options in [&[][..], &["--check-data"]] {
        let run = job("one_edit").profile_with(options);
        let report = run.report();
        let mut fixes = report["fixes"].as_array().unwrap().clone();
        fixes.retain(|fix| fix["kinds"] != json!(["gpu-idle"]));
        let [fix] = &fixes[..] else {
            panic!("{}", run.stderr)
        };
        assert_says(
            fix,
            &[
                "`a`, `b` and `c`",
                &format!("Put `{directive}` around the loop at one_edit.c:6"),
            ],
        );
        assert_eq!(fix["loop"]["line"], 6);
        assert_eq!(run.stderr.matches(directive).count(), 1);

        let parts: Vec<_> = findings(&run)
            .into_iter()
            .filter(|finding| finding["fix"] == fix["id"])
            .collect();
        assert!(parts.len() >= 6);
        assert_eq!(
            parts
                .iter()
                .filter_map(|part| part["saving_ns"].as_u64())
                .sum::<u64>(),
            int(&fix["saving_ns"])
        );
    }

    // The directive that the advice spells gives the same results, and leaves nothing to find.
    let project = Project::with_copy("tests/programs/advice/one_edit.c", "one_edit.c");
    project.replace("  for (int step", "  a[1] = 2, b[1] = 3;\n  for (int step");
    project.replace(
        "b[i];\n  }",
        "b[i];\n  }\n  __builtin_printf(\"%g\", c[1]);",
    );
    project.replace(
        "  for (int step",
        &format!("#pragma omp {directive}\n  for (int step"),
    );
    assert_eq!(project.output_on_host(), "300");
    assert!(
        !kinds(&every_finding(&project.job(&[]).profile()))
            .iter()
            .any(|kind| kind.starts_with("repeated"))
    );
}

#[test]
fn what_goes_from_one_gpu_to_another_is_needed() {
    let run = job("two_gpus").profile();
    let report = every_finding(&run);
    let repeated = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["kind"] == "repeated-transfer");
    assert_eq!(
        repeated
            .map(|finding| &finding["variable"])
            .collect::<Vec<_>>(),
        ["table"; 2]
    );
    let fix = report["fixes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|fix| !fix["loop"].is_null())
        .unwrap();
    assert_says(
        fix,
        &[
            "two_gpus.c:12",
            "wherever the host changes `a`",
            "wherever another GPU needs `a`",
        ],
    );
}

#[test]
fn the_threshold_says_what_it_keeps_out() {
    let run = job("needed_back").profile();
    let report = |share: &str, format: &str| {
        run.hsaprof(&["report", ".", "--min-share", share, "--format", format])
    };
    let [all, strict] = ["0", "100"].map(|share| report(share, "json").succeeded().json());
    let count = |report: &Value| report["fixes"].as_array().unwrap().len() as u64;
    assert!(
        kinds(&all).contains(&"unused-transfer") && !kinds(&strict).contains(&"unused-transfer")
    );
    assert_eq!(all["fixes_below_threshold"], 0);
    assert_eq!(
        count(&strict) + int(&strict["fixes_below_threshold"]),
        count(&all)
    );
    for format in ["text", "markdown", "html"] {
        assert!(
            report("100", format)
                .stdout
                .contains("below the threshold of 100%")
        );
    }
    report("101", "text").refused(&["percentage"]);
}
