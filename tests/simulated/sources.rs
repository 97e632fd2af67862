//! Lines and names, with each of the means of getting them taken away in turn.

use serde_json::{Value, json};
use testbed::*;

fn node() -> Node {
    Node::simulated(1, Rocr::usual())
}

fn shapes(flags: &[&str]) -> Program {
    Program::offload("tests/programs/shapes.cpp", flags)
}

/// The chosen keys of every site, in order.
fn sites(report: &Value, keys: &[&str]) -> Vec<Value> {
    let mut sites: Vec<Value> = report["sites"]
        .as_array()
        .unwrap()
        .iter()
        .map(|site| keys.iter().map(|key| site[key].clone()).collect())
        .collect();
    sites.sort_by_key(Value::to_string);
    sites
}

fn expected_sites(program: &Program) -> Vec<Value> {
    vec![
        json!(["attach", "target enter data", 1, program.line("enter")]),
        json!(["detach", "target exit data", 1, program.line("exit")]),
        json!(["main", "target data", 1, program.line("region")]),
        json!(["main", "target", 1, program.line("reduction")]),
        json!(["math::scale<double>", "target", 1, program.line("template")]),
        json!(["math::scale<float>", "target", 2, program.line("template")]),
    ]
}

const KEYS: [&str; 4] = ["function", "construct", "calls", "line"];

#[test]
fn each_shape_of_construct_is_one_site() {
    for inlining in ["-fno-inline-functions", "-finline-functions"] {
        let program = shapes(&["-g", inlining]);
        let run = node()
            .job(&[program.name()])
            .profile()
            .says(&["shapes.cpp:9 target teams in math::scale<float>"]);
        let report = run.report();
        assert_eq!(sites(&report, &KEYS), expected_sites(&program));
        assert!(
            sites(&report, &["file"])
                .iter()
                .all(|file| *file == json!([program.source]))
        );
        assert_eq!(report["notes"], json!([]));

        // The region's host time is that of its two ends, without the body between them.
        let ends = run.rows(&format!(
            "SELECT duration FROM hsaprof_regions WHERE name = 'omp_target_emi' AND line = {}",
            program.line("region")
        ));
        assert_eq!(
            (
                ends.len(),
                ends.iter().map(|end| int(&end["duration"])).sum()
            ),
            (2, int(&site_at(&report, program.line("region"))["host_ns"]))
        );

        let roles = |site| {
            let sql = format!(
                "SELECT variable, role, size FROM hsaprof_copies WHERE line = {} ORDER BY id",
                program.line(site)
            );
            run.rows(&sql)
                .iter()
                .map(|row| json!([row["variable"], row["role"], row["size"]]))
                .collect::<Value>()
        };
        assert_eq!(
            roles("enter"),
            json!([
                ["mesh", "variable", 16],
                ["mesh.nodes[0:50]", "variable", 400],
                ["mesh", "attachment", 8]
            ])
        );
        let launch_environment_bytes = if llvm().version < 23 { 16 } else { 32 };
        assert_eq!(
            roles("reduction"),
            json!([
                ["sum", "variable", 8],
                [null, "runtime", launch_environment_bytes],
                ["sum", "variable", 8]
            ])
        );
    }
}

#[test]
fn start_up_is_kept_out_of_the_first_construct_with_or_without_ompt() {
    let program = shapes(&["-g"]);
    for tool in ["enabled", "disabled"] {
        let run = node()
            .job(&[program.name()])
            .env("OMP_TOOL", tool)
            .profile()
            .says(&["(start-up)"]);
        let report = run.report();
        assert_eq!(sites(&report, &KEYS), expected_sites(&program));
        assert_eq!(
            site_at(&report, program.line("region"))["to_device"]["bytes"],
            800
        );
        assert!(int(&report["startup"]["to_device"]["count"]) > 0);
        assert_eq!(
            run.rows("SELECT name FROM hsaprof_kernels WHERE construct = 'start-up'"),
            [json!({ "name": "amdgcn.device.init" })]
        );
        let first_construct = run
            .count("SELECT min(start) FROM regions WHERE name IN ('omp_target_emi', 'omp_target')");
        assert!(
            run.count("SELECT max(end) FROM regions WHERE name = 'image load'") <= first_construct
        );
        assert_eq!(
            run.stderr.contains("OMP_TOOL disables it"),
            tool == "disabled"
        );
    }
}

#[test]
fn without_debug_information_the_symbols_tell_what_they_can() {
    let program = shapes(&[]);
    let report = node()
        .job(&[program.name()])
        .profile()
        .says(&[
            "Build with -g",
            "math::scale<float>:9 target teams",
            "attach+0x",
        ])
        .report();
    let without_data_lines = |mut site: Value| {
        if site[1] != "target" {
            site[3] = Value::Null;
        }
        site
    };
    assert_eq!(
        sites(&report, &KEYS),
        expected_sites(&program)
            .into_iter()
            .map(without_data_lines)
            .collect::<Vec<_>>()
    );
}

#[test]
fn a_stripped_program_still_has_its_kernels_lines() {
    let program = shapes(&["-s"]);
    let report = node()
        .job(&[program.name()])
        .profile()
        .says(&["shapes+0x"])
        .report();
    assert_eq!(
        site_at(&report, program.line("reduction"))["function"],
        "main"
    );
}

#[test]
fn without_the_preload_lines_come_from_ompt_and_symbols() {
    let program = shapes(&["-g"]);
    let report = node()
        .job(&[program.name()])
        .profile_with(&["--no-preload"])
        .report();
    let is_kernel = |site: &Value| site[1] == "target";
    let found: Vec<_> = sites(&report, &KEYS)
        .into_iter()
        .filter(is_kernel)
        .collect();
    assert_eq!(
        found,
        expected_sites(&program)
            .into_iter()
            .filter(is_kernel)
            .collect::<Vec<_>>()
    );
    let exit = site_at(&report, program.line("exit"));
    assert_eq!(
        json!([exit["file"], exit["from_device"]["bytes"]]),
        json!([program.source, 400])
    );
}

#[test]
fn a_region_that_falls_back_to_the_host_is_told() {
    let program = shapes(&["-g"]);
    let run = node()
        .job(&[program.name()])
        .env("ROCR_VISIBLE_DEVICES", "")
        .profile();
    let report = run
        .says(&["4 target regions ran on the host", "no kernel and no copy"])
        .report();
    assert_eq!(sites(&report, &KEYS), expected_sites(&program));
}

#[test]
fn an_older_compilers_entry_point_counts_once_with_llvm_19() {
    if llvm().version > 19 {
        return skipped(
            "an older compiler's entry point",
            "its program reads the table of entries that LLVM 19 makes",
        );
    }
    let program = Program::offload("tests/programs/older_compiler.c", &[]);
    let report = node().job(&[program.name()]).profile().report();
    assert_eq!(
        sites(&report, &["file", "line", "calls", "teams"]),
        [json!(["legacy.c", 77, 1, true])]
    );
    let site = &report["sites"][0];
    assert_eq!(
        json!([
            site["kernels"]["count"],
            site["variables"][0]["name"],
            site["to_device"]["bytes"]
        ]),
        json!([1, "cells", 40])
    );
}

#[test]
fn a_library_that_is_opened_privately_has_its_lines() {
    let library = Program::offload("tests/programs/manners.c", &["-g", "-shared", "-fPIC"]);
    let opener = Program::with_clang("tests/programs/open_library.c", &[]);
    let report = node()
        .job(&[opener.name(), library.name()])
        .profile()
        .report();
    assert_eq!(
        sites(&report, &["file", "line", "calls"]),
        [json!([library.source, library.line("kernel"), 3])]
    );
    assert_eq!(report["sites"][0]["kernels"]["count"], 3);
}

#[test]
fn the_programs_own_ompt_tool_keeps_its_place() {
    let tool = Program::with_clang("tests/programs/own_tool.c", &["-shared", "-fPIC"]);
    let manners =
        |flags: &[&str]| Program::offload("tests/programs/manners.c", &[&["-g"], flags].concat());
    let plain = manners(&[]);
    let linked = manners(&["-Wl,--no-as-needed", tool.name()]);
    let built_in = manners(&["own_tool.c"]);
    for job in [
        node()
            .job(&[plain.name()])
            .env("OMP_TOOL_LIBRARIES", tool.name()),
        node().job(&[linked.name()]),
        node().job(&[built_in.name()]),
    ] {
        let run = job.profile().says(&["OMPT tool of its own"]);
        assert_eq!(run.stdout.matches("own tool saw a kernel").count(), 2);
        assert_eq!(
            site_at(&run.report(), plain.line("kernel"))["kernels"]["count"],
            2
        );
    }
    // A listed tool that does not load leaves the place to the agent.
    let run = node()
        .job(&[plain.name()])
        .env("OMP_TOOL_LIBRARIES", "/no/such/tool.so")
        .profile();
    assert_eq!(
        run.count("SELECT count(*) FROM regions WHERE name = 'omp_target_submit_emi'"),
        2
    );
}
