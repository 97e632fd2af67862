//! What only AMD's compiler emits, from programs that make the same calls and hold the same symbols.

use crate::real_codes::findings;
use serde_json::{Value, json};
use std::{fs, process::Command};
use testbed::*;

const SOURCE: &str = "tests/programs/amd_compiler.c";

fn profile(program: &Program) -> Run {
    Node::simulated(1, Rocr::usual())
        .job(&[program.name()])
        .profile()
}

fn with_mode(mode: u32) -> Program {
    let report = profile(&Program::offload(SOURCE, &["-g"])).report();
    let symbol = format!(
        "-DMODE_SYMBOL={}_exec_mode",
        report["kernels"][0]["symbol"].as_str().unwrap()
    );
    Program::offload(SOURCE, &["-g", &symbol, &format!("-DMODE={mode}")])
}

#[test]
fn the_calls_around_a_reduction_are_the_runtimes_and_the_same_calls_by_hand_are_the_users() {
    let program = with_mode(8);
    let run = profile(&program);
    let report = run.report();
    let site = site_at(&report, program.line("sum"));
    assert_eq!(
        json!([site["construct"], site["calls"], site["kernels"]["count"]]),
        json!(["target", 300, 300])
    );
    assert_eq!(
        run.counts(
            "SELECT role, count(*) FROM hsaprof_copies WHERE size = 4 AND line > 0 GROUP BY 1"
        ),
        json!({ "runtime": 300 })
    );
    assert_eq!(findings(&report), [] as [Value; 0]);

    let by_hand = profile(&Program::offload(SOURCE, &["-g", "-DBY_HAND"]));
    assert_eq!(
        by_hand.counts(
            "SELECT role, count(*) FROM hsaprof_copies WHERE size = 4 AND line > 0 GROUP BY 1"
        ),
        json!({ "variable": 300 })
    );
}

#[test]
fn each_execution_mode_is_named_and_one_that_is_not_known_gets_a_note() {
    for (number, name) in [
        (6, json!("no-loop")),
        (7, json!("big-jump-loop")),
        (8, json!("team-reduction")),
        (9, json!(null)),
    ] {
        let report = profile(&with_mode(number)).report();
        assert_eq!(report["kernels"][0]["resources"]["mode"], name);
        assert_eq!(
            report["notes"].to_string().contains("execution mode 9"),
            name.is_null()
        );
        assert_eq!(findings(&report), [] as [Value; 0]);
    }
}

/// What `hsaprof doctor` says of the device code of an executable that has only these further sections.
fn device_code_of(sections: &[(&str, &[u8])]) -> String {
    let job =
        Node::simulated(1, Rocr::usual()).job(&[hsaprof().to_str().unwrap(), "doctor", "./app"]);
    let mut objcopy = Command::new("objcopy");
    for (name, bytes) in sections {
        fs::write(job.folder().join(name), bytes).unwrap();
        objcopy.arg(format!("--add-section={name}={name}"));
    }
    objcopy.args(["/bin/true", "app"]).current_dir(job.folder());
    Run::of(objcopy).succeeded();
    let printed = job.attempt(None).stdout;
    printed
        .lines()
        .find(|line| line.contains("device code"))
        .unwrap()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

/// In the version of the format that this LLVM writes.
fn compressed_bundle() -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let mut bundler = Command::new(llvm().tool("clang-offload-bundler"));
    bundler.args(["-type=o", "-compress", "-output=bundle", "-input=/dev/null"]);
    bundler.arg("-targets=host-x86_64-unknown-linux-gnu-,hipv4-amdgcn-amd-amdhsa--gfx90a");
    bundler
        .arg(format!("-input={}", crate::plain_hsa::kernels().name()))
        .current_dir(folder.path());
    Run::of(bundler).succeeded();
    fs::read(folder.path().join("bundle")).unwrap()
}

#[test]
fn device_code_is_found_in_a_compressed_bundle_and_is_not_denied_where_it_cannot_be_read() {
    let bundle = compressed_bundle();
    assert!(bundle.starts_with(b"CCOB"));
    assert_eq!(
        device_code_of(&[(".hip_fatbin", &bundle)]),
        "ok device code for gfx90a"
    );
    let cut: &[(&str, &[u8])] = &[(".hip_fatbin", &bundle[..bundle.len() / 2])];
    let kpack: &[(&str, &[u8])] = &[(".hip_fatbin", &[0; 64]), (".rocm_kpack_ref", b"elsewhere")];
    for sections in [cut, kpack] {
        assert!(device_code_of(sections).starts_with("warning device code some cannot be read"));
    }
    assert!(device_code_of(&[]).starts_with("PROBLEM device code none for an AMD GPU"));
}
