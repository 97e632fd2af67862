//! Stops one thread of a process for a moment, with ptrace. If hsaprof dies meanwhile, the kernel lets the thread go on.

use crate::sys::signals::SignalSet;
use std::{
    ffi::c_uint,
    io,
    mem::zeroed,
    thread,
    time::{Duration, Instant},
};

pub type Registers = libc::user_regs_struct;

/// A thread that waits in a driver stops only when that wait ends.
const PATIENCE: Duration = Duration::from_millis(200);
const POLL_PERIOD: Duration = Duration::from_micros(20);

// The results with which the kernel marks a system call that it will start again.
const ERESTARTSYS: i64 = -512;
const ERESTARTNOINTR: i64 = -513;
const ERESTARTNOHAND: i64 = -514;
const ERESTART_RESTARTBLOCK: i64 = -516;
const SYSCALL_INSTRUCTION_BYTES: u64 = 2;
const NO_SYSTEM_CALL: u64 = u64::MAX;

/// The calls that any stop makes fail with `EINTR`, though they have done nothing yet. Those on sockets do so only where
/// there is a time limit.
const FAILING_CALLS: [i64; 17] = [
    libc::SYS_epoll_wait,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_io_getevents,
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_read,
    libc::SYS_readv,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_sendto,
    libc::SYS_sendmsg,
];

pub struct StoppedThread {
    tid: libc::pid_t,
    pub registers: Registers,
    /// Whether the thread has stopped for hsaprof alone, and not for a signal or with its whole process.
    pub is_undisturbed: bool,
}

/// # Safety
/// If the request takes `data` as a pointer, that is valid for it.
unsafe fn ptrace(request: c_uint, tid: libc::pid_t, address: u64, data: u64) -> io::Result<()> {
    // SAFETY: the caller answers for `data`, and `address` is of the other process.
    match unsafe { libc::ptrace(request, tid, address, data) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Returns the signal with which the thread has stopped, and above that the number of the event. The stop is left
/// unreaped, so that its signal is delivered even if hsaprof dies.
fn wait_for_stop(tid: libc::pid_t) -> io::Result<i32> {
    const OPTIONS: i32 =
        libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT | libc::WNOHANG | libc::__WALL;

    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        // SAFETY: all zeros is a valid `siginfo_t`, and the call fills in the fields of a child's change.
        unsafe {
            let mut change: libc::siginfo_t = zeroed();
            if libc::waitid(libc::P_PID, tid as libc::id_t, &mut change, OPTIONS) != 0 {
                return Err(io::Error::last_os_error());
            }
            match change.si_code {
                0 => thread::sleep(POLL_PERIOD),
                libc::CLD_TRAPPED => return Ok(change.si_status()),
                _ => return Err(io::Error::from_raw_os_error(libc::ESRCH)),
            }
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

fn stop_and_visit<R>(tid: libc::pid_t, visit: impl FnOnce(&StoppedThread) -> R) -> io::Result<R> {
    // SAFETY: these requests take no pointer.
    unsafe {
        ptrace(libc::PTRACE_SEIZE, tid, 0, 0)?;
        ptrace(libc::PTRACE_INTERRUPT, tid, 0, 0)?;
    }
    let status = wait_for_stop(tid)?;
    let is_for_signal = status >> 8 != libc::PTRACE_EVENT_STOP;
    let mut thread = StoppedThread {
        tid,
        // SAFETY: registers are plain numbers.
        registers: unsafe { zeroed() },
        is_undisturbed: !is_for_signal && status & 0xff == libc::SIGTRAP,
    };
    // SAFETY: the request fills in the registers.
    unsafe {
        ptrace(
            libc::PTRACE_GETREGS,
            tid,
            0,
            &raw mut thread.registers as u64,
        )
    }?;
    let has_failed = thread.registers.rax as i64 == -i64::from(libc::EINTR);
    if thread.is_undisturbed
        && has_failed
        && FAILING_CALLS.contains(&(thread.registers.orig_rax as i64))
    {
        thread.registers.rax = ERESTARTNOHAND as u64;
        thread.set_registers(&thread.registers)?;
    }
    let result = visit(&thread);
    let signal = if is_for_signal { status as u64 } else { 0 };
    // SAFETY: this request takes no pointer. It fails only if the thread has been killed.
    _ = unsafe { ptrace(libc::PTRACE_DETACH, tid, 0, signal) };
    Ok(result)
}

/// Calls `visit` while the thread stands still.
pub fn while_stopped<R: Send>(
    tid: libc::pid_t,
    visit: impl FnOnce(&StoppedThread) -> R + Send,
) -> io::Result<R> {
    // Ctrl-Z would keep the thread stopped for as long as hsaprof is.
    let mask = SignalSet::of([libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU]).block();
    // Only the end of its tracer releases a thread that never came to a stop.
    let outcome = thread::scope(|scope| scope.spawn(|| stop_and_visit(tid, visit)).join());
    mask.set_as_mask();
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl StoppedThread {
    fn set_registers(&self, registers: &Registers) -> io::Result<()> {
        // SAFETY: the request reads the registers.
        unsafe {
            ptrace(
                libc::PTRACE_SETREGS,
                self.tid,
                0,
                &raw const *registers as u64,
            )
        }
    }

    /// Writes to the process's memory, even where that is read-only.
    pub fn write(&self, address: u64, words: &[u64]) -> io::Result<()> {
        for (address, word) in (address..).step_by(size_of::<u64>()).zip(words) {
            // SAFETY: this request takes its data by value.
            unsafe { ptrace(libc::PTRACE_POKEDATA, self.tid, address, *word) }?;
        }
        Ok(())
    }

    /// The registers with which the thread would go on, once the kernel had set up its interrupted system call again.
    pub fn resumption(&self) -> Registers {
        let mut registers = self.registers;
        let call = match registers.rax as i64 {
            _ if (registers.orig_rax as i64) < 0 => return registers,
            ERESTARTSYS | ERESTARTNOINTR | ERESTARTNOHAND => registers.orig_rax,
            ERESTART_RESTARTBLOCK => libc::SYS_restart_syscall as u64,
            _ => return registers,
        };
        registers.rax = call;
        registers.rip -= SYSCALL_INSTRUCTION_BYTES;
        registers
    }

    /// Has the thread go on elsewhere. The code there must bring about [`Self::resumption`].
    pub fn divert(&self, instruction: u64, stack_pointer: u64) -> io::Result<()> {
        self.set_registers(&Registers {
            rip: instruction,
            rsp: stack_pointer,
            orig_rax: NO_SYSTEM_CALL,
            ..self.registers
        })
    }
}
