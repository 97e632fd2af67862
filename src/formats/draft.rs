//! A file that appears under its name only once it is whole and on disk.

use anyhow::{Context, Result};
use std::{
    fs::{self, File, Permissions},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};
use tempfile::NamedTempFile;

/// Dropping it removes what was written, and leaves any older file of that name alone.
pub struct Draft {
    file: NamedTempFile,
    destination: PathBuf,
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl Draft {
    pub fn new(destination: &Path) -> Result<Self> {
        let create = || {
            fs::create_dir_all(folder_of(destination))?;
            // The umask applies, as to any new file.
            let permissions = Permissions::from_mode(0o666);
            tempfile::Builder::new()
                .prefix(".hsaprof-")
                .suffix(".part")
                .permissions(permissions)
                .tempfile_in(folder_of(destination))
        };
        let file = create().with_context(|| format!("cannot write {}", destination.display()))?;
        Ok(Self { file, destination: destination.into() })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    /// What to say around an error in writing it.
    pub fn failure(&self) -> String {
        format!("cannot write {}", self.destination.display())
    }

    pub fn publish(self) -> Result<PathBuf> {
        let (failure, Self { file, destination }) = (self.failure(), self);
        let synced = file.as_file().sync_all().and_then(|()| Ok(file.persist(&destination)?));
        synced.context(failure)?;
        // Some network file systems cannot sync a folder, and make a rename durable by themselves.
        _ = File::open(folder_of(&destination)).and_then(|folder| folder.sync_all());
        Ok(destination)
    }
}

/// Writes a whole text. A link, a pipe or a device such as /dev/stdout is written to, not replaced.
pub fn write(path: &Path, text: &str) -> Result<PathBuf> {
    if fs::symlink_metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return fs::write(path, text).map(|()| path.into()).with_context(|| format!("cannot write {}", path.display()));
    }
    let draft = Draft::new(path)?;
    draft.file().write_all(text.as_bytes()).with_context(|| draft.failure())?;
    draft.publish()
}
