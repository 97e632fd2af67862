//! What attaching does to a program that hsaprof did not start: `cargo bench --bench attaches -- [safety] [cost]`.

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use std::{fs, process::Stdio, thread::sleep, time::Duration};
use testbed::{Node, Program, Rocr, Run, Unprepared, chosen_parts, int, quartiles, wait_until};

const ATTACHES: usize = 1000;
const ATTACHES_FOR_EACH_PROCESS: usize = 50;
const ONE_KILLED_IN: usize = 10;

fn anonymous_kib(target: &Unprepared) -> f64 {
    let status =
        fs::read_to_string(format!("/proc/{}/status", target.pids[0])).expect("it is running");
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"));
    line.and_then(|line| line.trim_end_matches("kB").trim().parse().ok())
        .expect("Linux tells it")
}

fn safety() {
    let program = Program::offload("tests/programs/attach/busy.c", &["-g"]);
    let mut random = SmallRng::seed_from_u64(1);
    let mut growth_kib = Vec::new();
    let mut refused_count = 0;
    for rocr in Rocr::all()
        .iter()
        .cycle()
        .take(ATTACHES / ATTACHES_FOR_EACH_PROCESS)
    {
        let target =
            Unprepared::start(Unprepared::job(&Node::simulated(1, rocr), &program, &[]), 1);
        let mut first_kib = None;
        for attach in 1..=ATTACHES_FOR_EACH_PROCESS {
            sleep(Duration::from_micros(random.random_range(0..5000)));
            let mut command = target.attach_command(&["--duration", "0.01"]);
            if attach % ONE_KILLED_IN == 0 {
                // The moments crowd into the first milliseconds, in which hsaprof has a thread stopped.
                let moment = Duration::from_secs_f64(0.002 * 50f64.powf(random.random()));
                let mut hsaprof = command
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()
                    .expect("it starts");
                sleep(moment);
                hsaprof
                    .kill()
                    .and_then(|()| hsaprof.wait())
                    .expect("it is our child");
            } else {
                let run = Run::of(command);
                // The agent of an hsaprof that was killed may just be starting.
                if run.stderr.contains("another `hsaprof attach`") {
                    refused_count += 1;
                } else {
                    run.succeeded();
                }
            }
            wait_until("the agent has left", || !target.has_agents_thread());
            first_kib.get_or_insert_with(|| anonymous_kib(&target));
        }
        let grown_kib = anonymous_kib(&target) - first_kib.unwrap_or_default();
        growth_kib.push(grown_kib / (ATTACHES_FOR_EACH_PROCESS - 1) as f64);
        target.stop("unchanged\n");
    }
    println!(
        "{ATTACHES} attaches, with hsaprof killed during {}: no crash, hang or changed output. {refused_count} met \
         a window that was still open. Each window leaves {:.0} KiB in the process.",
        ATTACHES / ONE_KILLED_IN,
        quartiles(growth_kib)[1]
    );
}

/// The times between a program's steps, in nanoseconds, with when each ended.
fn step_times(run: &Run) -> Vec<(u64, f64)> {
    let text = fs::read_to_string(run.path("times")).expect("the program has written it");
    let ends: Vec<u64> = text.lines().flat_map(str::parse).collect();
    ends.windows(2)
        .map(|pair| (pair[1], (pair[1] - pair[0]) as f64))
        .collect()
}

fn cost() {
    const ROUNDS: usize = 30;
    const STRETCH: Duration = Duration::from_millis(500);
    /// The agent has come and gone within this time around its window.
    const MARGIN_NS: u64 = 150_000_000;

    let program = Program::offload("gpu-tests/programs/endless.cpp", &["-g"]);
    let node = Node::simulated(1, Rocr::usual());
    let mut afterwards = Vec::new();
    let mut within = Vec::new();
    let mut longest_ns = Vec::new();
    for _ in 0..ROUNDS {
        let target = Unprepared::start(Unprepared::job(&node, &program, &["0", "times"]), 1);
        sleep(STRETCH);
        let report = target
            .attach(&["--duration", "0.2", "--format", "json"])
            .succeeded()
            .json();
        sleep(STRETCH);
        let steps = step_times(&target.stop("4096\n"));
        let [opened, closed] = ["start_ns", "end_ns"].map(|key| int(&report["processes"][0][key]));
        let between = |from: u64, to: u64| -> Vec<f64> {
            let steps = steps.iter().filter(|(end, _)| (from..to).contains(end));
            steps.map(|(_, ns)| *ns).collect()
        };
        let before = quartiles(between(0, opened - MARGIN_NS))[1];
        afterwards.push(quartiles(between(closed + MARGIN_NS, u64::MAX))[1] / before);
        within.push(quartiles(between(opened, closed))[1] / before);
        longest_ns.extend(
            between(opened - MARGIN_NS, closed + MARGIN_NS)
                .into_iter()
                .reduce(f64::max),
        );
    }
    for (what, ratios) in [("within the window", within), ("afterwards", afterwards)] {
        let [low, median, high] = quartiles(ratios);
        println!(
            "A step {what} takes {median:.3} times as long as before (quartiles {low:.3} and {high:.3})."
        );
    }
    let worst = longest_ns.iter().copied().fold(0.0, f64::max);
    println!(
        "The longest step from before the attach to after it, as a part of 100 ms: {:.3} as a median, {:.3} at worst.",
        quartiles(longest_ns)[1] / 1e8,
        worst / 1e8
    );
}

fn main() {
    let parts: [(&str, fn()); 2] = [("safety", safety), ("cost", cost)];
    chosen_parts(&parts).for_each(|part| part());
}
