//! Routines, Fortran, libraries and MPI.

use crate::jobs::shell;
use serde_json::{Value, json};
use testbed::*;

/// Each finding's kind, line and variable, without those that a busy machine can cause.
pub fn findings(report: &Value) -> Vec<Value> {
    let steady = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| {
            !["gpu-idle", "launch-bound", "rank-imbalance"]
                .contains(&finding["kind"].as_str().unwrap())
        });
    let mut findings: Vec<_> = steady
        .map(|finding| json!([finding["kind"], finding["line"], finding["variable"]]))
        .collect();
    findings.sort_by_key(Value::to_string);
    findings
}

#[test]
fn routines_are_sites_and_their_buffers_get_findings() {
    let program = Program::offload("tests/programs/routines.c", &["-g"]);
    for node in Node::each_runtime(1) {
        let report = node
            .job(&[program.name()])
            .env("KFDSIM_BYTE_PS", "2000")
            .profile_with(&["--check-data"])
            .report();
        for (name, construct, calls, to, from) in [
            ("alloc", "omp_target_alloc", 1, 0, 0),
            ("send", "omp_target_memcpy", 12, 48 << 20, 0),
            ("rectangle", "omp_target_memcpy_rect", 1, 0, 96),
            ("later", "omp_target_memcpy_async", 1, 0, 4096),
        ] {
            let site = site_at(&report, program.line(name));
            let found = json!([
                site["construct"],
                site["function"],
                site["calls"],
                site["to_device"]["bytes"],
                site["from_device"]["bytes"]
            ]);
            assert_eq!(found, json!([construct, "main", calls, to, from]));
        }
        assert!(
            report["sites"]
                .as_array()
                .unwrap()
                .iter()
                .any(|site| site["construct"] == "omp_target_associate_ptr")
        );
        assert!(
            findings(&report).contains(&json!([
                "duplicate-transfer",
                program.line("send"),
                "d_table"
            ])),
            "{:#}",
            report["findings"]
        );
        assert_eq!(
            (&report["outside"]["from_device"]["count"], &report["lost"]),
            (&json!(0), &json!(0))
        );
    }
}

#[test]
fn a_routines_buffer_that_is_allocated_at_each_step_or_never_used_is_found() {
    let edits = [
        // So many that they outweigh the waits for kernels, which a busy machine stretches to milliseconds.
        (
            "/* site: scratch */",
            "double *parts[256], *scratch;\nfor (int k = 0; k < 256; k++) {\n/* site: scratch */",
        ),
        (
            "double *scratch = omp_target_alloc(BYTES, 0);",
            "scratch = omp_target_alloc(BYTES, 0);\nparts[k] = scratch;\n}",
        ),
        (
            "omp_target_free(scratch, 0);",
            "for (int k = 0; k < 256; k++) omp_target_free(parts[k], 0);",
        ),
        (
            "if (omp_target_memcpy(d_table",
            "if (0 && omp_target_memcpy(d_table",
        ),
        (
            "  const size_t volume",
            "double *spare = omp_target_alloc(BYTES, 0);\nomp_target_free(spare, 0);\nconst size_t volume",
        ),
    ];
    let program = Program::edited("tests/programs/routines.c", "scratch", &edits);
    let run = Node::simulated(1, Rocr::usual())
        .job(&[program.name()])
        .env("KFDSIM_KERNEL_NS", "0")
        .env("KFDSIM_ITEM_PS", "0")
        .profile();
    let report = run
        .hsaprof(&["report", ".", "--format", "json", "--min-share", "0"])
        .json();
    assert!(
        report["findings"].to_string().contains("Allocate it"),
        "{report:#}"
    );
    let found = findings(&report);
    assert!(
        found.contains(&json!([
            "repeated-allocation",
            program.line("scratch"),
            "scratch"
        ])),
        "{found:?}"
    );
    assert!(
        found
            .iter()
            .any(|finding| finding[0] == "unused-allocation" && finding[2] == "spare"),
        "{found:?}"
    );
}

#[test]
fn a_fortran_solver_reads_like_its_c_twin_but_for_its_descriptors() {
    let profile = |program: &Program| {
        Node::simulated(1, Rocr::usual())
            .job(&[program.name()])
            .env("KFDSIM_COPY_NS", "500000")
            .env("KFDSIM_BYTE_PS", "1000")
            .profile()
    };
    let [c, fortran] = ["c", "f90"]
        .map(|language| Program::offload(&format!("tests/programs/twin.{language}"), &["-g"]));
    let runs = [profile(&c), profile(&fortran)];
    let bytes = |run: &Run| {
        let name = "replace(substr(variable, 1, instr(variable || '[', '[') - 1), '%', '.')";
        run.counts(&format!(
            "SELECT construct || ' ' || {name}, sum(size) FROM hsaprof_copies WHERE role = 'variable' GROUP BY 1"
        ))
    };
    assert_eq!(bytes(&runs[1]), bytes(&runs[0]));
    assert_eq!(bytes(&runs[1])["target data grid.weights"], 40_000);

    let data = |run: &Run| {
        findings(&run.report())
            .into_iter()
            .filter(|finding| finding[0].as_str().unwrap().ends_with("transfer"))
            .collect::<Vec<_>>()
    };
    let sweep = fortran.line("sweep");
    assert_eq!(
        data(&runs[0]),
        [json!(["repeated-transfer", c.line("sweep"), "rhs[0:N]"])]
    );
    assert_eq!(
        data(&runs[1]),
        [
            json!(["descriptor-transfer", sweep, null]),
            json!(["repeated-transfer", sweep, "rhs"])
        ]
    );
    assert!(
        runs[1].stderr.contains("descriptors of `u` and `v`")
            && runs[1].stderr.contains("fields::sweep")
    );

    let mended = Program::edited(
        "tests/programs/twin.f90",
        "explicit",
        &[("u(:)", "u(n)"), ("v(:)", "v(n)")],
    );
    assert_eq!(
        data(&profile(&mended)),
        [json!(["repeated-transfer", sweep, "rhs"])]
    );
}

#[test]
fn a_librarys_work_is_at_the_line_that_called_it_and_gets_no_advice_with_system_rocr() {
    if Rocr::all().iter().all(|rocr| rocr.prefix.is_some()) {
        return skipped(
            "a HIP library beside OpenMP",
            "the system's ROCr, which HIP needs, cannot load this LLVM's code",
        );
    }
    let library = Program::build(
        "hipcc",
        "tests/programs/blas.hip",
        &["-O2", "--offload-arch=gfx90a", "-shared", "-fPIC"],
    );
    let program = Program::offload("tests/programs/calls_blas.c", &["-g", library.name()]);
    let run = Node::simulated(1, Rocr::system())
        .job(&[program.name()])
        .env("KFDSIM_KERNEL_NS", "1000000")
        .profile()
        .says(&["blas_scale in blas"]);
    let report = run.report();
    let [scale, get] = ["scale", "get"].map(|name| site_at(&report, program.line(name)));
    assert_eq!(
        json!([
            scale["construct"],
            scale["library"],
            scale["callee"],
            scale["kernels"]["count"]
        ]),
        json!(["library call", "blas", "blas_scale", 150])
    );
    assert_eq!(
        json!([
            get["callee"],
            get["from_device"]["bytes"],
            report["outside"]["kernels"]["count"]
        ]),
        json!(["blas_get", 8 << 20, 0])
    );
    assert!(
        findings(&report)
            .iter()
            .all(|finding| finding[1] != program.line("scale") && !finding[1].is_null()),
        "{:#}",
        report["findings"]
    );
}

fn waits(report: &Value, name: &str) -> Vec<Value> {
    let calls = report["mpi_calls"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|call| call["name"] == name);
    calls
        .map(|call| json!([call["line"], call["count"]]))
        .collect()
}

#[test]
fn a_halo_exchange_gets_no_false_finding_and_its_wait_is_named() {
    for (mpi, flags) in [
        (Mpi::Open, &["-g"][..]),
        (Mpi::Mpich, &["-g", "-fno-plt", "-Wl,-z,now,-z,relro"]),
    ] {
        let program = Program::with_mpi(mpi, "tests/programs/mpi/halo.c", flags);
        let run = shell(
            1,
            &format!(
                "hsaprof -o run -- {} -n 2 {}",
                mpi.launcher(),
                program.name()
            ),
        )
        .env("KFDSIM_ITEM_PS", "0")
        .unprofiled();
        let report = run.report();
        let line = program.line("wait");
        assert_eq!(
            (waits(&report, "MPI_Waitall"), findings(&report)),
            (vec![json!([line, 20])], vec![])
        );
        assert!(
            report["findings"]
                .to_string()
                .contains(&format!("waiting in `MPI_Waitall` at halo.c:{line}")),
            "{}",
            run.stderr
        );
        run.hsaprof(&["convert", "-i", ".", "-f", "csv", "json", "pftrace", "otf2"])
            .succeeded();
        assert_eq!(
            csv_rows(&run.path("run_mpi_api_trace.csv"))
                .iter()
                .filter(|row| row["Line"] == line.to_string())
                .count(),
            20
        );
    }
}

#[test]
fn a_pmpi_tool_keeps_working_whether_it_is_linked_or_preloaded() {
    let (mpi, source) = (
        Mpi::Open,
        repository("tests/programs/mpi/tool.c")
            .display()
            .to_string(),
    );
    let tool = Program::with_clang(
        "tests/programs/mpi/tool.c",
        &[&["-shared", "-fPIC"], mpi.flags()].concat(),
    );
    let [plain, linked] = [&["-g"][..], &["-g", &source]]
        .map(|flags| Program::with_mpi(mpi, "tests/programs/mpi/halo.c", flags));
    for (program, options) in [
        (plain, format!("--preload {}", tool.name())),
        (linked, String::new()),
    ] {
        let line = format!(
            "{} -n 2 hsaprof {options} -- {}",
            mpi.launcher(),
            program.name()
        );
        let run = shell(1, &line).env("KFDSIM_ITEM_PS", "0").unprofiled();
        assert_eq!(run.stdout.matches("the tool saw it").count(), 20);
        assert_eq!(
            waits(&run.report(), "MPI_Waitall")
                .iter()
                .map(|wait| int(&wait[1]))
                .sum::<u64>(),
            20
        );
    }
}

#[test]
fn fortrans_bindings_are_timed_and_a_program_that_probes_for_mpi_finds_none() {
    let library = Program::offload("tests/programs/manners.c", &["-g", "-shared", "-fPIC"]);
    for (mpi, compiler) in [(Mpi::Open, "mpif90.openmpi"), (Mpi::Mpich, "mpif90.mpich")] {
        let program = Program::build(
            compiler,
            "tests/programs/mpi/waits.f90",
            &["-g", library.name()],
        );
        let run = shell(
            1,
            &format!("{} -n 1 hsaprof -- {}", mpi.launcher(), program.name()),
        )
        .unprofiled();
        let report = run.report();
        let found = [
            waits(&report, "MPI_Barrier"),
            waits(&report, "MPI_Sendrecv"),
        ];
        assert_eq!(
            (run.stdout.trim(), found),
            (
                "42",
                ["barrier", "exchange"].map(|site| vec![json!([program.line(site), 1])])
            )
        );
    }
    Node::simulated(1, Rocr::usual())
        .job(&[Program::offload("tests/programs/probes_mpi.c", &[]).name()])
        .profile();
}

#[test]
fn rocblas_rccl_and_roctx_work_as_they_do_unprofiled_in_unstable() {
    if !std::path::Path::new("/usr/include/rccl/rccl.h").exists() {
        return skipped(
            "rocBLAS, RCCL and ROCTx",
            "scripts/test-unstable.sh has them",
        );
    }
    let flags = [
        "-g",
        "--offload-arch=gfx90a",
        "-lrocblas",
        "-lrccl",
        "-lroctx64",
    ];
    let program = Program::build("hipcc", "tests/programs/unstable/libraries.hip", &flags);
    let job = || {
        Node::simulated(1, Rocr::system())
            .job(&[program.name()])
            .env("NCCL_SOCKET_IFNAME", "lo")
    };
    let run = job().profile_with(&["--kernel-trace", "--memory-copy-trace", "--marker-trace"]);
    assert_eq!(run.stdout, job().unprofiled().stdout);
    crate::truth::kernels(&run, crate::truth::EXACT);
    assert_eq!(
        run.count("SELECT count(*) FROM kernels WHERE name LIKE '%axpy%'"),
        10
    );
    assert!(run.report()["host_events"].to_string().contains("solve"));
}
