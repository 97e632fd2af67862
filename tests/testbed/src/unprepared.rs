//! A program that hsaprof did not start, and that goes on until it is told to stop.

use crate::{Job, Node, Program, Run, Running, hsaprof_in, wait_until};
use std::{fs, process::Command};

pub struct Unprepared {
    pub job: Job,
    pub running: Running,
    /// Of the processes that have said that they are ready.
    pub pids: Vec<String>,
}

/// The path of a program that runs a command so that Yama lets hsaprof trace it.
pub fn traceable() -> String {
    let program = Program::build("cc", "tests/programs/attach/traceable.c", &[]);
    program.name().into()
}

impl Unprepared {
    pub fn job(node: &Node, program: &Program, arguments: &[&str]) -> Job {
        node.job(&[&[&traceable(), program.name()], arguments].concat())
    }

    /// Returns once so many processes have added their pids to the file `ready`.
    pub fn start(job: Job, process_count: usize) -> Self {
        let mut running = Running::start(job.command(None, true));
        let ready = || fs::read_to_string(job.folder().join("ready")).unwrap_or_default();
        wait_until("the program is ready", || {
            ready().matches('\n').count() == process_count || !running.is_running()
        });
        assert!(running.is_running(), "{:?}", running.wait());
        let pids = ready().lines().map(String::from).collect();
        Self { job, running, pids }
    }

    /// `hsaprof attach` on the process that the job began with.
    pub fn attach(&self, options: &[&str]) -> Run {
        let pid = self.running.pid();
        hsaprof_in(self.job.folder(), &[&["attach", &pid], options].concat())
    }

    /// The same, not started yet. What it leaves behind if it is killed stays within the job's folder.
    pub fn attach_command(&self, options: &[&str]) -> Command {
        let mut command = Command::new(crate::hsaprof());
        command
            .args(["attach", &self.running.pid()])
            .args(options)
            .env("TMPDIR", self.job.folder())
            .current_dir(self.job.folder());
        command
    }

    pub fn has_agent(&self) -> bool {
        let mappings = fs::read_to_string(format!("/proc/{}/maps", self.running.pid()));
        mappings.expect("it is running").contains("libhsaprof")
    }

    pub fn has_agents_thread(&self) -> bool {
        let tasks = fs::read_dir(format!("/proc/{}/task", self.running.pid()));
        let mut names = tasks
            .expect("it is running")
            .flatten()
            .map(|task| fs::read(task.path().join("comm")));
        names.any(|name| name.is_ok_and(|name| name == b"hsaprof\n"))
    }

    /// Requires that the program ends well, with this output and no other.
    #[track_caller]
    pub fn stop(self, expected_output: &str) -> Run {
        fs::write(self.job.folder().join("stop"), "").expect("the folder is writable");
        let run = self.job.ended(self.running.wait()).succeeded();
        // Debian's ROCr 7.2 says this of every program, attached or not.
        let own_warning =
            "Warning: Resource leak detected by SharedSignalPool, 1 Signals leaked.\n";
        let stderr = run.stderr.replace(own_warning, "");
        assert_eq!([&*run.stdout, &*stderr], [expected_output, ""]);
        run
    }
}
