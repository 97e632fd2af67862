//! Builds real offload programs and profiles them, on real GPUs or on the simulator.

mod bench;
mod files;
pub mod generated;
mod harm;
mod llvm;
mod node;
mod program;
mod project;
mod run;
mod running;
mod slurm;
mod unprepared;

pub use {
    bench::*, files::*, harm::*, llvm::*, node::*, program::*, project::*, run::*, running::*,
    slurm::*, unprepared::*,
};

use std::{
    io::Write,
    path::{Path, PathBuf},
};

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .expect("this crate is two folders down")
        .join(path)
}

/// Cargo's folder for the running profile, which holds the executable under test.
fn target_folder() -> PathBuf {
    let test = std::env::current_exe().expect("the test has a path");
    test.ancestors()
        .nth(2)
        .expect("tests are built into deps/")
        .into()
}

/// A path in the folder where scripts/setup.sh installs things.
pub fn installed(path: &str) -> PathBuf {
    let home = || std::env::home_dir().unwrap_or_default().join(".cache");
    std::env::var_os("XDG_CACHE_HOME")
        .map_or_else(home, PathBuf::from)
        .join("hsaprof-tests")
        .join(path)
}

pub fn hsaprof() -> PathBuf {
    target_folder().join("hsaprof")
}

/// Writes past the harness, which hides a passing test's output.
fn announce_skip(what: &str, why: &str) {
    _ = std::io::stderr().write_all(format!("SKIPPED {what}: {why}\n").as_bytes());
}

/// Says that a test or a part of one did not run. CI sets `HSAPROF_TEST_NO_SKIPS`, which makes that a failure.
#[track_caller]
pub fn skipped(what: &str, why: &str) {
    assert!(
        std::env::var_os("HSAPROF_TEST_NO_SKIPS").is_none(),
        "{what} would be skipped: {why}"
    );
    announce_skip(what, why);
}

/// A path in the shared material beside the repository. Even CI may lack that.
pub fn shared(path: &str) -> Option<PathBuf> {
    let found = repository("../shared").join(path);
    if found.exists() {
        return Some(found);
    }
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    announce_skip(test, &format!("../shared/{path} is missing"));
    None
}

/// The `KFDSIM_ITEM_PS` at which the self-test's long kernels take 50 ms. At the default they take less than a time
/// slice, so that on a busy machine a launch is mostly waiting, and the self-test rightly calls the kernel short.
pub const SELF_TEST_ITEM_PS: &str = "3000";

/// The `KFDSIM_WORK` with which the self-test's counted kernels do what their source says.
pub const SELF_TEST_WORK: &str = "8388608:read=64:write=64,1048576:write=8:fma=1000";
