//! Names, roles and findings, whichever way the compiler lays out its map lists.

use crate::real_codes::findings;
use serde_json::{Value, json};
use testbed::*;

const MIB: u64 = 1 << 20;
const LACKS_LOOPS: &str = "flang 19 cannot compile `distribute parallel do` for a GPU";

fn profile(program: &Program, part: &str) -> Run {
    Node::simulated(1, Rocr::usual())
        .job(&[program.name(), part])
        .profile()
}

fn arrays() -> Option<Program> {
    llvm()
        .is_at_least(21, LACKS_LOOPS)
        .then(|| Program::offload("tests/programs/fortran/arrays.f90", &["-g"]))
}

/// For each variable, the bytes in one role that went to the GPU and that came back.
fn bytes_by_variable(run: &Run, role: &str) -> Value {
    let rows = run.rows(&format!(
        "SELECT coalesce(variable, 'no name') AS variable, total(size * (dst_agent_type = 'GPU')) AS sent,
            total(size * (src_agent_type = 'GPU')) AS returned
        FROM hsaprof_copies WHERE role = '{role}' GROUP BY 1"
    ));
    let bytes = |sum: &Value| sum.as_f64().unwrap() as u64;
    rows.iter()
        .map(|row| {
            (
                row["variable"].as_str().unwrap(),
                json!([bytes(&row["sent"]), bytes(&row["returned"])]),
            )
        })
        .collect()
}

fn variable<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["variables"]
        .as_array()
        .unwrap()
        .iter()
        .find(|variable| variable["name"] == name)
        .unwrap()
}

#[test]
fn an_allocatable_that_is_sent_at_each_step_is_a_finding_and_its_twin_has_none_from_llvm_21() {
    let Some(program) = arrays() else { return };
    let report = profile(&program, "naive")
        .says(&["`forcing` is copied to GPU 0 50 times (50.0 MiB)"])
        .report();
    // One edit mends both findings. Which of them saves more depends on the machine.
    let mut found = findings(&report);
    found.sort_by_key(Value::to_string);
    let expected = ["repeated-allocation", "repeated-transfer"]
        .map(|kind| json!([kind, program.line("step"), "forcing"]));
    assert_eq!(found, expected);
    assert_eq!(report["fixes"].as_array().unwrap().len(), 1);
    assert_eq!(
        crate::findings::of_kind(&report, "repeated-transfer")["count"],
        49
    );
    // The descriptor and its pointer go with it.
    let (copies, further_bytes) = match llvm().version {
        21 => (4, 64),
        22 => (4, 56),
        _ => (3, 96),
    };
    let sent = &variable(&report, "forcing")["to_device"];
    assert_eq!(
        [int(&sent["count"]), int(&sent["bytes"])],
        [50 * copies, 50 * (MIB + further_bytes)]
    );
    assert_eq!(
        findings(&profile(&program, "tuned").report()),
        [] as [Value; 0]
    );
}

#[test]
fn assumed_shape_arguments_cost_one_descriptor_each_at_each_call_from_llvm_21() {
    let Some(program) = arrays() else { return };
    let run = profile(&program, "assumed_shape")
        .says(&["descriptors of `left` and `right` are copied to the GPU 400 times"]);
    assert_eq!(
        findings(&run.report()),
        [json!(["descriptor-transfer", program.line("blend"), null])]
    );
    assert_eq!(
        bytes_by_variable(&run, "variable"),
        json!({ "first": [MIB, 0], "second": [MIB, 0] })
    );
}

#[test]
fn each_arrays_data_is_under_its_name_and_nothing_else_counts_as_data_from_llvm_21() {
    let Some(program) = arrays() else { return };
    for (part, expected) in [
        (
            "names",
            json!({ "implied": [3 * MIB, 3 * MIB], "input": [MIB, 0], "output": [0, 2 * MIB] }),
        ),
        (
            "components",
            json!({ "grid%area": [2 * MIB, 0], "grid%flux": [MIB, MIB] }),
        ),
        (
            "module",
            json!({ "pressure": [MIB, MIB], "weights": [2 * MIB, 2 * MIB] }),
        ),
        (
            "pointer",
            json!({ "plane": [4 * MIB, 0], "plane(:,2)": [0, MIB] }),
        ),
    ] {
        let run = profile(&program, part);
        assert_eq!(bytes_by_variable(&run, "variable"), expected, "{part}");
        let others = "FROM hsaprof_copies WHERE role IN ('descriptor', 'attachment')";
        assert!(
            run.count(&format!("SELECT count(*) {others}")) > 0,
            "{part}"
        );
        assert_eq!(
            run.count(&format!(
                "SELECT count(*) {others} AND (size > 72 OR variable IS NULL)"
            )),
            0,
            "{part}"
        );
    }
}

#[test]
fn without_debug_information_an_implicit_array_is_still_one_variable_and_its_construct_has_its_file_from_llvm_21()
 {
    if !llvm().is_at_least(21, LACKS_LOOPS) {
        return;
    }
    let program = Program::offload("tests/programs/fortran/arrays.f90", &[]);
    let run = profile(&program, "names");
    let unnamed = format!("unnamed#1 from arrays.f90:{}", program.line("names"));
    assert_eq!(
        bytes_by_variable(&run, "variable")[&unnamed],
        json!([3 * MIB, 3 * MIB])
    );
    assert!(bytes_by_variable(&run, "descriptor")[&unnamed].is_array());
    assert_eq!(
        site_at(&run.report(), program.line("names"))["file"],
        json!(program.source)
    );
}

#[test]
fn a_deferred_fortran_region_has_its_file_from_llvm_21() {
    let Some(program) = arrays() else { return };
    let report = profile(&program, "nowait").report();
    let site = site_at(&report, program.line("nowait"));
    assert_eq!(
        json!([site["file"], site["kernels"]["count"]]),
        json!([program.source, 10])
    );
    assert!(
        !report["notes"].to_string().contains("-g"),
        "{}",
        report["notes"]
    );
}

#[test]
fn an_array_whose_device_address_is_taken_is_not_called_unused_from_llvm_21() {
    let Some(program) = arrays() else { return };
    assert_eq!(
        findings(&profile(&program, "address_taken").report()),
        [] as [Value; 0]
    );
}

#[test]
fn a_fortran_reduction_is_no_fault_from_llvm_21() {
    if !llvm().is_at_least(21, LACKS_LOOPS) {
        return;
    }
    // Flang 22 crashes on a reduction under `-g`.
    let program = Program::offload("tests/programs/fortran/reduction.f90", &[]);
    let run = profile(&program, "");
    assert_eq!(
        bytes_by_variable(&run, "variable"),
        json!({ "total": [1600, 1600], "values": [MIB, 0] })
    );
    assert_eq!(
        site_at(&run.report(), program.line("sum"))["kernels"]["count"],
        200
    );
    assert_eq!(findings(&run.report()), [] as [Value; 0]);
}

#[test]
fn do_concurrent_has_its_line_and_its_array_from_llvm_22() {
    if !llvm().is_at_least(22, "flang offloads `do concurrent` from version 22") {
        return;
    }
    let program = Program::offload(
        "tests/programs/fortran/concurrent.f90",
        &["-g", "-fdo-concurrent-to-openmp=device"],
    );
    let run = profile(&program, "");
    assert_eq!(
        bytes_by_variable(&run, "variable"),
        json!({ "doubled": [MIB, MIB] })
    );
    assert_eq!(
        site_at(&run.report(), program.line("loop"))["file"],
        json!(program.source)
    );
}

#[test]
fn pointers_in_structures_are_attachments() {
    let program = Program::offload("tests/programs/structures.c", &["-g"]);
    let run = profile(&program, "lines");
    assert_eq!(
        bytes_by_variable(&run, "attachment"),
        json!({ "lines": [300 * 8, 0] })
    );
    assert_eq!(findings(&run.report()), [] as [Value; 0]);
}

#[test]
fn what_a_mapper_adds_is_under_its_own_structure() {
    let run = profile(
        &Program::offload("tests/programs/structures.c", &["-g"]),
        "mappers",
    );
    assert_eq!(
        bytes_by_variable(&run, "variable"),
        json!({ "tags": [MIB / 2 + 16, 0], "wave": [MIB + 16, MIB + 16] })
    );
    assert_eq!(
        bytes_by_variable(&run, "attachment"),
        json!({ "tags": [8, 0], "wave": [8, 0] })
    );
}

#[test]
fn an_array_reduction_is_no_fault() {
    let program = Program::offload("tests/programs/histogram.c", &["-g"]);
    assert_eq!(findings(&profile(&program, "").report()), [] as [Value; 0]);
}

#[test]
fn a_flag_that_is_not_known_gets_a_note_and_no_finding() {
    let program = Program::offload("tests/programs/future_compiler.c", &["-g"]);
    assert_eq!(
        findings(&profile(&program, "0").report()),
        [json!(["repeated-transfer", 7, "field"])]
    );
    let run = profile(&program, "0x100000").says(&["has the map flags 0x100000"]);
    assert_eq!(
        bytes_by_variable(&run, "unrecognized"),
        json!({ "field": [400 * MIB, 0] })
    );
    assert_eq!(findings(&run.report()), [] as [Value; 0]);
}
