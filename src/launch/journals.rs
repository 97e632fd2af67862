//! The folder that a command's processes write their journals to.

use crate::{
    journal::{
        file_name,
        reader::{self, Termination},
    },
    sys::os,
};
use anyhow::{Context, Result};
use std::{
    fs,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::ExitStatus,
};

/// Makes a folder of a new name. `option` is the one with which the user can choose another parent.
pub fn new_folder(parent: &Path, option: &str) -> Result<PathBuf> {
    let create = || {
        fs::create_dir_all(parent)?;
        let folder = tempfile::Builder::new()
            .prefix("hsaprof-journal-")
            .tempdir_in(parent)?
            .keep();
        std::io::Result::Ok(parent.join(folder.file_name().unwrap_or_default()))
    };
    create().with_context(|| {
        format!(
            "cannot write to the folder {} (choose another with {option})",
            parent.display()
        )
    })
}

/// Only a process's parent learns how it ended, and writes that into its journals. `journals` are in order of their
/// names, which is that of their starts.
pub fn note_termination(journals: &[PathBuf], pid: u32, status: ExitStatus) {
    let prefix = file_name::prefix(&os::uname().host, pid);
    let is_of_process = |path: &&PathBuf| {
        path.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(&prefix))
    };
    // The newest journal is of the program that ended. Each earlier one was replaced by `exec`.
    let mut termination = Termination::Status(status.into_raw());
    for path in journals.iter().rev().filter(is_of_process) {
        // If this fails, the report says only that the process did not shut down.
        _ = reader::write_termination(path, termination);
        termination = Termination::Exec;
    }
}
