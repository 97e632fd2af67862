//! Runs the command as if hsaprof were not between it and its caller.

use super::{
    inherited,
    relay::{JOB_CONTROL, Relay},
};
use crate::sys::signals::SignalSet;
use anyhow::{Context, Result};
use std::{
    ffi::c_int,
    io,
    os::unix::process::ExitStatusExt,
    process::{Command, ExitCode, ExitStatus},
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

/// The signals with which a user or a scheduler asks for the end.
const ENDING: [c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
const IDLE_PERIOD: Duration = Duration::from_millis(100);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Gives its pid and status. Waits for the command, and sees to it that it gets each signal meanwhile.
///
/// Afterwards only an interrupt can end hsaprof, so that a job's time limit lets it finish its files.
///
/// `meanwhile` is called ten times a second, or at once if it returns that it has more to do.
pub fn run(
    mut command: Command,
    mut meanwhile: Option<&mut dyn FnMut() -> bool>,
) -> Result<(u32, ExitStatus)> {
    let all_signals = SignalSet::all();
    all_signals.block();
    // SAFETY: this sets no handler. An ignored SIGCHLD would throw the command's status away.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    inherited::pass_on_to(&mut command);
    let name = command.get_program().to_owned();
    let mut child = command
        .spawn()
        .map_err(explain)
        .with_context(|| format!("cannot run {}", name.display()))?;

    let mut relay = Relay::new(&command, child.id());
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        let pause = meanwhile
            .as_mut()
            .map(|work| if work() { Duration::ZERO } else { IDLE_PERIOD });
        if let Some(info) = all_signals.take(pause) {
            INTERRUPTED.fetch_or(ENDING.contains(&info.si_signo), Ordering::Relaxed);
            relay.handle(&info);
        }
    };
    // What is pending of these was meant for the command. Later ones are let through.
    let from_terminal = SignalSet::of(JOB_CONTROL.into_iter().chain([libc::SIGINT]));
    while let Some(info) = from_terminal.take_pending() {
        INTERRUPTED.fetch_or(info.si_signo == libc::SIGINT, Ordering::Relaxed);
    }
    from_terminal.unblock();
    Ok((child.id(), status))
}

const STOPPING: [c_int; 3] = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM];

/// Blocks interrupts, so that they stay pending for [`sleep_until_interrupted`].
pub fn hold_interrupts() {
    SignalSet::of(STOPPING).block();
}

/// Sleeps, and returns whether a signal cut the sleep short. A further signal ends the process.
pub fn sleep_until_interrupted(duration: Duration, is_worth_it: impl Fn() -> bool) -> bool {
    const LONGEST_SLEEP: Duration = Duration::from_millis(500);

    let start = Instant::now();
    let stopping = SignalSet::of(STOPPING);
    let mut is_interrupted = false;
    while let Some(left) = duration
        .checked_sub(start.elapsed())
        .filter(|_| !is_interrupted && is_worth_it())
    {
        is_interrupted = stopping.take(Some(left.min(LONGEST_SLEEP))).is_some();
    }
    stopping.unblock();
    is_interrupted
}

/// Whether a signal asked for the end while a command ran, which that may have handled.
pub fn was_interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

fn explain(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::NotFound => {
            anyhow::anyhow!(
                "no such command. Check the path, and write ./name for a program in this folder"
            )
        }
        _ => error.into(),
    }
}

/// Ends as the command did, by the same signal if it died of one.
pub fn end_like(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        // SAFETY: the process is about to end. Its core must not replace the command's.
        unsafe {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::signal(signal, libc::SIG_DFL);
            SignalSet::of([signal]).unblock();
            libc::raise(signal);
        }
    }
    ExitCode::from(status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8)
}
