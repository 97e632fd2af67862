//! What profiling costs: `cargo bench`. It runs on real GPUs where there are some, and else on the simulator.

use std::process::Command;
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

fn time(node: &Node, program: &Program, what: &str, options: &[&str]) {
    let rounds: Vec<_> =
        (0..ROUNDS).map(|_| (launch_ns(node, program, None), launch_ns(node, program, Some(options)))).collect();
    let [low, ratio, high] = quartiles(rounds.iter().map(|(plain, profiled)| profiled / plain).collect());
    let [_, plain, _] = quartiles(rounds.iter().map(|(plain, _)| *plain).collect());
    let version = node.rocr.version;
    println!(
        "ROCr {version}: a {what} launch takes {ratio:.3}x (quartiles {low:.3} to {high:.3}) of {:.2} us",
        plain / 1000.0
    );
}

/// What call paths add, against a recording without them.
fn callers(node: &Node, program: &Program) {
    let pair = |_| launch_ns(node, program, Some(&[])) / launch_ns(node, program, Some(&["--no-callers"]));
    let [low, ratio, high] = quartiles((0..2 * ROUNDS).map(pair).collect());
    println!("With call paths, a profiled launch takes {ratio:.3}x (quartiles {low:.3} to {high:.3})");
}

/// What sampling adds to a program that computes on one core.
fn sampling(_: &Node, _: &Program) {
    let program = Program::build("clang-19", "tests/programs/hotspots.c", &["-O2", "-g", "-fopenmp"]);
    let seconds = |options| {
        Node::PLAIN
            .job(&[program.name(), "fixed"])
            .without_ledger(options)
            .succeeded()
            .stdout
            .trim()
            .parse::<f64>()
            .expect("it prints a time")
    };
    let [low, ratio, high] =
        quartiles((0..ROUNDS).map(|_| seconds(Some(&["--cpu-sampling"])) / seconds(None)).collect());
    println!("Sampled at the default rate, a program takes {ratio:.4}x (quartiles {low:.4} to {high:.4})");
}

fn paused(node: &Node, program: &Program) {
    time(node, program, "paused", &["--paused"]);
}

fn memory(node: &Node, program: &Program) {
    let [few, many] = ["200000", "2000000"].map(|launches| {
        let job = job(node, &[program.name(), launches, "0"]);
        let [record, profiled] = peaks_kib(job.command(Some(&[]), false));
        let mut report = Command::new(hsaprof());
        report.arg("report").arg(job.folder());
        [profiled, record, peaks_kib(report)[0]]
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
        peaks_kib(job.command(Some(&["-s", "-o", "run"]), false));
        steps.map(|step| {
            let mut command = Command::new(hsaprof());
            command.args(step.split(' ')).current_dir(job.folder());
            peaks_kib(command)[0]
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
        Rocr::all().iter().for_each(|rocr| time(&Node::simulated(1, rocr), program, "profiled", &[]));
    } else {
        println!("On real GPUs. {method}.");
        time(node, program, "profiled", &[]);
    }
}

fn main() {
    let node = Node::any(1);
    let program = Program::offload_for(&node, "gpu-tests/programs/launches.cpp", &["-g"]);
    let parts = [
        ("overhead", overhead as fn(&Node, &Program)),
        ("paused", paused),
        ("sampling", sampling),
        ("callers", callers),
        ("memory", memory),
        ("conversion", conversion_memory),
    ];
    chosen_parts(&parts).for_each(|part| part(&node, &program));
}
