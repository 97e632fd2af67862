//! What profiling costs, against each target. It runs on real GPUs where there are some, and else on the simulator.

mod commands;
mod counts;
mod mix;
mod times;

use testbed::{Job, Node, Program, chosen_parts, quartiles, skipped};

pub struct Bench {
    node: Node,
    program: Program,
}

impl Bench {
    /// Runs tests/programs/costs.c with these arguments, behind the words of `before`.
    fn job(&self, before: &[&str], arguments: &str) -> Job {
        let command: Vec<_> = before
            .iter()
            .copied()
            .chain([self.program.name()])
            .chain(arguments.split(' '))
            .collect();
        self.node
            .job(&command)
            .env("KFDSIM_KERNEL_NS", "5000")
            .env("KFDSIM_ITEM_PS", "0")
    }
}

/// The median and the quartiles of what `measure` gives in each round.
fn spread(rounds: usize, measure: impl FnMut(usize) -> f64) -> String {
    let [low, median, high] = quartiles((0..rounds).map(measure).collect());
    format!("{median:.3} ({low:.3} to {high:.3})")
}

fn has(tool: &str) -> bool {
    let is_there = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|folder| folder.join(tool).exists());
    if !is_there {
        skipped(&format!("what needs {tool}"), "it is not installed");
    }
    is_there
}

fn main() {
    let node = Node::any(1);

    let bench = Bench {
        program: Program::offload_for(&node, "tests/programs/costs.c", &["-g", "-ldl"]),
        node,
    };
    let place = if bench.node.simulator.is_some() {
        "the simulator"
    } else {
        "real GPUs"
    };
    println!(
        "On {place}, with ROCr {}. Medians of interleaved rounds, with their quartiles.",
        bench.node.rocr.version
    );
    let parts = [
        ("overhead", times::launches as fn(&Bench)),
        ("noise", times::noise),
        ("others", times::other_tools),
        ("mix", mix::solver),
        ("paused", times::paused),
        ("callers", times::callers),
        ("events", times::events),
        ("hip", times::hip_calls),
        ("sampling", times::sampling),
        ("counts", counts::gained),
        ("journal", counts::journal_bytes),
        ("instructions", counts::instructions),
        ("start", commands::start),
        ("finish", commands::finish),
        ("memory", commands::memory),
        ("conversion", commands::conversion_memory),
    ];
    chosen_parts(&parts).for_each(|part| part(&bench));
}
