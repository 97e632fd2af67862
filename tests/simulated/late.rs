//! `hsaprof attach` on a program that hsaprof did not start.

use crate::truth;
use serde_json::{Value, json};
use std::{collections::BTreeSet, fs, os::unix::fs::FileExt, path::PathBuf};
use testbed::*;

/// What the endless programs print.
pub const SUM: &str = "4096\n";
/// A kernel takes a millisecond, so that a window has hundreds.
const KERNEL_NS: &str = "1000000";

pub fn program() -> Program {
    Program::offload("gpu-tests/programs/endless.cpp", &["-g"])
}

pub fn job(node: &Node, program: &Program) -> Job {
    Unprepared::job(node, program, &["0"]).env("KFDSIM_KERNEL_NS", KERNEL_NS)
}

pub fn start() -> Unprepared {
    Unprepared::start(job(&Node::simulated(1, Rocr::usual()), &program()), 1)
}

fn window(target: &Unprepared, options: &[&str]) -> Value {
    let options = [&["--duration", "0.5", "--format", "json"], options].concat();
    target.attach(&options).succeeded().json()
}

/// What is in the folders of the hosts under `out`.
fn kept_files(run: &Run) -> Vec<PathBuf> {
    let entries = |folder: PathBuf| {
        fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    entries(run.path("out")).flat_map(entries).collect()
}

/// Records one window, stops the program, and leaves the trace where a run's would be.
fn one_window(job: Job, options: &[&str]) -> (Value, Run) {
    let target = Unprepared::start(job, 1);
    let report = window(&target, &[&["-d", "out"], options].concat());
    let run = target.stop(SUM);
    let kept = kept_files(&run);
    assert_eq!(kept.len(), 1, "{kept:?}");
    fs::rename(&kept[0], run.path("run_results.db")).unwrap();
    (report, run)
}

fn notes(report: &Value) -> String {
    report["notes"].to_string()
}

#[test]
fn a_window_has_every_kernel_of_the_ledger_at_its_line_on_each_runtime() {
    let program = program();
    for node in Node::each_runtime(1) {
        let (report, run) = one_window(job(&node, &program), &[]);
        for (row, entry) in truth::kernels_of_window(&run) {
            let site = if entry.size == 4 * entry.workgroup {
                "wide"
            } else {
                "narrow"
            };
            assert_eq!(row["line"], program.line(site), "{row}");
        }
        let copies = truth::copies(&run, "line IS NOT NULL", truth::EXACT);
        assert!(!copies.is_empty());
        for (row, _) in copies {
            assert_eq!(
                json!([row["line"], row["variable"], row["size"]]),
                json!([program.line("update"), "field[0:CELLS]", 32768])
            );
        }
        assert_eq!(report["sites"], run.report()["sites"]);
        assert!(notes(&report).contains("already running"));
        assert_eq!(report["devices"][0]["peak_bytes"], Value::Null);
    }
}

#[test]
fn a_fortran_program_has_its_lines_and_variables_from_llvm_22() {
    let program = Program::offload("tests/programs/attach/endless.f90", &["-g"]);
    let (_, run) = one_window(job(&Node::simulated(1, Rocr::usual()), &program), &[]);
    for (row, _) in truth::kernels_of_window(&run) {
        assert_eq!(row["line"], program.line("wide"));
    }
    let copies = truth::copies(&run, "size = 32768 AND line IS NOT NULL", truth::EXACT);
    assert!(!copies.is_empty());
    for (row, _) in copies {
        assert_eq!(
            json!([row["line"], row["variable"]]),
            json!([program.line("update"), "field"])
        );
    }
}

fn hip_job() -> Job {
    let flags = ["-g", "-O2", "--offload-arch=gfx90a"];
    let program = Program::build("hipcc", "tests/programs/attach/endless.hip", &flags);
    job(&Node::simulated(1, Rocr::system()), &program)
}

#[test]
fn hips_kernels_have_no_signals_and_are_timed_all_the_same_with_system_rocr() {
    let (report, run) = one_window(
        hip_job().env("KFDSIM_FETCH", "rung"),
        &["--kernel-trace", "--hip-trace"],
    );
    assert!(truth::kernels_of_window(&run).len() >= 8);
    assert!(
        report["host_events"]
            .to_string()
            .contains("hipLaunchKernel")
    );
}

#[test]
fn a_gpu_that_takes_packets_before_their_doorbell_loses_no_kernel() {
    let job = job(&Node::simulated(1, Rocr::usual()), &program());
    let (_, run) = one_window(job.env("KFDSIM_FETCH", "eager"), &[]);
    assert!(!truth::kernels_of_window(&run).is_empty());
}

#[test]
fn where_no_remap_can_be_forced_the_kernels_are_untimed_and_the_report_says_why_with_llvm_19() {
    let job = job(&Node::simulated(1, Rocr::usual()), &program());
    let (report, run) = one_window(job.env("KFDSIM_NO_REMAP", "1"), &[]);
    assert_eq!(run.count("SELECT count(*) FROM hsaprof_kernels"), 0);
    assert!(run.count("SELECT count(*) FROM hsaprof_untimed_kernel") > 0);
    assert!(notes(&report).contains("remap"), "{}", notes(&report));
}

#[test]
fn a_window_can_be_opened_again_and_each_keeps_its_trace() {
    let target = start();
    let reports = [(); 3].map(|()| window(&target, &["-d", "out"]));
    wait_until("the agent has left", || !target.has_agents_thread());
    let run = target.stop(SUM);
    assert_eq!(kept_files(&run).len(), 3);
    let launches =
        |report: &Value| int(&site_at(report, program().line("wide"))["kernels"]["count"]);
    assert!(reports.iter().all(|report| launches(report) > 0));
    let all = run
        .hsaprof(&["report", "out", "--format", "json"])
        .succeeded()
        .json();
    assert_eq!(launches(&all), reports.iter().map(launches).sum::<u64>());
}

/// How many words of the program's and of ROCr's own data are addresses within the agent's code.
fn hook_count(target: &Unprepared) -> usize {
    let listed = fs::read_to_string(format!("/proc/{}/maps", target.pids[0])).unwrap();
    let mut owner = "";
    let mut agent = 0..0;
    let mut data = Vec::new();
    for line in listed.lines() {
        let fields: Vec<_> = line.split_whitespace().collect();
        let (start, end) = fields[0].split_once('-').unwrap();
        let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).unwrap());
        // A file's zeroed data follows its other mappings, and has no name.
        let name = fields.get(5).copied();
        let of = name.unwrap_or(std::mem::take(&mut owner));
        owner = name.unwrap_or_default();
        if of.contains("libhsaprof") && fields[1].contains('x') {
            agent = start..end;
        } else if (of.contains("endless") || name.is_some() && of.contains("libhsa-runtime"))
            && fields[1].starts_with('r')
        {
            data.push(start..end);
        }
    }
    let memory = fs::File::open(format!("/proc/{}/mem", target.pids[0])).unwrap();
    let count_in = |range: std::ops::Range<u64>| {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        memory.read_exact_at(&mut bytes, range.start).unwrap();
        let words = bytes
            .chunks(8)
            .map(|word| u64::from_ne_bytes(word.try_into().unwrap()));
        words.filter(|word| agent.contains(word)).count()
    };
    data.into_iter().map(count_in).sum()
}

#[test]
fn a_window_closes_and_its_hooks_go_out_when_hsaprof_is_interrupted_or_killed() {
    let target = start();
    for signal in ["KILL", "INT"] {
        let attached = Running::start(target.attach_command(&["--duration", "inf", "-d", signal]));
        wait_until("the window has kernels", || {
            let so_far = hsaprof_in(target.job.folder(), &["report", signal]);
            so_far.stdout.contains("endless.cpp:")
        });
        target.attach(&[]).refused(&["another `hsaprof attach`"]);
        assert!(hook_count(&target) > 0);
        attached.signal(signal);
        assert_eq!(attached.wait().status.success(), signal == "INT");
        wait_until("the agent has left", || !target.has_agents_thread());
        assert_eq!(hook_count(&target), 0);
        let kept = hsaprof_in(target.job.folder(), &["report", signal, "--format", "json"]);
        assert_eq!(kept.succeeded().json()["complete"], true);
    }
    target.stop(SUM);
}

#[test]
fn a_program_may_end_within_the_window() {
    let target = start();
    let attached = Running::start(target.attach_command(&["--duration", "inf", "-d", "out"]));
    wait_until("the window has kernels", || {
        hsaprof_in(target.job.folder(), &["report", "out"])
            .stdout
            .contains("endless.cpp:")
    });
    let _run = target.stop(SUM);
    let output = attached.wait();
    assert!(output.status.success(), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stdout).contains("endless.cpp:"));
}

#[test]
fn a_summary_whose_file_cannot_be_written_is_printed() {
    let target = start();
    let run = target.attach(&["--duration", "0.1", "-o", "/dev/null/summary"]);
    assert!(
        run.status.code() == Some(2) && run.stdout.contains("one window"),
        "{}",
        run.stderr
    );
    target.stop(SUM);
}

#[test]
fn rocprofv3s_options_attach_too() {
    let target = start();
    let line = format!(
        "--pid {} --attach-duration-msec 300 --attach-children false --attach-sync-output --kernel-trace -f csv -o run",
        target.pids[0]
    );
    let words: Vec<_> = line.split(' ').collect();
    hsaprof_in(target.job.folder(), &words).succeeded();
    hsaprof_in(
        target.job.folder(),
        &[&words[..], &["--cpu-sampling"]].concat(),
    )
    .refused(&["--cpu-sampling works only from a program's start"]);
    let run = target.stop(SUM);
    assert!(!csv_rows(&run.path("run_kernel_trace.csv")).is_empty());
    assert!(
        !run.files()
            .iter()
            .any(|file| file.contains("memory_copy") || file.contains("journal"))
    );
}

fn ranks_and_busy_gpus(report: &Value) -> (BTreeSet<u64>, BTreeSet<String>) {
    let processes = report["processes"].as_array().unwrap().iter();
    let devices = report["devices"].as_array().unwrap().iter();
    let busy = devices.filter(|device| int(&device["kernel_busy_ns"]) > 0);
    (
        processes.map(|process| int(&process["rank"])).collect(),
        busy.map(|device| {
            format!(
                "{} is {}",
                device["visible_index"], device["physical_index"]
            )
        })
        .collect(),
    )
}

/// Two ranks, each of which sees one GPU. `rank` is the variable with its number.
fn ranks(launcher: &str, rank: &str) -> Job {
    let each = format!(
        "ROCR_VISIBLE_DEVICES=${rank} exec {} {} 0",
        traceable(),
        program().name()
    );
    let words: Vec<_> = launcher
        .split(' ')
        .chain(["-n", "2", "sh", "-c", &each])
        .collect();
    Node::simulated(2, Rocr::oldest())
        .job(&words)
        .env("KFDSIM_KERNEL_NS", KERNEL_NS)
}

#[test]
fn a_launcher_stands_for_its_ranks_with_llvm_19() {
    let target = Unprepared::start(ranks(Mpi::Open.launcher(), "OMPI_COMM_WORLD_RANK"), 2);
    let expected = ([0, 1].into(), ["0 is 0".into(), "0 is 1".into()].into());
    assert_eq!(ranks_and_busy_gpus(&window(&target, &[])), expected);
    let by_pids = [
        "attach",
        &target.pids[0],
        &target.pids[1],
        "--duration",
        "0.5",
        "--format",
        "json",
    ];
    assert_eq!(
        ranks_and_busy_gpus(&hsaprof_in(target.job.folder(), &by_pids).succeeded().json()),
        expected
    );
    target
        .attach(&["--attach-children", "false"])
        .refused(&["has not loaded ROCr"]);
    target.stop(&SUM.repeat(2));
}

#[test]
fn a_step_of_a_slurm_job_finds_the_jobs_ranks_with_llvm_19() {
    let Some(slurm) = Slurm::start() else { return };
    let target = Unprepared::start(
        ranks("srun", "SLURM_PROCID").env("SLURM_CONF", &slurm.settings()),
        2,
    );
    let line = format!(
        "srun --overlap --jobid 1 -n 2 {} attach --duration 0.5 --format json",
        hsaprof().display()
    );
    let mut command = slurm.command(&line);
    command.current_dir(target.job.folder());
    assert_eq!(
        ranks_and_busy_gpus(&Run::of(command).succeeded().json()).0,
        [0, 1].into()
    );
    target.stop(&SUM.repeat(2));
}

/// The test's Slurm has one node, so the variables of a step on two are set here.
#[test]
fn the_first_node_of_a_step_merges_what_the_others_hand_in() {
    let of_job = |node: &str| {
        [
            ("SLURM_JOB_ID", std::process::id().to_string()),
            ("SLURMD_NODENAME", format!("node{node}")),
        ]
    };
    let targets = ["0", "1"].map(|node| {
        let job = job(&Node::simulated(1, Rocr::usual()), &program()).env("PMI_RANK", node);
        let job = of_job(node)
            .iter()
            .fold(job, |job, (name, value)| job.env(name, value));
        Unprepared::start(job, 1)
    });
    for what in ["--duration=0.5", "--stacks"] {
        let [first, second] = ["0", "1"].map(|node| {
            let mut command = std::process::Command::new(hsaprof());
            command
                .args(["attach", what, "--format", "json"])
                .envs(of_job(node))
                .envs([
                    ("SLURM_NODEID", node),
                    ("SLURM_PROCID", node),
                    ("SLURM_LOCALID", "0"),
                ])
                .envs([
                    ("SLURM_STEP_ID", "1"),
                    ("SLURM_STEP_NUM_NODES", "2"),
                    ("SLURM_STEP_NUM_TASKS", "2"),
                ])
                .current_dir(targets[0].job.folder());
            Running::start(command)
        });
        let [first, second] = [first.wait(), second.wait()];
        assert!(first.status.success() && second.status.success() && second.stdout.is_empty());
        let report: Value = serde_json::from_slice(&first.stdout).unwrap();
        let ranks = report["processes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|process| int(&process["rank"]));
        assert_eq!(Vec::from_iter(ranks), [0, 1]);
    }
    for target in targets {
        assert!(
            !target
                .stop(SUM)
                .files()
                .iter()
                .any(|file| file.contains("hsaprof"))
        );
    }
}

#[test]
fn a_hung_program_shows_its_line_its_construct_and_its_kernel_with_no_code_put_in() {
    let program = Program::offload("tests/programs/attach/hung.c", &["-g"]);
    for node in Node::each_runtime(1) {
        let target = Unprepared::start(
            Unprepared::job(&node, &program, &[]).env("KFDSIM_ITEM_PS", "40000000"),
            1,
        );
        let look = || {
            target
                .attach(&["--stacks", "--format", "json"])
                .succeeded()
                .json()["processes"][0]
                .take()
        };
        let held = |process: &Value| -> Vec<Value> {
            let queues = process["queues"].as_array().unwrap().iter();
            let packets = queues.flat_map(|queue| queue["held"].as_array().unwrap());
            packets.map(|packets| packets["kernel"].clone()).collect()
        };
        wait_until("the kernel is in a queue", || !held(&look()).is_empty());
        let process = look();
        let line = program.line("hang");
        assert_eq!(held(&process), [format!("relax:{line}")]);
        let main_thread = &process["threads"][0];
        let construct = &main_thread["construct"];
        assert_eq!(
            json!([construct["kind"], construct["line"]]),
            json!(["target", line])
        );
        let mut frames = main_thread["frames"].as_array().unwrap().iter();
        assert_eq!(
            frames.find(|frame| frame["function"] == "main").unwrap()["line"],
            program.line("call")
        );
        assert!(
            target
                .attach(&["--stacks"])
                .stdout
                .contains(&format!("hung.c:{line}, in relax"))
        );
        assert!(!target.has_agent());

        assert!(notes(&window(&target, &[])).contains("--stacks"));
    }
}
