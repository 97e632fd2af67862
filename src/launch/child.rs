//! Runs the command as if hsaprof were not between it and its caller.

use anyhow::{Context, Result};
use std::{
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Command, ExitCode, ExitStatus},
    ptr::null_mut,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

const PASSED_ON: [i32; 6] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
];

static INTERRUPTED: AtomicBool = AtomicBool::new(false);
static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Rust's runtime changes SIGPIPE before `main`, and the command must inherit it as it was.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        // SAFETY: all zeros is a valid `sigaction`, and nothing is changed.
        let action = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGPIPE, std::ptr::null(), &mut action);
            action
        };
        PIPE_WAS_IGNORED.store(action.sa_sigaction == libc::SIG_IGN, Ordering::Relaxed);
    }
    note
};

fn set_of(signals: impl IntoIterator<Item = i32>) -> libc::sigset_t {
    // SAFETY: the set is emptied before it is used.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Gives its pid and status. Waits for the command, and passes on the signals that other processes send meanwhile.
///
/// Afterwards only an interrupt can stop hsaprof, so that a job's time limit lets it finish its files.
///
/// `meanwhile` is called ten times a second, or at once if it returns that it has more to do.
pub fn run(
    mut command: Command,
    mut meanwhile: Option<&mut dyn FnMut() -> bool>,
) -> Result<(u32, ExitStatus)> {
    let awaited = set_of(PASSED_ON.into_iter().chain([libc::SIGCHLD]));
    let pipe = if PIPE_WAS_IGNORED.load(Ordering::Relaxed) {
        libc::SIG_IGN
    } else {
        libc::SIG_DFL
    };
    // Every command gets the signals as hsaprof got them.
    static INHERITED: OnceLock<(libc::sigset_t, libc::sighandler_t, libc::sighandler_t)> =
        OnceLock::new();
    // SAFETY: these calls change only this process's signals, and the child's are safe between `fork` and `exec`.
    unsafe {
        let mut mask = set_of([]);
        libc::pthread_sigmask(libc::SIG_BLOCK, &awaited, &mut mask);
        // An ignored SIGCHLD would throw the command's status away. SIGXFSZ would kill us in place of an error.
        let (mask, child, too_large) = *INHERITED.get_or_init(|| {
            (
                mask,
                libc::signal(libc::SIGCHLD, libc::SIG_DFL),
                libc::signal(libc::SIGXFSZ, libc::SIG_IGN),
            )
        });
        command.pre_exec(move || {
            for (signal, action) in [
                (libc::SIGPIPE, pipe),
                (libc::SIGCHLD, child),
                (libc::SIGXFSZ, too_large),
            ] {
                libc::signal(signal, action);
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
            Ok(())
        });
    }
    let name = command.get_program().to_owned();
    let mut child = command
        .spawn()
        .map_err(explain)
        .with_context(|| format!("cannot run {}", name.display()))?;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        let pause = meanwhile.as_mut().map(|work| libc::timespec {
            tv_sec: 0,
            tv_nsec: if work() { 0 } else { 100_000_000 },
        });
        // SAFETY: all zeros is a valid `siginfo_t`, and the child has not been waited for, so its pid is still its own.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let signal = libc::sigtimedwait(
                &awaited,
                &mut info,
                pause.as_ref().map_or(std::ptr::null(), std::ptr::from_ref),
            );
            INTERRUPTED.fetch_or(
                [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM].contains(&signal),
                Ordering::Relaxed,
            );
            // What the terminal sends reaches the command by itself, as does what the command sends to its group.
            if PASSED_ON.contains(&signal)
                && info.si_code <= 0
                && info.si_pid() != child.id() as i32
            {
                libc::kill(child.id() as i32, signal);
            }
        }
    };
    // SAFETY: these only take a pending interrupt that was meant for the command, and let later ones through.
    unsafe {
        let interrupt = set_of([libc::SIGINT]);
        libc::sigtimedwait(
            &interrupt,
            null_mut(),
            &libc::timespec {
                tv_sec: 0,
                tv_nsec: 0,
            },
        );
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &interrupt, null_mut());
    }
    Ok((child.id(), status))
}

const STOPPING: [i32; 3] = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM];

/// Blocks interrupts, so that they stay pending for [`sleep_until_interrupted`].
pub fn hold_interrupts() {
    // SAFETY: this changes only the signals of this thread.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &set_of(STOPPING), null_mut()) };
}

/// Sleeps, and returns whether a signal cut the sleep short. A further signal ends the process.
pub fn sleep_until_interrupted(duration: Duration, is_worth_it: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    let stopping = set_of(STOPPING);
    let mut is_interrupted = false;
    // SAFETY: as above.
    unsafe {
        while let Some(left) = duration
            .checked_sub(start.elapsed())
            .filter(|_| !is_interrupted && is_worth_it())
        {
            let slice = libc::timespec {
                tv_sec: 0,
                tv_nsec: left.as_nanos().min(500_000_000) as i64,
            };
            is_interrupted = libc::sigtimedwait(&stopping, null_mut(), &slice) > 0;
        }
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &stopping, null_mut());
    }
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
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &set_of([signal]), null_mut());
            libc::raise(signal);
        }
    }
    ExitCode::from(status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8)
}
