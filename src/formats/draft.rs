//! A file that appears under its name only once it is whole and on disk.

use anyhow::{Context, Result};
use std::{
    fs::{self, File, Permissions},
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

    pub fn publish(self) -> Result<PathBuf> {
        let Self { file, destination } = self;
        let synced = file.as_file().sync_all().and_then(|()| Ok(file.persist(&destination)?));
        synced.with_context(|| format!("cannot write {}", destination.display()))?;
        // Some network file systems cannot sync a folder, and make a rename durable by themselves.
        _ = File::open(folder_of(&destination)).and_then(|folder| folder.sync_all());
        Ok(destination)
    }
}
