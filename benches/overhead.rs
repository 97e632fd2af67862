//! What profiling costs: `cargo bench`. It runs on real GPUs where there are some, and else on the simulator.

use std::{
    fs,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};
use testbed::*;

const ROUNDS: usize = 15;
const LAUNCHES: &str = "50000";

fn job(node: &Node, command: &[&str]) -> Job {
    node.job(command).env("KFDSIM_KERNEL_NS", "5000").env("KFDSIM_ITEM_PS", "0")
}

fn launch_ns(node: &Node, program: &Program, options: Option<&[&str]>) -> f64 {
    job(node, &[program.name(), LAUNCHES, "0"])
        .without_ledger(options)
        .succeeded()
        .stdout
        .trim()
        .parse()
        .expect("the program prints a time")
}

fn time(node: &Node, program: &Program) {
    let rounds: Vec<_> =
        (0..ROUNDS).map(|_| (launch_ns(node, program, None), launch_ns(node, program, Some(&[])))).collect();
    let [low, ratio, high] = quartiles(rounds.iter().map(|(plain, profiled)| profiled / plain).collect());
    let [_, plain, _] = quartiles(rounds.iter().map(|(plain, _)| *plain).collect());
    let version = node.rocr.version;
    println!(
        "ROCr {version}: a profiled launch takes {ratio:.3}x (quartiles {low:.3} to {high:.3}) of {:.2} us",
        plain / 1000.0
    );
}

/// The peak resident memory of one process, without its children, in KiB. It is read as the process exits.
fn peak_kib(pid: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim_end_matches("kB").trim().parse().ok()
}

/// The peaks of a command and of its child, sampled until it ends.
fn peaks(mut command: Command) -> [f64; 2] {
    let mut child = command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("it starts");
    let (pid, mut peaks) = (child.id(), [0.0; 2]);
    while child.try_wait().expect("it is our child").inspect(|status| assert!(status.success())).is_none() {
        let inner =
            fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).ok().and_then(|pid| pid.trim().parse().ok());
        for (peak, pid) in peaks.iter_mut().zip([Some(pid), inner]) {
            *peak = pid.and_then(peak_kib).unwrap_or(0.0).max(*peak);
        }
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    peaks
}

fn memory(node: &Node, program: &Program) {
    let [few, many] = ["200000", "2000000"].map(|launches| {
        let job = job(node, &[program.name(), launches, "0"]);
        let [record, profiled] = peaks(job.command(Some(&[]), false));
        let mut report = Command::new(hsaprof());
        report.arg("report").arg(job.folder());
        [profiled, record, peaks(report)[0]]
    });
    println!("Peak memory for 200,000 launches and for 2,000,000:");
    compare(&["the profiled program", "hsaprof record", "hsaprof report"], &few, &many);
}

fn conversion_memory(node: &Node, program: &Program) {
    let steps = [
        "convert -i run_results.db -f csv json pftrace otf2",
        "report run_kernel_trace.csv run_hsa_api_trace.csv run_ompt_trace.csv",
        "report run_results.json",
    ];
    let [few, many] = ["10000", "100000"].map(|launches| {
        let job = job(node, &[program.name(), launches, "0"]);
        peaks(job.command(Some(&["-s", "-o", "run"]), false));
        steps.map(|step| {
            let mut command = Command::new(hsaprof());
            command.args(step.split(' ')).current_dir(job.folder());
            peaks(command)[0]
        })
    });
    println!("Peak memory for 10,000 launches and for 100,000, traced with -s:");
    compare(&["writing four formats", "reading CSV", "reading JSON"], &few, &many);
}

fn compare(names: &[&str], few_kib: &[f64], many_kib: &[f64]) {
    for ((what, few), many) in names.iter().zip(few_kib).zip(many_kib) {
        println!("  {what}: {:.1} MiB and {:.1} MiB, {:.2}x", few / 1024.0, many / 1024.0, many / few);
    }
}

fn overhead(node: &Node, program: &Program) {
    let method = format!("{ROUNDS} interleaved pairs of runs, of {LAUNCHES} launches each");
    if node.simulator.is_some() {
        println!("On the simulator, with 5 us kernels. {method}.");
        Rocr::all().iter().for_each(|rocr| time(&Node::simulated(1, rocr), program));
    } else {
        println!("On real GPUs. {method}.");
        time(node, program);
    }
}

fn main() {
    let node = Node::any(1);
    let program = Program::offload_for(&node, "gpu-tests/programs/launches.cpp", &["-g"]);
    let parts = [("overhead", overhead as fn(&Node, &Program)), ("memory", memory), ("conversion", conversion_memory)];
    chosen_parts(&parts).for_each(|part| part(&node, &program));
}
