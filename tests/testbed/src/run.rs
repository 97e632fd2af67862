//! Runs a command with or without hsaprof, and opens what it left.

use crate::Node;
use kfdsim::ledger::Ledger;
use rusqlite::{Connection, types::ValueRef};
use serde_json::Value;
use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Output},
};
use tempfile::TempDir;

/// A command that has not run yet. It gets an empty folder of its own.
pub struct Job {
    node: Node,
    folder: TempDir,
    command: Vec<String>,
    variables: Vec<(String, String)>,
}

impl Node {
    pub fn job(&self, command: &[&str]) -> Job {
        let folder = TempDir::new().expect("there is a temporary folder");
        let command = command.iter().map(|word| word.to_string());
        Job {
            node: self.clone(),
            folder,
            command: command.collect(),
            variables: Vec::new(),
        }
    }
}

impl Job {
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// With `options`, the job runs under hsaprof.
    pub fn command(&self, options: Option<&[&str]>, keep_ledger: bool) -> Command {
        // Only the job gets the chosen ROCr's folder, which has other libraries too.
        let libraries = self
            .node
            .rocr
            .prefix
            .iter()
            .map(|prefix| format!("LD_LIBRARY_PATH={}/lib", prefix.display()));
        let program = if options.is_some() {
            crate::hsaprof()
        } else {
            "env".into()
        };
        let mut command = self
            .node
            .command(program, keep_ledger.then(|| self.folder().join("ledger")));
        if let Some(options) = options {
            command.args(options).args(["--", "env"]);
        }
        // As it shuts down, this version locks a mutex that it has freed, and hangs if malloc has written over that. A
        // cache that never fills keeps the block as it was.
        let spare_freed_blocks = (self.node.rocr.version == "6.1.0")
            .then_some("GLIBC_TUNABLES=glibc.malloc.tcache_count=60000");
        command
            .args(libraries)
            .args(spare_freed_blocks)
            .args(&self.command)
            .envs(self.variables.clone())
            .current_dir(self.folder());
        command
    }

    /// Runs it under hsaprof, to `run_results.db`, and requires success.
    pub fn profile(self) -> Run {
        self.profile_with(&[])
    }

    pub fn profile_with(self, options: &[&str]) -> Run {
        self.attempt(Some(&[&["-o", "run"], options].concat()))
            .succeeded()
    }

    pub fn unprofiled(self) -> Run {
        self.attempt(None).succeeded()
    }

    pub fn attempt(self, options: Option<&[&str]>) -> Run {
        let output = self
            .command(options, true)
            .output()
            .expect("the job starts");
        self.ended(output)
    }

    /// For benchmarks.
    pub fn without_ledger(self, options: Option<&[&str]>) -> Run {
        let output = self
            .command(options, false)
            .output()
            .expect("the job starts");
        self.ended(output)
    }

    pub fn ended(self, output: Output) -> Run {
        Run::new(self.folder, output)
    }
}

pub struct Run {
    folder: TempDir,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Runs hsaprof on this machine as it is, with no simulator.
pub fn hsaprof_in(folder: &Path, arguments: &[&str]) -> Run {
    let mut command = Command::new(crate::hsaprof());
    command.args(arguments).current_dir(folder);
    Run::of(command)
}

/// Each row as an object.
pub fn query(database: &Path, sql: &str) -> Vec<Value> {
    let connection =
        Connection::open_with_flags(database, rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY)
            .expect("it opens");
    let mut statement = connection
        .prepare(sql)
        .unwrap_or_else(|error| panic!("{error}"));
    let names: Vec<String> = statement
        .column_names()
        .into_iter()
        .map(String::from)
        .collect();
    let value = |value: ValueRef| match value {
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Null | ValueRef::Blob(_) => Value::Null,
    };
    let object = |row: &rusqlite::Row| {
        Ok((0..)
            .zip(&names)
            .map(|(at, name)| (name, value(row.get_ref_unwrap(at))))
            .collect())
    };
    statement
        .query_map([], object)
        .and_then(Iterator::collect)
        .unwrap_or_else(|error| panic!("{error}"))
}

/// A whole number in a row or a report.
#[track_caller]
pub fn int(value: &Value) -> u64 {
    value
        .as_u64()
        .unwrap_or_else(|| panic!("{value} is not a whole number"))
}

/// The one site of a report that is on this line.
#[track_caller]
pub fn site_at(report: &Value, line: u64) -> &Value {
    let found: Vec<_> = report["sites"]
        .as_array()
        .expect("it has sites")
        .iter()
        .filter(|site| site["line"] == line)
        .collect();
    assert_eq!(found.len(), 1, "line {line} in {:#}", report["sites"]);
    found[0]
}

impl Run {
    fn new(
        folder: TempDir,
        Output {
            status,
            stdout,
            stderr,
        }: Output,
    ) -> Self {
        Self {
            folder,
            status,
            stdout: String::from_utf8_lossy(&stdout).into(),
            stderr: String::from_utf8_lossy(&stderr).into(),
        }
    }

    /// Of any command, which has chosen its own folder.
    pub fn of(mut command: Command) -> Self {
        Self::new(
            TempDir::new().expect("there is a temporary folder"),
            command.output().expect("the command starts"),
        )
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(
            self.status.success(),
            "{}\n{}\n{}",
            self.status,
            self.stdout,
            self.stderr
        );
        self
    }

    /// Requires hsaprof's own status for an error, and these words in its message.
    #[track_caller]
    pub fn refused(self, words: &[&str]) -> Self {
        assert_eq!(
            self.status.code(),
            Some(2),
            "{}\n{}",
            self.stdout,
            self.stderr
        );
        self.says(words)
    }

    #[track_caller]
    pub fn says(self, words: &[&str]) -> Self {
        // Where a finding's lines break depends on the widths of its figures.
        let unbroken = Vec::from_iter(self.stderr.split_whitespace()).join(" ");
        assert!(
            words
                .iter()
                .all(|word| self.stderr.contains(word) || unbroken.contains(word)),
            "{words:?} in:\n{}",
            self.stderr
        );
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The names in its folder, in order, without the ledger.
    pub fn files(&self) -> Vec<String> {
        let names = fs::read_dir(self.folder.path())
            .expect("it is readable")
            .flatten()
            .map(|entry| entry.file_name());
        let mut names: Vec<String> = names
            .map(|name| name.display().to_string())
            .filter(|name| name != "ledger")
            .collect();
        names.sort();
        names
    }

    pub fn hsaprof(&self, arguments: &[&str]) -> Run {
        hsaprof_in(self.folder.path(), arguments)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).expect("the output is JSON")
    }

    pub fn report(&self) -> Value {
        self.hsaprof(&["report", ".", "--format", "json"])
            .succeeded()
            .json()
    }

    pub fn rows(&self, sql: &str) -> Vec<Value> {
        query(&self.path("run_results.db"), sql)
    }

    /// What the real names of its rocpd tables end in.
    pub fn table_suffix(&self) -> String {
        let rows = self.rows("SELECT value FROM rocpd_metadata WHERE tag = 'uuid'");
        rows[0]["value"].as_str().expect("it is text").into()
    }

    /// What a query's first column names, with the number in its second.
    pub fn counts(&self, sql: &str) -> Value {
        let rows = self.rows(&format!(
            "WITH pairs(key, number) AS ({sql}) SELECT * FROM pairs"
        ));
        rows.iter()
            .map(|row| {
                (
                    row["key"].as_str().expect("it is text"),
                    row["number"].clone(),
                )
            })
            .collect()
    }

    /// The one value that a query gives.
    #[track_caller]
    pub fn count(&self, sql: &str) -> u64 {
        int(&self.rows(&format!("SELECT ({sql}) AS value"))[0]["value"])
    }

    /// Of the one process that used the GPUs.
    pub fn ledger(&self) -> Ledger {
        let files: Vec<_> = fs::read_dir(self.path("ledger"))
            .expect("there is a ledger")
            .flatten()
            .collect();
        assert_eq!(files.len(), 1);
        Ledger::read(&files[0].path()).expect("the ledger is whole")
    }
}
