//! Times that are taken inside the program.

use super::{Bench, has, spread};
use testbed::{Job, Node, Program, Rocr, skipped};

const ROUNDS: usize = 61;
const KERNELS: &str = "kernel 20000";

pub fn printed(job: Job, options: Option<&[&str]>) -> f64 {
    job.without_ledger(options)
        .succeeded()
        .stdout
        .trim()
        .parse()
        .expect("the program prints a time")
}

/// Which of the two runs first changes with each round.
pub fn ratio(rounds: usize, base: impl Fn() -> f64, new: impl Fn() -> f64) -> String {
    spread(rounds, |round| {
        if round % 2 == 0 {
            new() / base()
        } else {
            1.0 / (base() / new())
        }
    })
}

fn against_none(job: impl Fn() -> Job, options: &[&str]) -> String {
    ratio(
        ROUNDS,
        || printed(job(), None),
        || printed(job(), Some(options)),
    )
}

pub fn launches(bench: &Bench) {
    let short = || bench.job(&[], KERNELS);
    println!(
        "An unprofiled launch, in us: {}",
        spread(5, |_| printed(short(), None) / 1000.0)
    );
    println!("Short kernels, target 1.08: {}", against_none(short, &[]));
    println!(
        "Short kernels, with --no-intercept: {}",
        against_none(short, &["--no-intercept"])
    );
    let typical = || bench.job(&[], "kernel 20").env("BATCHES", "1000");
    println!(
        "Short kernels, in the median batch of 20: {}",
        against_none(typical, &[])
    );
    println!(
        "Short kernels, with no constructs: {}",
        against_none(short, &["--kernel-trace", "--no-preload", "--no-callers"])
    );
    if bench.node.simulator.is_some() {
        let long = || {
            bench
                .job(&[], "kernel 2000")
                .env("KFDSIM_KERNEL_NS", "100000")
        };
        println!("100 us kernels, target 1.01: {}", against_none(long, &[]));
    } else {
        skipped(
            "100 us kernels",
            "only the simulator sets a kernel's length",
        );
    }
    let copies = || bench.job(&[], "copies 2000");
    println!(
        "A copy in, a kernel and a copy out, target 1.10: {}",
        against_none(copies, &[])
    );
}

/// What a ratio of 1 looks like on this machine.
pub fn noise(bench: &Bench) {
    for (name, what) in [
        ("Short kernels", KERNELS),
        ("A copy in, a kernel and a copy out", "copies 2000"),
    ] {
        let unprofiled = || printed(bench.job(&[], what), None);
        println!(
            "{name}, unprofiled against unprofiled: {}",
            ratio(ROUNDS, unprofiled, unprofiled)
        );
    }
}

pub fn other_tools(bench: &Bench) {
    let system = if bench.node.simulator.is_some() {
        "/usr".into()
    } else {
        std::env::var("ROCM_PATH").unwrap_or("/opt/rocm".into())
    };
    let headers = bench
        .node
        .rocr
        .prefix
        .as_ref()
        .map_or(system, |prefix| prefix.display().to_string())
        + "/include";
    let flags = [
        "-O2",
        "-shared",
        "-fPIC",
        "-DAMD_INTERNAL_BUILD",
        "-I",
        &headers,
    ];
    let job = |before: &[&str]| bench.job(before, "kernel 3000");
    for (method, source) in [
        (
            "rocprofv3's method up to ROCm 7.0",
            "benches/overhead/barrier_tool.cpp",
        ),
        (
            "rocprofv3's present method",
            "benches/overhead/doorbell_tool.cpp",
        ),
    ] {
        let tool = Program::build("c++", source, &flags);
        let with_tool = || job(&["env", &format!("HSA_TOOLS_LIB={}", tool.name())]);
        let timed = || {
            let run = with_tool()
                .without_ledger(None)
                .succeeded()
                .says(&["timed 3001 kernels"]);
            run.stdout
                .trim()
                .parse()
                .expect("the program prints a time")
        };
        println!(
            "Short kernels, timed by {method}: {}",
            ratio(9, || printed(job(&[]), None), timed)
        );
        if bench.node.simulator.is_some() {
            let counters = with_tool().unprofiled().ledger().counters;
            let [packets, interrupts] =
                [counters.aql_packets, counters.interrupts].map(|count| count as f64 / 3001.0);
            println!(
                "For each launch by that method: {packets:.2} packets and {interrupts:.2} interrupts"
            );
        }
    }
    let idle = Program::build(
        "c++",
        "benches/overhead/barrier_tool.cpp",
        &[&flags[..], &["-DTIMES=0"]].concat(),
    );
    let intercepted = || {
        printed(
            bench.job(&["env", &format!("HSA_TOOLS_LIB={}", idle.name())], KERNELS),
            None,
        )
    };
    println!(
        "Short kernels, intercepted and not timed: {}",
        ratio(
            ROUNDS,
            || printed(bench.job(&[], KERNELS), None),
            intercepted
        )
    );
    if bench.node.simulator.is_none() && has("rocprofv3") {
        let theirs = || {
            printed(
                job(&["rocprofv3", "--kernel-trace", "--memory-copy-trace", "--"]),
                None,
            )
        };
        println!(
            "Short kernels, under rocprofv3: {}",
            ratio(9, || printed(job(&[]), None), theirs)
        );
    }
}

pub fn paused(bench: &Bench) {
    for options in [&["--paused"][..], &["--paused", "--no-intercept"]] {
        println!(
            "{}, target 1.02: {}",
            options.join(" "),
            against_none(|| bench.job(&[], KERNELS), options)
        );
    }
}

pub fn callers(bench: &Bench) {
    let with = |options| printed(bench.job(&[], KERNELS), Some(options));
    println!(
        "Call paths, against --no-callers, target 1.03: {}",
        ratio(ROUNDS, || with(&["--no-callers"]), || with(&[]))
    );
}

pub fn events(bench: &Bench) {
    let ns = |what: &str, options| printed(bench.job(&[], &format!("{what} 1000000")), options);
    for (name, what, options) in [
        ("A traced HSA call", "call", &["--hsa-trace"][..]),
        ("An OMPT host range", "masked", &["--ompt-trace"]),
    ] {
        let added = spread(21, |_| {
            (ns(what, Some(options)) - ns(what, None)) / ns("clocks", None)
        });
        println!("{name}, against two clock reads, target 2: {added}");
    }
}

pub fn hip_calls(bench: &Bench) {
    if !has("hipcc") {
        return;
    }
    let flags = ["-g", "-O2", "--offload-arch=gfx90a"];
    let program = Program::build("hipcc", "tests/programs/hip_costs.hip", &flags);
    // Debian's HIP runs only on the ROCr that it was built with.
    let node = match bench.node.simulator {
        Some(_) => Node::simulated(1, Rocr::system()),
        None => Node::PLAIN,
    };
    let ns = |options| printed(node.job(&[program.name()]), options);
    for (name, options) in [
        ("A traced HIP call", &["--hip-trace"][..]),
        ("A HIP call in the default recording", &[]),
    ] {
        let added = spread(21, |_| {
            (ns(Some(options)) - ns(None)) / printed(bench.job(&[], "clocks 1000000"), None)
        });
        println!("{name}, against two clock reads, target 2: {added}");
    }
}

pub fn sampling(_: &Bench) {
    let program = Program::with_clang("tests/programs/hotspots.c", &["-O2", "-g", "-fopenmp"]);
    let job = || Node::PLAIN.job(&[program.name(), "fixed"]);
    println!(
        "--cpu-sampling, target 1.02: {}",
        ratio(
            15,
            || printed(job(), None),
            || printed(job(), Some(&["--cpu-sampling"]))
        )
    );
}
