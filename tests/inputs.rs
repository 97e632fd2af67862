//! Other profilers' files, as they were written and as users save them.

use serde_json::{Value, json};
use std::{collections::BTreeMap, fs, path::Path};
use testbed::*;

fn report(path: &Path) -> Run {
    hsaprof_in(
        path.parent().unwrap(),
        &["report", path.to_str().unwrap(), "--format", "json"],
    )
}

fn total(report: &Value, key: &str) -> u64 {
    let lists = ["kernels", "copies", "host_events"].map(|list| report[list].as_array().unwrap());
    lists.into_iter().flatten().map(|row| int(&row[key])).sum()
}

#[test]
fn every_samples_totals_match_a_plain_sum() {
    let Some(samples) = shared("samples") else {
        return;
    };
    let mut traces = 0;
    for file in ["rocprof", "rocprofv3"]
        .iter()
        .flat_map(|tool| fs::read_dir(samples.join(tool)).unwrap().flatten())
    {
        let name = file.file_name().display().to_string();
        let run = report(&file.path());
        if name.contains("rounded") {
            run.refused(&[&name, "line 2", "1.62068E+14 has been rounded"]);
        } else if name.contains("stats") || name.contains("summary") {
            run.refused(&[&name]);
        } else {
            let rows = csv_rows(&file.path());
            let report = run.succeeded().json();
            let duration = |row: &CsvRow| cell(row, "End_Timestamp") - cell(row, "Start_Timestamp");
            let expected = [rows.len() as u64, rows.iter().map(duration).sum()];
            assert_eq!(
                [total(&report, "count"), total(&report, "ns")],
                expected,
                "{name}"
            );

            let mut kernels = BTreeMap::<_, u64>::new();
            rows.iter()
                .filter_map(|row| Some((row.get("Kernel_Name")?, duration(row))))
                .for_each(|(name, ns)| *kernels.entry(name).or_default() += ns);
            let mut sums: Vec<_> = kernels.into_values().collect();
            sums.sort_by(|a, b| b.cmp(a));
            assert_eq!(
                report["kernels"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|kernel| int(&kernel["ns"]))
                    .collect::<Vec<_>>(),
                sums
            );
            traces += 1;
        }
    }
    assert!(traces >= 10);
}

const HEADING: &str = "KernelName,gpu-id,grd,BeginNs,EndNs";
const ROWS: [&str; 3] = [
    "__omp_offloading_32_2f3c6__QMheatPstep_l26,2,1024,1411551767635712,1411551767656193",
    "\"axpy(float*, int) [clone .kd]\",2,64,1411551767700001,1411551767700501",
    "__omp_offloading_32_2f3c6__QMheatPstep_l26,2,1024,1411551767800003,1411551767800013",
];

fn report_of(text: impl AsRef<[u8]>) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved.csv");
    fs::write(&path, &text).unwrap();
    let run = report(&path);
    assert!(
        fs::read(&path).unwrap() == text.as_ref()
            && fs::read_dir(folder.path()).unwrap().count() == 1
    );
    run
}

fn clean() -> String {
    format!("{HEADING}\n{}\n", ROWS.join("\n"))
}

#[test]
fn a_csv_reads_the_same_however_it_was_saved() {
    let expected = report_of(clean()).succeeded().json();
    let site = site_at(&expected, 26);
    assert_eq!(
        json!([site["function"], site["kernels"]]),
        json!(["heat::step", { "count": 2, "ns": 20491 }])
    );
    assert_eq!(expected["kernels"][1]["name"], "axpy(float*, int)");

    let semicolons = clean().replace(',', ";").replace("*; ", "*, ");
    let rotated = clean()
        .lines()
        .map(|line| {
            line.rsplit_once(',')
                .map(|(rest, last)| format!("{last},{rest}\n"))
                .unwrap()
        })
        .collect();
    for text in [
        format!("\u{feff}{}", clean().replace('\n', "\r\n")),
        clean().replace('\n', "\r"),
        format!("sep=;\n{semicolons}"),
        format!(
            "Kernels of run 3,,,,\n\n{}",
            clean().replace('\n', "\n,,,,\n\n")
        ),
        clean().replace(HEADING, "kernel name, GPU ID,GRD,beginns,ENDNS"),
        clean().replace("1411551767700001", "\"1,411,551,767,700,001\""),
        rotated,
        clean().replace(", int", ",\u{a0}int"),
    ] {
        assert_eq!(report_of(&text).succeeded().json(), expected, "{text}");
    }
    let utf16: Vec<_> = format!("\u{feff}{}", clean())
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(report_of(utf16).succeeded().json(), expected);
}

#[test]
fn damage_is_named_with_its_file_line_and_cause() {
    for (ending, lines_before) in [("\n", 0), ("\r\n", 0), ("\r", 0), ("\n\n", 2)] {
        let clean = format!("{HEADING}\n{}\n{}", ROWS[0], ROWS[1]).replace('\n', ending);
        for (text, cause) in [
            (
                clean.replace("1411551767700001", "1.41155E+15"),
                "has been rounded",
            ),
            (clean.replace("1411551767700001", "soon"), "BeginNs soon"),
            (clean[..clean.len() - 5].into(), "cut off"),
            (clean[..clean.len() - 20].into(), "cut off"),
            (clean.replace('"', ""), "lost its quotes"),
        ] {
            report_of(text).refused(&["saved.csv", &format!("line {}", 3 + lines_before), cause]);
        }
    }
    report_of("a,b,c\n1,2,3\n").refused(&[
        "saved.csv",
        "no line near its start has a column Start_Timestamp",
    ]);
    report_of("{\"traceEvents\": []}").refused(&["saved.csv", "no key \"rocprofiler-sdk-tool\""]);
    report_of("Domain,Function,Start_Timestamp,End_Timestamp\nHSA_CORE_API,hsa_shut_down,1,2\nTotal,,1,2\n")
        .refused(&["line 3", "Function is empty"]);
    report_of("").refused(&["saved.csv", "empty"]);
}

#[test]
fn kernels_shorter_than_the_gaps_between_them_are_launch_bound() {
    let kinds = |kernel_ns: u64| {
        let row = |launch: u64| (1000 + launch * (kernel_ns + 9000), kernel_ns);
        let rows: String = (0..200)
            .map(row)
            .map(|(start, ns)| format!("axpy,2,1048576,{start},{}\n", start + ns))
            .collect();
        let report = report_of(format!("{HEADING}\n{rows}")).succeeded().json();
        report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|finding| json!([finding["kind"], finding["affected_ns"]]))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (kinds(3000), kinds(12_000)),
        (vec![json!(["launch-bound", 199 * 9000])], vec![])
    );
}
