//! A solver of two ranks, with halo copies, `nowait` and kernels of 20 to 500 us.

use super::{Bench, times};
use kfdsim::ledger::Ledger;
use std::fs;
use testbed::{Job, Mpi, Program};

const STEPS: u32 = 300;
const RANKS: u32 = 2;

fn job(bench: &Bench, steps: u32) -> Job {
    let program = Program::offload_for(
        &bench.node,
        "tests/programs/mpi/mix.c",
        &[&["-g"], Mpi::Open.flags()].concat(),
    );
    let line = format!(
        "{} -n {RANKS} {} {steps}",
        Mpi::Open.launcher(),
        program.name()
    );
    let job = bench.node.job(&Vec::from_iter(line.split(' ')));
    job.env("KFDSIM_ITEM_PS", "10000")
        .env("OMPI_MCA_mpi_yield_when_idle", "1")
}

/// The packets and the interrupts of all ranks.
fn counters(bench: &Bench, steps: u32, options: Option<&[&str]>) -> [u64; 2] {
    let run = job(bench, steps).attempt(options).succeeded();
    let mut sums = [0; 2];
    for file in fs::read_dir(run.path("ledger"))
        .expect("there are ledgers")
        .flatten()
    {
        let counters = Ledger::read(&file.path())
            .expect("the ledger is whole")
            .counters;
        sums[0] += counters.aql_packets;
        sums[1] += counters.interrupts;
    }
    sums
}

pub fn solver(bench: &Bench) {
    let ns = |options| times::printed(job(bench, STEPS), options);
    println!(
        "A step of the solver: {}",
        times::ratio(15, || ns(None), || ns(Some(&[])))
    );
    println!(
        "The same, unprofiled against unprofiled: {}",
        times::ratio(15, || ns(None), || ns(None))
    );
    if bench.node.simulator.is_some() {
        for (name, options) in [("unprofiled", None), ("profiled", Some(&[][..]))] {
            let [few, many] = [STEPS, 2 * STEPS].map(|steps| counters(bench, steps, options));
            let [packets, interrupts] = [0, 1]
                .map(|index| (many[index] as f64 - few[index] as f64) / f64::from(STEPS * RANKS));
            println!(
                "For each step of a rank, {name}: {packets:.2} packets and {interrupts:.2} interrupts"
            );
        }
    }
}
