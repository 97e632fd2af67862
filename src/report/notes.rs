//! What a report says in sentences, before and after its tables.

use super::{counter_notes, plain_text::shortened};
use crate::{
    analysis::Summary,
    analysis::energy::{Companion, SensorUse},
    model::{Domain, Gap, GapCause, MemoryMode, Named, RangeNames, Setup},
    units::{self, counted},
};
use std::collections::BTreeSet;

const COMMAND_WIDTH: usize = 60;

/// Names the run and its length. `None` if the summary has no process.
pub fn headline(summary: &Summary) -> Option<String> {
    let processes = &summary.processes;
    let longest = processes.iter().max_by_key(|process| process.run_ns())?;
    let mut headline = String::new();
    if processes.len() > 1 {
        headline += &format!("{} processes added up; the longest is ", processes.len());
    }
    // Other tools' files may tell neither the command, the process nor the host.
    headline += &match &*longest.command {
        "" => "a trace".into(),
        command => shortened(command, COMMAND_WIDTH),
    };
    let mut place = Vec::new();
    if longest.pid != 0 {
        place.push(longest.name());
    }
    if !longest.host.is_empty() {
        place.push(format!("on {}", longest.host));
    }
    if !place.is_empty() {
        headline += &format!(" ({})", place.join(" "));
    }
    // A file whose times are spoiled does not tell its length.
    if longest.end > 0 {
        headline += &format!(", {}", units::time(longest.run_ns()));
    }
    let recorded = units::time(longest.recorded_ns());
    if let Some(part) = part(summary) {
        headline += &format!(". This is only {part}, {recorded}");
    } else if !longest.gaps.is_empty() {
        headline += &format!(", of which {recorded} recorded");
    }
    Some(headline)
}

/// The part of the run that every figure is of. `None` for the whole run.
pub fn part(summary: &Summary) -> Option<String> {
    summary.processes.iter().find_map(|process| {
        let recorded = process.setup.recorded_range.as_ref();
        let of_recording = || Some(format!("the ranges `{}`", recorded?));
        process.setup.part.clone().or_else(of_recording)
    })
}

/// When nothing was recorded for one cause. `None` if no process has such a gap.
fn describe_gaps(summary: &Summary, cause: GapCause) -> Option<String> {
    let mut gaps: Vec<&Gap> = Vec::new();
    let mut processes = Vec::new();
    for (index, process) in summary.processes.iter().enumerate() {
        gaps.extend(process.gaps.all().iter().filter(|gap| gap.cause == cause));
        processes.extend(process.gaps.has(cause).then_some(index));
    }
    let start = summary.processes[*processes.first()?].start;
    let mut when = if let [gap] = gaps[..] {
        let [from, to] = [gap.start, gap.end].map(|time| units::time(time.saturating_sub(start)));
        format!("from {from} to {to} into the run")
    } else {
        let ns = gaps
            .iter()
            .map(|gap| gap.end - gap.start)
            .fold(0, u64::saturating_add);
        format!(
            "in {} stretches of {} in all",
            units::count(gaps.len() as u64),
            units::time(ns)
        )
    };
    if summary.processes.len() > 1 {
        when += &format!(", for {}", summary.name_processes(&processes));
    }
    Some(match cause {
        // The head tells of a part.
        GapCause::Excluded => return None,
        GapCause::Paused => {
            format!("Recording was paused {when}. Shares and findings leave that time out.")
        }
        GapCause::Stopped => format!("Nothing was recorded {when}. No figure includes that time."),
        GapCause::Freed => {
            format!("The journal has been freed {when}. Shares leave that time out.")
        }
    })
}

fn describe_memory(setup: &Setup) -> Option<String> {
    let mut description = String::from(match setup.memory_mode? {
        MemoryMode::Copy => "copied",
        MemoryMode::ZeroCopy => "zero-copy",
        MemoryMode::Unified => "unified shared memory",
    });
    if let Some(is_on) = setup.has_xnack {
        description += if is_on { ", XNACK on" } else { ", XNACK off" };
    }
    if let Some(setting) = &setup.huge_pages {
        description += &format!(", huge pages {setting}");
    }
    Some(description)
}

/// How the processes' memory is mapped. `None` if no trace tells.
pub fn memory_modes(summary: &Summary) -> Option<String> {
    let modes: BTreeSet<_> = summary
        .processes
        .iter()
        .filter_map(|process| describe_memory(&process.setup))
        .collect();
    (!modes.is_empty()).then(|| Vec::from_iter(modes).join("; "))
}

fn lack_of_step_range(summary: &Summary) -> Option<String> {
    let setup = &summary.processes.first()?.setup;
    let pattern = setup
        .step_range
        .as_ref()
        .filter(|_| summary.steps.is_none() && setup.part.is_none())?;
    let mut names = RangeNames::default();
    for row in summary.statistics.rows(|domain| domain == Domain::Marker) {
        names.add(row.name);
    }
    Some(format!(
        "There are no steps, since {}.",
        names.lack_of(pattern)
    ))
}

/// What a report must say before any figure.
pub fn warnings(summary: &Summary) -> Vec<String> {
    let about = |(silence, processes): (&String, &Vec<usize>)| match summary.processes.len() {
        1 => silence.clone(),
        _ => format!(
            "{silence} This is about {}.",
            summary.name_processes(processes)
        ),
    };
    summary
        .silences
        .iter()
        .map(about)
        .chain(counter_notes::warning(summary))
        .chain(lack_of_step_range(summary))
        .chain(
            summary
                .lack_of_recorded_range()
                .map(|lack| format!("Nothing was recorded, since {lack}.")),
        )
        .collect()
}

/// All that a reader must know to trust the figures.
pub fn notes(summary: &Summary) -> Vec<String> {
    let causes = GapCause::ALL.iter();
    let mut notes: Vec<_> = causes
        .filter_map(|cause| describe_gaps(summary, *cause))
        .collect();
    let mut tell = |count: u64, noun: &str, what: &str| {
        notes.extend((count > 0).then(|| format!("{} {what}", counted(count, noun))))
    };
    let on_host = summary.sites.values().map(|costs| costs.host_calls).sum();
    tell(on_host, "target region", "ran on the host, not on a GPU.");
    tell(summary.lost(), "record", "could not be written or read.");
    tell(
        summary.untimed,
        "GPU operation",
        "could not be timed. Counts and bytes include those, and times do not.",
    );
    tell(
        summary.unfinished,
        "GPU operation",
        "had not been seen to finish when the trace ended.",
    );
    let largest = units::time(summary.largest_shift_ns);
    tell(
        summary.shifted,
        "GPU operation",
        &format!(
            "had clock skew, corrected by a shift of up to {largest}. Durations are unchanged."
        ),
    );
    notes.extend(counter_notes::notes(summary));
    notes.extend(vector_note(summary));
    notes.extend(pc_sample_notes(summary));
    notes.extend(energy_notes(summary).map(String::from));
    notes.extend(remarks(summary));
    notes
}

/// What the CPU offers, where a hotspot has shares of arithmetic to hold against that.
fn vector_note(summary: &Summary) -> Option<String> {
    let widths = summary
        .processes
        .iter()
        .filter_map(|process| process.setup.vector_bits);
    let has_shares = summary
        .host
        .hotspots
        .keys()
        .any(|site| site.host_loop.is_some());
    let bits = widths.min().filter(|_| has_shares)?;
    Some(format!(
        "The CPU has vectors of up to {bits} bits. A hotspot's widths are shares of the arithmetic instructions in its loops."
    ))
}

/// What PC samples lack, and how to get that.
fn pc_sample_notes(summary: &Summary) -> Vec<String> {
    let samples = &summary.pc_samples;
    let lacks = [
        (
            samples.count(|spot| spot.kernel.is_none()),
            "kernel",
            "Collect them with --kernel-trace, and keep that file beside them",
        ),
        (
            samples.count(|spot| spot.source.is_none()),
            "line",
            "Build with -g before collecting them, or name such a build with --program",
        ),
    ];
    let lacking = lacks.into_iter().filter(|(count, ..)| *count > 0);
    lacking
        .map(|(count, what, remedy)| {
            format!(
                "The {what} of {} is not known. {remedy}.",
                counted(count, "PC sample")
            )
        })
        .collect()
}

/// What the energy of a GPU includes, or lacks.
fn energy_notes(summary: &Summary) -> impl Iterator<Item = &'static str> {
    type Applies = fn(&SensorUse) -> bool;

    let notes: [(Applies, _); 4] = [
        (
            |sensors| {
                !sensors.stretches.is_empty()
                    && (sensors.process_count > 1 || sensors.nodes.len() > 1)
            },
            "Where processes or partitions share a GPU, its energy is that of them all, and is counted once.",
        ),
        (
            |sensors| {
                !sensors.stretches.is_empty() && sensors.companion == Some(Companion::OtherDie)
            },
            "The two dies of an MI250 share one sensor of energy. The first die's figure is that of both.",
        ),
        (
            |sensors| {
                sensors.peak_milliwatts.is_none() && sensors.companion == Some(Companion::OtherDie)
            },
            "The second die of an MI250 tells no energy, so its own is known only where the first die is used too.",
        ),
        (
            |sensors| !sensors.stretches.is_empty() && sensors.companion == Some(Companion::Cpus),
            "The energy of an MI300A includes its CPUs.",
        ),
    ];
    let sensors = &summary.energy.sensors;
    notes
        .into_iter()
        .filter_map(|(applies, note)| sensors.values().any(applies).then_some(note))
}

/// What the traces themselves say.
pub fn remarks(summary: &Summary) -> impl Iterator<Item = String> {
    let about = |(remark, processes): (&String, &Vec<usize>)| match processes[..] {
        [one] => {
            let process = &summary.processes[one];
            format!(
                "Process {}{} {remark}",
                process.pid,
                process
                    .rank
                    .map(|rank| format!(" (rank {rank})"))
                    .unwrap_or_default()
            )
        }
        _ => format!("Each of {} {remark}", summary.name_processes(processes)),
    };
    summary
        .notes
        .iter()
        .cloned()
        .chain(summary.remarks.iter().map(about))
}
