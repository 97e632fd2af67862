//! What hsaprof's own process takes.

use super::{Bench, spread};
use rusqlite::{Connection, params_from_iter, types::Value};
use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::MetadataExt,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};
use testbed::{Job, earlier_release, hsaprof, peaks_kib, query};

/// The seconds until the program's one line, which comes as it exits, until the summary, and until the end.
fn moments(job: &Job, options: Option<&[&str]>) -> [f64; 3] {
    let (reader, writer) = std::io::pipe().expect("there is a pipe");
    let start = Instant::now();
    let mut times = [0.0; 3];
    let mut child = job
        .command(options, false)
        .stdout(writer.try_clone().expect("it is open"))
        .stderr(writer)
        .spawn()
        .expect("it starts");
    for line in BufReader::new(reader).lines().map_while(Result::ok) {
        let marks = [line.parse::<f64>().is_ok(), line.starts_with("Construct")];
        times
            .iter_mut()
            .zip(marks)
            .filter(|(_, is_it)| *is_it)
            .for_each(|(time, _)| *time = start.elapsed().as_secs_f64());
    }
    assert!(
        child.wait().expect("it is our child").success() && (options.is_none() || times[1] > 0.0)
    );
    times[2] = start.elapsed().as_secs_f64();
    times
}

pub fn start(bench: &Bench) {
    let job = || bench.job(&[], "kernel 0");
    let added = spread(21, |_| {
        1000.0 * (moments(&job(), Some(&[]))[1] - moments(&job(), None)[2])
    });
    println!("Start to summary with one kernel, in ms more than unprofiled, target 30: {added}");
}

/// The seconds that the same rows take from memory into the same tables, up to a file that is on the disk.
fn bare_insert(database: &Path) -> rusqlite::Result<f64> {
    let from = Connection::open(database)?;
    let path = database.with_extension("copy");
    let to = Connection::open(&path)?;
    let mut busy = Duration::ZERO;
    to.execute_batch(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF; BEGIN",
    )?;
    for table in query(
        database,
        "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
    ) {
        let [name, sql] = ["name", "sql"].map(|key| table[key].as_str().expect("it is text"));
        to.execute_batch(sql)?;
        let mut select = from.prepare(&format!("SELECT * FROM \"{name}\""))?;
        let width = select.column_count();
        let mut insert = to.prepare(&format!(
            "INSERT INTO \"{name}\" VALUES ({})",
            vec!["?"; width].join(",")
        ))?;
        let rows =
            select.query_map([], |row| (0..width).map(|column| row.get(column)).collect())?;
        let rows: Vec<Vec<Value>> = rows.collect::<Result<_, _>>()?;
        let start = Instant::now();
        rows.iter()
            .try_for_each(|row| insert.execute(params_from_iter(row)).map(drop))?;
        busy += start.elapsed();
    }
    let start = Instant::now();
    to.execute_batch("COMMIT")?;
    fs::File::open(path)
        .and_then(|file| file.sync_all())
        .expect("the copy was written");
    Ok((busy + start.elapsed()).as_secs_f64())
}

pub fn finish(bench: &Bench) {
    let waited = |profiler: &Path, options: &[&str]| {
        let before = [
            &[profiler.to_str().expect("the path is UTF-8")],
            options,
            &["--"],
        ]
        .concat();
        let [exit, summary, _] = moments(&bench.job(&before, "kernel 1000000"), None);
        assert!(summary > exit, "there was no summary");
        summary - exit
    };
    let own = hsaprof();
    let csv = ["-f", "csv"];
    for (name, options) in [("", &csv[..]), (" and --summary-only", &["--summary-only"])] {
        let seconds = spread(3, |_| waited(&own, options));
        println!("Exit to summary with a million launches{name}, in s: {seconds}");
    }
    if let Some(earlier) = earlier_release() {
        let ratio = spread(9, |_| waited(&own, &csv) / waited(&earlier, &csv));
        println!("Exit to summary, against the earlier release, target 0.5: {ratio}");
    }
    let rate = spread(5, |_| {
        let job = bench.job(&[], "kernel 100000");
        let [_, summary, end] = moments(&job, Some(&["-o", "run"]));
        bare_insert(&job.folder().join("run_results.db")).expect("the database is whole")
            / (end - summary)
    });
    println!("Rows a second into the database, against a bare insert, target 0.5: {rate}");
}

fn peak_of(job: &Job, arguments: &str) -> f64 {
    let mut command = Command::new(hsaprof());
    command.args(arguments.split(' ')).current_dir(job.folder());
    peaks_kib(command)[0]
}

fn compare<const N: usize>(names: [&str; N], [few_kib, many_kib]: [[f64; N]; 2]) {
    for ((what, few), many) in names.iter().zip(few_kib).zip(many_kib) {
        println!(
            "  {what}: {:.1} MiB and {:.1} MiB",
            few / 1024.0,
            many / 1024.0
        );
    }
}

pub fn memory(bench: &Bench) {
    // A launch is three events.
    let peaks = ["kernel 333333", "kernel 3333333"].map(|arguments| {
        let job = bench.job(&[], arguments);
        let short = bench.job(&[], "kernel 100000");
        let [plain, _] = peaks_kib(short.command(None, false));
        let [record, profiled] = peaks_kib(job.command(Some(&["-o", "run"]), false));
        // Any change makes `report` read the events.
        Connection::open(job.folder().join("run_results.db"))
            .and_then(|database| database.execute("DELETE FROM hsaprof_summary", []))
            .expect("it has a summary");
        let [report, convert] = [
            "report run_results.db",
            "convert -i run_results.db -f pftrace",
        ]
        .map(|step| peak_of(&job, step));

        let job = bench.job(&[], arguments);
        let mut disk = 0;
        let folding = std::thread::scope(|scope| {
            let command = job.command(Some(&["--summary-only", "-o", "run"]), false);
            let running = scope.spawn(|| peaks_kib(command)[0]);
            while !running.is_finished() {
                let files = fs::read_dir(job.folder())
                    .into_iter()
                    .flatten()
                    .flatten()
                    .flat_map(|folder| fs::read_dir(folder.path()));
                disk = disk.max(
                    files
                        .flatten()
                        .flatten()
                        .flat_map(|file| file.metadata())
                        .map(|file| file.blocks() / 2)
                        .sum(),
                );
                std::thread::sleep(Duration::from_millis(20));
            }
            running.join().expect("the run succeeds")
        });
        [
            profiled - plain,
            record,
            report,
            convert,
            folding,
            disk as f64,
        ]
    });
    println!(
        "Peaks for one million events and for ten, targets 32 MB for the agent and 256 MB for commands:"
    );
    compare(
        [
            "the agent",
            "record",
            "report",
            "convert",
            "record --summary-only",
            "its disk",
        ],
        peaks,
    );
}

pub fn conversion_memory(bench: &Bench) {
    let steps = [
        "convert -i run_results.db -f csv json pftrace otf2",
        "report run_kernel_trace.csv run_hsa_api_trace.csv run_ompt_trace.csv",
        "report run_results.json",
    ];
    let peaks = ["kernel 10000", "kernel 100000"].map(|arguments| {
        let job = bench.job(&[], arguments);
        peaks_kib(job.command(Some(&["-s", "-o", "run"]), false));
        steps.map(|step| peak_of(&job, step))
    });
    println!("Peaks for 10,000 launches and for 100,000, traced with -s:");
    compare(
        ["writing four formats", "reading CSV", "reading JSON"],
        peaks,
    );
}
