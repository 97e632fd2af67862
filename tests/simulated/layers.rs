//! The HSA API and scratch memory.

use crate::{manners, plain_hsa, truth};
use serde_json::json;
use testbed::*;

/// Without those inside another call: from the program's callbacks, or from ROCr to itself as it freezes code.
const HSA_CALLS: &str = "WITH calls AS (SELECT * FROM regions WHERE category LIKE 'HSA%')
    SELECT name, count(*) FROM calls WHERE parent_stack_id NOT IN (SELECT stack_id FROM calls) GROUP BY name";

#[test]
fn the_hsa_trace_has_the_programs_calls_and_none_of_the_agents() {
    for node in Node::each_runtime(1) {
        let run = plain_hsa::job(&node, &["no_signal"]).profile_with(&["-s"]);
        assert_eq!(truth::kernels(&run, truth::EXACT).len(), 2000);
        let calls = run.counts(HSA_CALLS);
        let packets = int(&calls["hsa_queue_add_write_index_relaxed"]);
        let signals = int(&calls["hsa_amd_signal_create"]);
        assert_eq!(
            json!([
                packets - 2000,
                calls["hsa_signal_store_screlease"],
                calls["hsa_signal_destroy"]
            ]),
            json!([signals, packets, signals]),
            "{calls:#}"
        );
        for once in [
            "hsa_queue_create",
            "hsa_executable_freeze",
            "hsa_queue_destroy",
            "hsa_shut_down",
        ] {
            assert_eq!(calls[once], 1, "{once}");
        }
        // Whatever the program calls, it imports.
        let imports = output_of("nm", &["-D".as_ref(), &plain_hsa::program().path]);
        let is_foreign = |name: &&String| !imports.contains(&format!(" {name}@"));
        assert_eq!(calls.as_object().unwrap().keys().find(is_foreign), None);
        let inner = "SELECT a.name, count(*) FROM regions a JOIN regions b ON b.stack_id = a.parent_stack_id
            WHERE a.category LIKE 'HSA%' AND b.category LIKE 'HSA%' AND b.name != 'hsa_executable_freeze' GROUP BY 1";
        assert_eq!(run.counts(inner), json!({ "hsa_agent_get_info": 2 }));
        assert_eq!(
            run.count("SELECT count(DISTINCT tid) FROM regions WHERE category LIKE 'HSA%'"),
            1
        );
    }
}

#[test]
fn each_half_of_the_api_is_traced_only_when_asked_for() {
    let categories = |options: &[&str]| {
        let sql = "SELECT DISTINCT category, 1 FROM regions WHERE category LIKE 'HSA%'";
        manners::job("").profile_with(options).counts(sql)
    };
    assert_eq!(categories(&[]), json!({}));
    assert_eq!(categories(&["-r"]), json!({}));
    assert_eq!(
        categories(&["--hsa-core-trace"]),
        json!({ "HSA_CORE_API": 1 })
    );
    assert_eq!(
        categories(&["--hsa-amd-trace"]),
        json!({ "HSA_AMD_EXT_API": 1 })
    );
}

#[test]
fn scratch_memory_is_traced_where_the_runtime_reports_it() {
    let program = Program::offload("gpu-tests/programs/node.cpp", &["-g"]);
    for node in Node::each_runtime(2) {
        let run = node.job(&[program.name()]).profile_with(&[
            "--scratch-memory-trace",
            "-f",
            "rocpd",
            "csv",
        ]);
        let is_reported = node.rocr.version >= "6.1";
        assert_eq!(
            run.stderr.contains("reports it only from version 6.1"),
            !is_reported,
            "{}",
            run.stderr
        );
        let gpus = "SELECT count(DISTINCT agent_abs_index) FROM scratch_memory WHERE operation = 'ALLOC' AND size > 0";
        assert_eq!(run.count(gpus), if is_reported { 2 } else { 0 });
        assert_eq!(run.count("SELECT count(*) FROM kernels"), 0);
        if is_reported {
            let first = &csv_rows(&run.path("run_scratch_memory_trace.csv"))[0];
            assert!(
                first["Operation"] == "SCRATCH_MEMORY_ALLOC" && cell(first, "Allocation_Size") > 0,
                "{first:?}"
            );
        }
    }
}
