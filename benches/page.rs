//! The size of an HTML page, and how fast Chromium opens and redraws it.

use std::process::Command;
use testbed::{Node, Program, Run, hsaprof, peaks_kib, repository};

fn main() {
    let node = Node::any(1);
    let program = Program::offload_for(&node, "gpu-tests/programs/launches.cpp", &["-g"]);
    // A launch is three events: its construct, its submission and its kernel.
    for launches in ["333334", "2000000"] {
        let job = node
            .job(&[program.name(), launches, "0"])
            .env("KFDSIM_KERNEL_NS", "5000")
            .env("KFDSIM_ITEM_PS", "0");
        let run = job.without_ledger(Some(&["-o", "run"])).succeeded();
        let mut report = Command::new(hsaprof());
        report
            .args([
                "report",
                "run_results.db",
                "--format",
                "html",
                "-o",
                "run.html",
            ])
            .current_dir(run.path(""));
        let peak_mib = peaks_kib(report)[0] / 1024.0;
        let megabytes = run
            .path("run.html")
            .metadata()
            .expect("the page was written")
            .len() as f64
            / 1e6;
        let events = run.count("SELECT count(*) FROM rocpd_event");
        println!(
            "{events} events make a page of {megabytes:.1} MB, in {peak_mib:.0} MiB of memory."
        );
        let mut browser = Command::new("node");
        browser
            .arg(repository("benches/page.js"))
            .arg(run.path("run.html"));
        print!("{}", Run::of(browser).succeeded().stdout);
    }
}
