//! Finds the separate file that holds a stripped binary's debug information, in the places where GDB looks.

use super::device_code::Elf;
use crate::sys::os;
use object::Object;
use std::{
    env,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

/// For users: the folders that hold debug files, separated by colons.
pub const FOLDERS_VARIABLE: &str = "HSAPROF_DEBUG_DIRS";
const SYSTEM_FOLDER: &str = "/usr/lib/debug";

pub enum DebugFile {
    /// The binary has its own debug information, or tells of none.
    Itself,
    Separate(PathBuf),
    /// The binary links to a file of this name, and none that belongs to it was found.
    Missing(PathBuf),
}

fn debug_folders() -> Vec<PathBuf> {
    let listed = env::var_os(FOLDERS_VARIABLE).unwrap_or_default();
    let folders = env::split_paths(&listed).filter(|folder| !folder.as_os_str().is_empty());
    folders.chain([SYSTEM_FOLDER.into()]).collect()
}

fn by_build_id(id: &[u8]) -> Option<PathBuf> {
    let digits: String = id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (first, rest) = digits.split_at_checked(2)?;
    let has_id = |path: &PathBuf| {
        os::map_file(path)
            .is_ok_and(|bytes| Elf::parse(&bytes).is_ok_and(|file| file.build_id() == Ok(Some(id))))
    };
    let candidate = |folder: PathBuf| folder.join(format!(".build-id/{first}/{rest}.debug"));
    debug_folders().into_iter().map(candidate).find(has_id)
}

fn by_link(binary: &Path, name: &Path, checksum: u32) -> Option<PathBuf> {
    let own_folder = binary.parent()?;
    let mut folders = vec![own_folder.into(), own_folder.join(".debug")];
    for folder in debug_folders() {
        folders.push(folder.join(own_folder.strip_prefix("/").unwrap_or(own_folder)));
        folders.push(folder);
    }
    let has_checksum = |path: &PathBuf| {
        os::map_file(path).is_ok_and(|bytes| {
            let mut crc = flate2::Crc::new();
            crc.update(&bytes);
            crc.sum() == checksum
        })
    };
    folders
        .iter()
        .map(|folder| folder.join(name))
        .find(has_checksum)
}

impl DebugFile {
    /// `bytes` are those of the file at `binary`.
    pub fn of(binary: &Path, bytes: &[u8]) -> Self {
        let Some(file) = Elf::parse(bytes)
            .ok()
            .filter(|file| !file.has_debug_symbols())
        else {
            return Self::Itself;
        };
        if let Some(found) = file.build_id().ok().flatten().and_then(by_build_id) {
            return Self::Separate(found);
        }
        let Ok(Some((name, checksum))) = file.gnu_debuglink() else {
            return Self::Itself;
        };
        let name = Path::new(OsStr::from_bytes(name));
        by_link(binary, name, checksum).map_or_else(|| Self::Missing(name.into()), Self::Separate)
    }
}
