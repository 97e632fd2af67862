//! Other profilers' counters: real GPUs' files, and files as users save them.

use serde_json::{Value, json};
use std::{fs, path::Path};
use testbed::*;

fn report_of(folder: &Path, names: &[&str]) -> Run {
    hsaprof_in(folder, &[&["report", "--format", "json"], names].concat())
}

fn rounded(value: &Value, unit: f64) -> Option<u64> {
    value.as_f64().map(|number| (number / unit).round() as u64)
}

fn total(report: &Value, figure: impl Fn(&Value) -> Option<f64>) -> f64 {
    report["kernels"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(figure)
        .sum()
}

#[test]
fn each_workload_of_vcopy_has_its_published_figures() {
    let Some(samples) = shared("samples/counters/vcopy") else {
        return;
    };
    // The bytes read and written, the hit rate in hundredths of a percent, the time, and the gigabytes a second.
    for (folder, expected, bound) in [
        (
            "MI200",
            [
                Some(8_389_525),
                Some(6_682_816),
                Some(3509),
                Some(17_440),
                Some(864),
            ],
            json!("memory"),
        ),
        (
            "MI300X_A1",
            [Some(8_403_285), Some(8_388_608), Some(3336), None, None],
            Value::Null,
        ),
        (
            "MI350",
            [None, Some(8_388_608), Some(3377), Some(18_515), None],
            Value::Null,
        ),
    ] {
        for path in [folder.into(), format!("{folder}/pmc_perf.csv")] {
            let report = report_of(&samples, &[&path]).succeeded().json();
            let [kernel] = &report["kernels"].as_array().unwrap()[..] else {
                panic!("{path} has one kernel")
            };
            let metrics = &kernel["metrics"];
            let units = [
                ("hbm_read_bytes", 1.0),
                ("hbm_write_bytes", 1.0),
                ("l2_hit_rate", 1e-4),
                ("ns", 1.0),
                ("hbm_bytes_per_second", 1e9),
            ];
            assert_eq!(
                units.map(|(key, unit)| rounded(&metrics[key], unit)),
                expected,
                "{path}"
            );
            assert_eq!(
                [
                    &kernel["count"],
                    &kernel["counters"]["SQ_WAVES"],
                    &metrics["flops_fp64"]
                ],
                [3, 16_384, 0]
            );
            assert_eq!(metrics["bound"], bound);
            assert_eq!(
                report["notes"].to_string().contains("no rates"),
                folder == "MI300X_A1"
            );
        }
    }
    let roofs = &report_of(&samples, &["MI200"]).json()["kernels"][0]["metrics"]["roofs"];
    assert_eq!(
        [
            rounded(&roofs["per_second"]["hbm"], 1e9),
            rounded(&roofs["per_second"]["vector_fp64"], 1e11)
        ],
        [Some(1389), Some(203)]
    );
}

#[test]
fn rocprofv3s_files_have_their_published_totals_and_passes_are_joined() {
    let Some(samples) = shared("samples/counters/rocprofv3") else {
        return;
    };
    // The dispatches, the kernels, their time, and the KiB that they fetch.
    for (runs, expected) in [
        (&[""][..], [4.0, 4.0, 196_900.0, 0.0]),
        (&["decode_fetch_"], [34.0, 17.0, 467_793.0, 42_346.687_5]),
        (&["decode_stall_"], [34.0, 17.0, 463_587.0, 0.0]),
        (&["prefill_stall_"], [38.0, 20.0, 3_862_373.0, 0.0]),
        (
            &["decode_stall_", "decode_fetch_"],
            [34.0, 17.0, 463_587.0, 42_346.687_5],
        ),
        (
            &["prefill_stall_", "prefill_fetch_"],
            [54.0, 27.0, 9_198_793.0, 1_253_229.687_5],
        ),
    ] {
        let names: Vec<_> = runs
            .iter()
            .map(|run| format!("{run}counter_collection.csv"))
            .collect();
        let report = report_of(&samples, &Vec::from_iter(names.iter().map(String::as_str)))
            .succeeded()
            .json();
        let found = [
            total(&report, |kernel| kernel["count"].as_f64()),
            total(&report, |_| Some(1.0)),
            total(&report, |kernel| kernel["ns"].as_f64()),
            total(&report, |kernel| {
                Some(kernel["counters"]["FETCH_SIZE"].as_f64()? * kernel["count"].as_f64()?)
            }),
        ];
        assert_eq!(found, expected, "{runs:?}");
    }
    let other_runs = report_of(
        &samples,
        &[
            "decode_fetch_counter_collection.csv",
            "prefill_stall_counter_collection.csv",
        ],
    )
    .json();
    assert_eq!(
        total(&other_runs, |kernel| kernel["count"].as_f64()),
        34.0 + 38.0
    );
}

const HEADING: &str = "Dispatch_Id,Agent_Id,Process_Id,Grid_Size,Kernel_Name,Workgroup_Size,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp";

/// Two launches of one kernel, with these counters in each.
fn rows(pid: u32, counters: &[(&str, f64)]) -> String {
    let row = |dispatch: u64, (name, value): &(&str, f64)| {
        let start = 1_411_551_767_635_712 + dispatch * 10_000;
        format!(
            "{dispatch},Agent 1,{pid},4096,axpy,256,{name},{value:.6},{start},{}\n",
            start + 2001
        )
    };
    let rows = [1, 2]
        .into_iter()
        .flat_map(|dispatch| counters.iter().map(move |counter| row(dispatch, counter)));
    format!("{HEADING}\n{}", String::from_iter(rows))
}

fn in_folder(files: &[(&str, &str)], arguments: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    hsaprof_in(folder.path(), arguments)
}

fn kernel_of(files: &[(&str, &str)]) -> Value {
    in_folder(files, &["report", ".", "--format", "json"])
        .succeeded()
        .json()["kernels"][0]
        .take()
}

const READS: [(&str, f64); 3] = [
    ("SQ_WAVES", 64.0),
    ("TCC_EA_RDREQ_sum", 1500.0),
    ("TCC_EA_RDREQ_32B_sum", 0.0),
];

#[test]
fn ranks_are_added_and_passes_and_a_trace_of_the_same_run_are_not() {
    let writes = [("TCC_EA_WRREQ_sum", 10.0), ("TCC_EA_WRREQ_64B_sum", 10.0)];
    let figures = |kernel: Value| {
        json!([
            kernel["count"],
            kernel["metrics"]["hbm_read_bytes"],
            kernel["metrics"]["hbm_write_bytes"]
        ])
    };
    let job = [
        ("pmc_1/7_counter_collection.csv", &*rows(7, &READS)),
        ("pmc_1/8_counter_collection.csv", &rows(8, &READS)),
        ("pmc_2/9_counter_collection.csv", &rows(9, &writes)),
        ("pmc_2/10_counter_collection.csv", &rows(10, &writes)),
    ];
    assert_eq!(figures(kernel_of(&job)), json!([4, 96_000, 640]));
    let trace = "Dispatch_Id,Agent_Id,Kernel_Name,Grid_Size_X,Workgroup_Size_X,Start_Timestamp,End_Timestamp\n\
        1,Agent 1,axpy,4096,256,100,200\n2,Agent 1,axpy,4096,256,300,400\n3,Agent 1,axpy,4096,256,500,600\n";
    assert_eq!(
        figures(kernel_of(&[job[0], ("pmc_1/7_kernel_trace.csv", trace)])),
        json!([3, 96_000, null])
    );
}

#[test]
fn counters_read_the_same_however_the_file_was_saved() {
    let clean = rows(7, &[READS.as_slice(), &[("L2CacheHit", 32.5)]].concat());
    let expected = kernel_of(&[("saved.csv", &clean)]);
    assert_eq!(
        [
            &expected["metrics"]["hbm_read_bytes"],
            &expected["metrics"]["l2_hit_rate"]
        ],
        [&json!(96_000), &json!(0.325)]
    );
    let mut by_counter: Vec<_> = clean.lines().skip(1).collect();
    by_counter.sort_by_key(|row| row.split(',').nth(6));
    for text in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace(',', ";").replace('.', ","),
        clean
            .replace("1500.000000", "\"1,500\"")
            .replace(".000000", ""),
        format!("{HEADING}\n{}\n", by_counter.join("\n")),
        // Early versions of rocprofv3 give each unit of the GPU a row.
        clean
            .lines()
            .flat_map(|row| {
                if row.contains("WAVES") {
                    vec![row.replace("64.000000", "32"); 2]
                } else {
                    vec![row.into()]
                }
            })
            .map(|row| row + "\n")
            .collect(),
    ] {
        assert_eq!(kernel_of(&[("saved.csv", &text)]), expected, "{text}");
    }
    for (text, cause) in [
        (clean.replace("1500.000000", "1.5E+03"), "has been rounded"),
        (clean.replace("1500.000000", "many"), "not a number"),
    ] {
        in_folder(&[("saved.csv", &text)], &["report", "."]).refused(&[
            "saved.csv",
            "line 3",
            cause,
        ]);
    }
}

#[test]
fn rocprof_1_may_have_no_times_and_wrong_waves_withhold_the_metrics() {
    let file = |waves: u32| {
        format!(
            "Index,KernelName,gpu-id,grd,wgr,SQ_WAVES,FETCH_SIZE,WriteSize,VALUUtilization\n0,axpy.kd,2,4096,256,{waves},2.5,1,50\n"
        )
    };
    let metrics = kernel_of(&[("results.csv", &file(64))])["metrics"].take();
    let keys = [
        "hbm_read_bytes",
        "hbm_write_bytes",
        "lanes_in_use",
        "hbm_bytes_per_second",
        "arithmetic_intensity",
    ];
    assert_eq!(
        json!(keys.map(|key| &metrics[key])),
        json!([2560, 1024, 0.5, null, null])
    );
    let report = in_folder(
        &[("results.csv", &file(65))],
        &["report", ".", "--format", "json"],
    )
    .json();
    assert!(
        report["warnings"][0]
            .as_str()
            .unwrap()
            .contains("SQ_WAVES was 65")
    );
    assert_eq!(
        [
            &report["kernels"][0]["metrics"]["hbm_read_bytes"],
            &report["kernels"][0]["counters"]["FETCH_SIZE"]
        ],
        [&Value::Null, &json!(2.5)]
    );
}

#[test]
fn a_comparison_shows_changed_metrics_and_judges_no_counted_time() {
    let base = rows(7, &READS);
    let slower = base.replace("1500.0", "3000.0").replace("7713\n", "9713\n");
    let arguments = ["compare", "base.csv", "new.csv", "--format", "json"];
    let comparison = in_folder(&[("base.csv", &base), ("new.csv", &slower)], &arguments)
        .succeeded()
        .json();
    assert_eq!(
        comparison["rows"][0]["metrics"],
        json!([{ "name": "hbm_read_bytes", "base": 96_000.0, "new": 192_000.0 }])
    );
    assert_eq!(
        [
            &comparison["wall"],
            &comparison["gpu"],
            &comparison["rows"][0]["times"]
        ],
        [&Value::Null, &Value::Null, &json!({})]
    );
}
