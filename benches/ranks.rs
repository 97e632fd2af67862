//! What a report on a large job costs: `cargo bench --bench ranks [-- RANKS]`.
//!
//! One rank runs on the simulator. The others' journals are copies of its journal, with other ranks and pids.

use std::{fs, path::Path, process::Command, time::Instant};
use testbed::{Node, Program, Rocr, Run, earlier_release, hsaprof, peaks_kib, quartiles};

const DEFAULT_RANKS: u32 = 10_000;
const CONSTRUCTS: usize = 100;
const PAIRS: usize = 9;

/// The journal that one hsaprof makes of the last rank, and where that has its pid, its parent's pid and its rank.
fn record(profiler: &Path, program: &Program, ranks: u32) -> (Vec<u8>, usize) {
    let keep =
        "\"$0\" & echo $! $$ > pids; wait $!; cat \"$HSAPROF_AGENT_JOURNALS\"/*.hsaj > journal";
    let profiler = profiler.to_str().expect("the path is UTF-8");
    let job =
        Node::simulated(1, Rocr::usual()).job(&[profiler, "--", "sh", "-c", keep, program.name()]);
    let run = job
        .env("SLURM_PROCID", &(ranks - 1).to_string())
        .env("SLURM_STEP_NUM_TASKS", &ranks.to_string())
        .without_ledger(None)
        .succeeded();
    let pids = fs::read_to_string(run.path("pids")).expect("the job has written it");
    let numbers = pids
        .split_whitespace()
        .flat_map(str::parse::<u32>)
        .chain([ranks - 1]);
    let identity: Vec<u8> = numbers.flat_map(u32::to_le_bytes).collect();
    let journal = fs::read(run.path("journal")).expect("the job has written it");
    let place = journal
        .windows(identity.len())
        .position(|bytes| bytes == identity);
    (journal, place.expect("the journal has its process"))
}

fn databases(profiler: &Path, program: &Program, ranks: u32) -> tempfile::TempDir {
    let (journal, place) = record(profiler, program, ranks);
    let results = tempfile::tempdir().expect("there is a temporary folder");
    let convert = |rank: &u32| {
        let journals = tempfile::tempdir().expect("there is a temporary folder");
        let mut journal = journal.clone();
        journal[place..][..4].copy_from_slice(&(rank + 2).to_le_bytes());
        journal[place + 8..][..4].copy_from_slice(&rank.to_le_bytes());
        fs::write(journals.path().join("rank.hsaj"), &journal).expect("there is room");
        let mut command = Command::new(profiler);
        command
            .args(["convert", "-o", &rank.to_string(), "-i"])
            .arg(journals.path());
        command.arg("-d").arg(results.path());
        Run::of(command).succeeded();
    };
    let all = Vec::from_iter(0..ranks);
    std::thread::scope(|scope| {
        for half in all.chunks(all.len().div_ceil(2)) {
            scope.spawn(|| half.iter().for_each(convert));
        }
    });
    assert_eq!(
        fs::read_dir(results.path()).expect("it is there").count(),
        ranks as usize
    );
    results
}

/// The seconds that a report takes, and its peak in MB.
fn report(profiler: &Path, folder: &Path) -> (f64, f64) {
    let mut command = Command::new(profiler);
    command.arg("report").arg(folder);
    let start = Instant::now();
    let [peak_kib, _] = peaks_kib(command);
    (start.elapsed().as_secs_f64(), peak_kib * 1.024e-3)
}

fn main() {
    let asked = std::env::args().find_map(|word| word.parse().ok());
    let ranks: u32 = asked.unwrap_or(DEFAULT_RANKS);
    let kernel = "#pragma omp target teams distribute parallel for map(tofrom : b)\nfor (int i = 0; i < 16; i++) b[i] += a[i];\n";
    let program = Program::edited(
        "tests/programs/steps.c",
        "ranks",
        &[("/* more */", &format!("\n{}", kernel.repeat(CONSTRUCTS)))],
    );
    let results = databases(&hsaprof(), &program, ranks);
    let earlier =
        earlier_release().map(|profiler| (databases(&profiler, &program, ranks / 10), profiler));
    // The databases fill gigabytes. Until they have been written out and read once, a report's time is the disk's.
    Run::of(Command::new("sync")).succeeded();
    let (first_seconds, _) = report(&hsaprof(), results.path());
    println!("The first report, which may wait for the disk: {first_seconds:.2} s");
    if let Some((results, profiler)) = &earlier {
        report(profiler, results.path());
    }
    let mut ratios = Vec::new();
    for _ in 0..PAIRS {
        let (seconds, peak_mb) = report(&hsaprof(), results.path());
        println!(
            "{ranks} ranks of {} constructs: {seconds:.2} s and {peak_mb:.0} MB, target 256 MB",
            CONSTRUCTS + 4
        );
        ratios.extend(
            earlier
                .iter()
                .map(|(results, profiler)| seconds / report(profiler, results.path()).0),
        );
    }
    if earlier.is_some() {
        let [low, median, high] = quartiles(ratios);
        println!(
            "Against the earlier release on a tenth as many ranks, target 2.5: {median:.2} ({low:.2} to {high:.2})"
        );
    }
}
