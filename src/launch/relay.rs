//! Sees to it that each signal which is sent to hsaprof reaches the command once.

use super::witness::Witness;
use crate::sys::signals::SignalSet;
use std::{ffi::c_int, process::Command};

/// How long after hsaprof the command may be sent a signal that goes to each process in turn, as Slurm's do.
const EACH_IN_TURN_MS: u8 = 50;
/// The signals that stop a process, unless it handles them.
pub const JOB_CONTROL: [c_int; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

pub struct Relay {
    command: libc::pid_t,
    /// Without a witness, only what the terminal sends is known to have reached the command.
    witness: Option<Witness>,
    /// The signal that has asked hsaprof to stop. It stops if the command does, so that a shell sees the job stop.
    stop_signal: Option<c_int>,
}

/// Whether the kernel has sent a signal for something that hsaprof itself did.
fn is_about_hsaprof(info: &libc::siginfo_t) -> bool {
    if info.si_code > 0 {
        return [libc::SIGCHLD, libc::SIGXCPU].contains(&info.si_signo);
    }
    // SAFETY: a signal that a process has sent has a pid.
    unsafe { info.si_pid() == libc::getpid() }
}

impl Relay {
    /// Every signal is blocked. The command has been started with this pid, and is not waited for while signals are handled.
    pub fn new(command: &Command, pid: u32) -> Self {
        Self {
            command: pid as libc::pid_t,
            witness: Witness::start(command).ok(),
            stop_signal: None,
        }
    }

    fn witness_has_got(&mut self, signal: c_int, wait_ms: u8) -> Option<bool> {
        let answer = self.witness.as_mut()?.has_got(signal, wait_ms);
        answer.inspect_err(|_| self.witness = None).ok()
    }

    /// Whether a signal was sent to the process group, or to every process.
    fn went_to_others(&mut self, info: &libc::siginfo_t) -> bool {
        let signal = info.si_signo;
        let Some(is_witnessed) = self.witness_has_got(signal, EACH_IN_TURN_MS) else {
            return info.si_code == libc::SI_KERNEL;
        };
        // Ordinary signals merge while they wait, so the witness may have had as one what hsaprof gets as two.
        while is_witnessed
            && signal < libc::SIGRTMIN()
            && SignalSet::of([signal]).take_pending().is_some()
        {
            self.witness_has_got(signal, 0);
        }
        is_witnessed
    }

    /// Deals with a signal that hsaprof has taken.
    pub fn handle(&mut self, info: &libc::siginfo_t) {
        let signal = info.si_signo;
        if JOB_CONTROL.contains(&signal) {
            self.stop_signal = Some(signal);
        } else if signal == libc::SIGCONT {
            self.stop_signal = None;
        }
        if !is_about_hsaprof(info) && !self.has_reached_command(info) {
            // SAFETY: the command's pid is still its own, and a queued signal has a value.
            unsafe {
                if info.si_code == libc::SI_QUEUE {
                    libc::sigqueue(self.command, signal, info.si_value());
                } else {
                    libc::kill(self.command, signal);
                }
            }
        }
        self.stop_with_command();
    }

    /// What the command itself has sent is not sent back. A command that has left the group gets what the group is
    /// sent, since without hsaprof it would lead that group.
    fn has_reached_command(&mut self, info: &libc::siginfo_t) -> bool {
        let went_to_others = self.went_to_others(info);
        // SAFETY: these calls have no preconditions, and a signal that a process has sent has a pid.
        unsafe {
            let is_in_group = libc::getpgid(self.command) == libc::getpgrp();
            let is_from_command = info.si_code <= 0 && info.si_pid() == self.command;
            (went_to_others && is_in_group) || is_from_command
        }
    }

    fn is_command_stopped(&self) -> bool {
        let options = libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT;
        // SAFETY: all zeros is a valid `siginfo_t`, whose pid stays zero unless the command has stopped.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            libc::waitid(libc::P_PID, self.command as libc::id_t, &mut info, options);
            info.si_pid() != 0
        }
    }

    fn stop_with_command(&mut self) {
        if let Some(signal) = self.stop_signal
            && self.is_command_stopped()
        {
            self.stop_signal = None;
            let stop = SignalSet::of([signal]);
            stop.unblock();
            // SAFETY: this only stops the process until it is continued.
            unsafe { libc::raise(signal) };
            stop.block();
        }
    }
}
