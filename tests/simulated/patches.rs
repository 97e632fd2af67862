//! `--format patch` has the proved edits and no others, and they leave the program's results as they were.

use serde_json::Value;
use std::fs;
use testbed::{
    generated::{Fault, try_programs},
    *,
};

const CALLERS: &str = "tests/programs/advice/callers.cpp";
const FORTRAN: &str = "tests/programs/advice/needless.f90";
const EVERY_PATCH: [&str; 4] = ["--format", "patch", "--min-share", "0"];

/// `cargo bench --bench edits` tries a hundred times as many.
#[test]
fn proved_edits_change_no_output_of_generated_programs() {
    let mut tally = try_programs(0..18);
    assert!(
        tally.failures.is_empty() && tally.edits > tally.programs,
        "{tally:#?}"
    );
    // Any kernel counts as a reader of every buffer.
    tally.faults.remove(&Fault::IgnoredByKernels);
    assert!(
        tally
            .faults
            .values()
            .all(|fault| fault.found == fault.planted),
        "{tally:#?}"
    );
}

/// This program's only needless copies are all the items of a `target update` with `depend`.
#[test]
fn an_update_that_others_depend_on_keeps_its_items() {
    let tally = generated::try_programs(1350..1351);
    assert_eq!((tally.edits, tally.failures), (0, vec![]));
}

/// The distinct conditions of the needless copies at a line. A proved one has an empty one.
fn conditions(report: &Value, line: u64) -> Vec<String> {
    let through = format!("callers.cpp:{line}");
    let is_there = |finding: &&Value| {
        finding["kind"] == "unused-transfer"
            && (finding["line"] == line || finding["through"] == *through)
    };
    let found = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(is_there);
    let mut conditions: Vec<_> = found
        .map(|finding| finding["condition"].as_str().unwrap_or_default().to_owned())
        .collect();
    conditions.dedup();
    conditions
}

#[test]
fn a_copy_is_proved_needless_only_for_every_caller_instance_and_rank() {
    let program = Program::offload(CALLERS, &["-g"]);
    let rank = |rank: &str, options: &[&str]| {
        let job = Node::simulated(1, Rocr::usual()).job(&[program.name(), "1"]);
        job.env("SLURM_PROCID", rank)
            .env("SLURM_STEP_NUM_TASKS", "2")
            .env("SLURM_NTASKS", "2")
            .profile_with(options)
    };
    let report = |runs: &[&Run]| {
        let folders: Vec<_> = runs
            .iter()
            .map(|run| run.path("").display().to_string())
            .collect();
        let mut arguments = vec!["report", "--format", "json", "--min-share", "0"];
        arguments.extend(folders.iter().map(String::as_str));
        runs[0].hsaprof(&arguments).succeeded().json()
    };
    let [first, second] = ["0", "1"].map(|number| rank(number, &[]));
    let whole = report(&[&first, &second]);
    for (site, condition) in [
        ("proved", ""),
        ("shared", "tell these calls from the others"),
        ("instances", "tell these calls from the others"),
        ("ranks", "tell these calls from the others"),
        ("macro", "no other use of the macro"),
        ("ordered", "`depend`"),
    ] {
        let found = conditions(&whole, program.line(site));
        assert!(
            found.len() == 1
                && found[0].contains(condition)
                && found[0].is_empty() == condition.is_empty(),
            "{site}: {found:?}"
        );
    }

    let summed_up = rank("1", &["--summary-only"]);
    assert_eq!(
        conditions(&report(&[&first, &summed_up]), program.line("proved")),
        [""]
    );
    assert!(
        conditions(&report(&[&first, &summed_up]), program.line("ranks"))[0]
            .contains("these calls")
    );
    let without_copies = rank("1", &["--kernel-trace"]);
    for partial in [report(&[&first]), report(&[&first, &without_copies])] {
        assert!(conditions(&partial, program.line("proved"))[0].contains("that this report lacks"));
    }
}

#[test]
fn git_and_patch_apply_it_to_a_file_however_that_was_saved() {
    let project = Project::with_copy(CALLERS, "src/my \"sølver\".cpp");
    let saved = [
        b"// caf\xe9\r\n",
        project.text().trim_end().replace('\n', "\r\n").as_bytes(),
    ]
    .concat();
    fs::write(&project.source, &saved).unwrap();
    let output = project.output_on_host();
    let run = project.job(&[]).profile();

    let mut expected = project.text();
    for (old, new) in [
        (
            "map(to : a[0 : n], /* kept */ b[0 : n])",
            "map(to : /* kept */b[0 : n]) map(alloc: a[0 : n])",
        ),
        ("map(c[0 : n])", "map(from: c[0 : n])"),
        ("#pragma omp target update to(d[0 : n])\r\n", ""),
    ] {
        expected = expected.replacen(old, new, 1);
    }
    let results = run.path("").display().to_string();
    for (folder, command) in [
        (project.root(), &["git", "apply", "edits.patch"][..]),
        (project.source_folder(), &["git", "apply", "edits.patch"]),
        (project.root(), &["patch", "-p1", "-i", "edits.patch"]),
    ] {
        fs::write(&project.source, &saved).unwrap();
        let arguments = [&["report", &results, "-o", "edits.patch"], &EVERY_PATCH[..]].concat();
        hsaprof_in(folder, &arguments)
            .succeeded()
            .says(&["comes from a macro", "does more than copy"]);
        assert_eq!(project.bytes(), saved);
        let patch = fs::read(folder.join("edits.patch")).unwrap();
        assert!(String::from_utf8_lossy(&patch).contains("Other inputs were not checked"));
        project.run_in(folder, command);
        assert_eq!(project.text(), expected);
        assert!(project.bytes().starts_with(b"// caf\xe9\r\n"));
    }
    assert_eq!(project.output_on_host(), output);
}

#[test]
fn a_file_that_has_changed_or_lies_elsewhere_is_left_out_and_none_is_written() {
    let project = Project::with_copy("tests/programs/advice/needed_back.c", "a.c");
    let run = project.job(&[]).profile();
    let source = project.bytes();
    assert!(
        project
            .report(&run, &EVERY_PATCH)
            .stdout
            .contains("\n+#pragma omp target data map(from : a[0 : N])\n")
    );
    project
        .report(&run, &["--format", "patch", "-o", "a.c"])
        .refused(&["a.c", "overwritten"]);
    assert_eq!(project.bytes(), source);

    let elsewhere = run
        .hsaprof(&["report", ".", "--format", "patch"])
        .succeeded()
        .says(&["outside the current folder", "no edit"]);
    project.replace("a[i] = i", "a[i] = -i");
    let changed = project
        .report(&run, &EVERY_PATCH)
        .succeeded()
        .says(&["a.c is left out: it has changed since the run"]);
    for patch in [elsewhere, changed] {
        assert!(
            patch.stdout.lines().all(|line| line.starts_with("# "))
                && patch.stdout.contains("left out")
        );
    }
}

/// Flang 19 and 22 cannot link for the host target, so this edit is checked only on the simulator.
#[test]
fn fortran_with_continued_directives_is_edited() {
    let project = Project::with_copy(FORTRAN, "needless.f90");
    let run = project.job(&[]).profile();
    let options = [&EVERY_PATCH[..], &["-o", "edits.patch"]].concat();
    project.report(&run, &options).succeeded();
    project.run_in(project.root(), &["git", "apply", "edits.patch"]);
    let edited = project.text();
    let has_edits =
        edited.contains("map(alloc: fixed, heap)") && edited.contains("map(from: result)");
    assert!(
        has_edits && !edited.contains("update to(fixed)"),
        "{edited}"
    );
    let again = project.job(&[]).profile();
    project
        .report(&again, &EVERY_PATCH)
        .succeeded()
        .says(&["no edit"]);
}
