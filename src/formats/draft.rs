//! A file that appears under its name only once it is whole and on disk.

use anyhow::{Context, Result};
use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};
use tempfile::TempPath;

/// Writes to it are buffered. Dropping it removes what was written, and leaves any older file of that name alone.
pub struct Draft {
    file: BufWriter<File>,
    path: TempPath,
    destination: PathBuf,
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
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
        let (file, path) = create()
            .with_context(|| format!("cannot write {}", destination.display()))?
            .into_parts();
        Ok(Self {
            file: BufWriter::new(file),
            path,
            destination: destination.into(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The context for an error in writing the file.
    pub fn failure(&self) -> String {
        format!("cannot write {}", self.destination.display())
    }

    pub fn publish(self) -> Result<PathBuf> {
        let failure = self.failure();
        let Self {
            mut file,
            path,
            destination,
        } = self;
        let synced = file.flush().and_then(|()| file.get_ref().sync_all());
        synced
            .and_then(|()| Ok(path.persist(&destination)?))
            .context(failure)?;
        // Some network file systems cannot sync a folder, and make a rename durable by themselves.
        _ = File::open(folder_of(&destination)).and_then(|folder| folder.sync_all());
        Ok(destination)
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Writes a whole text. A link, a pipe or a device such as /dev/stdout is written to, not replaced.
pub fn write(path: &Path, text: impl AsRef<[u8]>) -> Result<PathBuf> {
    if fs::symlink_metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return fs::write(path, text)
            .map(|()| path.into())
            .with_context(|| format!("cannot write {}", path.display()));
    }
    let mut draft = Draft::new(path)?;
    draft
        .write_all(text.as_ref())
        .with_context(|| draft.failure())?;
    draft.publish()
}
