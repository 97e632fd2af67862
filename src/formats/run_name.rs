//! A run's files are named `DIR/NAME` and an ending each, such as `_results.db`. No part of that need be UTF-8.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

pub fn with_ending(name: &Path, ending: impl AsRef<OsStr>) -> PathBuf {
    let mut path = name.to_owned();
    path.as_mut_os_string().push(ending);
    path
}

/// `None` unless the path has this ending.
pub fn without_ending<'a>(path: &'a Path, ending: &str) -> Option<&'a Path> {
    let name = path
        .as_os_str()
        .as_bytes()
        .strip_suffix(ending.as_bytes())?;
    Some(Path::new(OsStr::from_bytes(name)))
}
