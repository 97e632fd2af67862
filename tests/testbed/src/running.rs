//! Commands that go on while a test looks at them.

use std::{
    fs::{self, File},
    io::{Read, Seek},
    os::unix::process::CommandExt,
    process::{Child, Command, Output, Stdio},
    time::{Duration, Instant},
};

/// Its process group is ended when this is dropped, so that a failed test leaves nothing behind.
pub struct Running {
    child: Child,
    outputs: [File; 2],
}

/// The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(
            start.elapsed() < Duration::from_secs(120),
            "gave up waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// In the order in which they were started. hsaprof's first child is the command.
pub fn children_of(pid: u32) -> Vec<u32> {
    let listed = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    listed.split_whitespace().flat_map(str::parse).collect()
}

/// `targets` are pids, or groups' with a minus.
pub fn send_signal(signal: &str, targets: &str) {
    _ = Command::new("sh")
        .args(["-c", &format!("kill -{signal} {targets}")])
        .stderr(Stdio::null())
        .status();
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let outputs = [(); 2].map(|()| tempfile::tempfile().expect("there is a temporary folder"));
        let [stdout, stderr] = outputs
            .each_ref()
            .map(|file| file.try_clone().expect("there are descriptors"));
        let child = command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(stdout)
            .stderr(stderr)
            .spawn();
        Self {
            child: child.unwrap_or_else(|error| {
                panic!("cannot run {command:?}: {error}. Run scripts/setup.sh")
            }),
            outputs,
        }
    }

    pub fn pid(&self) -> String {
        self.child.id().to_string()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().expect("it is our child").is_none()
    }

    pub fn signal(&self, signal: &str) {
        send_signal(signal, &self.pid());
    }

    pub fn wait(mut self) -> Output {
        wait_until("the command ends", || !self.is_running());
        let [stdout, stderr] = self.outputs.each_mut().map(|file| {
            let mut bytes = Vec::new();
            file.rewind()
                .and_then(|()| file.read_to_end(&mut bytes))
                .expect("it is readable");
            bytes
        });
        Output {
            status: self.child.wait().expect("it is our child"),
            stdout,
            stderr,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // A launcher puts its ranks in other groups, and needs a moment to end them.
        for signal in ["TERM", "KILL"] {
            let start = Instant::now();
            if self.is_running() {
                send_signal(signal, &format!("-{}", self.pid()));
            }
            while self.is_running() && start.elapsed() < Duration::from_secs(10) {
                std::thread::sleep(Duration::from_millis(20));
            }
        }
    }
}
