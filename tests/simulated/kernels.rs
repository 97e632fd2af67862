//! `hsaprof kernels`, and the flaws of machine code in a run.

use serde_json::{Value, json};
use std::{fs, path::Path, process::Command};
use testbed::*;

const SOURCE: &str = "tests/programs/machine_code.cpp";
/// Under `-g`, clang 19 loses a team's bound, and crashes on a team's array of variable size.
const LINES: [&str; 1] = ["-gline-tables-only"];
const FAULTS: [(&str, &str); 8] = [
    ("slow-atomic", "atomic"),
    ("spill-in-loop", "spill"),
    ("device-heap", "heap"),
    ("globalised-variable", "globalised"),
    ("uninlined-call", "call"),
    ("indirect-call", "indirect"),
    ("double-precision", "double"),
    ("host-call", "printf"),
];

/// Unlike [`Program::offload_to`], this leaves clang 21 its device's lines.
fn built_for(arch: &str, source: &str, flags: &[&str]) -> Program {
    let arch_flag = format!("--offload-arch={arch}");
    let offload_flags = llvm().offload_flags();
    let mut all_flags = [&["-O2", &arch_flag], flags].concat();
    all_flags.extend(offload_flags.iter().map(String::as_str));
    Program::build(&llvm().clangxx(), source, &all_flags)
}

fn faulty() -> Program {
    built_for("gfx90a", SOURCE, &LINES)
}

fn mended() -> Program {
    built_for(
        "gfx90a",
        SOURCE,
        &[&LINES[..], &["-DMENDED", "-munsafe-fp-atomics"]].concat(),
    )
}

fn with_tool(folder: &Path, disassembler: &str, words: &[&str]) -> Run {
    let mut command = Command::new(hsaprof());
    command
        .args(words)
        .current_dir(folder)
        .env("HSAPROF_OBJDUMP", disassembler);
    Run::of(command)
}

fn kernels_in(folder: &Path, words: &[&str]) -> Run {
    with_tool(
        folder,
        &llvm().tool("llvm-objdump"),
        &[&["kernels"], words].concat(),
    )
}

fn kernels(words: &[&str]) -> Run {
    kernels_in(&repository(""), words)
}

fn report_of(words: &[&str]) -> Value {
    kernels(&[words, &["--format", "json"]].concat())
        .succeeded()
        .json()
}

fn found(report: &Value) -> Vec<Value> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .map(|finding| json!([finding["kind"], finding["line"]]))
        .collect()
}

fn planted(program: &Program, faults: &[(&str, &str)]) -> Vec<Value> {
    faults
        .iter()
        .map(|(kind, site)| json!([kind, program.line(site)]))
        .collect()
}

fn kernel<'a>(report: &'a Value, function: &str) -> &'a Value {
    let mut kernels = report["kernels"].as_array().unwrap().iter();
    kernels
        .find(|kernel| kernel["function"] == function)
        .unwrap()
}

#[test]
fn each_planted_fault_is_found_at_its_line_and_its_remedy_mends_it() {
    let program = faulty();
    let report = report_of(&[program.name()]);
    assert_eq!(found(&report), planted(&program, &FAULTS));
    let remedy = if llvm().version < 20 {
        "__builtin_amdgcn_global_atomic_fadd_f32"
    } else {
        "with `-munsafe-fp-atomics`"
    };
    let atomic = &report["findings"][0];
    assert!(
        atomic["message"].as_str().unwrap().contains(remedy),
        "{atomic}"
    );
    assert!(
        atomic["condition"]
            .as_str()
            .unwrap()
            .contains("coarse-grained"),
        "{atomic}"
    );

    let report = report_of(&[mended().name()]);
    assert_eq!(
        json!([report["findings"], report["notes"]]),
        json!([[], []])
    );
    assert_eq!(report["kernels"].as_array().unwrap().len(), 8);
}

#[test]
fn gfx942_has_the_same_faults_but_adds_with_its_instruction() {
    let program = built_for("gfx942", SOURCE, &LINES);
    assert_eq!(
        found(&report_of(&[program.name()])),
        planted(&program, &FAULTS[1..])
    );
}

#[test]
fn fortrans_faults_are_found_and_mended_from_llvm_22() {
    let source = "tests/programs/machine_code.F90";
    let program = Program::offload(source, &["-g"]);
    let faults = [FAULTS[0], FAULTS[2], FAULTS[4], FAULTS[6]];
    assert_eq!(
        found(&report_of(&[program.name()])),
        planted(&program, &faults)
    );
    assert_eq!(
        report_of(&[Program::offload(source, &["-g", "-DMENDED"]).name()])["findings"],
        json!([])
    );
}

#[test]
fn a_bundle_of_hip_has_each_architecture_with_system_rocr() {
    let flags = [
        "-O2",
        "-g",
        "--genco",
        "--offload-arch=gfx908",
        "--offload-arch=gfx90a",
    ];
    let program = Program::build("hipcc", "tests/programs/machine_code.hip", &flags);
    let report = report_of(&[program.name()]);
    assert_eq!(found(&report), planted(&program, &[FAULTS[0], FAULTS[7]]));
    let copies = report["kernels"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|kernel| kernel["name"] == "copy(float*, float const*)");
    assert_eq!(
        Vec::from_iter(copies.map(|kernel| &kernel["arch"])),
        ["gfx908", "gfx90a"]
    );

    let flags = ["-O2", "-g", "--offload-arch=gfx90a", "-munsafe-fp-atomics"];
    let program = Program::build("hipcc", "tests/programs/machine_code.hip", &flags);
    assert_eq!(
        found(&report_of(&[program.name()])),
        planted(&program, &[FAULTS[7]])
    );
}

#[test]
fn clean_programs_get_no_finding() {
    for source in [
        "examples/jacobi_tuned.c",
        "gpu-tests/programs/node.cpp",
        "tests/programs/shapes.cpp",
    ] {
        let report = report_of(&[Program::offload(source, &["-g"]).name()]);
        assert_eq!(report["findings"], json!([]), "{source}");
    }
}

#[test]
fn loops_and_inlined_lines_have_their_instructions() {
    let program = faulty();
    let report = report_of(&[program.name()]);
    let histogram = kernel(&report, "histogram");
    assert_eq!(
        json!([histogram["file"], histogram["line"]]),
        json!([repository(SOURCE), program.line("histogram")])
    );
    // The loop that repeats a compare-and-swap lies within the program's.
    let loops = histogram["loops"].as_array().unwrap().iter();
    let innermost = loops.max_by_key(|found| int(&found["depth"])).unwrap();
    assert!(
        innermost["line"] == program.line("atomic") && int(&innermost["depth"]) > 1,
        "{histogram}"
    );
    let lines = histogram["lines"].as_array().unwrap();
    assert!(
        lines
            .iter()
            .any(|line| line["line"] == program.line("atomic")),
        "{histogram}"
    );
}

#[test]
fn what_cannot_be_read_is_said_and_passes_no_gate() {
    let program = faulty();
    let without_tool = |words: &[&str]| {
        with_tool(
            &repository(""),
            "/nowhere/objdump",
            &[&["kernels", program.name()], words].concat(),
        )
    };
    let report = without_tool(&["--format", "json"]).succeeded().json();
    assert!(int(&kernel(&report, "series")["resources"]["vgpr_spills"]) > 0);
    assert_eq!(
        json!([kernel(&report, "series")["loops"], report["findings"]]),
        json!([null, []])
    );
    without_tool(&["--fail-on", "any"]).refused(&["no llvm-objdump was found"]);

    let bare = built_for("gfx90a", SOURCE, &[]);
    let report = report_of(&[bare.name()]);
    assert_eq!(
        found(&report)[0],
        json!(["slow-atomic", bare.line("histogram")])
    );
    kernels(&[bare.name(), "--fail-on", "device-heap"]).refused(&["no line tables"]);
    kernels(&[bare.name(), "--fail-on", "round-trip"]).refused(&["needs a run"]);
    kernels(&[bare.name(), "--fail-on", "new-spill"]).refused(&["needs two programs"]);
}

#[test]
fn a_spoiled_file_is_refused_with_its_cause_with_llvm_19() {
    let folder = tempfile::tempdir().unwrap();
    let bytes = fs::read(&faulty().path).unwrap();
    let attempt = |content: &[u8]| {
        fs::write(folder.path().join("app"), content).unwrap();
        kernels_in(folder.path(), &["app"])
    };
    let image = 1 + bytes[1..]
        .windows(4)
        .position(|word| word == b"\x7fELF")
        .unwrap();
    let overwritten = |start: usize, length: usize, byte: u8| {
        let mut spoiled = bytes.clone();
        spoiled[start..start + length].fill(byte);
        spoiled
    };
    attempt(&bytes[..bytes.len() / 2]).refused(&["app", "cut off or damaged"]);
    attempt(b"#!/bin/sh\n").refused(&["no executable, library"]);
    attempt(b"").refused(&["no executable, library"]);
    attempt(&fs::read("/bin/true").unwrap()).refused(&["no kernel", "--offload-arch"]);
    attempt(&overwritten(image + 32, 32, 0xff)).refused(&["damaged"]);
    // A code object may be a file of its own.
    assert!(
        attempt(&bytes[image..])
            .succeeded()
            .stdout
            .contains("8 kernels in app")
    );
    for step in 1..40 {
        let run = attempt(&overwritten(image + step * 1511, 48, (step * 37) as u8));
        assert!(
            matches!(run.status.code(), Some(0 | 2)),
            "{step}: {}",
            run.stderr
        );
    }
}

#[test]
fn a_build_that_lost_occupancy_or_began_to_spill_can_fail() {
    let good = mended();
    let bad = faulty();
    let report = report_of(&[good.name(), bad.name()]);
    let series = kernel(&report, "series");
    assert!(
        found(&report).contains(&json!(["new-spill", series["line"]])),
        "{report:#}"
    );
    let mut changes = report["changes"].as_array().unwrap().iter();
    let change = changes
        .find(|change| change["function"] == "series")
        .unwrap();
    let spills =
        json!({ "name": "vgpr_spills", "base": 0, "new": series["resources"]["vgpr_spills"] });
    assert!(
        change["resources"].as_array().unwrap().contains(&spills),
        "{change}"
    );

    let status = |old: &Program, new: &Program, kind| {
        kernels(&[old.name(), new.name(), "--fail-on", kind])
            .status
            .code()
    };
    assert_eq!(status(&good, &bad, "new-spill"), Some(1));
    // The mended kernel keeps its values in more registers.
    assert_eq!(status(&bad, &good, "occupancy-loss"), Some(1));
    assert_eq!(status(&bad, &good, "new-spill"), Some(0));
    assert_eq!(status(&bad, &bad, "new-spill,occupancy-loss"), Some(0));
}

#[test]
fn findings_are_accepted_by_file_and_by_comment_with_llvm_19() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("app.cpp");
    let comment = "  // hsaprof: accept slow-atomic\n#pragma omp atomic";
    let text = fs::read_to_string(repository(SOURCE)).unwrap();
    fs::write(&source, text.replace("#pragma omp atomic", comment)).unwrap();
    let program = built_for("gfx90a", source.to_str().unwrap(), &LINES);
    let run = |words: &[&str]| kernels_in(folder.path(), &[&[program.name()], words].concat());
    assert_eq!(run(&["--fail-on", "slow-atomic"]).succeeded().stderr, "");
    assert_eq!(
        run(&["--fail-on", "any"])
            .says(&["1 device-heap finding"])
            .status
            .code(),
        Some(1)
    );
    run(&["--format", "accepted", "-o", "known.toml"]).succeeded();
    assert_eq!(
        run(&["--accept", "known.toml", "--fail-on", "any"])
            .succeeded()
            .stderr,
        ""
    );
    run(&["-o", "app.cpp"]).refused(&["is an input"]);

    let sarif = run(&["--format", "sarif"]).succeeded().json();
    let heap = &sarif["runs"][0]["results"][2];
    let line = &heap["locations"][0]["physicalLocation"]["region"]["startLine"];
    assert_eq!(
        json!([heap["ruleId"], line]),
        json!(["device-heap", program.line("heap")])
    );
}

#[test]
fn a_run_has_the_flaws_of_its_costly_kernels_and_the_same_resources() {
    let program = faulty();
    let profile = |has_xnack: &str| {
        let job = Node::simulated(1, Rocr::usual()).job(&[program.name()]);
        job.env("KFDSIM_KERNEL_NS", "1000000")
            .env("KFDSIM_EXACT_TIMES", "1")
            .env("HSA_XNACK", has_xnack)
            .env("KFDSIM_APU", has_xnack)
            .env("OMPX_APU_MAPS", has_xnack)
            .env("HSAPROF_OBJDUMP", &llvm().tool("llvm-objdump"))
            .profile_with(&["--min-share", "0"])
    };
    let run = profile("0").says(&["Waves/SIMD", "[slow-atomic]", "spill-in-loop"]);
    // The flaws are in the database, and not only in its summary.
    let database = rusqlite::Connection::open(run.path("run_results.db")).unwrap();
    database.execute("DELETE FROM hsaprof_summary", []).unwrap();
    let report = run
        .hsaprof(&["report", ".", "--format", "json", "--min-share", "0"])
        .succeeded()
        .json();
    let is_flaw = |finding: &Value| FAULTS.iter().any(|(kind, _)| finding[0] == *kind);
    // `smooth` runs once, which is too short to matter.
    assert_eq!(
        Vec::from_iter(found(&report).into_iter().filter(is_flaw)),
        planted(&program, &[FAULTS[1], FAULTS[0]])
    );
    let mut fixes = report["fixes"].as_array().unwrap().iter();
    let of_spills = fixes
        .find(|fix| fix["line"] == program.line("spill"))
        .unwrap();
    assert_eq!(
        of_spills["kinds"].as_array().unwrap().len(),
        2,
        "{of_spills}"
    );

    let unrun = report_of(&[program.name()]);
    for ran in report["kernels"].as_array().unwrap() {
        let mut built = unrun["kernels"].as_array().unwrap().iter();
        let built = built
            .find(|built| built["symbol"] == ran["symbol"])
            .unwrap();
        for key in [
            "vgprs",
            "accum_vgprs",
            "sgprs",
            "lds_bytes",
            "scratch_bytes",
            "mode",
            "occupancy",
        ] {
            assert_eq!(
                built["resources"][key], ran["resources"][key],
                "{key} of {}",
                ran["name"]
            );
        }
    }

    let shared = profile("1").says(&["zero-copy", "[slow-atomic]"]);
    assert!(
        !shared.stderr.contains("unsafe-fp") && !shared.stderr.contains("__builtin"),
        "{}",
        shared.stderr
    );
}

#[test]
fn pc_samples_get_their_lines_from_the_program_and_stand_beside_the_source_with_llvm_19() {
    let program = faulty();
    let folder = tempfile::tempdir().unwrap();
    let bytes = fs::read(&program.path).unwrap();
    let image = 1 + bytes[1..]
        .windows(4)
        .position(|word| word == b"\x7fELF")
        .unwrap();
    fs::write(folder.path().join("code"), &bytes[image..]).unwrap();
    let listing = output_of(
        llvm().tool("llvm-objdump"),
        &["-d".as_ref(), &folder.path().join("code")],
    );
    let row = |start: &str| {
        let line = listing
            .lines()
            .find(|line| line.trim_start().starts_with(start))
            .unwrap();
        format!(
            "1,255,1,\"{}\",\"\",1\n",
            line.split("//").next().unwrap().trim()
        )
    };
    let head =
        "Sample_Timestamp,Exec_Mask,Dispatch_Id,Instruction,Instruction_Comment,Correlation_Id\n";
    let samples = head.to_owned() + &row("flat_atomic_cmpswap").repeat(3) + &row("s_endpgm");
    fs::write(folder.path().join("7_pc_sampling_host_trap.csv"), samples).unwrap();
    let report = |words: &[&str]| {
        hsaprof_in(
            folder.path(),
            &[&["report", ".", "--program"], words].concat(),
        )
    };

    let placed = report(&[program.name(), "--format", "json"])
        .succeeded()
        .json();
    let [atomic, end] = [0, 1].map(|index| &placed["pc_samples"][index]);
    assert_eq!(
        atomic["kernel"],
        kernel(&report_of(&[program.name()]), "histogram")["symbol"]
    );
    assert_eq!(
        json!([atomic["lines"][0]["line"], atomic["samples"]]),
        json!([program.line("atomic"), 3])
    );
    // Every kernel ends with the same instruction.
    assert_eq!(
        json!([end["kernel"], end["lines"][0]["line"]]),
        json!([null, null])
    );
    report(&[mended().name()]).refused(&["not the program that was sampled"]);

    report(&[program.name(), "--format", "html", "-o", "page.html"]).succeeded();
    crate::page::browse("waves", &folder.path().join("page.html"), "*total += value");
}
