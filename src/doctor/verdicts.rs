//! Holds a self-test's trace against its program's known figures and the host's clock.

use super::{
    Verdict::{self, Bad, Good, Skipped, Weak},
    programs::{
        COPIED_BYTES, COUNTED, ENDLESS, ExpectedCopies, FMA_OPERATIONS, LONG_LAUNCHES, Program,
    },
};
use crate::units::{self, counted};
use serde_json::Value;

/// A descriptor and its pointer go with each copy of a Fortran array. How many bytes those take depends on the compiler.
const MOST_DESCRIPTOR_BYTES: u64 = 256;
const MOST_SKEW_NS: u64 = 1_000_000;
/// Hardware spoils a stamp now and then. One operation in this many may lack its time.
const UNTIMED_ONE_IN: u64 = 10;

/// A start and an end on `CLOCK_BOOTTIME`.
#[derive(Clone, Copy)]
pub struct Interval {
    pub start: u64,
    pub end: u64,
}

impl Interval {
    pub fn ns(self) -> u64 {
        self.end.saturating_sub(self.start)
    }
}

/// A kernel that has its times.
pub struct TimedKernel {
    pub submitted: u64,
    pub ran: Interval,
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

fn rows(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn site<'a>(report: &'a Value, program: &Program, name: &str) -> &'a Value {
    let is_it = |site: &&Value| {
        site["line"] == program.line(name)
            && site["file"]
                .as_str()
                .is_some_and(|file| file.ends_with(program.file))
    };
    rows(&report["sites"])
        .iter()
        .find(is_it)
        .unwrap_or(&Value::Null)
}

pub fn wholeness(report: &Value) -> Verdict {
    let operations: u64 = [&report["kernels"], &report["copies"]]
        .into_iter()
        .flat_map(rows)
        .map(|row| number(&row["count"]))
        .sum();
    let untimed = number(&report["untimed"]);
    let missing = number(&report["lost"]) + number(&report["unfinished"]);
    let lacking = format!(
        "{} of {} have no time",
        units::count(untimed),
        counted(operations, "GPU operation")
    );
    if let Some(warning) = report["warnings"][0].as_str() {
        Bad(warning.into())
    } else if report["complete"] != true || missing > 0 {
        Bad(format!(
            "it is not whole: {}",
            report["notes"][0]
                .as_str()
                .unwrap_or("the program did not shut down")
        ))
    } else if untimed * UNTIMED_ONE_IN > operations {
        Bad(lacking)
    } else if untimed > 0 {
        Weak(lacking)
    } else {
        Good(format!(
            "it is whole, and all {} have times",
            counted(operations, "GPU operation")
        ))
    }
}

/// Checks the report of a window in [`ENDLESS`], which launches its two kernels in turn.
pub fn window(report: &Value) -> Verdict {
    let [wide, narrow] =
        ["wide", "narrow"].map(|name| number(&site(report, &ENDLESS, name)["kernels"]["count"]));
    let untimed = number(&report["untimed"]);
    if wide == 0 || wide.abs_diff(narrow) > 1 {
        Bad(format!(
            "the window has {wide} and {narrow} of two kernels that are launched in turn"
        ))
    } else if untimed * UNTIMED_ONE_IN > wide + narrow {
        Weak("kernels have their lines and no times. For those, start the program with `hsaprof --paused`".into())
    } else {
        Good(format!(
            "a window has {} at their lines",
            counted(wide + narrow, "kernel")
        ))
    }
}

/// Checks a report's kernels against those that the program launches. `gpu` is the GPU that must have run them all.
pub fn kernels(report: &Value, program: &Program, gpu: Option<usize>) -> Verdict {
    for (name, launched) in program.kernels {
        let traced = number(&site(report, program, name)["kernels"]["count"]);
        if traced != *launched {
            let line = program.line(name);
            return Bad(format!(
                "{}:{line} launched {}, and the trace has {traced}",
                program.file,
                counted(*launched, "kernel")
            ));
        }
    }
    let devices = rows(&report["devices"]).iter().enumerate();
    let stray = devices
        .filter(|(_, device)| number(&device["kernel_busy_ns"]) > 0)
        .find(|(index, _)| gpu.is_some_and(|gpu| gpu != *index));
    if let Some((other, _)) = stray {
        return Bad(format!("the trace has kernels on GPU {other}"));
    }
    let total = program.kernels.iter().map(|(_, launched)| launched).sum();
    Good(format!(
        "all {} are under their lines",
        counted(total, "kernel")
    ))
}

pub fn copies(report: &Value, program: &Program) -> Verdict {
    if let Some(mode) = report["processes"][0]["memory_mode"]
        .as_str()
        .filter(|mode| *mode != "copy")
    {
        return Skipped(format!(
            "memory is {mode}, so nothing is copied. HSA_XNACK=0 makes it copy"
        ));
    }
    for &ExpectedCopies {
        site: name,
        variable,
        direction,
        times,
        bytes_each,
    } in program.copies
    {
        let variables = rows(&site(report, program, name)["variables"]);
        let traced = variables
            .iter()
            .find(|found| found["name"] == variable)
            .map_or(&Value::Null, |found| &found[direction]);
        let bytes = number(&traced["bytes"]);
        let is_right = if program.is_fortran() {
            (times * bytes_each..=times * (bytes_each + MOST_DESCRIPTOR_BYTES)).contains(&bytes)
        } else {
            bytes == times * bytes_each && traced["count"] == times
        };
        if !is_right {
            return Bad(format!(
                "{}:{} moved {} bytes of `{variable}` {}, and the trace has {}",
                program.file,
                program.line(name),
                units::count(times * bytes_each),
                direction.replace('_', " the "),
                units::count(bytes),
            ));
        }
    }
    let total = program
        .copies
        .iter()
        .map(|copies| copies.times * copies.bytes_each)
        .sum();
    Good(format!(
        "all {} are under their variables and lines",
        units::bytes(total)
    ))
}

/// `launches` are the host's times around each blocking launch, in order, with the long ones first.
pub fn clock(report: &Value, kernels: &[TimedKernel], launches: &[Interval]) -> Verdict {
    let mut largest_share = 0.0f64;
    for kernel in kernels {
        let index = launches.partition_point(|launch| launch.end < kernel.submitted);
        let Some(launch) = launches
            .get(index)
            .filter(|launch| launch.start <= kernel.ran.start && kernel.ran.end <= launch.end)
        else {
            let took = launches.get(index).map_or(0, |launch| launch.ns());
            return Bad(format!(
                "a kernel of {} is not inside its launch, which took {} by the host's clock",
                units::time(kernel.ran.ns()),
                units::time(took),
            ));
        };
        if index < LONG_LAUNCHES {
            largest_share = largest_share.max(kernel.ran.ns() as f64 / launch.ns() as f64);
        }
    }
    let skew_ns = number(&report["skew"]["max_ns"]);
    let share = format!(
        "a long kernel fills up to {:.0}% of its launch",
        largest_share * 100.0
    );
    if kernels.is_empty() {
        Bad("no kernel has a time".into())
    } else if largest_share < 0.5 {
        Bad(format!(
            "{share} by the host's clock, so durations are too short"
        ))
    } else if skew_ns > MOST_SKEW_NS {
        Bad(format!(
            "the GPU's clock is off from the host's by {} or more",
            units::time(skew_ns)
        ))
    } else {
        Good(format!(
            "each kernel is inside its launch by the host's clock, and {share}"
        ))
    }
}

/// The overhead on the program's short launches. It is reported, and not judged.
pub fn overhead(plain: &[Interval], profiled: &[Interval]) -> Verdict {
    let median = |launches: &[Interval]| {
        let mut times: Vec<_> = launches
            .iter()
            .skip(LONG_LAUNCHES)
            .map(|launch| launch.ns())
            .collect();
        times.sort_unstable();
        times.get(times.len() / 2).copied().map(units::time)
    };
    match median(plain).zip(median(profiled)) {
        Some((plain, profiled)) => Verdict::Figure(format!(
            "the median short launch takes {plain} plain, and {profiled} profiled"
        )),
        None => Skipped("the program gave no times".into()),
    }
}

/// Holds the metrics of the program with counters against its source.
pub fn counters(report: &Value) -> Verdict {
    /// L2 keeps some of what a kernel writes, and has some of what it reads.
    const TOLERANCE: f64 = 0.05;

    let figures = [
        (
            "copy",
            "hbm_read_bytes",
            "the bytes that the copy reads",
            COPIED_BYTES,
        ),
        (
            "copy",
            "hbm_write_bytes",
            "the bytes that the copy writes",
            COPIED_BYTES,
        ),
        (
            "fma",
            "flops_fp64",
            "the FP64 operations of the multiply-adds",
            FMA_OPERATIONS,
        ),
    ];
    let mut shares = Vec::new();
    for (site, key, subject, expected) in figures {
        let row = rows(&report["sites"])
            .iter()
            .find(|row| row["line"] == COUNTED.line(site));
        let metrics = row.map_or(&Value::Null, |row| &row["metrics"]);
        let Some(found) = metrics[key].as_f64() else {
            let cause = if metrics["withheld"] == true {
                "SQ_WAVES is not what the grid implies"
            } else {
                "its launches gave no counts"
            };
            return Bad(format!("{subject} are not known, since {cause}"));
        };
        let share = found / expected as f64;
        let described = format!("{subject} are {} of what they must be", units::share(share));
        if (share - 1.0).abs() > TOLERANCE {
            return Bad(described);
        }
        shares.push(units::share(share));
    }
    Good(format!(
        "the bytes read, the bytes written and the FP64 operations are {} of what they must be",
        units::listed(&shares)
    ))
}
