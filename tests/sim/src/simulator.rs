//! Starts a command on simulated GPUs.

use crate::topology::{self, Arch};
use std::{
    env,
    ffi::{OsStr, OsString},
    fs, io,
    path::{self, Path, PathBuf},
    process::Command,
};

#[derive(Clone, Debug)]
pub struct Simulator {
    pub gpus: u32,
    pub arch: Arch,
    /// The folder that gets a ledger for each process.
    pub ledger: Option<PathBuf>,
    /// The seed of rough mode, which is off without one.
    pub rough: Option<u64>,
}

impl Default for Simulator {
    fn default() -> Self {
        Self {
            gpus: 1,
            arch: Arch::GFX90A,
            ledger: None,
            rough: None,
        }
    }
}

impl Simulator {
    pub fn command(&self, program: impl AsRef<OsStr>) -> io::Result<Command> {
        let mut preload = OsString::from(env!("KFDSIM_LIBRARY"));
        if let Some(others) = env::var_os("LD_PRELOAD") {
            preload.push(":");
            preload.push(others);
        }
        let mut command = Command::new(program);
        command
            .env("LD_PRELOAD", preload)
            .env("KFDSIM_GPUS", self.gpus.to_string())
            .env(
                "KFDSIM_SYSFS",
                topology::cached(Path::new(env!("OUT_DIR")), self.gpus, self.arch)?,
            );
        if let Some(folder) = &self.ledger {
            fs::create_dir_all(folder)?;
            command.env("KFDSIM_LEDGER", path::absolute(folder)?);
        }
        if self.arch == Arch::MI250X {
            command.env("KFDSIM_TWO_DIES", "1");
        }
        if let Some(seed) = self.rough {
            command.env("KFDSIM_ROUGH", seed.to_string());
        }
        Ok(command)
    }
}
