//! Builds a trace from a journal.

mod ahead;
mod buffers;
mod clock;
mod copying_kernels;
mod costly_kernels;
mod counters;
mod definitions;
mod fortran_names;
mod frames;
mod join;
mod labels;
mod live;
mod lookups;
mod map_items;
mod modules;
mod pages;
mod pauses;
mod purposes;
mod ranges;
mod raw_site;
mod readings;
mod reduction_calls;
mod renumber;
mod resolver;
mod site_items;
mod sites;
mod skew;
mod translate;
mod variables;

pub use live::LiveTrace;

use crate::{
    journal::reader::{JournalFile, Termination, WriteFailure},
    model::{Catalogue, Gap, GapCause, Process, Sink, Source},
    sys::os,
};
use anyhow::{Context, Result};
use std::{
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::ExitStatus,
    time::{Duration, SystemTime},
};

pub struct JournalTrace {
    path: PathBuf,
    file: JournalFile,
    catalogue: Catalogue,
    lookups: lookups::Lookups,
}

/// Locks may not reach across nodes, so a process on another is running if its last sweep was a moment ago.
fn beats_elsewhere(process: &Process) -> bool {
    let last = process.wall_start.map(|start| {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(start.saturating_add(process.run_ns()))
    });
    process.host != os::uname().host
        && last.is_some_and(|last| {
            last.elapsed().unwrap_or_else(|ahead| ahead.duration()) < Duration::from_secs(5)
        })
}

fn add_signs_of_life(file: &JournalFile, process: &mut Process) {
    if !process.complete {
        process.end = process.end.max(file.heartbeat());
        process.ending.is_running =
            file.is_live() || (file.termination().is_none() && beats_elsewhere(process));
    }
}

impl JournalTrace {
    /// Reads what a journal says of its process, without looking into the program's files.
    pub fn process(path: &Path) -> std::io::Result<Process> {
        let file = JournalFile::open(path)?;
        let mut process = definitions::process(&file)?;
        add_signs_of_life(&file, &mut process);
        Ok(process)
    }

    /// Whether the journal has every record that its process made. Damage within a chunk is not looked for.
    /// `None` if the journal cannot be read at all.
    pub fn is_whole(path: &Path) -> Option<bool> {
        let file = JournalFile::open(path).ok()?;
        Some(!(file.has_stopped_early() || file.is_damaged()))
    }

    pub fn is_written_to(path: &Path) -> bool {
        JournalFile::open_header(path).is_ok_and(|file| file.is_live())
    }

    pub fn open(path: &Path) -> Result<Self> {
        let read = || {
            let file = JournalFile::open(path)?;
            let (mut catalogue, lookups) = definitions::read(&file)?;
            add_signs_of_life(&file, &mut catalogue.process);
            add_freed_gap(&file, &mut catalogue.process)?;
            std::io::Result::Ok(Self {
                path: path.into(),
                file,
                catalogue,
                lookups,
            })
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }
}

/// If hsaprof was killed under `--summary-only`, the journal lacks what had been read by then.
fn add_freed_gap(file: &JournalFile, process: &mut Process) -> std::io::Result<()> {
    if process.setup.is_folded
        && file.is_damaged()
        && let Some(end) = file.events()?.whole_from()
    {
        process.gaps.overlay(Gap {
            start: process.start,
            end,
            cause: GapCause::Freed,
        });
    }
    Ok(())
}

/// Nothing is known of the time after the last record of a journal that has stopped early.
fn add_final_gap(file: &JournalFile, process: &mut Process, last_record: u64) {
    if file.has_stopped_early() {
        process.gaps.overlay(Gap {
            start: last_record,
            end: u64::MAX,
            cause: GapCause::Stopped,
        });
    }
}

/// Adds what is known only once every record has been read.
fn conclude(path: &Path, file: &JournalFile, catalogue: &mut Catalogue) {
    let name = path.file_name().unwrap_or_default().display();
    let failure = file.failure();
    let ending = &mut catalogue.process.ending;
    let how = match file.termination() {
        Some(Termination::Status(status)) => {
            let status = ExitStatus::from_raw(status);
            ending.exit_code = status.code();
            ending.signal = status.signal();
            status.code().map_or_else(
                || format!(" It ended by {status}."),
                |code| format!(" It ended with status {code}, by `_exit` or after `exec`."),
            )
        }
        Some(Termination::Exec) => {
            ending.is_exec = true;
            " It replaced itself with another program.".into()
        }
        None => String::new(),
    };
    if let Some(WriteFailure {
        error,
        lost_records,
    }) = &failure
    {
        catalogue.process.lost += lost_records;
        catalogue.note(format!(
            "Recording stopped early, since the journal could not be written: {error}."
        ));
    } else if file.is_cut() {
        catalogue.note(format!(
            "The journal {name} is cut off. Its whole records were read."
        ));
    } else if !catalogue.process.complete {
        let state = if catalogue.process.ending.is_running {
            "is still running"
        } else if catalogue.process.setup.is_attached_late {
            "ended while it was being recorded"
        } else {
            "did not shut down normally"
        };
        catalogue.note(format!(
            "Process {} {state}, so its last operations may lack times.{how}",
            catalogue.process.pid
        ));
    }
    if file.is_damaged() && catalogue.process.setup.is_folded {
        catalogue.note(format!(
            "The journal {name} has only the end of its run, since --summary-only freed the rest."
        ));
    } else if file.is_damaged() {
        catalogue.note(format!(
            "The journal {name} is damaged. Records after the damage in a chunk are missing."
        ));
    }
    if catalogue.process.setup.is_attached_late {
        catalogue.note(
            "This is one window of a process that was already running. What it mapped or launched before the \
             window is not known, nor is its peak memory. OMPT cannot start late, so no finding is about unused \
             or repeated mappings.",
        );
    }
    let process = &mut catalogue.process;
    process.complete &= !(file.has_stopped_early() || file.is_damaged());
    process.gaps = process.gaps.clipped_to(process.start..process.end);
}

impl JournalTrace {
    fn read(&self, deliver: ahead::Deliver) -> Result<Catalogue> {
        let unreadable = || format!("cannot read {}", self.path.display());
        let mut joiner = join::Joiner::new(&self.file, join::WINDOW).with_context(unreadable)?;
        // A live journal grows as it is read, and its later records may need definitions that came since.
        let until = Some(self.file.heartbeat())
            .filter(|beat| *beat != 0 && !self.catalogue.process.complete && self.file.is_live());
        joiner.set_exit_time(self.catalogue.process.end);
        joiner.leave_out_after(until.unwrap_or(u64::MAX));
        let mut translator =
            translate::Translator::new(self.catalogue.clone(), self.lookups.clone());
        let mut delivery = ahead::Delivery::default();
        let mut kernels = self.catalogue.kernels.len();
        loop {
            let joined = joiner.next().with_context(unreadable)?;
            let is_last = joined.is_none();
            if translator.pass(joined, &mut delivery.events) {
                let catalogue = &translator.catalogue;
                delivery.new_kernels = catalogue.kernels
                    [std::mem::replace(&mut kernels, catalogue.kernels.len())..]
                    .into();
                delivery.memory_mode = catalogue.process.setup.memory_mode;
                delivery.progress = joiner.progress();
                deliver(&mut delivery)?;
            }
            if is_last {
                add_final_gap(
                    &self.file,
                    &mut translator.catalogue.process,
                    joiner.last_time(),
                );
                return Ok(translator.catalogue);
            }
        }
    }
}

impl Source for JournalTrace {
    fn replay(&self, sink: &mut dyn Sink) -> Result<()> {
        let mut catalogue = ahead::run(self.catalogue.clone(), |deliver| self.read(deliver), sink)?;
        conclude(&self.path, &self.file, &mut catalogue);
        sink.end(&catalogue)
    }
}
