//! Zero-copy and unified shared memory, as on an MI300A.

use crate::real_codes::findings;
use serde_json::{Value, json};
use testbed::*;

fn program(flags: &[&str]) -> Program {
    Program::offload("tests/programs/zero_copy.c", &[&["-g"], flags].concat())
}

/// Its kernel takes 1 ms, and 20 faults of 2 ms on new pages.
fn job(program: &Program, how: &str) -> Job {
    let job = Node::simulated(1, Rocr::usual())
        .job(&[program.name(), how])
        .env("HSA_XNACK", "1")
        .env("KFDSIM_KERNEL_NS", "1000000");
    job.env(
        "KFDSIM_TOUCHES",
        &format!("{}+{}", llvm().argument(1), 40 << 20),
    )
    .env("KFDSIM_PAGE_FAULT_NS", "2000000")
}

fn zero_copy(how: &str) -> Job {
    job(&program(&[]), how).env("OMPX_APU_MAPS", "1")
}

#[test]
fn the_mode_is_told_and_agrees_with_what_was_copied() {
    let plain = Node::simulated(1, Rocr::oldest()).job(&[program(&[]).name(), "keep"]);
    for (job, mode, head) in [
        (plain, "copy", "Memory: copied, XNACK off"),
        (
            job(&program(&[]), "keep").env("KFDSIM_TOUCHES", ""),
            "copy",
            "Memory: copied, XNACK on",
        ),
        (
            zero_copy("keep"),
            "zero-copy",
            "Memory: zero-copy, XNACK on",
        ),
        (
            job(&program(&["-DUNIFIED"]), "keep"),
            "unified",
            "Memory: unified shared memory, XNACK on",
        ),
    ] {
        let report = job.profile().says(&[head]).report();
        assert_eq!(
            (
                &report["processes"][0]["memory_mode"],
                report["sites"][0]["to_device"]["count"] == 20
            ),
            (&json!(mode), mode == "copy")
        );
    }
}

#[test]
fn memory_that_is_new_at_each_step_is_a_finding_and_its_twin_has_none() {
    let program = program(&[]);
    let expected = [json!(["first-touch", program.line("kernel"), "work[0:N]"])];
    let new = zero_copy("new")
        .profile()
        .says(&[&format!("zero_copy.c:{}", program.line("allocate"))])
        .report();
    assert_eq!(
        (findings(&new), &new["findings"][0]["saving_ns"]),
        (expected.to_vec(), &Value::Null)
    );
    let mixed = zero_copy("mixed").profile().report();
    assert_eq!(findings(&mixed), expected);
    assert!(int(&mixed["findings"][0]["saving_ns"]) > 9 * 20_000_000);

    let kept = zero_copy("keep")
        .profile()
        .says(&["First call", "rocprof-compute profile"])
        .report();
    let kernel = &kept["kernels"][0];
    assert!(findings(&kept).is_empty() && int(&kernel["first_ns"]) >= 41_000_000);
    assert_eq!(
        int(&kernel["steady_ns"]),
        (int(&kernel["ns"]) - int(&kernel["first_ns"])) / 19
    );
    assert_eq!(
        (kernel["ns_per_iteration"].as_f64().unwrap() * f64::from(40 << 17)) as u64 / 1000,
        int(&kernel["steady_ns"]) / 1000
    );
    let command = format!(
        "rocprof-compute profile -n roofline --roof-only -k main_l{} -- {} keep",
        program.line("kernel"),
        program.name()
    );
    assert_eq!(kept["roofline_command"], command);
}

#[test]
fn page_faults_are_tied_to_kernel_and_variable_and_agree_with_rocrs_own_log() {
    let run = zero_copy("new")
        .env("HSA_SVM_PROFILE", "svm.log")
        .profile_with(&["--page-migration-trace", "-f", "rocpd", "csv", "pftrace"])
        .says(&["Page faults"]);
    let report = run.report();
    let [row] = &report["paging"].as_array().unwrap()[..] else {
        panic!("{:#}", report["paging"])
    };
    assert_eq!(
        json!([
            row["line"],
            row["variable"],
            row["faults"]["count"],
            row["faults"]["ns"]
        ]),
        json!([program(&[]).line("kernel"), "work[0:N]", 400, 800_000_000])
    );
    assert_eq!(
        [
            int(&row["to_device"]["bytes"]),
            int(&report["findings"][0]["saving_ns"])
        ],
        [800 << 20, 19 * 40_000_000]
    );
    assert_eq!(
        std::fs::read_to_string(run.path("svm.log"))
            .unwrap()
            .matches("PAGE_FAULT_START")
            .count(),
        400
    );
    assert_eq!(
        csv_rows(&run.path("run_page_migration_trace.csv")).len(),
        800
    );
    assert!(
        json!(perfetto_packets(&run.path("run_results.pftrace")))
            .to_string()
            .contains("page_fault")
    );

    let without = Node::simulated(1, Rocr::usual()).job(&[program(&[]).name(), "keep"]);
    without
        .profile_with(&["--page-migration-trace"])
        .says(&["XNACK is off"]);
}

#[test]
fn an_apu_is_known_by_its_memory_properties_and_can_be_told_to_copy() {
    if Rocr::usual().version < "6.1" {
        return skipped("APUs", "ROCr tells of them from 6.1");
    }
    let mode = |arch: &str, settings: &[&str]| {
        let program = Program::offload_to("gfx942", "tests/programs/one_kernel.c", &[]);
        let job = Node::simulated(1, Rocr::usual())
            .with_arch(arch)
            .job(&[program.name()])
            .env("HSA_XNACK", "1");
        let job = settings.iter().fold(job, |job, name| job.env(name, "1"));
        job.profile().report()["processes"][0]["memory_mode"].clone()
    };
    assert_eq!(mode("gfx942", &["KFDSIM_APU"]), "zero-copy");
    assert_eq!(mode("gfx942", &["KFDSIM_APU", "OMPX_DGPU_MAPS"]), "copy");
    assert_eq!([mode("gfx942", &[]), mode("mi308x", &[])], ["copy"; 2]);
}
