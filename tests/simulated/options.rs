//! rocprofv3's command lines.

use crate::{manners, plain_hsa};
use serde_json::json;
use std::fs;
use testbed::*;

fn vector_add(line: &str) -> Run {
    let job = Node::simulated(1, Rocr::oldest()).job(&[]);
    fs::copy(
        Program::offload("tests/programs/vector_add.cpp", &["-g"]).path,
        job.folder().join("vector_add"),
    )
    .unwrap();
    let mut command = Node::simulated(1, Rocr::oldest()).command_with_rocr(hsaprof());
    let output = command
        .args(line.split(' '))
        .current_dir(job.folder())
        .output()
        .unwrap();
    job.ended(output).succeeded()
}

/// `HOST/PID`, which is the default name.
fn default_name(run: &Run) -> String {
    let process = &run.report()["processes"][0];
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    format!("{}/{}", host.trim(), process["pid"])
}

#[test]
fn a_system_trace_to_csv_has_rocprofv3s_files_and_no_warning() {
    let run = vector_add("-s --output-format csv -- ./vector_add");
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);
    let name = default_name(&run);
    let rows = |ending: &str| csv_rows(&run.path(&format!("{name}_{ending}.csv")));
    assert_eq!(
        [rows("kernel_trace").len(), rows("agent_info").len()],
        [1, 2]
    );
    assert_eq!(
        rows("memory_copy_trace")
            .iter()
            .filter(|row| cell(row, "Size") == 4 << 16)
            .count(),
        3
    );
    assert!(
        rows("hsa_api_trace")
            .iter()
            .any(|row| row["Function"] == "hsa_queue_create")
    );
    assert!(
        rows("memory_allocation_trace")
            .iter()
            .any(|row| cell(row, "Allocation_Size") == 4 << 16)
    );
    assert!(
        rows("ompt_trace")
            .iter()
            .any(|row| row["Function"] == "omp_parallel_begin")
    );
    assert!(!run.path(&format!("{name}_results.db")).exists());
}

#[test]
fn chosen_layers_are_recorded_and_then_converted() {
    let run = vector_add(
        "--ompt-trace parallel task target --kernel-trace --memory-copy-trace -- ./vector_add",
    );
    fs::rename(
        run.path(&format!("{}_results.db", default_name(&run))),
        run.path("1234_results.db"),
    )
    .unwrap();
    let sql =
        "SELECT (SELECT count(*) FROM kernels) AS kernels, (SELECT count(*) FROM memory_allocations) AS allocations,
        (SELECT count(*) FROM hsaprof_copies WHERE variable IS NOT NULL) AS copies,
        (SELECT count(*) FROM samples WHERE name IN ('omp_task_create', 'omp_parallel_begin')) AS chosen,
        (SELECT count(*) FROM samples WHERE name LIKE 'omp_thread%' OR name LIKE 'omp_device%') AS others";
    let expected = json!({ "kernels": 1, "allocations": 0, "copies": 3, "chosen": 2, "others": 0 });
    assert_eq!(query(&run.path("1234_results.db"), sql), [expected]);

    let before = fs::read(run.path("1234_results.db")).unwrap();
    run.hsaprof(&[
        "convert",
        "-i",
        "1234_results.db",
        "--output-format",
        "pftrace",
        "csv",
    ])
    .succeeded();
    assert_eq!(csv_rows(&run.path("1234_kernel_trace.csv")).len(), 1);
    assert!(perfetto_packets(&run.path("1234_results.pftrace")).len() > 20);
    run.hsaprof(&["convert", "-i", "1234_results.db"])
        .refused(&["is an input"]);
    assert!(fs::read(run.path("1234_results.db")).unwrap() == before);
}

#[test]
fn what_cannot_be_done_gets_one_warning_or_stops_the_run() {
    let folder = tempfile::tempdir().unwrap();
    let run = |options: &str| {
        hsaprof_in(
            folder.path(),
            &options
                .split(' ')
                .chain(["--", "echo", "ran"])
                .collect::<Vec<_>>(),
        )
    };
    for (options, warnings) in [
        ("-s", 0),
        ("-r --hip-trace false", 0),
        ("--hip-trace --rccl-trace", 0),
        ("--hip-graph-trace", 1),
        ("-s --rocdecode-trace --hip-event-trace", 2),
        ("--kernel-include-regex a.*", 1),
        ("--kokkos-trace", 0),
        ("-M -T", 1),
        ("--collection-period-unit msec", 1),
        ("-s --no-preload", 1),
    ] {
        let run = run(options).succeeded();
        assert_eq!(
            (run.stderr.matches("warning:").count(), run.stdout.as_str()),
            (warnings, "ran\n"),
            "{options}"
        );
    }
    for (options, reason) in [
        ("--spm SQ_WAVES", "counts whole launches"),
        ("-i counters.yaml", "cannot read counters.yaml"),
        ("--pc-sampling-method host_trap", "no PC sampling"),
        ("--att", "no thread tracing"),
        ("--marker-trace --no-preload", "leave out --no-preload"),
        ("-f xml", "invalid value 'xml'"),
    ] {
        assert_eq!(run(options).refused(&[reason]).stdout, "", "{options}");
    }
}

#[test]
fn periods_and_ranks_choose_what_is_recorded() {
    let kernels = |period| {
        manners::job("")
            .profile_with(&["-P", period, "--collection-period-unit", "hour"])
            .count("SELECT count(*) FROM kernels")
    };
    assert_eq!([kernels("0:1:1"), kernels("1:1:0")], [2, 0]);
    let files = |ranks| {
        let job = manners::job("")
            .env("SLURM_PROCID", "3")
            .env("SLURM_STEP_NUM_TASKS", "8");
        let run = job
            .attempt(Some(&[
                "-o",
                "%tag%-{rank}of%s",
                "--profile-mpi-ranks",
                ranks,
            ]))
            .succeeded();
        assert!(!run.stderr.contains("nothing was recorded"));
        run.files()
    };
    assert_eq!(
        [files("0,2-4"), files("0-2")],
        [["manners-3of8_results.db"], ["manners-3of8_results.hsas"]]
    );
}

#[test]
fn names_of_kernels_and_agents_follow_the_options() {
    let run = plain_hsa::job(&Node::simulated(1, Rocr::usual()), &["profiling_off"]).profile();
    let database = rusqlite::Connection::open(run.path("run_results.db")).unwrap();
    let suffix = run.table_suffix();
    database
        .execute(&format!("UPDATE rocpd_info_kernel_symbol{suffix} SET kernel_name = '_ZN4math4axpyIfEEvPT_.kd'"), [])
        .unwrap();
    for (options, kernel, agent) in [
        ("-A relative", "void math::axpy<float>(float*)", "Agent 1"),
        ("-M -A type-relative", "_ZN4math4axpyIfEEvPT_.kd", "GPU 0"),
        ("-T -A absolute", "axpy", "Agent 1"),
    ] {
        let words = ["convert", "-i", "run_results.db", "-f", "csv"]
            .into_iter()
            .chain(options.split(' '));
        run.hsaprof(&words.collect::<Vec<_>>()).succeeded();
        let first = &csv_rows(&run.path("run_kernel_trace.csv"))[0];
        assert_eq!([&first["Kernel_Name"], &first["Agent_Id"]], [kernel, agent]);
    }
}

#[test]
fn statistics_and_summaries_add_up_the_trace() {
    let run = manners::job("").profile_with(&[
        "--stats",
        "-D",
        "-S",
        "-u",
        "usec",
        "--summary-output-file",
        "sums",
    ]);
    let total = run.count("SELECT sum(duration) FROM kernels");
    let expected = [
        2,
        total,
        run.count("SELECT min(duration) FROM kernels"),
        run.count("SELECT max(duration) FROM kernels"),
    ];
    let figures = |row: &CsvRow| {
        ["Calls", "TotalDurationNs", "MinNs", "MaxNs"].map(|column| cell(row, column))
    };
    assert_eq!(
        figures(&csv_rows(&run.path("run_kernel_stats.csv"))[0]),
        expected
    );
    let domains = csv_rows(&run.path("run_domain_stats.csv"));
    assert_eq!(
        domains
            .iter()
            .find(|row| row["Name"] == "KERNEL_DISPATCH")
            .map(figures),
        Some(expected)
    );

    let text = fs::read_to_string(run.path("run_sums.txt")).unwrap();
    assert!(
        text.contains("ROCPROFV3 KERNEL_DISPATCH SUMMARY:") && text.contains("ROCPROFV3 SUMMARY:"),
        "{text}"
    );
    let durations = text
        .lines()
        .filter(|line| line.contains("| KERNEL_DISPATCH"))
        .map(|line| line.split('|').nth(4).unwrap());
    let is_total =
        |usec: &&str| (usec.trim().parse::<f64>().unwrap() * 1e3 / total as f64 - 1.0).abs() < 1e-3;
    assert_eq!(durations.filter(is_total).count(), 2, "{text}");
}
