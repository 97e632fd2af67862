//! Compiles the programs, and keeps them for later runs.

use crate::{Node, Rocr, llvm};
use std::{
    ffi::OsStr,
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

pub struct Program {
    pub source: PathBuf,
    pub path: PathBuf,
}

#[derive(Clone, Copy, Debug)]
pub enum Mpi {
    Open,
    Mpich,
}

/// Open MPI's versions differ in the libraries that a program needs.
static OPEN_MPI_FLAGS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let shown = Command::new("mpicc.openmpi").arg("--showme").output();
    let line = String::from_utf8(shown.expect("Open MPI is installed").stdout);
    let words = line.expect("the flags are UTF-8").leak().split_whitespace();
    // The first word is the compiler.
    words.skip(1).collect()
});

impl Mpi {
    /// For a shell. It stays on loopback, and runs more ranks than there are cores. UCX's hooks would take `mmap` from the simulator.
    pub fn launcher(self) -> &'static str {
        match self {
            Self::Open => {
                "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca btl self,vader --mca pml ob1 --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1"
            }
            Self::Mpich => {
                "env UCX_TLS=self,posix UCX_MEM_EVENTS=no UCX_MEM_MMAP_HOOK_MODE=none mpirun.mpich -launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1"
            }
        }
    }

    pub fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Open => &OPEN_MPI_FLAGS,
            Self::Mpich => &["-I/usr/include/x86_64-linux-gnu/mpich", "-lmpich"],
        }
    }
}

/// Makes a folder of the cache, and keeps other tests out of it while the result lives. Each test is a process.
fn lock_folder(folder: &Path) -> File {
    fs::create_dir_all(folder).expect("the cache is writable");
    let lock = File::open(folder).expect("the cache is readable");
    lock.lock().expect("the cache can be locked");
    lock
}

impl Program {
    pub fn with_mpi(mpi: Mpi, source: &str, flags: &[&str]) -> Self {
        Self::offload(source, &[flags, mpi.flags()].concat())
    }
    /// An OpenMP offload program for the simulator. `source` is a path in the repository.
    pub fn offload(source: &str, flags: &[&str]) -> Self {
        Self::offload_to("gfx90a", source, flags)
    }

    pub fn offload_to(arch: &str, source: &str, flags: &[&str]) -> Self {
        let (compiler, language_flags): (_, &[&str]) =
            match Path::new(source).extension().and_then(OsStr::to_str) {
                Some("f90" | "F90") => (llvm().flang(), &["-fopenmp-version=52"]),
                Some("cpp") => (llvm().clangxx(), &[]),
                _ => (llvm().clang(), &["-lm"]),
            };
        let arch_flag = format!("--offload-arch={arch}");
        let offload_flags = llvm().offload_flags();
        let mut all_flags = [&["-O2", &arch_flag], flags, language_flags].concat();
        // Clang 21 makes invalid debug information for a reduction on the device. The host's has all that hsaprof reads.
        if llvm().version == 21 && !source.to_lowercase().ends_with(".f90") {
            all_flags.extend(["-Xarch_device", "-g0"]);
        }
        all_flags.extend(offload_flags.iter().map(String::as_str));
        Self::build(&compiler, source, &all_flags)
    }

    /// A C program or library that has no offload target unless `flags` give one.
    pub fn with_clang(source: &str, flags: &[&str]) -> Self {
        let link_flags = llvm().link_flags();
        let mut all_flags = flags.to_vec();
        all_flags.extend(link_flags.iter().map(String::as_str));
        Self::build(&llvm().clang(), source, &all_flags)
    }

    /// A copy of the source with some texts replaced, in a folder of this name, built with `-g`.
    pub fn edited(source: &str, folder: &str, edits: &[(&str, &str)]) -> Self {
        Self::edited_with(source, folder, edits, &[])
    }

    pub fn edited_with(source: &str, folder: &str, edits: &[(&str, &str)], flags: &[&str]) -> Self {
        let mut text =
            fs::read_to_string(crate::repository(source)).expect("the source is readable");
        for (old, new) in edits {
            text = text.replacen(old, new, 1);
        }
        let folder = crate::target_folder().join("editions").join(folder);
        let name = Path::new(source).file_name();
        let copy = folder.join(name.expect("the source has a name"));
        let lock = lock_folder(&folder);
        if fs::read_to_string(&copy).ok().as_ref() != Some(&text) {
            fs::write(&copy, text).expect("the cache is writable");
        }
        drop(lock);
        let headers = format!("-I{}", crate::repository("tests/programs").display());
        Self::offload(
            copy.to_str().expect("the path is UTF-8"),
            &[&["-g", &headers], flags].concat(),
        )
    }

    /// An offload program for any node, with amdclang++ where the GPUs are real.
    pub fn offload_for(node: &Node, source: &str, flags: &[&str]) -> Self {
        match node.simulator {
            Some(_) => Self::offload(source, flags),
            None => Self::build(
                "amdclang++",
                source,
                &[&["-O2", "-fopenmp", "--offload-arch=native"], flags].concat(),
            ),
        }
    }

    /// The compiler is given the source's bare name, as from a makefile in its folder.
    pub fn build(compiler: &str, source: &str, flags: &[&str]) -> Self {
        let source = crate::repository(source);
        let folder = source.parent().expect("the source is in a folder");
        let modified = |entry: fs::DirEntry| entry.metadata().and_then(|file| file.modified()).ok();
        let newest = fs::read_dir(folder)
            .expect("the folder exists")
            .flatten()
            .filter_map(modified)
            .max();
        let mut key = DefaultHasher::new();
        // The unstable root shares this cache, and has other compilers under the same names.
        (compiler, &source, flags, newest, Rocr::system().version).hash(&mut key);
        let cache = crate::target_folder().join(format!("programs/{:016x}", key.finish()));
        let path = cache.join(source.file_stem().expect("the source has a name"));
        let _lock = lock_folder(&cache);
        if !path.exists() {
            let draft = tempfile::tempdir_in(&cache).expect("the cache is writable");
            let mut command = Command::new(compiler);
            command
                .current_dir(folder)
                .args(source.file_name())
                .args(flags)
                .arg("-o")
                .arg(draft.path().join("out"));
            // Modules would otherwise be written beside the source.
            if source
                .extension()
                .is_some_and(|extension| extension.eq_ignore_ascii_case("f90"))
            {
                command.arg("-J").arg(draft.path());
            }
            let output = command.output().unwrap_or_else(|error| {
                panic!("cannot run {compiler}: {error}. Run scripts/setup.sh")
            });
            assert!(
                output.status.success(),
                "{command:?} failed:\n{}",
                String::from_utf8_lossy(&output.stderr)
            );
            let log = [output.stdout, output.stderr].concat();
            fs::write(path.with_extension("log"), log).expect("the cache is writable");
            fs::rename(draft.path().join("out"), &path).expect("the compiler wrote the program");
        }
        Self { source, path }
    }

    /// What the compiler printed.
    pub fn remarks(&self) -> String {
        fs::read_to_string(self.path.with_extension("log"))
            .expect("the log is kept with the program")
    }

    pub fn name(&self) -> &str {
        self.path.to_str().expect("the path is UTF-8")
    }

    /// The number of the line after the comment `site: NAME`.
    pub fn line(&self, site: &str) -> u64 {
        let text = fs::read_to_string(&self.source).expect("the source is readable");
        let names = |line: &str| {
            line.split_once("site: ")
                .is_some_and(|(_, rest)| rest.split(' ').next() == Some(site))
        };
        text.lines()
            .position(names)
            .unwrap_or_else(|| panic!("{:?} has no site {site}", self.source)) as u64
            + 2
    }
}
