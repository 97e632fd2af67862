//! A process that tells a signal which was sent to hsaprof alone from one that the command has got too.
//!
//! Linux does not tell a process whom else a signal went to. The witness is in the command's process group and control
//! group, and does nothing but keep its signals pending. So it has got whatever was sent to the group or to every process.

use crate::sys::signals::SignalSet;
use std::{
    env,
    ffi::{CStr, OsStr, c_int},
    io::{self, Read, Write},
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, net::UnixStream, process::CommandExt},
    },
    process::{Child, Command, Stdio},
    time::Duration,
};

/// The witness is not called hsaprof, so that `pkill hsaprof` does not reach it.
const NAME: &CStr = c"signal-witness";
/// A witness that has not answered after this long is taken to be stopped, and is not asked again.
const PATIENCE: Duration = Duration::from_secs(5);

fn name() -> &'static OsStr {
    OsStr::from_bytes(NAME.to_bytes())
}

pub struct Witness {
    process: Child,
    socket: UnixStream,
}

impl Witness {
    /// The caller has every signal blocked, and the witness inherits that. Its arguments are the command's words, so
    /// that whatever picks the command by those picks the witness too.
    pub fn start(command: &Command) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let process = Command::new("/proc/self/exe")
            .arg0(name())
            .arg(command.get_program())
            .args(command.get_args())
            .env_remove("LD_PRELOAD")
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { process, socket })
    }

    /// Whether the witness has got a signal, or gets it within `wait_ms`. It then forgets that signal.
    pub fn has_got(&mut self, signal: c_int, wait_ms: u8) -> io::Result<bool> {
        let mut answer = [0];
        self.socket.write_all(&[signal as u8, wait_ms])?;
        self.socket.read_exact(&mut answer)?;
        Ok(answer != [0])
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

/// Whether this process has been started as a witness.
pub fn is_this_process() -> bool {
    env::args_os().next().is_some_and(|first| first == name())
}

/// Answers hsaprof's questions, until hsaprof has gone.
pub fn serve() -> io::Result<()> {
    // SAFETY: the name is a C string of at most 15 bytes.
    unsafe { libc::prctl(libc::PR_SET_NAME, NAME.as_ptr()) };
    loop {
        let mut question = [0; 2];
        io::stdin().read_exact(&mut question)?;
        let [signal, wait_ms] = question;
        let taken =
            SignalSet::of([signal.into()]).take(Some(Duration::from_millis(wait_ms.into())));
        io::stdout().write_all(&[taken.is_some().into()])?;
        io::stdout().flush()?;
    }
}
