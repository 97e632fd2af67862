//! Collecting counters through the real aqlprofile, which only Debian unstable has. scripts/test-unstable.sh runs these.

use crate::plain_hsa;
use kfdsim::ledger::{Entry, Ledger};
use serde_json::{Value, json};
use std::{collections::BTreeMap, fs};
use testbed::*;

fn program(arch: &str) -> Program {
    Program::offload_to(arch, "tests/programs/counted.cpp", &["-g"])
}

/// aqlprofile is linked to the system's ROCr.
fn node(arch: &str) -> Node {
    Node::simulated(1, Rocr::system()).with_arch(arch)
}

fn job_on(arch: &str, arguments: &[&str]) -> Job {
    node(arch).job(&[&[program(arch).name()], arguments].concat())
}

fn job(arguments: &[&str]) -> Job {
    job_on("gfx90a", arguments)
}

fn list<'a>(report: &'a Value, key: &str) -> &'a [Value] {
    report[key].as_array().unwrap()
}

fn metrics_at<'a>(report: &'a Value, site: &str) -> &'a Value {
    &site_at(report, program("gfx90a").line(site))["metrics"]
}

fn figures(metrics: &Value) -> Value {
    json!(
        [
            "hbm_read_bytes",
            "hbm_write_bytes",
            "flops_fp64",
            "flops_fp32",
            "l2_hit_rate"
        ]
        .map(|key| &metrics[key])
    )
}

fn figures_of(kernel: &Entry) -> Value {
    let work = kernel.work;
    json!([
        work.read_bytes,
        work.written_bytes,
        64 * (work.fp64_additions + 2 * work.fp64_fmas),
        128 * work.fp32_fmas,
        0.25
    ])
}

#[track_caller]
fn assert_twenty_kernels_match(report: &Value, ledger: &Ledger, launches: u64) {
    let expected: BTreeMap<_, _> = ledger
        .kernels()
        .map(|kernel| (kernel.size, figures_of(kernel)))
        .collect();
    let kernels = list(report, "kernels");
    let found: BTreeMap<_, _> = kernels
        .iter()
        .map(|kernel| {
            (
                int(&kernel["resources"]["grid"]),
                figures(&kernel["metrics"]),
            )
        })
        .collect();
    assert_eq!((found.len(), found), (20, expected), "{}", report["notes"]);
    for kernel in kernels {
        assert_eq!(
            [
                &kernel["count"],
                &kernel["timed"],
                &kernel["ran_alone"],
                &kernel["metrics"]["variation"]
            ],
            [launches, launches, 9, 0]
        );
    }
}

#[test]
fn one_run_gives_twenty_kernels_the_ledgers_figures_in_unstable() {
    for arch in ["gfx90a", "gfx942", "gfx950"] {
        let run = job_on(arch, &["twenty", "12"]).profile_with(&["--roofline"]);
        assert_eq!(run.stdout, "done\n");
        let report = run.report();
        assert_twenty_kernels_match(&report, &run.ledger(), 12);
        let metrics = &report["kernels"][0]["metrics"];
        let bytes = int(&metrics["hbm_read_bytes"]) + int(&metrics["hbm_write_bytes"]);
        let iterations = int(&report["kernels"][0]["resources"]["grid"]);
        assert_eq!(
            [&metrics["hbm_bytes_per_iteration"], &metrics["array_bytes"]],
            [bytes / iterations, 1 << 20]
        );
    }
}

#[test]
fn kernels_of_several_threads_are_counted_alone_in_unstable() {
    let job = job(&["threads", "24"]).env("KFDSIM_KERNEL_NS", "300000");
    let run = job.profile_with(&["--roofline"]);
    let ledger = run.ledger();
    let kernels: Vec<_> = ledger.kernels().collect();
    assert!(
        kernels
            .windows(2)
            .any(|pair| pair[1].start_ns < pair[0].end_ns),
        "no kernels overlapped"
    );
    assert_twenty_kernels_match(&run.report(), &ledger, 24);
}

#[test]
fn shapes_stay_apart_and_passes_complete_a_kernel_that_ran_once_in_unstable() {
    let run = job(&["seldom", "6"]).profile_with(&["--roofline"]);
    let once = format!(
        "Some figures of counted.cpp:{} are missing",
        program("gfx90a").line("once")
    );
    let report = run.says(&[&once, "--passes"]).report();
    assert!(metrics_at(&report, "once")["hbm_read_bytes"].is_u64());
    assert_eq!(
        [
            &metrics_at(&report, "once")["hbm_write_bytes"],
            &metrics_at(&report, "once")["bound"]
        ],
        [&Value::Null; 2]
    );
    // Two trip counts alternate on one grid, and each has had one launch with each set.
    let of_loop = metrics_at(&report, "loop");
    assert!(
        of_loop["arithmetic_intensity"].is_number() && of_loop["variation"].is_null(),
        "{of_loop}"
    );

    let run = job(&["seldom", "6"]).profile_with(&["--roofline", "--passes"]);
    assert_eq!(run.stdout, "done\n".repeat(3));
    assert!(
        !run.stderr.contains(&once) && run.stderr.contains("from 2 further runs"),
        "{}",
        run.stderr
    );
    let joined = run.hsaprof(&["report", ".", "--format", "json"]).json();
    let counts = list(&joined, "kernels").iter().map(|kernel| {
        (
            int(&kernel["count"]),
            int(&kernel["metrics"]["counted_launches"]),
        )
    });
    assert_eq!(
        BTreeMap::from_iter(counts),
        BTreeMap::from([(1, 3), (6, 6)])
    );
    assert!(metrics_at(&joined, "once")["bound"].is_string());
}

#[test]
fn named_counters_and_filters_give_rocprofv3s_files_in_unstable() {
    let job = job(&["twenty", "5"]);
    let definitions = "rocprofiler-sdk:\n  counters:\n  - name: WavesOfBusiestEngine\n    definitions:\n    - architectures: [gfx90a]\n      expression: 100*reduce(SQ_WAVES,max)/reduce(SQ_WAVES,sum)*simd_per_cu\n";
    fs::write(job.folder().join("extra.yaml"), definitions).unwrap();
    let options = "-E extra.yaml --pmc TCC_EA_WRREQ_sum,WavesOfBusiestEngine --kernel-include-regex sweepILi20[0-2] \
        --kernel-exclude-regex 201 --kernel-iteration-range [2,[4-5]] -f csv json rocpd";
    let run = job.profile_with(&Vec::from_iter(options.split_whitespace()));
    let rows = csv_rows(&run.path("run_counter_collection.csv"));
    let found: Vec<_> = rows
        .iter()
        .map(|row| {
            format!(
                "{} {} {}",
                row["Dispatch_Id"], row["Counter_Name"], row["Counter_Value"]
            )
        })
        .collect();
    let of_launch = |dispatch: u64| {
        let writes = (200 + (dispatch - 1) % 20) * 256 * 8 / 64;
        [
            format!("{dispatch} TCC_EA_WRREQ_sum {writes}.000000"),
            format!("{dispatch} WavesOfBusiestEngine 100.000000"),
        ]
    };
    assert_eq!(found, [21, 23, 61, 63, 81, 83].map(of_launch).concat());
    assert_eq!(
        run.count("SELECT count(*) FROM counters_collection WHERE value > 0"),
        12
    );
    assert_eq!(run.count("SELECT count(*) FROM kernels"), 100);
}

#[test]
fn each_line_of_an_input_file_is_a_pass_and_the_passes_are_joined_in_unstable() {
    let job = job(&["twenty", "2"]);
    fs::write(
        job.folder().join("in.txt"),
        "pmc: TCC_EA_RDREQ_sum TCC_EA_RDREQ_32B_sum\npmc: TCC_EA_WRREQ TCC_EA_WRREQ_64B\n",
    )
    .unwrap();
    let run = job
        .profile_with(&["-i", "in.txt", "-d", "out"])
        .says(&["pass 2 of 2", "Bandwidth"]);
    assert!(
        ["pmc_1", "pmc_2"]
            .iter()
            .all(|pass| run.path(&format!("out/{pass}/run_results.db")).exists())
    );
    let report = run.hsaprof(&["report", "out", "--format", "json"]).json();
    for kernel in list(&report, "kernels") {
        let metrics = &kernel["metrics"];
        assert!(
            kernel["count"] == 2
                && metrics["hbm_bytes_per_second"].is_number()
                && metrics["flops_fp64"].is_null(),
            "{kernel}"
        );
    }
}

#[test]
fn wrong_waves_withhold_the_metrics_and_neighbours_are_told_of_in_unstable() {
    let job = job(&["twenty", "3"])
        .env("KFDSIM_WORK", "51200:read=8:stray_waves=1")
        .env("KFDSIM_PROCESSES", "processes");
    for pid in ["100", "200"] {
        let queue = job.folder().join(format!("processes/{pid}/queues/0"));
        fs::create_dir_all(&queue).unwrap();
        fs::write(queue.join("gpuid"), format!("{}\n", kfdsim::FIRST_GPU_ID)).unwrap();
    }
    let run = job.profile_with(&["--roofline"]).says(&[
        "SQ_WAVES was 801 in a launch whose grid has 800 waves",
        "Another process had a queue",
    ]);
    for kernel in list(&run.report(), "kernels") {
        let is_wrong = kernel["resources"]["grid"] == 51200;
        assert_eq!(
            [
                kernel["metrics"]["hbm_read_bytes"].is_null(),
                kernel["metrics"]["withheld"] == true
            ],
            [is_wrong; 2]
        );
    }
}

#[test]
fn no_use_of_signals_or_queues_hangs_or_loses_a_kernel_in_unstable() {
    let options = ["--pmc", "SQ_WAVES", "--counter-timeout", "300ms"];
    for (scenario, is_held_up) in [
        ("own_signal", false),
        ("hidden_reset", false),
        ("no_signal", false),
        ("one_signal_for_many", false),
        ("full_queue", false),
        ("gated_batch", true),
        ("crossed_queues", true),
    ] {
        println!("{scenario}");
        let run = plain_hsa::job(&node("gfx90a"), &[scenario]).profile_with(&options);
        let launches = run.ledger().kernels().count() as u64;
        assert_eq!(run.count("SELECT count(*) FROM kernels"), launches);
        assert_eq!(
            run.stderr.contains("--counter-timeout"),
            is_held_up,
            "{}",
            run.stderr
        );
        let right = run.count("SELECT count(*) FROM counters_collection WHERE value = grid_size");
        assert_eq!(right, run.count("SELECT count(*) FROM counters_collection"));
        assert_eq!(right == launches, !is_held_up);
    }
}

/// What makes each kernel of the scenario `faults` have its fault, and the last one be near its roof.
const FAULTS: &str = "131072:read=512:write=8:fma=1,128000:read=8:write=8:fma=3000:lanes=8,\
    125440:read=8:write=8:fma=1:lds=500:conflicts=3500,122880:read=8:write=8:fma=7500";

#[test]
fn findings_say_what_the_counters_prove_in_unstable() {
    let job = job(&["faults", "10"])
        .env("KFDSIM_WORK", FAULTS)
        .env("KFDSIM_EXACT_TIMES", "1");
    let run = job
        .env("KFDSIM_KERNEL_NS", "100000")
        .env("KFDSIM_ITEM_PS", "0")
        .profile_with(&["--roofline"]);
    crate::counters::assert_faults_are_found(&run.report());
}

#[test]
fn the_self_test_holds_the_counters_against_its_source_in_unstable() {
    for (work, verdict) in [
        (SELF_TEST_WORK, "ok       counters"),
        (
            &SELF_TEST_WORK.replace("read=64", "read=32"),
            "PROBLEM  counters",
        ),
    ] {
        let job = crate::self_test::job_on(&node("gfx90a"), "false").env("KFDSIM_WORK", work);
        let run = job.attempt(None);
        assert!(run.stdout.contains(verdict), "{}", run.stdout);
    }
}

#[test]
fn kernels_that_an_exit_handler_launches_are_counted_in_unstable() {
    // With these settings, any use of what `exit` has freed crashes.
    let report = job(&["exit", "1"])
        .env(
            "GLIBC_TUNABLES",
            "glibc.malloc.tcache_count=0:glibc.malloc.perturb=165",
        )
        .profile_with(&["--pmc", "TCC_EA_RDREQ_sum"])
        .report();
    assert_eq!(metrics_at(&report, "once")["counted_launches"], 3);
}

#[test]
fn a_library_that_rocr_cannot_load_costs_the_counters_and_not_the_program_in_unstable() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("libhsa-amd-aqlprofile64.so"), "").unwrap();
    let run = job(&["twenty", "3"])
        .env("LD_LIBRARY_PATH", folder.path().to_str().unwrap())
        .profile_with(&["--roofline"])
        .says(&["Nothing was counted", "development package"]);
    assert!(!run.stderr.contains("Check the filters"), "{}", run.stderr);
    assert_eq!(run.count("SELECT count(*) FROM kernels"), 60);
}
