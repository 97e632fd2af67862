//! Builds, profiles, edits and checks one batch of programs. They share an executable, which spares the compiler's
//! time, and each has a file and a process of its own.

use super::writer::{Fault, Generated, PRELUDE, Writer};
use crate::{Node, Rocr, Run, hsaprof_in, llvm, output_with_fresh_memory};
use kfdsim::ledger::Kind;
use serde_json::Value;
use std::{
    collections::BTreeMap,
    fs,
    ops::Range,
    path::{Path, PathBuf},
    process::Command,
};

#[derive(Clone, Copy, Debug, Default)]
pub struct FaultTally {
    pub planted: u64,
    pub found: u64,
    pub proved: u64,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub programs: u64,
    pub edited_programs: u64,
    /// The proved findings, which the patches have taken away.
    pub edits: u64,
    pub faults: BTreeMap<Fault, FaultTally>,
    /// What went wrong, each with its program's seed.
    pub failures: Vec<String>,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.programs += other.programs;
        self.edited_programs += other.edited_programs;
        self.edits += other.edits;
        self.failures.extend(other.failures);
        for (fault, more) in other.faults {
            let tally = self.faults.entry(fault).or_default();
            tally.planted += more.planted;
            tally.found += more.found;
            tally.proved += more.proved;
        }
    }

    fn count(&mut self, program: &Generated, report: &Value) {
        let list = |key: &str| report[key].as_array().expect("it is a list");
        self.programs += 1;
        self.edits += list("fixes")
            .iter()
            .filter(|fix| fix["certainty"] == "proved")
            .count() as u64;
        for planted in &program.faults {
            let is_it = |finding: &&Value| {
                finding["kind"] == "unused-transfer" && finding["line"] == planted.line
            };
            let finding = list("findings").iter().find(is_it);
            let tally = self.faults.entry(planted.fault).or_default();
            tally.planted += 1;
            tally.found += u64::from(finding.is_some());
            tally.proved +=
                u64::from(finding.is_some_and(|finding| finding["certainty"] == "proved"));
        }
    }
}

struct Batch {
    folder: PathBuf,
    node: Node,
}

impl Batch {
    fn write<'a>(&self, programs: impl IntoIterator<Item = (u64, &'a String)>) {
        let mut includes = String::new();
        let mut calls = String::new();
        for (seed, text) in programs {
            fs::write(self.folder.join(format!("p{seed}.c")), text)
                .expect("the folder is writable");
            includes += &format!("#include \"p{seed}.c\"\n");
            calls += &format!("  if (atol(argv[1]) == {seed}) program_{seed}();\n");
        }
        let main = format!(
            "{PRELUDE}{includes}int main(int argc, char **argv) {{\n{calls}  printf(\"%lx\\n\", out);\n}}\n"
        );
        fs::write(self.folder.join("main.c"), main).expect("the folder is writable");
    }

    fn compile(&self, name: &str, flags: &[&str], more_flags: &[String]) -> PathBuf {
        let mut command = Command::new(llvm().clang());
        command
            .current_dir(&self.folder)
            .args(["main.c", "-w", "-o", name])
            .args(flags)
            .args(more_flags);
        Run::of(command).succeeded();
        self.folder.join(name)
    }

    fn for_gpu(&self, name: &str) -> PathBuf {
        self.compile(
            name,
            &[
                "-O1",
                "-Xarch_host",
                "-gline-tables-only",
                "--offload-arch=gfx90a",
            ],
            &llvm().offload_flags(),
        )
    }

    fn for_host(&self, name: &str) -> PathBuf {
        self.compile(
            name,
            &[
                "-DON_HOST",
                "-fopenmp",
                "-fopenmp-targets=x86_64-pc-linux-gnu",
            ],
            &llvm().link_flags(),
        )
    }

    fn simulate(&self, executable: &Path, seed: u64, is_profiled: bool) -> Run {
        let job = self.node.job(&[
            executable.to_str().expect("the path is UTF-8"),
            &seed.to_string(),
        ]);
        if is_profiled {
            job.profile()
        } else {
            job.unprofiled()
        }
    }

    /// Returns whether the run's patch had an edit.
    fn apply_patch(&self, run: &Run) -> bool {
        let database = run.path("run_results.db");
        let database = database.to_str().expect("the path is UTF-8");
        let arguments = [
            "report",
            database,
            "--format",
            "patch",
            "--min-share",
            "0",
            "-o",
            "edits.patch",
        ];
        let made = hsaprof_in(&self.folder, &arguments).succeeded();
        if made.stderr.contains("the patch has no edit") {
            return false;
        }
        let mut command = Command::new("git");
        command
            .args(["apply", "edits.patch"])
            .current_dir(&self.folder);
        Run::of(command).succeeded();
        true
    }
}

fn output_on_host(executable: &Path, seed: u64) -> String {
    output_with_fresh_memory(executable, &[&seed.to_string()])
}

fn bytes_moved(run: &Run) -> u64 {
    let entries = run.ledger().entries;
    entries
        .iter()
        .filter(|entry| entry.kind != Kind::KERNEL)
        .map(|entry| entry.size)
        .sum()
}

/// The programs' files are left in the temporary folder if anything goes wrong.
pub fn try_programs(seeds: Range<u64>) -> Tally {
    let folder = tempfile::tempdir()
        .expect("there is a temporary folder")
        .keep();
    let batch = Batch {
        folder,
        node: Node::simulated(2, Rocr::usual()),
    };
    let programs: BTreeMap<_, _> = seeds.map(|seed| (seed, Writer::program(seed))).collect();
    batch.write(
        programs
            .iter()
            .map(|(seed, program)| (*seed, &program.wrongly_edited)),
    );
    let wrong_on_host = batch.for_host("wrong_on_host");
    batch.write(
        programs
            .iter()
            .map(|(seed, program)| (*seed, &program.text)),
    );
    let on_host = batch.for_host("on_host");
    let on_gpu = batch.for_gpu("on_gpu");

    // Every program is profiled before any file is edited.
    let mut tally = Tally::default();
    let runs: BTreeMap<_, _> = programs
        .keys()
        .map(|seed| (*seed, batch.simulate(&on_gpu, *seed, true)))
        .collect();
    let mut edited = Vec::new();
    for (&seed, run) in &runs {
        let report = run
            .hsaprof(&["report", ".", "--format", "json", "--min-share", "0"])
            .succeeded()
            .json();
        let edits_before = tally.edits;
        tally.count(&programs[&seed], &report);
        let has_edit = batch.apply_patch(run);
        edited.extend(has_edit.then_some(seed));
        if has_edit != (tally.edits > edits_before) {
            tally.failures.push(format!(
                "{seed}: the patch and the proved findings disagree"
            ));
        }
    }
    tally.edited_programs = edited.len() as u64;

    let edited_on_host = batch.for_host("edited_on_host");
    let edited_on_gpu = batch.for_gpu("edited_on_gpu");
    for (&seed, run) in &runs {
        let output = output_on_host(&on_host, seed);
        let mut fail = |what: &str| {
            tally
                .failures
                .push(format!("{seed}: {what}, in {}", batch.folder.display()))
        };
        if output_on_host(&wrong_on_host, seed) == output {
            fail("the wrong edit did not change the output");
        }
        if output_on_host(&edited_on_host, seed) != output {
            fail("the output has changed");
        }
        if edited.contains(&seed)
            && bytes_moved(&batch.simulate(&edited_on_gpu, seed, false)) >= bytes_moved(run)
        {
            fail("no fewer bytes move");
        }
    }
    if tally.failures.is_empty() {
        fs::remove_dir_all(&batch.folder).expect("the folder can be removed");
    }
    tally
}
