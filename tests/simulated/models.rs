//! GCC's OpenACC and OpenMP, and Kokkos.

use crate::truth::{self, EXACT};
use serde_json::{Value, json};
use testbed::*;

/// Of the architectures that the simulator has, Debian's GCC has libraries only for this one.
fn gcc(compiler: &str, source: &str, model: &str) -> (Program, Job) {
    let program = Program::build(
        compiler,
        source,
        &[
            "-O2",
            "-g",
            "-no-pie",
            model,
            "-foffload=amdgcn-amdhsa=-march=gfx906",
        ],
    );
    let job = Node::simulated(1, Rocr::system())
        .with_arch("gfx906")
        .job(&[program.name()]);
    (program, job)
}

fn brief(report: &Value, program: &Program, name: &str) -> Value {
    let site = site_at(report, program.line(name));
    assert_eq!(site["file"], json!(program.source));
    // libgomp copies a few bytes of its own with each launch.
    let kibibytes = |way: &str| int(&site[way]["bytes"]) >> 12 << 2;
    json!([
        site["construct"],
        site["function"],
        site["calls"],
        site["kernels"]["count"],
        kibibytes("to_device"),
        kibibytes("from_device")
    ])
}

#[test]
fn openacc_constructs_in_c_have_their_lines_kernels_and_copies() {
    let (program, job) = gcc("gcc", "tests/programs/openacc.c", "-fopenacc");
    let run = job
        .env("KFDSIM_BYTE_PS", "20000")
        .profile()
        .says(&["acc kernels async", "`acc data` region"]);
    let report = run.report();
    truth::kernels(&run, EXACT);
    let expected = [
        ("step", json!(["acc parallel", "step", 10, 10, 5120, 0])),
        ("region", json!(["acc data", "main", 1, 0, 512, 512])),
        ("update", json!(["acc update", "main", 1, 0, 0, 4])),
        ("enter", json!(["acc enter data", "main", 1, 0, 512, 0])),
        ("later", json!(["acc kernels", "main", 1, 1, 0, 0])),
        ("exit", json!(["acc exit data", "main", 1, 0, 0, 512])),
    ];
    assert_eq!(
        expected
            .each_ref()
            .map(|(name, _)| (*name, brief(&report, &program, name))),
        expected
    );
    assert!(!report["findings"].to_string().contains("no-kernel"));
}

#[test]
fn openacc_constructs_in_fortran_do_too() {
    let (program, job) = gcc("gfortran", "tests/programs/openacc.f90", "-fopenacc");
    let report = job.profile().report();
    assert_eq!(
        brief(&report, &program, "relax"),
        json!(["acc parallel", "relaxation::relax", 5, 5, 0, 0])
    );
    assert_eq!(
        brief(&report, &program, "region"),
        json!(["acc data", "solver", 1, 0, 16, 16])
    );
}

#[test]
fn gccs_target_regions_have_their_lines_with_or_without_the_preload() {
    let (program, job) = gcc("gcc", "tests/programs/openacc.c", "-fopenmp");
    assert_eq!(
        brief(&job.profile().report(), &program, "target"),
        json!(["target", "step", 10, 10, 10240, 5120])
    );

    let report = gcc("gcc", "tests/programs/openacc.c", "-fopenmp")
        .1
        .profile_with(&["--no-preload"])
        .report();
    let site = &report["sites"][0];
    assert_eq!(
        json!([site["file"], site["function"], site["kernels"]["count"]]),
        json!([program.source, "step", 10])
    );
    assert!(
        (0..=2).contains(&(int(&site["line"]) - program.line("target"))),
        "{site}"
    );
}

#[test]
fn kokkos_kernels_go_by_their_names() {
    let program = Program::offload(
        "tests/programs/kokkos.cpp",
        &[
            "-g",
            "-std=c++14",
            "-isystem/usr/include/trilinos",
            "-ltrilinos_kokkoscore",
        ],
    );
    let job = || Node::simulated(1, Rocr::usual()).job(&[program.name()]);
    let run = job().profile_with(&["--kokkos-trace"]).says(&[&format!(
        "axpy target teams from kokkos.cpp:{}",
        program.line("axpy")
    )]);
    let report = run.report();
    let counts = |list: &str, count: &str| -> Value {
        report[list]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| {
                (
                    row["name"].as_str().unwrap(),
                    row.pointer(count).unwrap().clone(),
                )
            })
            .collect()
    };
    assert_eq!(
        [
            counts("kernels", "/count"),
            counts("sites", "/kernels/count")
        ],
        [(); 2].map(|()| json!({ "axpy": 3, "dot": 3 }))
    );
    let events = counts("host_events", "/count");
    assert_eq!(
        [
            &events["axpy"],
            &events["solve"],
            &events["deep_copy(x, y)"]
        ],
        [3, 1, 1]
    );

    let own = job()
        .env("KOKKOS_PROFILE_LIBRARY", "libm.so.6")
        .profile_with(&["--kokkos-trace"])
        .says(&["yours keeps its place"]);
    assert!(own.report()["sites"][0]["name"].is_null());
}
