//! What `--roofline` costs a program of 100,000 launches. It needs aqlprofile: docs/performance.md has the command.

use std::time::Instant;
use testbed::{Node, Program, Rocr, quartiles};

const ROUNDS: usize = 5;

struct Seconds {
    program: f64,
    /// With hsaprof's summary and files.
    command: f64,
}

fn seconds(options: Option<&[&str]>) -> Seconds {
    let program = Program::offload("tests/programs/counted.cpp", &["-g"]);
    let timed =
        "start=$(date +%s%N); \"$0\" twenty 5000 >/dev/null && echo $(($(date +%s%N) - start))";
    let job = Node::simulated(1, Rocr::system()).job(&["sh", "-c", timed, program.name()]);
    let start = Instant::now();
    let run = job.without_ledger(options).succeeded();
    Seconds {
        command: start.elapsed().as_secs_f64(),
        program: run
            .stdout
            .trim()
            .parse::<f64>()
            .expect("the shell printed a time")
            / 1e9,
    }
}

fn main() {
    let mut of_program = Vec::new();
    let mut of_command = Vec::new();
    for _ in 0..ROUNDS {
        let counted = seconds(Some(&["--roofline"]));
        let plain = seconds(None);
        of_program.push(counted.program / plain.program);
        of_command.push(counted.command / plain.command);
    }
    for (subject, ratios) in [
        ("the program", of_program),
        ("the whole command", of_command),
    ] {
        let [low, median, high] = quartiles(ratios);
        println!(
            "With --roofline and 100,000 launches, {subject} takes {median:.2} times as long as unprofiled ({low:.2} to {high:.2})."
        );
    }
}
