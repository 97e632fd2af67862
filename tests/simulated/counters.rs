//! What lies on either side of aqlprofile: the checks before a program starts, and a journal that has counters.

use crate::page::browse;
use serde_json::{Value, json};
use std::{fs, path::Path};
use testbed::*;

/// Runs hsaprof with these options around a command that leaves a file.
fn attempt(arch: &str, files: &[(&str, &str)], options: &str) -> Run {
    let job = Node::simulated(1, Rocr::usual())
        .with_arch(arch)
        .job(&["touch", "started"])
        .env("ROCM_PATH", "rocm");
    for (name, text) in files {
        let path = job.folder().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    job.attempt(Some(&Vec::from_iter(options.split(' '))))
}

#[track_caller]
fn assert_refused_before_the_start(run: Run, words: &[&str]) {
    assert!(!run.refused(words).path("started").exists());
}

const DEFINITIONS: &str = "rocm/share/rocprofiler-sdk/counter_defs.yaml";

#[test]
fn what_cannot_be_counted_is_refused_before_the_program_starts() {
    let too_many = "--pmc TCC_HIT TCC_MISS TCC_EA_RDREQ_sum TCC_EA_RDREQ_32B TCC_EA_WRREQ";
    for (arch, options, words) in [
        (
            "gfx90a",
            "--pmc SQ_WAVES NO_SUCH",
            &["gfx90a has no counter NO_SUCH", "ROCM_PATH"][..],
        ),
        (
            "gfx942",
            "--pmc tcc_ea_rdreq_sum",
            &["It has TCC_EA0_RDREQ_sum"],
        ),
        (
            "gfx90a",
            too_many,
            &["do not fit", "TCC counts 4 events at once, and 5"],
        ),
        ("gfx906", "--roofline", &["and not gfx906"]),
        (
            "gfx90a",
            "--roofline --kernel-include-regex (",
            &["is not a regular expression"],
        ),
        (
            "gfx90a",
            "--roofline --kernel-iteration-range 3-1",
            &["not a list such as"],
        ),
        ("gfx90a", "-i absent.txt", &["absent.txt"]),
    ] {
        assert_refused_before_the_start(attempt(arch, &[], options), words);
    }
    let denied = Node::simulated(1, Rocr::usual())
        .job(&["touch", "started"])
        .env("KFDSIM_DENIED", "1");
    assert_refused_before_the_start(
        denied.attempt(Some(&["--roofline"])),
        &["/dev/kfd", "Permission denied"],
    );
    if !Path::new("/dev/kfd").exists() {
        let without_gpu = Node::PLAIN
            .job(&["touch", "started"])
            .attempt(Some(&["--roofline"]));
        assert_refused_before_the_start(without_gpu, &["no AMD GPU", "srun hsaprof"]);
    }
}

#[test]
fn a_missing_library_is_named_with_llvm_19() {
    assert_refused_before_the_start(
        attempt("gfx90a", &[], "--roofline"),
        &["libhsa-amd-aqlprofile64.so.1", "ROCM_PATH"],
    );
}

#[test]
fn input_files_are_read_however_they_were_saved_and_faults_name_their_place() {
    for (name, text, words) in [
        (
            "in.txt",
            "\u{feff}# waves\r\n\r\nPMC :\tNO_SUCH, SQ_WAVES # why\r\nrange:\r\n",
            &["job 1 of in.txt", "no counter NO_SUCH"][..],
        ),
        (
            "in.txt",
            "pmc: SQ_WAVES\nkernel: axpy\n",
            &["line 2", "--kernel-include-regex"],
        ),
        ("in.txt", "SQ_WAVES\n", &["line 1", "pmc:"]),
        ("in.txt", "", &["no job"]),
        (
            "in.yml",
            "jobs:\n- pmc: [SQ_WAVES]\n  kernel_iteration_range: '[4, [9-2]]'\n",
            &["4,9-2 is not a list"],
        ),
        (
            "in.yaml",
            "jobs:\n- kernel_trace: true\n- colour: red\n",
            &["job 2 of in.yaml", "key colour is no option"],
        ),
        (
            "in.json",
            r#"{"jobs": [{"pmc": ["NO_SUCH"], "output_format": ["csv"], "truncate_kernels": true}]}"#,
            &["no counter NO_SUCH"],
        ),
        ("in.json", r#"{"jobs": [{"#, &["in.json", "line 1"]),
    ] {
        assert_refused_before_the_start(
            attempt("gfx90a", &[(name, text)], &format!("-i {name}")),
            words,
        );
    }
}

#[test]
fn a_job_without_counters_runs_with_its_options_into_its_own_folder() {
    let job = Node::simulated(1, Rocr::usual()).job(&[Program::offload(
        "tests/programs/one_kernel.c",
        &["-g"],
    )
    .name()]);
    fs::write(
        job.folder().join("in.yaml"),
        "jobs:\n- output_format: [csv]\n  kernel_trace: true\n  output_directory: out\n",
    )
    .unwrap();
    let run = job.profile_with(&["-i", "in.yaml"]);
    assert!(!csv_rows(&run.path("out/pass_1/run_kernel_trace.csv")).is_empty());
}

#[test]
fn the_nodes_definitions_are_listed_in_either_schema() {
    let keyed = "TA_BUSY:\n  architectures:\n    gfx942/gfx90a:\n      block: TA\n      event: 13\n  description: Busy\n\
        Share:\n  architectures:\n    gfx90a:\n      expression: reduce(TA_BUSY,avr)/GONE\n";
    let listed = "rocprofiler-sdk:\n  counters:\n  - name: TA_BUSY\n    description: Busy\n    definitions:\n\
        \x20   - {architectures: [gfx942, gfx90a], block: TA, event: 13}\n  - name: Share\n    definitions:\n\
        \x20   - {architectures: [gfx90a], expression: 'reduce(TA_BUSY,avr)/GONE'}\n";
    for text in [keyed, listed] {
        let has = |arch, name: &str| {
            attempt(arch, &[(DEFINITIONS, text)], "-L")
                .succeeded()
                .stdout
                .contains(&format!(": {name}\n"))
        };
        assert_eq!(
            [
                has("gfx90a", "Share"),
                has("gfx942", "Share"),
                has("gfx942", "TA_BUSY"),
                has("gfx942", "SQ_WAVES")
            ],
            [true, false, true, true]
        );
        assert_refused_before_the_start(
            attempt("gfx90a", &[(DEFINITIONS, text)], "--pmc Share"),
            &["cannot count Share", "needs GONE"],
        );
    }
}

/// The report is of the scenario `faults` of counted.cpp.
#[track_caller]
pub fn assert_faults_are_found(report: &Value) {
    let source = fs::read_to_string(repository("tests/programs/counted.cpp")).unwrap();
    let site_of = |finding: &Value| {
        source
            .lines()
            .nth(int(&finding["line"]) as usize - 2)
            .unwrap()
            .rsplit(' ')
            .next()
    };
    let findings = report["findings"].as_array().unwrap().iter();
    let mut found: Vec<_> = findings
        .map(|finding| json!([finding["kind"], site_of(finding)]).to_string())
        .collect();
    found.sort();
    let expected = [
        ["excess-traffic", "strided"],
        ["idle-lanes", "divergent"],
        ["lds-conflicts", "conflicting"],
        ["near-roof", "dense"],
    ];
    assert_eq!(found, expected.map(|pair| json!(pair).to_string()));
}

/// A folder with a journal of that scenario, which was recorded through aqlprofile.
fn recorded() -> Run {
    let journal = repository("tests/formats/v4.hsaj.gz");
    Node::PLAIN
        .job(&[
            "sh",
            "-c",
            "gzip -dc \"$0\" >counted.hsaj",
            journal.to_str().unwrap(),
        ])
        .unprofiled()
}

#[test]
fn a_journals_counters_are_the_same_in_every_format() {
    let run = recorded();
    let report = |path: &str| {
        run.hsaprof(&["report", path, "--format", "json"])
            .succeeded()
            .json()
    };
    let of_kernels = |report: &Value| {
        let figures = |kernel: &Value| {
            json!([
                kernel["count"],
                kernel["counters"],
                kernel["metrics"]["arithmetic_intensity"],
                kernel["metrics"]["bound"]
            ])
        };
        Vec::from_iter(report["kernels"].as_array().unwrap().iter().map(figures))
    };
    let original = report("counted.hsaj");
    for format in ["rocpd", "csv", "json"] {
        run.hsaprof(&["convert", "-i", "counted.hsaj", "-f", format, "-d", format])
            .succeeded();
        assert_eq!(
            of_kernels(&report(format)),
            of_kernels(&original),
            "{format}"
        );
    }
    // rocprofv3's own database has none of hsaprof's tables, and a row for each unit of a counter.
    let database = rusqlite::Connection::open(run.path("rocpd/counted_results.db")).unwrap();
    database.execute("DELETE FROM hsaprof_summary", []).unwrap();
    assert_eq!(report("rocpd")["kernels"], original["kernels"]);
    let suffix: String = database
        .query_row(
            "SELECT value FROM rocpd_metadata WHERE tag = 'uuid'",
            [],
            |row| row.get(0),
        )
        .unwrap();
    let table = format!("rocpd_pmc_event{suffix}");
    let halve = format!(
        "UPDATE {table} SET value = value / 2; INSERT INTO {table} (event_id, pmc_id, value) SELECT event_id, pmc_id, value FROM {table}"
    );
    database
        .execute_batch(&format!(
            "DROP TABLE hsaprof_metadata; DROP TABLE hsaprof_event; {halve}"
        ))
        .unwrap();
    assert_eq!(of_kernels(&report("rocpd")), of_kernels(&original));
}

#[test]
fn praise_fails_no_build_and_measured_roofs_change_the_verdict() {
    let run = recorded();
    let text = run.hsaprof(&["report", "counted.hsaj"]).succeeded().stdout;
    assert!(
        text.contains("What to leave alone") && text.contains("published peaks of an MI200"),
        "{text}"
    );
    let failing = run.hsaprof(&["report", "counted.hsaj", "--fail-on", "any"]);
    assert!(
        failing.status.code() == Some(1)
            && failing.stderr.contains("idle-lanes")
            && !failing.stderr.contains("near-roof")
    );
    fs::write(
        run.path("roofline.csv"),
        "device,HBMBw,FP64Flops\n0,1400,80000\n",
    )
    .unwrap();
    let text = run
        .hsaprof(&["report", "counted.hsaj", "--roofs", "roofline.csv"])
        .succeeded()
        .stdout;
    assert!(
        !text.contains("What to leave alone") && text.contains("measured ones: 1.40 TB/s"),
        "{text}"
    );
}

#[test]
fn a_point_of_the_pages_roofline_leads_to_its_line_with_llvm_19() {
    let run = recorded();
    fs::write(run.path("counted.cpp"), "// a line\n".repeat(70)).unwrap();
    // A page shows no source that is newer than the run.
    let source = fs::File::open(run.path("counted.cpp")).unwrap();
    source.set_modified(std::time::UNIX_EPOCH).unwrap();
    run.hsaprof(&[
        "report",
        "counted.hsaj",
        "--format",
        "html",
        "-o",
        "page.html",
    ])
    .succeeded();
    browse("roofline", &run.path("page.html"), "");
}
