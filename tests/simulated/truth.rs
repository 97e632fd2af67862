//! Pairs a trace's operations with the ledger's.

use kfdsim::ledger::{Entry, Kind};
use serde_json::Value;
use testbed::*;

/// How far an operation's start may be from the truth. Its duration must be within a microsecond.
pub const EXACT: u64 = 1000;
/// Rough mode's clock readings are off by up to 1.5 us, and the runtime extrapolates from them.
pub const ROUGH: u64 = 10_000;
/// Such readings 20 ms apart, and its swing of 20 ppm, also blur the rate. That shows in long operations.
const ROUGH_PPM: u64 = 200;

/// Gives each row the one entry that it describes, and returns the entries that are left.
fn pair(
    rows: Vec<Value>,
    mut entries: Vec<Entry>,
    tolerance: u64,
    is_same: impl Fn(&Value, &Entry) -> bool,
) -> (Vec<(Value, Entry)>, Vec<Entry>) {
    entries.sort_by_key(|entry| entry.start_ns);
    let mut taken = vec![false; entries.len()];
    let mut pairs = Vec::new();
    for row in rows {
        let start = int(&row["start"]);
        let duration = int(&row["duration"]);
        let first = entries.partition_point(|entry| entry.start_ns + tolerance < start);
        let near = (first..entries.len())
            .take_while(|&index| entries[index].start_ns <= start + tolerance);
        let error =
            |index: usize| (entries[index].end_ns - entries[index].start_ns).abs_diff(duration);
        let allowed = EXACT
            + if tolerance == ROUGH {
                duration * ROUGH_PPM / 1_000_000
            } else {
                0
            };
        let fitting = near.filter(|&index| {
            !taken[index] && is_same(&row, &entries[index]) && error(index) <= allowed
        });
        let best = fitting
            .min_by_key(|&index| (error(index) / 50, entries[index].start_ns.abs_diff(start)));
        let index = best.unwrap_or_else(|| {
            panic!(
                "the GPU never did {row}. Near it: {:?}",
                &entries[first.saturating_sub(1)..entries.len().min(first + 2)]
            )
        });
        assert!(
            entries[index].end_ns.abs_diff(start + duration) <= tolerance,
            "{row} ends off {:?}",
            entries[index]
        );
        taken[index] = true;
        pairs.push((row, entries[index]));
    }
    (
        pairs,
        entries
            .into_iter()
            .zip(taken)
            .filter(|(_, taken)| !taken)
            .map(|(entry, _)| entry)
            .collect(),
    )
}

/// [`pair`] for the kernels.
pub fn pair_kernels(run: &Run, tolerance: u64) -> (Vec<(Value, Entry)>, Vec<Entry>) {
    let rows =
        run.rows("SELECT k.*, s.kernel_object FROM hsaprof_kernels k JOIN kernel_symbols s ON s.id = k.kernel_id");
    let is_same = |row: &Value, entry: &Entry| {
        let items = int(&row["grid_x"]) * int(&row["grid_y"]) * int(&row["grid_z"]);
        let shape = [
            items,
            int(&row["workgroup_x"]),
            int(&row["agent_type_index"]),
            int(&row["kernel_object"]),
        ];
        shape == [entry.size, entry.workgroup, entry.gpu, entry.kernel_object]
    };
    pair(
        rows,
        run.ledger().kernels().copied().collect(),
        tolerance,
        is_same,
    )
}

/// Requires that each kernel that was submitted and ended within a late window is in its trace, with its times. The
/// ledger does not tell when a kernel was submitted, so one may be missing only from before the trace's first. The result has the kernels from the first construct on that began within the window.
pub fn kernels_of_window(run: &Run) -> Vec<(Value, Entry)> {
    /// The most that an endless program submits before it waits.
    const MOST_IN_FLIGHT: usize = 8;

    let process = &run.report()["processes"][0];
    let (mut pairs, rest) = pair_kernels(run, EXACT);
    let is_inside = |entry: &&Entry| {
        int(&process["start_ns"]) <= entry.start_ns && entry.end_ns <= int(&process["end_ns"])
    };
    let missing: Vec<_> = rest.iter().filter(is_inside).collect();
    let first = pairs.iter().map(|(_, entry)| entry.start_ns).min().unwrap();
    assert!(
        missing.len() <= MOST_IN_FLIGHT && missing.iter().all(|entry| entry.start_ns < first),
        "{missing:?}"
    );
    pairs.retain(|(row, entry)| entry.start_ns > first || !row["line"].is_null());
    pairs
}

/// Requires that each kernel of the ledger is in the trace once, on its GPU, with its times or as untimed.
pub fn kernels(run: &Run, tolerance: u64) -> Vec<(Value, Entry)> {
    let (pairs, rest) = pair_kernels(run, tolerance);
    let mut missing: Vec<_> = rest.iter().map(|entry| entry.size).collect();
    missing.sort();
    let untimed =
        run.rows("SELECT grid_size_x * grid_size_y * grid_size_z AS size FROM hsaprof_untimed_kernel ORDER BY 1");
    assert_eq!(
        untimed
            .iter()
            .map(|row| int(&row["size"]))
            .collect::<Vec<_>>(),
        missing
    );
    assert!(
        pairs
            .iter()
            .all(|(row, _)| int(&row["submitted"]) <= int(&row["start"]))
    );
    pairs
}

/// Requires that each timed copy that meets `condition` is one of the ledger's, which also has the runtime's own.
pub fn copies(run: &Run, condition: &str, tolerance: u64) -> Vec<(Value, Entry)> {
    let rows = run.rows(&format!("SELECT * FROM hsaprof_copies WHERE {condition}"));
    let entries = run
        .ledger()
        .entries
        .into_iter()
        .filter(|entry| entry.kind != Kind::KERNEL)
        .collect();
    let is_same = |row: &Value, entry: &Entry| {
        let copier = if row["src_agent_type"] == "GPU" {
            "src_agent_type_index"
        } else {
            "dst_agent_type_index"
        };
        // From 6.0 on, several engines share a copy between GPUs, and the first of them stamps it.
        let engines = if row["name"] == "MEMORY_COPY_DEVICE_TO_DEVICE" {
            3
        } else {
            1
        };
        (1..=engines).any(|parts| int(&row["size"]).div_ceil(parts) == entry.size)
            && row[copier] == entry.gpu
    };
    pair(rows, entries, tolerance, is_same).0
}

/// Requires a whole trace, in which everything has a time that needed no correction.
#[track_caller]
pub fn assert_flawless(report: &Value) {
    let flaws = [
        &report["lost"],
        &report["untimed"],
        &report["unfinished"],
        &report["skew"]["shifted"],
    ];
    assert!(
        report["complete"] == true && flaws == [0; 4],
        "{flaws:?} {}",
        report["notes"]
    );
}
