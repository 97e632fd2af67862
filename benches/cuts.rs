//! Cuts recordings short, and holds each construct against the program's own clock: `cargo bench --bench cuts`.

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use std::collections::BTreeSet;
use testbed::{JOURNAL_MODES, Node, Program, Rocr, check_against_own_times};

const CUTS: u64 = 1000;
/// These fill a journal of 1.25 MiB.
const CALLS: u64 = 18_000;
/// Several of the agent's sweeps pass in this time, so a construct that was stretched over it would show.
const SLEEP_MS: &str = "100";

fn main() {
    let program = Program::offload("tests/programs/harm/timed_constructs.c", &["-g"]);
    let node = Node::simulated(1, Rocr::usual());
    let mut random = SmallRng::seed_from_u64(1);
    let mut points = BTreeSet::new();
    for cut in 0..CUTS {
        let seed = cut.to_string();
        let calls = CALLS.to_string();
        let max_size = random.random_range(1 << 20..5 << 18).to_string();
        let file_limit = format!("--fsize={}", random.random_range(300_000..5 << 18));
        let mut command = vec![program.name(), &seed, &calls, SLEEP_MS];
        let mut options = vec!["-o", "run"];
        if random.random() {
            options.extend(["--max-size", &max_size]);
        } else {
            command.splice(..0, ["prlimit", &file_limit]);
        }
        let job = node.job(&command).env("KFDSIM_KERNEL_NS", "2000");
        let job = job.env("HSAPROF_JOURNAL_MODE", JOURNAL_MODES[cut as usize % 2]);
        let run = job.without_ledger(Some(&options)).succeeded();
        let recorded_calls = check_against_own_times(&run);
        assert!(
            (1..CALLS).contains(&recorded_calls),
            "cut {cut} kept {recorded_calls} calls"
        );
        points.insert(recorded_calls);
    }
    println!(
        "{CUTS} recordings were cut, after {} different numbers of calls. No construct had more time than the program measured.",
        points.len()
    );
}
