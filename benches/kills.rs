//! What a kill loses, against the simulator's ledger: `cargo bench --bench kills`.

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use std::{
    fs,
    process::Stdio,
    thread::sleep,
    time::{Duration, Instant},
};
use testbed::{Node, Program, Rocr, children_of, int, send_signal};

const KILLS: usize = 200;
const BOUND_NS: u64 = 100_000_000;

fn uptime_ns() -> u64 {
    let text = fs::read_to_string("/proc/uptime").expect("Linux has it");
    (text
        .split(' ')
        .next()
        .and_then(|seconds| seconds.parse::<f64>().ok())
        .expect("it starts with seconds")
        * 1e9) as u64
}

fn main() {
    let program = Program::offload("tests/programs/endings.c", &["-g"]);
    let mut random = SmallRng::seed_from_u64(1);
    let mut oldest_ns = [0; 2];
    let mut kernels = 0;
    for kill in 0..KILLS {
        let mode = kill % 2;
        let signal = ["KILL", "TERM", "SEGV", "ABRT"][kill / 2 % 4];
        let kills_hsaprof = kill / 8 % 2 == 1;
        let job = Node::simulated(1, &Rocr::all()[kill / 16 % Rocr::all().len()]).job(&[
            "sh",
            "-c",
            "ulimit -c 0; exec \"$0\" forever",
            program.name(),
        ]);
        let job = job.env("HSAPROF_JOURNAL_MODE", ["mapped", "buffered"][mode]);
        let mut child = job
            .command(Some(&["-o", "run"]), true)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("it starts");
        sleep(Duration::from_micros(random.random_range(150_000..400_000)));
        let inner = children_of(child.id())[0];
        if kills_hsaprof {
            child.kill().expect("it is our child");
        }
        let killed_ns = uptime_ns();
        let sent = Instant::now();
        send_signal(signal, &inner.to_string());
        while child.try_wait().expect("it is our child").is_none()
            || fs::read_link(format!("/proc/{inner}/exe")).is_ok()
        {
            assert!(
                sent.elapsed() < Duration::from_secs(20),
                "kill {kill} hangs"
            );
            sleep(Duration::from_millis(2));
        }
        let run = job.ended(child.wait_with_output().expect("it has ended"));
        // A dying process holds its journal's lock for a moment more, and would be read like a running job.
        for folder in run
            .files()
            .iter()
            .filter(|name| name.starts_with("hsaprof-journal-"))
        {
            for journal in fs::read_dir(run.path(folder))
                .expect("it is a folder")
                .flatten()
            {
                fs::File::open(journal.path())
                    .and_then(|file| file.lock())
                    .expect("the journal can be locked");
            }
        }
        let timed = int(&run.report()["kernels"][0]["timed"]) as usize;
        let ledger = run.ledger();
        let finished: Vec<_> = ledger.kernels().collect();
        assert!(timed <= finished.len() + 1, "kill {kill} invented kernels");
        // The program's kernels finish in order.
        let lost_ns = finished.get(timed).map_or(0, |first| {
            killed_ns
                .max(finished[finished.len() - 1].end_ns)
                .saturating_sub(first.end_ns)
        });
        assert!(
            lost_ns < BOUND_NS,
            "kill {kill} lost a kernel that had finished {lost_ns} ns before"
        );
        (oldest_ns[mode], kernels) = (oldest_ns[mode].max(lost_ns), kernels + finished.len());
    }
    let [mapped, buffered] = oldest_ns.map(|ns| ns as f64 / BOUND_NS as f64);
    println!(
        "{KILLS} kills among {kernels} kernels, and no hang. The oldest loss, as a part of 100 ms: {mapped:.3} mapped, {buffered:.3} buffered."
    );
}
