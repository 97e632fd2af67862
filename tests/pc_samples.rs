//! rocprofv3's PC samples: real GPUs' files, and files as users save them.

use serde_json::{Value, json};
use std::fs;
use testbed::*;

const SAMPLES: &str = "\
Sample_Timestamp,Exec_Mask,Dispatch_Id,Instruction,Instruction_Comment,Correlation_Id,Wave_Issued_Instruction,Instruction_Type,Stall_Reason,Wave_Count
10,18446744073709551615,1,s_waitcnt vmcnt(0),/src/a.cpp:7,1,0,NO_INST,ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_WAITCNT,4
11,65535,1,\"v_add_f32 v0, v1, v2\",/src/a.cpp:7,1,1,VALU,ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_OTHER_WAIT,4
12,1,2,,\"Unrecognized code object id, physical virtual address of PC:4096\",2,1,VALU,NONE,4
";
const KERNELS: &str = "\
Kind,Agent_Id,Queue_Id,Dispatch_Id,Kernel_Name,Start_Timestamp,End_Timestamp
KERNEL_DISPATCH,1,1,1,smooth,5,11
KERNEL_DISPATCH,1,1,2,other,12,13
";

fn run_on(samples: &[u8], words: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("9_pc_sampling_stochastic.csv"), samples).unwrap();
    fs::write(folder.path().join("9_kernel_trace.csv"), KERNELS).unwrap();
    hsaprof_in(folder.path(), words)
}

fn report_of(samples: &[u8]) -> Value {
    run_on(samples, &["report", ".", "--format", "json"])
        .succeeded()
        .json()
}

#[test]
fn the_real_files_have_their_published_hottest_lines() {
    let Some(folder) = shared("samples/counters/rocprofv3") else {
        return;
    };
    let read = |name: &str| {
        let file = format!("pc_sampling_{name}.csv");
        hsaprof_in(&folder, &["report", &file, "--format", "json"])
            .succeeded()
            .json()["pc_samples"][0]
            .clone()
    };
    let hottest_line = |kernel: &Value| {
        let line = &kernel["lines"][0];
        json!([
            kernel["samples"],
            line["file"].as_str().unwrap().rsplit('/').next(),
            line["line"],
            line["samples"]
        ])
    };
    let bare = read("host_trap");
    let hottest = [0, 1].map(|rank| {
        json!([
            bare["instructions"][rank]["instruction"],
            bare["instructions"][rank]["samples"]
        ])
    });
    assert_eq!(
        json!([bare["samples"], bare["stalled"], hottest]),
        json!([79, null, [["s_endpgm", 36], ["s_waitcnt vmcnt(0)", 30]]])
    );
    assert_eq!(
        hottest_line(&read("host_trap_debug")),
        json!([21, "MatrixTranspose.cpp", 44, 11])
    );
    let stochastic = read("stochastic_debug");
    assert_eq!(
        hottest_line(&stochastic),
        json!([97, "vector-ops.cpp", 82, 23])
    );
    assert_eq!(
        json!([
            stochastic["stalled"],
            stochastic["stall_reasons"]["WAITCNT"]
        ]),
        json!([77, 71])
    );
}

#[test]
fn samples_get_their_kernels_from_the_trace_beside_them() {
    let report = report_of(SAMPLES.as_bytes());
    let [smooth, other] = [0, 1].map(|rank| &report["pc_samples"][rank]);
    assert_eq!(
        json!([
            smooth["kernel"],
            other["kernel"],
            report["kernels"][0]["name"]
        ]),
        json!(["smooth", "other", "smooth"])
    );
    assert_eq!(
        smooth["lines"],
        json!([{ "samples": 2, "active_lanes": 40.0, "stalled": 1, "stall_reasons": { "WAITCNT": 1 }, "file": "/src/a.cpp", "line": 7 }])
    );
    // An address is no line.
    assert_eq!(other["lines"][0]["line"], Value::Null);
}

#[test]
fn a_file_reads_alike_however_it_was_saved() {
    let clean = report_of(SAMPLES.as_bytes())["pc_samples"].clone();
    let wide: Vec<u8> = format!("\u{feff}{SAMPLES}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for saved in [
        wide,
        format!("\u{feff}{}\r\n", SAMPLES.replace('\n', "\r\n")).into_bytes(),
    ] {
        assert_eq!(report_of(&saved)["pc_samples"], clean);
    }
    for rounded in ["1.84467E+19", "18446744073709500000"] {
        let report = report_of(SAMPLES.replace("18446744073709551615", rounded).as_bytes());
        let smooth = &report["pc_samples"][0];
        assert_eq!(
            json!([smooth["samples"], smooth["active_lanes"]]),
            json!([2, null]),
            "{rounded}"
        );
        assert!(
            report["notes"].to_string().contains("have been rounded"),
            "{report}"
        );
    }
}

#[test]
fn what_cannot_be_done_with_samples_is_refused() {
    run_on(&SAMPLES.as_bytes()[..SAMPLES.len() - 20], &["report", "."])
        .refused(&["9_pc_sampling_stochastic.csv", "line 4"]);
    let file = "9_pc_sampling_stochastic.csv";
    run_on(SAMPLES.as_bytes(), &["convert", "-i", file]).refused(&["only PC samples"]);
    run_on(SAMPLES.as_bytes(), &["report", file, "--fail-on", "any"]).refused(&["needs a trace"]);
}
