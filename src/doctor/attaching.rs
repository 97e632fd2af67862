//! The self-test's try at attaching to a program that hsaprof did not start.

use super::{
    Verdict::{self, Bad, Weak},
    process,
    programs::ENDLESS,
    verdicts,
};
use crate::remote::process::YAMA_SETTING;
use std::{
    fs,
    path::Path,
    process::Command,
    thread::{self, ScopedJoinHandle},
    time::Duration,
};

/// The pid that the program leaves once it runs. `None` if it has ended first.
fn wait_until_ready<T>(folder: &Path, program: &ScopedJoinHandle<T>) -> Option<String> {
    while !program.is_finished() {
        let ready = fs::read_to_string(folder.join("ready")).unwrap_or_default();
        if let Some(pid) = ready.strip_suffix('\n') {
            return Some(pid.into());
        }
        thread::sleep(Duration::from_millis(10));
    }
    None
}

/// `folder` has the built program. The error is what a failed command printed.
pub fn try_window(mut hsaprof: Command, folder: &Path) -> Result<Verdict, String> {
    let own_folder = tempfile::tempdir_in(folder).map_err(|error| error.to_string())?;
    let own_folder = own_folder.path();
    let mut program = Command::new(folder.join(ENDLESS.executable()));
    program.arg("0").env("OMP_TARGET_OFFLOAD", "mandatory");
    let (attached, ran) = thread::scope(|scope| {
        let running = scope.spawn(|| process::run(&mut program, own_folder));
        let attached = wait_until_ready(own_folder, &running).map(|pid| {
            process::run(
                hsaprof.args(["attach", &pid, "--duration", "0.5", "--format", "json"]),
                folder,
            )
        });
        _ = fs::write(own_folder.join("stop"), "");
        (attached, running.join())
    });
    ran.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    Ok(match attached.ok_or("it ended before its first step")? {
        Ok(printed) => match serde_json::from_str(&printed.stdout) {
            Ok(report) => verdicts::window(&report),
            Err(error) => Bad(format!("the report is not JSON: {error}")),
        },
        Err(refusal) if refusal.contains(YAMA_SETTING) => Weak(format!(
            "{YAMA_SETTING} forbids it here, so only a program under `hsaprof --paused` can be attached"
        )),
        Err(failure) => return Err(failure),
    })
}
