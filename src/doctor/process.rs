//! Runs one command of the self-test, which may hang.

use crate::sys::os;
use std::{
    fs::{self, File},
    io,
    path::Path,
    process::{Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

const PATIENCE: Duration = Duration::from_secs(300);
/// hsaprof passes a request to end on to its program, and then writes the trace.
const GRACE: Duration = Duration::from_secs(10);

pub struct Outcome {
    pub stdout: String,
    pub stderr: String,
}

/// The error's first line says how the command failed, and what it printed follows.
pub fn run(command: &mut Command, folder: &Path) -> Result<Outcome, String> {
    let name = Path::new(command.get_program())
        .file_name()
        .unwrap_or_default()
        .display()
        .to_string();
    let [stdout_path, stderr_path] = ["stdout", "stderr"].map(|stream| folder.join(stream));
    let mut start = || {
        command
            .stdin(Stdio::null())
            .stdout(File::create(&stdout_path)?)
            .stderr(File::create(&stderr_path)?);
        wait(command.current_dir(folder))
    };
    let status = start().map_err(|error| format!("{name} could not be run: {error}"))?;
    let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    let outcome = Outcome {
        stdout: read(&stdout_path),
        stderr: read(&stderr_path),
    };
    let first_error = outcome
        .stderr
        .lines()
        .find(|line| line.to_lowercase().contains("error"));
    let cause = first_error
        .or(outcome.stderr.lines().next())
        .map(|line| format!(": {}", line.trim()))
        .unwrap_or_default();
    match status {
        Some(status) if status.success() => Ok(outcome),
        Some(status) => Err(format!(
            "{name} ended with {status}{cause}\n{}",
            outcome.stderr
        )),
        None => Err(format!(
            "{name} had not ended after {} s\n{}",
            PATIENCE.as_secs(),
            outcome.stderr
        )),
    }
}

/// Runs a command with a time limit. `None` if the command had to be stopped.
fn wait(command: &mut Command) -> io::Result<Option<ExitStatus>> {
    let mut child = command.spawn()?;
    let start = Instant::now();
    let mut was_stopped = false;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status).filter(|_| !was_stopped));
        }
        if start.elapsed() > PATIENCE + GRACE {
            child.kill()?;
        } else if start.elapsed() > PATIENCE && !was_stopped {
            was_stopped = true;
            os::terminate(&child);
        }
        thread::sleep(Duration::from_millis(10));
    }
}
