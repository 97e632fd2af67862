//! A user's git repository with one source file, which a test may edit and build again.

use crate::{Job, Node, Program, Rocr, Run, hsaprof_in, llvm, repository};
use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};
use tempfile::TempDir;

pub struct Project {
    root: TempDir,
    pub source: PathBuf,
}

impl Project {
    /// `path` is where a copy of the test program goes in the project.
    pub fn with_copy(program: &str, path: &str) -> Self {
        let root = TempDir::new().expect("there is a temporary folder");
        let project = Self {
            source: root.path().join(path),
            root,
        };
        fs::create_dir_all(project.source_folder()).expect("the folder is writable");
        fs::copy(repository(program), &project.source).expect("the program is there");
        project.run_in(project.root(), &["git", "init", "--quiet"]);
        project
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn source_folder(&self) -> &Path {
        self.source.parent().expect("the source is in a folder")
    }

    pub fn bytes(&self) -> Vec<u8> {
        fs::read(&self.source).expect("the source is readable")
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes()).into()
    }

    /// Replaces the first place where a text is.
    pub fn replace(&self, old: &str, new: &str) {
        assert!(self.text().contains(old), "{old} is not in the source");
        fs::write(&self.source, self.text().replacen(old, new, 1)).expect("the source is writable");
    }

    pub fn build(&self) -> Program {
        Program::offload(self.source.to_str().expect("the path is UTF-8"), &["-g"])
    }

    pub fn job(&self, arguments: &[&str]) -> Job {
        Node::simulated(2, Rocr::usual()).job(&[&[self.build().name()], arguments].concat())
    }

    /// What the program prints where its regions really run: on the host target, in separate memory.
    pub fn output_on_host(&self) -> String {
        let compiler = match self
            .source
            .extension()
            .and_then(|extension| extension.to_str())
        {
            Some("cpp") => llvm().clangxx(),
            _ => llvm().clang(),
        };
        let link_flags = llvm().link_flags();
        let mut flags = vec!["-O1", "-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu"];
        flags.extend(link_flags.iter().map(String::as_str));
        output_with_fresh_memory(
            &Program::build(
                &compiler,
                self.source.to_str().expect("the path is UTF-8"),
                &flags,
            )
            .path,
            &[],
        )
    }

    /// Runs `hsaprof report` on a run's files, from the top of the project.
    pub fn report(&self, run: &Run, options: &[&str]) -> Run {
        let results = run.path("");
        hsaprof_in(
            self.root(),
            &[
                &["report", results.to_str().expect("the path is UTF-8")],
                options,
            ]
            .concat(),
        )
    }

    #[track_caller]
    pub fn run_in(&self, folder: &Path, words: &[&str]) {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(folder);
        Run::of(command).succeeded();
    }
}

/// Runs a program of the host target so that no buffer has the contents of an earlier one, which could hide a wrong
/// edit.
pub fn output_with_fresh_memory(executable: &Path, arguments: &[&str]) -> String {
    let mut command = Command::new(executable);
    command.args(arguments).envs([
        ("OMP_TARGET_OFFLOAD", "mandatory"),
        ("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", "0"),
        ("MALLOC_PERTURB_", "165"),
        ("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0"),
    ]);
    Run::of(command).succeeded().stdout
}
