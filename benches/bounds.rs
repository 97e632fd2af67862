//! How time and memory grow with loads of markers: `cargo bench --bench bounds`.

use std::{process::Command, time::Instant};
use testbed::{Job, Node, Program, hsaprof, peaks_kib, quartiles};

const ROUNDS: usize = 5;

fn load(shape: &str, count: u32) -> Job {
    let program = Program::with_markers("marker_load", &[]);
    Node::PLAIN.job(&[program.name(), shape, &count.to_string()])
}

fn seconds_to_page(unclosed_ranges: u32) -> f64 {
    let job = load("unclosed", unclosed_ranges);
    let start = Instant::now();
    job.profile_with(&["-f", "html"]);
    start.elapsed().as_secs_f64()
}

fn peak_mib(command: Command) -> f64 {
    peaks_kib(command)[0] / 1024.0
}

fn main() {
    let ratios = (0..ROUNDS).map(|_| seconds_to_page(400_000) / seconds_to_page(100_000));
    let [_, ratio, _] = quartiles(ratios.collect());
    println!(
        "Four times as many unclosed ranges take {ratio:.1} times as long to record and make a page of."
    );

    for names in [300_000, 3_000_000] {
        let job = load("named", names);
        let peak = peak_mib(job.command(Some(&["--summary-only"]), false));
        println!("--summary-only with {names} names takes {peak:.0} MiB.");
    }

    let run = load("in-turn", 2000).profile();
    for format in ["otf2", "pftrace"] {
        let mut convert = Command::new(hsaprof());
        convert.args([
            "convert",
            "-i",
            "run_results.db",
            "-d",
            format,
            "-f",
            format,
        ]);
        convert.current_dir(run.path(""));
        println!(
            "2,000 threads as {format} take {:.0} MiB.",
            peak_mib(convert)
        );
    }
}
