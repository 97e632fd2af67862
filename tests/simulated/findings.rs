//! Each fault gets its finding, at its line and variable, and its corrected twin gets none.

use serde_json::{Value, json};
use testbed::*;

const CHECK: &[&str] = &["--check-data"];

fn data_faults() -> Program {
    Program::offload("tests/programs/data_faults.c", &["-g"])
}

/// With `-g`, clang 19 forgets what `thread_limit` says of registers.
fn kernel_faults() -> Program {
    Program::offload("tests/programs/kernel_faults.c", &["-gline-tables-only"])
}

/// Each kernel changes the array that is its first argument, and is long enough to be worth its launch.
fn job(program: &Program, case: &str, version: &str) -> Job {
    let job = Node::simulated(2, Rocr::usual()).job(&[program.name(), case, version]);
    job.env("KFDSIM_WRITES", &llvm().argument(1).to_string())
        .env("KFDSIM_KERNEL_NS", "100000")
}

pub fn findings(run: &Run) -> Vec<Value> {
    run.report()["findings"].as_array().unwrap().clone()
}

/// The one finding of this kind.
#[track_caller]
pub fn of_kind(report: &Value, kind: &str) -> Value {
    let all = &report["findings"];
    let found: Vec<_> = all
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["kind"] == kind)
        .collect();
    assert_eq!(found.len(), 1, "{kind} in {all:#}");
    found[0].clone()
}

#[track_caller]
pub fn only(run: &Run, kind: &str) -> Value {
    of_kind(&run.report(), kind)
}

#[track_caller]
pub fn assert_says(finding: &Value, words: &[&str]) {
    assert!(
        words
            .iter()
            .all(|word| finding["message"].as_str().unwrap().contains(word)),
        "{words:?} in {finding:#}"
    );
}

/// A machine that is busy with other tests may really leave the GPU idle.
#[track_caller]
fn assert_blameless(run: &Run) {
    assert!(
        findings(run)
            .iter()
            .all(|finding| finding["kind"] == "gpu-idle"),
        "{}",
        run.stderr
    );
}

#[test]
fn faults_in_moving_data() {
    let program = data_faults();
    for (case, options, kind, variable, count, words) in [
        (
            "duplicate",
            CHECK,
            "duplicate-transfer",
            "b[0:N]",
            23,
            "24 times (96.0 MiB) and never changes",
        ),
        (
            "duplicate",
            &[],
            "repeated-transfer",
            "b[0:N]",
            23,
            "--check-data",
        ),
        (
            "changing",
            CHECK,
            "duplicate-transfer",
            "b[0:N]",
            22,
            "22 of those",
        ),
        (
            "round_trip",
            CHECK,
            "round-trip",
            "a[0:N]",
            23,
            "sent again unchanged",
        ),
        (
            "round_trip",
            &[],
            "repeated-transfer",
            "a[0:N]",
            23,
            "to GPU 0 and back 24 times",
        ),
        (
            "reallocation",
            &[],
            "repeated-allocation",
            "b[i * PART:PART]",
            23 * 256,
            "6,144 times",
        ),
        (
            "overwritten",
            CHECK,
            "unused-transfer",
            "b[0:N]",
            24,
            "overwritten",
        ),
        (
            "unread",
            &[],
            "unused-transfer",
            "b[0:8 * N]",
            1,
            "no kernel runs",
        ),
        (
            "unread",
            &[],
            "unused-allocation",
            "b[0:8 * N]",
            1,
            "32.0 MiB",
        ),
        (
            "pieces",
            &[],
            "small-transfers",
            "b[i:1]",
            480,
            "480 pieces of 8 B",
        ),
    ] {
        let run = job(&program, case, "faulty")
            .profile_with(options)
            .says(&["What to fix", kind]);
        let found = only(&run, kind);
        let expected = json!([program.source, program.line(case), variable, count]);
        assert_eq!(
            json!([
                found["file"],
                found["line"],
                found["variable"],
                found["count"]
            ]),
            expected,
            "{case}"
        );
        assert_says(&found, &[words, "Saves "]);

        // Savings are of the construct's own time, each nanosecond once, and the largest is first.
        let savings: Vec<_> = findings(&run)
            .iter()
            .filter_map(|finding| finding["saving_ns"].as_u64())
            .collect();
        let held: u64 = run.report()["sites"]
            .as_array()
            .unwrap()
            .iter()
            .map(|site| int(&site["host_ns"]))
            .sum();
        assert!(
            savings.is_sorted_by(|a, b| a >= b) && savings.iter().sum::<u64>() <= held,
            "{savings:?} of {held}"
        );
        assert_blameless(&job(&program, case, "fixed").profile_with(options));
    }
}

#[test]
fn only_what_no_kernel_changed_comes_back_for_nothing() {
    let program = data_faults();
    for (case, version) in [
        ("host_and_device", "faulty"),
        ("freed_at_once", "faulty"),
        ("freed_at_once", "fixed"),
    ] {
        let job = || job(&program, case, version).env("KFDSIM_BYTE_PS", "2500");
        let real = job().env("KFDSIM_WRITES", "").profile_with(CHECK);
        let found = only(&real, "round-trip");
        assert_says(&found, &["just as it was sent, 24 times"]);
        // For this case, the second version has `nowait`.
        assert_eq!(found["saving_ns"].is_null(), version == "fixed");
        let written = job().profile_with(CHECK);
        assert!(
            findings(&written)
                .iter()
                .all(|finding| finding["kind"] != "round-trip"),
            "{}",
            written.stderr
        );
    }
}

#[test]
fn reductions_attachments_and_what_mpi_may_read_are_no_faults() {
    let program = data_faults();
    for options in [CHECK, &[]] {
        for (case, version) in [
            ("blameless", "fixed"),
            ("address_taken", "faulty"),
            ("address_taken", "fixed"),
        ] {
            assert_blameless(&job(&program, case, version).profile_with(options));
        }
    }
}

#[test]
fn without_names_or_ompt_the_line_is_still_found() {
    let named = data_faults();
    let bare = Program::offload("tests/programs/data_faults.c", &[]);
    let runs = [
        job(&bare, "duplicate", "faulty").profile(),
        job(&named, "duplicate", "faulty")
            .env("OMP_TOOL", "disabled")
            .profile(),
    ];
    for found in runs.map(|run| only(&run, "repeated-transfer")) {
        assert_eq!(
            json!([found["line"], found["variable"]]),
            json!([named.line("duplicate"), null])
        );
        assert_says(&found, &["A variable of 4.00 MiB"]);
    }
}

#[test]
fn faults_in_kernels_and_between_them() {
    let program = kernel_faults();
    let options = &[
        "--kernel-trace",
        "--memory-copy-trace",
        "--ompt-trace",
        "target",
        "parallel",
    ];
    let few_waves = match llvm().version {
        21 => "2 waves of this kernel, of a possible 8",
        _ => "1 wave of this kernel, of a possible 8",
    };
    for (case, kernel_ns, kind, words) in [
        ("launches", "100", "launch-bound", "2,000 launches"),
        (
            "short_loop",
            "5000000",
            "low-parallelism",
            "2,000 iterations, which cannot fill this GPU's 104 compute units",
        ),
        (
            "large_teams",
            "5000000",
            "low-parallelism",
            "long enough for teams of 256 threads",
        ),
        (
            "one_team",
            "5000000",
            "low-parallelism",
            "1 team of 256 threads",
        ),
        ("no_parallel", "5000000", "generic-mode", "no `parallel`"),
        ("serial_sum", "5000000", "generic-mode", "no `parallel`"),
        ("generic", "5000000", "generic-mode", "generic mode"),
        (
            "spills",
            "5000000",
            "register-spill",
            "limit of 128 VGPRs. It was compiled for teams of 1024",
        ),
        ("registers", "5000000", "low-occupancy", few_waves),
        (
            "lds",
            "5000000",
            "low-occupancy",
            "KiB of LDS for 256 threads. With 21.0 KiB or less",
        ),
        ("idle", "5000000", "gpu-idle", "in OpenMP parallel regions"),
        ("second_gpu", "50000000", "gpu-idle", "work for GPU 0"),
    ] {
        let [faulty, fixed] = ["faulty", "fixed"].map(|version| {
            job(&program, case, version)
                .env("KFDSIM_KERNEL_NS", kernel_ns)
                .profile_with(options)
        });
        let is_it =
            |finding: &Value| finding["kind"] == kind && finding["line"] == program.line(case);
        let mut found = findings(&faulty);
        // The machine code shows the line that is the cause. Clang 21 builds this program with no lines for the device.
        let has_lines = llvm().version != 21;
        if let Some(cause) = match case {
            "generic" if has_lines => Some("indirect-call"),
            "spills" => Some("spill-in-loop"),
            _ => None,
        } {
            let line = program.line(case) + if has_lines { 2 } else { 0 };
            assert_eq!(only(&faulty, cause)["line"], line);
            found.retain(|finding| finding["kind"] != cause);
        }
        found.retain(|finding| {
            is_it(finding)
                || !["gpu-idle", "offload-candidate"]
                    .iter()
                    .any(|kind| finding["kind"] == *kind)
        });
        assert!(
            found.len() == 1 && is_it(&found[0]),
            "{case}:\n{}",
            faulty.stderr
        );
        assert_says(&found[0], &[words]);
        assert_blameless(&fixed);
        assert!(!findings(&fixed).iter().any(is_it), "{}", fixed.stderr);
    }
}

#[test]
fn rules_for_kernels_work_on_rocprofv3s_csv() {
    let program = kernel_faults();
    for (case, kernel_ns, kind) in [
        ("one_team", "5000000", "low-parallelism"),
        ("spills", "5000000", "register-spill"),
        ("registers", "5000000", "low-occupancy"),
        ("idle", "5000000", "gpu-idle"),
    ] {
        let run = job(&program, case, "faulty")
            .env("KFDSIM_KERNEL_NS", kernel_ns)
            .profile_with(&["--kernel-trace", "-M", "-f", "csv"]);
        let report = run
            .hsaprof(&["report", "run_kernel_trace.csv", "--format", "json"])
            .succeeded()
            .json();
        let is_it = |finding: &Value| {
            finding["kind"] == kind
                && finding["function"] == case
                && finding["line"] == program.line(case)
        };
        assert!(
            report["findings"].as_array().unwrap().iter().any(is_it),
            "{case}: {:#}",
            report["findings"]
        );
    }
}

#[test]
fn occupancy_is_what_clang_says() {
    assert_occupancy(&["gfx908", "gfx90a", "gfx942"], Rocr::usual());
}

#[test]
fn occupancy_of_gfx950_is_what_clang_says_in_unstable() {
    let newest = Rocr::all().last().unwrap();
    if newest.version < "7" {
        return skipped("occupancy on gfx950", "ROCr knows it from version 7");
    }
    assert_occupancy(&["gfx950"], newest);
}

fn assert_occupancy(architectures: &[&str], rocr: &Rocr) {
    for &arch in architectures {
        if arch == "gfx942" && rocr.version < "6" {
            skipped("occupancy on gfx942", "ROCr knows it from version 6");
            continue;
        }
        let program = Program::offload_to(
            arch,
            "tests/programs/occupancy.c",
            &["-Rpass-analysis=kernel-resource-usage"],
        );
        let remarks = program.remarks();
        let report = Node::simulated(1, rocr)
            .with_arch(arch)
            .job(&[program.name()])
            .profile()
            .report();
        let kernels = report["kernels"].as_array().unwrap();
        assert_eq!(kernels.len(), 16);
        for kernel in kernels {
            let name = kernel["name"].as_str().unwrap();
            // Clang has the present limits for scalar registers from version 23. From 20, it tells the best of all
            // workgroup sizes up to the bound, and one wave needs no barrier.
            if (name.starts_with("sgpr") && llvm().version < 23)
                || (name.starts_with("two_waves") && llvm().version > 19)
            {
                continue;
            }
            let (_, about) = remarks
                .split_once(&format!(
                    "Function Name: {}",
                    kernel["symbol"].as_str().unwrap()
                ))
                .unwrap();
            let said = |what: &str| {
                about
                    .split_once(what)
                    .unwrap()
                    .1
                    .split_whitespace()
                    .next()
                    .unwrap()
                    .parse::<u64>()
                    .unwrap()
            };
            let found = &kernel["resources"];
            assert_eq!(
                [
                    &found["occupancy"],
                    &found["lds_bytes"],
                    &found["vgpr_spills"]
                ]
                .map(int),
                [
                    "Occupancy [waves/SIMD]:",
                    "LDS Size [bytes/block]:",
                    "VGPRs Spill:"
                ]
                .map(said),
                "on {arch}: {kernel:#}"
            );
        }
        let limit = |name: &str| {
            &kernels
                .iter()
                .find(|kernel| kernel["name"].as_str().unwrap().starts_with(name))
                .unwrap()["resources"]["occupancy_limit"]
        };
        let waves = |name: &str| {
            &kernels
                .iter()
                .find(|kernel| kernel["name"].as_str().unwrap().starts_with(name))
                .unwrap()["resources"]["occupancy"]
        };
        assert_eq!(["sgpr_80", "sgpr_100", "two_waves"].map(waves), [7, 6, 8]);
        assert_eq!(
            ["plain", "vgpr_100", "sgpr_100", "lds_24k"].map(limit),
            ["none", "vgpr", "sgpr", "lds"]
        );
    }
}

#[test]
fn the_naive_solver_has_its_fault_and_the_tuned_one_only_its_zeros() {
    let run = |name: &str| {
        let program = Program::offload(&format!("examples/jacobi_{name}.c"), &["-g"]);
        Node::simulated(1, Rocr::usual())
            .job(&[program.name(), "512", "100"])
            .env(
                "KFDSIM_WRITES",
                &format!("{},{}", llvm().argument(3), llvm().argument(4)),
            )
            .profile_with(CHECK)
    };
    let naive = run("naive");
    let found = only(&naive, "duplicate-transfer");
    assert_eq!(
        json!([found["function"], found["variable"], found["count"]]),
        json!(["sweep", "rhs[0:n]", 99])
    );
    // Both solvers start from zeros, whose copies are close to the threshold.
    let tuned = run("tuned")
        .hsaprof(&["report", ".", "--format", "json", "--min-share", "0"])
        .json();
    let kinds = tuned["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| &finding["kind"]);
    assert_eq!(
        Vec::from_iter(kinds.filter(|kind| *kind != "gpu-idle")),
        ["zero-transfer"; 2]
    );

    let report = naive.report();
    let rhs = report["variables"]
        .as_array()
        .unwrap()
        .iter()
        .find(|variable| variable["name"] == "rhs[0:n]")
        .unwrap();
    assert_eq!(
        json!([
            rhs["to_device"]["count"],
            rhs["to_device"]["bytes"],
            rhs["sites"][0]["line"]
        ]),
        json!([100, 100 << 21, found["line"]])
    );
    let device = &report["devices"][0];
    assert_eq!(device["peak_mapped_bytes"], (3 << 21) + 8);
    let running_sum = "SELECT max(bytes) FROM (SELECT sum(iif(type = 'ALLOC', size, -size)) OVER (ORDER BY id) AS bytes
        FROM memory_allocations WHERE agent_type = 'GPU')";
    assert_eq!(device["peak_bytes"], naive.count(running_sum));

    // The parts of a blocking construct's time are all of it but the hashing.
    let site = site_at(&report, int(&found["line"]));
    let parts: u64 = site["breakdown"]
        .as_object()
        .unwrap()
        .values()
        .map(int)
        .sum();
    let hashing = naive.count(&format!(
        "SELECT sum(duration) FROM hsaprof_regions WHERE name = 'hsaprof_check_data' AND line = {}",
        site["line"]
    ));
    assert!(
        (parts..=parts + hashing).contains(&int(&site["host_ns"])),
        "{site:#}"
    );
    assert_eq!(site["breakdown"]["kernel_ns"], site["kernels"]["ns"]);
}
