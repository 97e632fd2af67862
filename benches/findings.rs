//! Whether findings keep their promises: `cargo bench --bench findings`. It runs on real GPUs where there are some, and
//! else on the simulator.

use testbed::{Job, Node, Program, Run, chosen_parts, quartiles};

const ROUNDS: usize = 9;
/// In the naive solver.
const SWEEP_LINE: u64 = 10;
/// A faster copy takes as long as the simulator's own memcpy, which depends on what is in the CPU's caches.
const SLOW_BYTE_PS: &str = "200";

/// Each kernel changes its first array, as it does on a GPU.
fn job(node: &Node, command: &[&str]) -> Job {
    node.job(command).env("KFDSIM_WRITES", "1")
}

/// What the program says that its case took.
fn case_ns(job: Job, options: Option<&[&str]>) -> (f64, Run) {
    let run = job.without_ledger(options).succeeded();
    (
        run.stdout
            .trim()
            .parse()
            .expect("the program prints a time"),
        run,
    )
}

/// By the findings at the line that the fix is for.
fn predicted_ns(run: &Run, line: u64) -> f64 {
    let report = run.report();
    report["findings"]
        .as_array()
        .expect("it has findings")
        .iter()
        .filter(|finding| finding["line"] == line)
        .filter_map(|finding| finding["saving_ns"].as_f64())
        .sum()
}

/// `elapsed` runs the faulty or the fixed program, and `predict` profiles the faulty one.
fn compare(name: &str, elapsed: impl Fn(bool) -> f64, predict: impl Fn() -> f64) {
    let rounds: Vec<_> = (0..ROUNDS)
        .map(|_| (predict(), elapsed(false) - elapsed(true)))
        .collect();
    let [_, measured, _] = quartiles(rounds.iter().map(|(_, measured)| *measured).collect());
    let [low, ratio, high] = quartiles(
        rounds
            .iter()
            .map(|(predicted, measured)| predicted / measured)
            .collect(),
    );
    println!(
        "  {name}: {ratio:.2}x (quartiles {low:.2} to {high:.2}) of {:.1} ms",
        measured / 1e6
    );
}

fn savings(node: &Node) {
    println!(
        "The predicted saving against the one measured without hsaprof, over {ROUNDS} interleaved rounds:"
    );
    let data = Program::offload_for(node, "tests/programs/data_faults.c", &["-g"]);
    let kernels = Program::offload_for(node, "tests/programs/kernel_faults.c", &["-g"]);
    let cases = [
        "duplicate",
        "round_trip",
        "reallocation",
        "overwritten",
        "unread",
        "pieces",
    ];
    for (program, case) in cases
        .map(|case| (&data, case))
        .into_iter()
        .chain([(&kernels, "launches")])
    {
        let job = |version| {
            job(node, &[program.name(), case, version, "100"])
                .env("KFDSIM_BYTE_PS", SLOW_BYTE_PS)
                .env(
                    "KFDSIM_KERNEL_NS",
                    if case == "launches" { "100" } else { "50000" },
                )
        };

        let elapsed = |is_fixed| case_ns(job(if is_fixed { "fixed" } else { "faulty" }), None).0;
        let options: &[&str] = if ["duplicate", "round_trip"].contains(&case) {
            &["--check-data"]
        } else {
            &[]
        };
        compare(case, elapsed, || {
            predicted_ns(&case_ns(job("faulty"), Some(options)).1, program.line(case))
        });
    }
    let solvers = ["naive", "tuned"].map(|name| {
        Program::offload_for(node, &format!("examples/jacobi_{name}.c"), &["-g", "-lm"])
    });
    let job = |is_fixed: bool| {
        node.job(&[solvers[usize::from(is_fixed)].name(), "1024", "200"])
            .env("KFDSIM_WRITES", "3,4")
            .env("KFDSIM_KERNEL_NS", "1000000")
    };
    let elapsed = |is_fixed| {
        let job = job(is_fixed);
        let start = std::time::Instant::now();
        job.without_ledger(None).succeeded();
        start.elapsed().as_nanos() as f64
    };
    compare("jacobi", elapsed, || {
        predicted_ns(
            &job(false)
                .without_ledger(Some(&["--check-data"]))
                .succeeded(),
            SWEEP_LINE,
        )
    });
}

fn checking(node: &Node) {
    println!(
        "A program that copies about 1 GB/s, with --check-data against no profiler, over {ROUNDS} interleaved pairs:"
    );
    let program = Program::offload_for(node, "tests/programs/data_faults.c", &["-g"]);
    let steps = 200;
    let bytes = 4 << 20;
    for (case, what, copies, kernel_ns) in [
        ("changing", "to the GPU", 1, "3500000"),
        ("host_and_device", "both ways", 2, "7000000"),
    ] {
        let run = |options| {
            case_ns(
                job(node, &[program.name(), case, "fixed", &steps.to_string()])
                    .env("KFDSIM_KERNEL_NS", kernel_ns),
                options,
            )
            .0
        };
        let rounds: Vec<_> = (0..ROUNDS)
            .map(|_| (run(None), run(Some(&["--check-data"]))))
            .collect();
        let [_, rate, _] = quartiles(
            rounds
                .iter()
                .map(|(plain, _)| f64::from(steps * copies * bytes) / plain)
                .collect(),
        );
        let [low, ratio, high] = quartiles(
            rounds
                .iter()
                .map(|(plain, checked)| checked / plain)
                .collect(),
        );
        println!(
            "  4 MiB at a time {what}, at {rate:.2} GB/s: {ratio:.3}x (quartiles {low:.3} to {high:.3})"
        );
    }
}

fn main() {
    let node = Node::any(1);
    println!(
        "{}",
        if node.simulator.is_some() {
            "On the simulator."
        } else {
            "On real GPUs."
        }
    );
    chosen_parts(&[("savings", savings as fn(&Node)), ("checking", checking)])
        .for_each(|part| part(&node));
}
