//! Finds the node's compilers, and builds a program with one.

use super::{in_path, process};
use crate::sys::libraries::rocm_folders;
use anyhow::{Context, Result};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::Command,
};

/// The versions to look for, since distributions put the version after a compiler's name.
const VERSIONS: std::ops::RangeInclusive<u32> = 17..=40;

pub struct Compiler {
    path: PathBuf,
    flags: Vec<String>,
}

impl Compiler {
    /// A compiler from a command line that the user gave.
    pub fn given(command: &str, option: &str) -> Result<Self> {
        let words = shlex::split(command)
            .with_context(|| format!("{option} has a quote that is not closed"))?;
        let (name, flags) = words
            .split_first()
            .with_context(|| format!("{option} is empty"))?;
        let path = in_path(Path::new(name))
            .with_context(|| format!("{option} names {name}, which was not found"))?;
        Ok(Self {
            path,
            flags: flags.to_vec(),
        })
    }

    /// AMD's compiler if there is one, and else the first of LLVM's names, or its newest version.
    pub fn find(amd_name: &str, llvm_names: &[&str]) -> Option<Self> {
        let of_rocm = rocm_folders().map(|rocm| rocm.join("bin").join(amd_name));
        let versioned = VERSIONS.rev().flat_map(|version| {
            llvm_names
                .iter()
                .map(move |name| format!("{name}-{version}"))
        });
        let mut candidates = std::iter::once(amd_name.into())
            .chain(of_rocm)
            .chain(llvm_names.iter().map(PathBuf::from))
            .chain(versioned.map(PathBuf::from));
        Some(Self {
            path: candidates.find_map(|name| in_path(&name))?,
            flags: Vec::new(),
        })
    }

    /// The compiler's path, and the first line of what it says of its version.
    pub fn describe(&self, folder: &Path) -> String {
        let said = process::run(Command::new(&self.path).arg("--version"), folder)
            .map(|outcome| outcome.stdout);
        let version = said
            .as_deref()
            .ok()
            .and_then(|text| text.lines().next())
            .unwrap_or("of an unknown version");
        format!("{}, {version}", self.path.display())
    }

    /// Sets of further flags to try in turn. AMD's compilers need none. LLVM's own do not tell the loader where their
    /// runtime is, and may lack ROCm's device libraries, which these programs do not use.
    fn attempts(&self) -> Vec<Vec<String>> {
        let real = self.path.canonicalize().unwrap_or_default();
        let libraries = real
            .ancestors()
            .nth(2)
            .unwrap_or(Path::new("/"))
            .join("lib");
        let search = [
            format!("-L{}", libraries.display()),
            format!("-Wl,-rpath,{}", libraries.display()),
        ];
        let device_search = format!("-L{}", libraries.join("amdgcn-amd-amdhsa").display());
        let further: [&[&str]; 3] = [
            &[],
            &["-nogpulib", "-lomptarget", "-lomptarget.devicertl"],
            &[
                "-nogpulib",
                "-lomptarget",
                "-Xoffload-linker",
                &device_search,
                "-Xoffload-linker",
                "-lompdevice",
            ],
        ];
        further
            .iter()
            .map(|flags| {
                search
                    .iter()
                    .cloned()
                    .chain(flags.iter().map(|flag| flag.to_string()))
                    .collect()
            })
            .collect()
    }

    /// Builds `source`, which is in `folder`, into `executable`. The error is what the plainest attempt printed.
    pub fn build(
        &self,
        folder: &Path,
        source: &str,
        executable: &str,
        archs: &BTreeSet<&str>,
    ) -> Result<(), String> {
        let mut first_failure = None;
        for further in self.attempts() {
            let mut command = Command::new(&self.path);
            command.args(["-O2", "-g", "-fopenmp", source, "-o", executable]);
            command
                .args(archs.iter().map(|arch| format!("--offload-arch={arch}")))
                .args(&self.flags)
                .args(further);
            match process::run(&mut command, folder) {
                Ok(_) => return Ok(()),
                Err(failure) => _ = first_failure.get_or_insert(failure),
            }
        }
        Err(first_failure.unwrap_or_default())
    }
}
