//! Has running processes record one window each, at the same time.

use super::streams::say;
use crate::{
    launch::{
        agent_file,
        attach::Listener,
        child,
        late::{Candidate, LateWindow},
    },
    sys::control::{Plan, WindowRequest},
    units,
};
use anyhow::{Result, bail};
use std::{
    collections::BTreeSet,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

/// A duration that only an interrupt or the end of the processes cuts short.
pub const UNTIL_INTERRUPTED: Duration = Duration::from_secs(1_000_000_000);

pub struct WindowOptions<'a> {
    /// What the processes record that hsaprof did not start.
    pub plan: &'a Plan,
    pub duration: Duration,
    /// The folder that their journals go to, so that those are found if hsaprof is killed.
    pub results: Option<&'a Path>,
    pub is_quiet: bool,
}

/// The window of a process under `--paused`, which is a part of the journal that the process goes on writing.
pub struct PausedWindow {
    pub journal: PathBuf,
    pub time: RangeInclusive<u64>,
}

#[derive(Default)]
pub struct Recorded {
    pub paused: Vec<PausedWindow>,
    /// The journals of the other processes, which the caller removes.
    pub late_journals: Vec<PathBuf>,
    /// What is missing, in sentences.
    pub notes: Vec<String>,
    /// Each removes its journal's folder, if that is empty by then.
    _late: Vec<LateWindow>,
}

/// The windows that have opened, and why the others have not.
fn open_late(
    pids: &BTreeSet<u32>,
    options: &WindowOptions,
) -> Result<(Vec<LateWindow>, Vec<String>)> {
    if pids.is_empty() {
        return Ok(Default::default());
    }
    let agent = agent_file::unpack()?;
    let mut refusals = Vec::new();
    let mut refuse =
        |pid: u32, error| refusals.push(format!("cannot attach to process {pid}: {error:#}"));
    let mut candidates = Vec::new();
    for &pid in pids {
        candidates.extend(Candidate::check(pid, &agent).map_err(|error| refuse(pid, error)));
    }
    let mut windows = Vec::new();
    for candidate in candidates {
        let pid = candidate.pid();
        let window = candidate.load_agent(options.plan, options.duration, options.results);
        windows.extend(window.map_err(|error| refuse(pid, error)));
    }
    windows.retain(|window| {
        window
            .wait_until_open()
            .map_err(|error| refuse(window.pid(), error))
            .is_ok()
    });
    Ok((windows, refusals))
}

fn announce(process_count: usize, duration: Duration) {
    let processes = units::counted(process_count as u64, "process");
    if duration == UNTIL_INTERRUPTED {
        say(format_args!("recording {processes} until Ctrl-C"));
    } else {
        say(format_args!(
            "recording {processes} for {}",
            units::time(duration.as_nanos() as u64)
        ));
    }
}

/// `listeners` were started with `--paused`, and `unprepared` are the pids of those that hsaprof did not start.
pub fn record(
    listeners: Vec<Listener>,
    unprepared: &BTreeSet<u32>,
    options: &WindowOptions,
) -> Result<Recorded> {
    let listeners: Vec<(u32, Listener)> = listeners
        .into_iter()
        .map(|listener| Ok((listener.next_id()?, listener)))
        .collect::<Result<_>>()?;
    let (mut late, refusals) = open_late(unprepared, options)?;
    if let Some((last, others)) = refusals
        .split_last()
        .filter(|_| late.is_empty() && listeners.is_empty())
    {
        others.iter().for_each(say);
        bail!("{last}");
    }
    let mut recorded = Recorded::default();
    for refusal in refusals {
        say(format_args!("warning: {refusal}"));
        recorded
            .notes
            .push(format!("A process is missing, since hsaprof {refusal}."));
    }

    child::hold_interrupts();
    let ask_all = |duration_ns| {
        let mut listeners = listeners.iter();
        listeners.try_for_each(|(id, listener)| {
            listener.ask(WindowRequest {
                id: *id,
                duration_ns,
            })
        })
    };
    ask_all(options.duration.as_nanos() as u64)?;
    if !options.is_quiet {
        announce(listeners.len() + late.len(), options.duration);
    }
    let is_any_there = || {
        listeners
            .iter()
            .any(|(_, listener)| listener.journal.exists())
            || late.iter().any(LateWindow::is_recording)
    };
    if child::sleep_until_interrupted(options.duration, is_any_there) {
        _ = ask_all(0);
    }
    late.iter_mut().for_each(LateWindow::close);

    let closed = Instant::now();
    for window in &late {
        recorded
            .late_journals
            .push(window.wait_for_journal(closed)?);
        let message = window.message();
        recorded.notes.extend(
            message.map(|message| format!("The agent in process {} said: {message}", window.pid())),
        );
    }
    let mut silent_count = 0;
    for (id, listener) in listeners {
        match listener.wait_for(id, closed) {
            Ok(Some(time)) => recorded.paused.push(PausedWindow {
                journal: listener.journal,
                time,
            }),
            Err(error) if listener.journal.exists() => return Err(error),
            _ => silent_count += 1,
        }
    }
    if silent_count > 0 {
        recorded.notes.push(format!(
            "Of the processes, {silent_count} ended or stopped meanwhile. What they recorded is in the job's results."
        ));
    }
    Ok(Recorded {
        _late: late,
        ..recorded
    })
}
