//! The vectors of the host's loops, and the model of when offloading them pays.

use serde_json::{Value, json};
use std::fs;
use testbed::*;

const SOURCE: &str = "tests/programs/sum.c";

fn findings<'a>(report: &'a Value, kind: &str) -> Vec<&'a Value> {
    let all = report["findings"].as_array().unwrap().iter();
    all.filter(|finding| finding["kind"] == kind).collect()
}

fn sampled(program: &str) -> Run {
    Node::PLAIN
        .job(&[program])
        .profile_with(&["--cpu-sampling"])
}

#[test]
fn a_loop_with_and_without_vectors_is_told_apart() {
    let built =
        |flags: &[&str]| Program::with_clang(SOURCE, &[&["-O2", "-g", "-fopenmp"], flags].concat());
    let scalar = built(&[]);
    let run = sampled(scalar.name()).says(&["Scalar", "128-bit", "-fsave-optimization-record"]);
    // The loops are in the database, and not only in its summary.
    let database = rusqlite::Connection::open(run.path("run_results.db")).unwrap();
    database.execute("DELETE FROM hsaprof_summary", []).unwrap();
    let report = run.report();
    assert_eq!(
        report["hotspots"][0]["arithmetic"],
        json!({ "scalar": 1.0, "128": 0.0, "256": 0.0, "512": 0.0 })
    );
    let lines = findings(&report, "scalar-loop")
        .into_iter()
        .map(|finding| int(&finding["line"]));
    assert_eq!(Vec::from_iter(lines), [scalar.line("sum")]);
    let cpu = fs::read_to_string("/proc/cpuinfo").unwrap();
    let widths = [(" avx512f ", 512), (" avx ", 256), ("", 128)];
    let (_, bits) = widths
        .into_iter()
        .find(|(flag, _)| cpu.contains(flag))
        .unwrap();
    assert_eq!(report["processes"][0]["vector_bits"], bits);

    let mut builds = vec![("128", built(&["-DSIMD"]))];
    builds.extend((bits >= 256).then(|| ("256", built(&["-DSIMD", "-mavx"]))));
    for (width, program) in builds {
        let report = sampled(program.name()).report();
        let hottest = &report["hotspots"][0];
        assert!(
            hottest["arithmetic"][width].as_f64().unwrap() > 0.9,
            "{hottest}"
        );
        assert_eq!(findings(&report, "scalar-loop").len(), 0);
    }
}

#[test]
fn the_compilers_reason_is_quoted_from_its_records() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(repository(SOURCE), folder.path().join("sum.c")).unwrap();
    let mut compiler = std::process::Command::new(llvm().clang());
    compiler.current_dir(folder.path()).args([
        "-O2",
        "-g",
        "-fsave-optimization-record",
        "sum.c",
        "-o",
        "app",
    ]);
    Run::of(compiler).succeeded();
    let report = sampled(folder.path().join("app").to_str().unwrap()).report();
    let message = findings(&report, "scalar-loop")[0]["message"]
        .as_str()
        .unwrap();
    assert!(
        message.contains("\"cannot prove it is safe to reorder floating-point operations"),
        "{message}"
    );
}

fn model_of(run: &Run, options: &[&str]) -> Value {
    let report = run
        .hsaprof(&[&["report", ".", "--format", "json"], options].concat())
        .succeeded()
        .json();
    let candidate = findings(&report, "offload-candidate")[0];
    let model = &candidate["break_even"];
    assert!(
        candidate["message"]
            .as_str()
            .unwrap()
            .contains("By a model"),
        "{candidate}"
    );
    assert_eq!(
        json!([model["calls"], model["ns_per_call"]]),
        json!([8, int(&candidate["affected_ns"]) / 8])
    );
    model.clone()
}

fn assert_breaks_even(model: &Value, bytes_per_ns: f64) {
    let spare_ns = int(&model["ns_per_call"]) - int(&model["launch_ns"]);
    let ratio = int(&model["bytes_per_call"]) as f64 / (spare_ns as f64 * bytes_per_ns);
    assert!((ratio - 1.0).abs() < 0.001, "{model}");
}

#[test]
fn a_program_with_no_offload_gets_a_model_from_published_figures() {
    let program = Program::with_clang(SOURCE, &["-O2", "-g", "-fopenmp"]);
    let run = Node::PLAIN
        .job(&[program.name()])
        .profile_with(&["--thread-trace"]);
    let model = model_of(&run, &[]);
    assert_eq!(
        json!([model["published_for"], model["is_launch_measured"]]),
        json!(["MI300X", false])
    );
    assert_breaks_even(&model, 64.0);
    assert_breaks_even(&model_of(&run, &["--target-gpu", "MI250X"]), 36.0);
    assert_eq!(
        model_of(&run, &["--target-gpu", "MI300A"])["bytes_per_call"],
        Value::Null
    );
}

#[test]
fn a_program_that_offloads_gets_a_model_from_its_own_copies() {
    let program = Program::offload(SOURCE, &["-g"]);
    let job = Node::simulated(1, Rocr::usual()).job(&[program.name(), "offload"]);
    let job = job
        .env("KFDSIM_EXACT_TIMES", "1")
        .env("KFDSIM_COPY_NS", "0")
        .env("KFDSIM_BYTE_PS", "200");
    let model = model_of(&job.profile_with(&["--thread-trace"]), &[]);
    assert_eq!(
        json!([model["published_for"], model["is_launch_measured"]]),
        json!([null, true])
    );
    assert_breaks_even(&model, 5.0);
}
