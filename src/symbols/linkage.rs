//! What a program is linked with, and how it was built.

use super::{device_code::Elf, offload::OffloadCode};
use crate::sys::os;
use anyhow::{Context, Result};
use object::Object;
use std::{
    path::{Path, PathBuf},
    process::Command,
};

pub struct Linkage {
    pub is_dynamic: bool,
    /// The name of each library that the program needs, and where the loader finds it.
    pub libraries: Vec<(String, Option<PathBuf>)>,
    /// The program's, and that of each library that has some, with whether that file has lines.
    pub code: Vec<(OffloadCode, bool)>,
}

fn code_of(path: &Path) -> Option<(OffloadCode, bool)> {
    let has_lines = Elf::parse(&os::map_file(path).ok()?)
        .ok()?
        .section_by_name(".debug_line")
        .is_some();
    Some((OffloadCode::read(path)?, has_lines))
}

impl Linkage {
    pub fn libraries(program: &Path) -> Result<Vec<(String, Option<PathBuf>)>> {
        let listed = Command::new("ldd")
            .arg(std::path::absolute(program)?)
            .output()
            .context("cannot run ldd")?
            .stdout;
        let library = |line: &str| {
            let (name, rest) = line.trim().split_once(" => ")?;
            Some((
                name.into(),
                rest.rsplit_once(" (0x").map(|(path, _)| path.into()),
            ))
        };
        Ok(String::from_utf8_lossy(&listed)
            .lines()
            .filter_map(library)
            .collect())
    }
    /// Finds what a program is linked with, without running it.
    pub fn read(program: &Path) -> Result<Self> {
        let bytes =
            os::map_file(program).with_context(|| format!("cannot read {}", program.display()))?;
        let file = Elf::parse(&bytes).ok().with_context(|| {
            format!(
                "{} is no executable or library. If it is a script, name the program that it starts",
                program.display()
            )
        })?;
        let libraries = Self::libraries(program)?;
        let of_libraries = libraries
            .iter()
            .filter_map(|(_, path)| code_of(path.as_ref()?))
            .filter(|(code, _)| code.has_regions());
        let code = code_of(program).into_iter().chain(of_libraries).collect();
        Ok(Self {
            is_dynamic: file.section_by_name(".dynamic").is_some() && !libraries.is_empty(),
            libraries,
            code,
        })
    }

    /// The library whose name starts so.
    pub fn library(&self, start: &str) -> Option<&Path> {
        self.libraries
            .iter()
            .find(|(name, _)| name.starts_with(start))?
            .1
            .as_deref()
    }
}
