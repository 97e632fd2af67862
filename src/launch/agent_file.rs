//! Unpacks the agent, which the executable carries, to where the dynamic loader can find it.

use crate::sys::os::user;
use anyhow::{Result, anyhow, ensure};
use std::{
    env,
    ffi::CString,
    fs::{self, DirBuilder},
    io::Write,
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt},
    },
    path::{Path, PathBuf},
};

const LIBRARY: &[u8] = include_bytes!(env!("AGENT_LIBRARY"));

fn allows_execution(folder: &Path) -> Result<bool> {
    let path = CString::new(folder.as_os_str().as_bytes())?;
    // SAFETY: all zeros is a valid `statvfs`, and the path is a C string.
    unsafe {
        let mut info: libc::statvfs = std::mem::zeroed();
        Ok(libc::statvfs(path.as_ptr(), &mut info) == 0 && info.f_flag & libc::ST_NOEXEC == 0)
    }
}

pub fn unpack_under(parent: &Path) -> Result<PathBuf> {
    let folder = fs::canonicalize(parent)?.join(format!("hsaprof-{}", user()));
    // The loader and ROCr split their lists of libraries at these, or read them as escapes.
    ensure!(
        !folder
            .to_string_lossy()
            .contains([' ', ':', '"', '\\', '$']),
        "the loader cannot take its path"
    );
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&folder)?;
    let found = fs::symlink_metadata(&folder)?;
    ensure!(
        found.is_dir() && found.uid() == user() && found.mode() & 0o022 == 0,
        "others can write to {}",
        folder.display()
    );
    ensure!(allows_execution(&folder)?, "it is mounted noexec");

    let path = folder.join(concat!("libhsaprof-", env!("AGENT_HASH"), ".so"));
    if !fs::read(&path).is_ok_and(|unpacked| unpacked == LIBRARY) {
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.write_all(LIBRARY)?;
        draft.persist(&path)?;
    }
    Ok(path)
}

/// Folders on the node come first, since a thousand ranks may all load the agent at once.
pub fn unpack() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")));
    let mut problems = Vec::new();
    for parent in [env::temp_dir(), "/tmp".into(), "/dev/shm".into()]
        .into_iter()
        .chain(cache)
    {
        match unpack_under(&parent) {
            Ok(path) => return Ok(path),
            Err(problem) => problems.push(format!("{}: {problem}", parent.display())),
        }
    }
    Err(anyhow!(
        "cannot unpack the agent ({}). Set TMPDIR to a folder of yours that allows execution",
        problems.join("; ")
    ))
}
