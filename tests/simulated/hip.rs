//! The calls of HIP and RCCL, and the copies that HIP makes with kernels.

use crate::truth;
use serde_json::{Value, json};
use std::path::Path;
use testbed::*;

fn program() -> Program {
    Program::build(
        "hipcc",
        "tests/programs/counted_calls.hip",
        &["-g", "-O2", "-std=c++17", "--offload-arch=gfx90a"],
    )
}

fn job() -> Job {
    Node::simulated(1, Rocr::system()).job(&[program().name()])
}

fn copied_bytes(report: &Value) -> Value {
    let directions = ["HOST_TO_DEVICE", "DEVICE_TO_HOST", "DEVICE_TO_DEVICE"];
    Value::from_iter(directions.map(|direction| {
        let mut copies = report["copies"].as_array().unwrap().iter();
        let copy = copies
            .find(|copy| copy["name"] == format!("MEMORY_COPY_{direction}"))
            .unwrap();
        assert_eq!(copy["count"], 10, "{direction}");
        copy["bytes"].clone()
    }))
}

#[test]
fn a_copy_by_a_kernel_is_a_copy_and_keeps_its_kernels_row_with_system_rocr() {
    let run = job().profile_with(&["-f", "rocpd", "csv"]);
    let report = run.report();
    assert_eq!(copied_bytes(&report), run.json()["bytes"]);
    assert!(!report["kernels"].to_string().contains("copyBuffer"));
    assert!(!report["host_events"].to_string().contains("hip"));
    truth::kernels(&run, truth::EXACT);
    let kernel_rows = csv_rows(&run.path("run_kernel_trace.csv"));
    assert_eq!(
        kernel_rows.len() as u64,
        run.count("SELECT count(*) FROM kernels")
    );
    assert!(
        kernel_rows
            .iter()
            .filter(|row| row["Kernel_Name"].contains("copyBuffer"))
            .count()
            >= 10
    );

    let of_events = run
        .hsaprof(&["report", ".", "--from", "0", "--format", "json"])
        .json();
    assert_eq!(of_events["copies"], report["copies"]);
}

#[test]
fn the_traced_calls_are_those_that_the_program_counted_with_system_rocr() {
    let run = job().profile_with(&["--runtime-trace", "-f", "rocpd", "csv", "json"]);
    let own = run.json();
    assert_eq!(
        run.counts(
            "SELECT name, count(*) FROM regions WHERE category = 'HIP_RUNTIME_API_EXT' GROUP BY 1"
        ),
        own["calls"]
    );
    let argument_bytes = run.count(
        "SELECT sum(CAST(a.value AS INTEGER)) FROM regions r JOIN rocpd_arg a USING (event_id) WHERE r.name = 'hipMemcpy' AND a.name = 'bytes'",
    );
    assert_eq!(
        argument_bytes,
        own["bytes"]
            .as_array()
            .unwrap()
            .iter()
            .map(int)
            .sum::<u64>()
    );
    let report = run.report();
    assert_eq!(copied_bytes(&report), own["bytes"]);
    let events = report["host_events"].as_array().unwrap();
    let count_of =
        |name: &str| &events.iter().find(|event| event["name"] == name).unwrap()["count"];
    assert_eq!(
        [
            count_of("hipMemcpy"),
            count_of("__hipPushCallConfiguration")
        ],
        [30, 12]
    );
    let rows = csv_rows(&run.path("run_hip_api_trace.csv"));
    assert_eq!(
        rows.iter()
            .filter(|row| row["Function"] == "hipGraphLaunch")
            .count(),
        3
    );

    let program = program();
    let site = |name| site_at(&report, program.line(name));
    assert_eq!(
        json!([
            site("launch")["kernels"]["count"],
            site("graph")["kernels"]["count"],
            site("graph")["callee"]
        ]),
        json!([10, 6, "hipGraphLaunch"])
    );
    assert_eq!(
        json!([
            site("send")["to_device"]["bytes"],
            site("within")["between_devices"]["bytes"]
        ]),
        json!([own["bytes"][0], own["bytes"][2]])
    );
    assert_eq!(
        run.counts("SELECT r.name, count(*) FROM kernels k JOIN regions r USING (stack_id) WHERE k.name LIKE 's%' GROUP BY 1"),
        json!({ "hipLaunchKernel": 10, "hipGraphLaunch": 6 })
    );
    let mut waits = report["hip_waits"].as_array().unwrap().iter();
    let wait = waits
        .find(|wait| wait["name"] == "hipStreamSynchronize")
        .unwrap();
    assert_eq!(
        json!([wait["count"], wait["line"]]),
        json!([10, program.line("wait")])
    );
}

#[test]
fn collectives_have_their_bytes_ranks_and_bandwidth_in_unstable() {
    if !Path::new("/usr/include/rccl/rccl.h").exists() {
        return skipped("RCCL's collectives", "scripts/test-unstable.sh has RCCL");
    }
    let flags = ["-g", "--offload-arch=gfx90a", "-lrccl"];
    let program = Program::build("hipcc", "tests/programs/unstable/collectives.hip", &flags);
    let job = Node::simulated(2, Rocr::system())
        .job(&[program.name()])
        .env("NCCL_SOCKET_IFNAME", "lo")
        // The simulator does not export memory as dma-bufs, which copies between peers need.
        .env("NCCL_P2P_DISABLE", "1");
    let run = job.profile_with(&["--rccl-trace", "--kernel-trace", "--memory-copy-trace"]);
    let report = run.report();
    let rows = report["collectives"].as_array().unwrap();
    let figures = rows.iter().map(|row| {
        json!([
            row["name"],
            row["count"],
            row["ranks"],
            row["bytes"],
            row["line"]
        ])
    });
    assert_eq!(
        Value::from_iter(figures),
        json!([
            ["ncclAllGather", 10, 2, 10 << 20, program.line("gather")],
            ["ncclAllReduce", 1, 1, 1 << 18, program.line("reduce")],
        ])
    );
    let kernel_ns =
        run.count("SELECT sum(duration) FROM kernels WHERE name LIKE '%ncclDevKernel%'");
    assert_eq!(int(&rows[0]["ns"]), kernel_ns);
    assert_eq!(
        int(&rows[0]["bytes_per_second"]),
        (10 << 20) * 1_000_000_000 / kernel_ns
    );
}
