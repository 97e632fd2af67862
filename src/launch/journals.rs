//! The folder that a command's processes write their journals to.

use crate::{
    journal::{self, reader},
    sys::os,
};
use anyhow::{Context, Result};
use std::{
    fs,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::ExitStatus,
};

/// `option` chooses another parent.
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

/// Only its parent learns how a process ended. `journals` are in order of their names, which is that of their starts.
pub fn note_ending(journals: &[PathBuf], pid: u32, status: ExitStatus) {
    let start = journal::name_start(&os::uname().host, pid);
    let is_its = |path: &&PathBuf| {
        path.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(&start))
    };
    for (age, path) in journals.iter().rev().filter(is_its).enumerate() {
        // Without it, the report says only that the process did not shut down.
        _ = reader::write_ending(
            path,
            if age == 0 {
                reader::Ending::Status(status.into_raw())
            } else {
                reader::Ending::Exec
            },
        );
    }
}
