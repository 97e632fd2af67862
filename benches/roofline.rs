//! What `--roofline` costs a program of 100,000 launches. It needs aqlprofile: docs/performance.md has the command.

use std::time::Instant;
use testbed::{Node, Program, Rocr, quartiles};

const ROUNDS: usize = 5;

/// The whole command's time, with hsaprof's files and summary.
fn seconds(options: Option<&[&str]>) -> f64 {
    let program = Program::offload("tests/programs/counted.cpp", &["-g"]);
    let job = Node::simulated(1, Rocr::system()).job(&[program.name(), "twenty", "5000"]);
    let start = Instant::now();
    job.without_ledger(options).succeeded();
    start.elapsed().as_secs_f64()
}

fn main() {
    let ratios = (0..ROUNDS).map(|_| seconds(Some(&["--roofline"])) / seconds(None));
    let [low, median, high] = quartiles(ratios.collect());
    println!(
        "With --roofline, 100,000 launches take {median:.2} times as long as unprofiled ({low:.2} to {high:.2})."
    );
}
