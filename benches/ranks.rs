//! What a report on a large job costs: `cargo bench --bench ranks`. Each rank is a real run on the simulator.

use std::{process::Command, time::Instant};
use testbed::{Node, Program, Rocr, hsaprof, hsaprof_in, peaks_kib};

const RANKS: usize = 1000;
const CONSTRUCTS: usize = 100;

fn main() {
    let kernel = "#pragma omp target teams distribute parallel for map(tofrom : b)\nfor (int i = 0; i < 16; i++) b[i] += a[i];\n";
    let program = Program::edited(
        "tests/programs/steps.c",
        "ranks",
        &[("/* more */", &format!("\n{}", kernel.repeat(CONSTRUCTS)))],
    );
    let (node, results) = (
        Node::simulated(8, Rocr::usual()),
        tempfile::tempdir().expect("there is a temporary folder"),
    );
    let folder = results.path().to_str().expect("the path is UTF-8");
    for rank in 0..RANKS {
        let job = node
            .job(&[program.name()])
            .env("SLURM_PROCID", &rank.to_string())
            .env("SLURM_STEP_NUM_TASKS", &RANKS.to_string());
        job.env("ROCR_VISIBLE_DEVICES", &(rank % 8).to_string())
            .without_ledger(Some(&["-d", folder, "-o", "run"]))
            .succeeded();
    }
    let mut report = Command::new(hsaprof());
    report.args(["report", folder]);
    let start = Instant::now();
    let ([peak, _], merging) = (peaks_kib(report), start.elapsed().as_secs_f64());

    let start = Instant::now();
    hsaprof_in(
        results.path(),
        &["convert", "-i", ".", "--ranks", "0-19", "-f", "csv"],
    )
    .succeeded();
    let replaying = start.elapsed().as_secs_f64() / 20.0 * RANKS as f64;
    println!(
        "{RANKS} databases, each with {} constructs:",
        CONSTRUCTS + 4
    );
    println!(
        "  the report takes {merging:.2} s, {:.2} of the target of 10 s",
        merging / 10.0
    );
    println!(
        "  and {:.0} MB, {:.2} of the target of 256 MB",
        peak * 1.024e-3,
        peak * 1.024e-3 / 256.0
    );
    println!(
        "  Converting their events, scaled up from 20, takes {:.0} times as long.",
        replaying / merging
    );
}
