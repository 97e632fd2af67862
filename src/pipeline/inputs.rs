//! Finds the traces that the user's paths hold, and opens each by its contents.

use crate::{
    analysis::Summary,
    formats::{
        baseline, csv,
        from_journal::JournalTrace,
        json,
        packed::{self, Unpacked},
        rocpd,
        run_name::{with_ending, without_ending},
        summary,
    },
    journal,
    model::Source,
};
use anyhow::{Context, Result, bail, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

/// One file, or the CSV files of one run.
#[derive(Clone)]
pub struct Input(pub Vec<PathBuf>);

/// The files under `folder`, in order of their names. Links to folders are not followed, nor hidden names taken.
pub fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.with_context(|| format!("cannot read {}", folder.display()))?;
    entries.sort_by_key(fs::DirEntry::file_name);
    let mut files = Vec::new();
    for entry in entries
        .iter()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        files.extend(if entry.file_type()?.is_dir() {
            files_under(&entry.path())?
        } else {
            vec![entry.path()]
        });
    }
    Ok(files)
}

pub fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// The `DIR/NAME` of the run that a file is from, if it is named as rocprofv3 names them.
pub fn run_of(path: &Path) -> Option<&Path> {
    let path = packed::unpacked_name(path);
    ["_results.db", "_results.json"]
        .iter()
        .find_map(|ending| without_ending(path, ending))
        .or(csv::run_of(path))
}

/// A run may have been written in several formats, and must be read once. The lowest of these tells most.
fn rank_of_format(path: &Path) -> usize {
    ["db", "json"]
        .iter()
        .position(|extension| has_extension(packed::unpacked_name(path), extension))
        .unwrap_or(2)
}

fn is_trace(path: &Path) -> bool {
    let is_csv =
        || has_extension(path, "csv") && (csv::is_trace(path) || csv::has_pc_samples(path));
    let name = packed::unpacked_name(path);
    has_extension(name, journal::file_name::EXTENSION)
        || (has_extension(name, "db") && !rocpd::is_beside_its_csv(path))
        || has_extension(path, summary::EXTENSION)
        || (run_of(path).is_some() && !name.to_string_lossy().ends_with(csv::AGENTS_ENDING))
        || is_csv()
}

pub fn find(paths: &[PathBuf]) -> Result<Vec<Input>> {
    let mut files = Vec::new();
    for path in paths {
        let found = if path.is_dir() {
            files_under(path)?
                .into_iter()
                .filter(|file| is_trace(file))
                .collect()
        } else {
            vec![path.clone()]
        };
        ensure!(
            !found.is_empty(),
            "{} holds no database, journal, *_results.json or CSV trace",
            path.display()
        );
        files.extend(found);
    }
    let mut seen = FxHashSet::default();
    files.retain(|file| seen.insert(fs::canonicalize(file).unwrap_or_else(|_| file.clone())));

    let mut inputs = Vec::<Input>::new();
    let mut runs = FxHashMap::default();
    for file in files {
        let index = csv::workload_of(&file)
            .or(run_of(&file))
            .map_or(inputs.len(), |run| {
                *runs.entry(run.to_owned()).or_insert(inputs.len())
            });
        match inputs.get_mut(index) {
            None => inputs.push(Input(vec![file])),
            Some(Input(run)) if rank_of_format(&file) < rank_of_format(&run[0]) => {
                *run = vec![file]
            }
            Some(Input(run)) if rank_of_format(&file) == rank_of_format(&run[0]) => run.push(file),
            Some(_) => {}
        }
    }
    Ok(inputs)
}

/// Like [`find`], but leaves out the summaries that lie beside traces, and returns how many those were.
pub fn find_events(paths: &[PathBuf]) -> Result<(Vec<Input>, usize)> {
    let (summaries, traces): (Vec<_>, Vec<_>) =
        find(paths)?.into_iter().partition(Input::lacks_events);
    // If there are only summaries, they are kept, so that opening one tells the user why it will not do.
    Ok(if traces.is_empty() {
        (summaries, 0)
    } else {
        (traces, summaries.len())
    })
}

impl Input {
    pub fn rank_of_format(&self) -> usize {
        rank_of_format(&self.0[0])
    }

    /// False for journals and summaries, and for databases that are as hsaprof recorded them.
    pub fn may_be_foreign(&self) -> bool {
        let path = &self.0[0];
        let is_recording = |summary: Summary| {
            summary
                .processes
                .iter()
                .all(|process| process.wall_start.is_some())
        };
        !(self.lacks_events()
            || !path.is_file()
            || has_extension(path, journal::file_name::EXTENSION)
            || rocpd::Database::stored_summary(path).is_some_and(is_recording))
    }

    /// A run's list of agents is unpacked with its traces.
    fn open_packed(&self) -> Result<Box<dyn Source>> {
        let mut files = self.0.clone();
        let agent_lists = run_of(&files[0]).map(|run| {
            ["", ".gz"].map(|packing| with_ending(run, [csv::AGENTS_ENDING, packing].concat()))
        });
        files.extend(
            agent_lists
                .into_iter()
                .flatten()
                .filter(|list| list.exists()),
        );
        let unpacked = Unpacked::new(&files)?;
        let source = Self(unpacked.files.clone()).open();
        let source =
            source.with_context(|| format!("in what was unpacked from {}", files[0].display()))?;
        Ok(Box::new(unpacked.holding(source)))
    }

    pub fn is_of_pc_samples(&self) -> bool {
        let path = &self.0[0];
        let is_known_otherwise = ["db", "json", journal::file_name::EXTENSION]
            .iter()
            .any(|extension| has_extension(path, extension));
        !is_known_otherwise && csv::has_pc_samples(path)
    }

    /// Whether the input has figures for a report, and no events.
    pub fn lacks_events(&self) -> bool {
        self.is_summary() || self.is_of_pc_samples()
    }

    fn summary_of_pc_samples(&self) -> Result<Summary> {
        let path = &self.0[0];
        let mut summary = Summary::default();
        let note = csv::read_pc_samples(path, &mut |sample| summary.pc_samples.add(sample))?;
        summary.notes.extend(note);
        if summary.pc_samples.is_empty() {
            summary.note(format!("{} has no PC sample.", path.display()));
        }
        summary.pc_samples.written = fs::metadata(path)?.modified().ok();
        Ok(summary)
    }

    pub fn is_summary(&self) -> bool {
        let mut start = [0; 8];
        let is_plain = fs::metadata(&self.0[0]).is_ok_and(|file| file.is_file());
        is_plain
            && (has_extension(&self.0[0], summary::EXTENSION)
                || (File::open(&self.0[0])
                    .and_then(|mut file| file.read_exact(&mut start))
                    .is_ok()
                    && start == *summary::MAGIC))
    }

    /// The input's stored summary, if it has one that still holds. No event is read.
    pub fn stored_summary(&self) -> Result<Option<Summary>> {
        if self.is_summary() {
            summary::read(&self.0[0]).map(Some)
        } else if self.is_of_pc_samples() {
            self.summary_of_pc_samples().map(Some)
        } else {
            Ok(self.0[0]
                .is_file()
                .then(|| rocpd::Database::stored_summary(&self.0[0]))
                .flatten())
        }
    }
    pub fn open(&self) -> Result<Box<dyn Source>> {
        let path = &self.0[0];
        let mut start = Vec::new();
        let read = File::open(path).and_then(|file| {
            Ok((
                file.metadata()?.is_file(),
                file.take(256).read_to_end(&mut start)?,
            ))
        });
        let (is_file, _) = read.with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(
            is_file,
            "cannot read {}: it is a pipe or a device. Save it to a file first",
            path.display()
        );
        // Past white space, and a byte order mark of any width.
        let first_letter = start.iter().find(|byte| byte.is_ascii_graphic());
        Ok(if self.0.iter().any(|file| packed::is_packed(file)) {
            self.open_packed()?
        } else if start.starts_with(rocpd::MAGIC) {
            Box::new(rocpd::Database::open(path)?)
        } else if start.starts_with(&journal::layout::MAGIC)
            || has_extension(path, journal::file_name::EXTENSION)
        {
            Box::new(JournalTrace::open(path)?)
        } else if start.starts_with(summary::MAGIC) {
            bail!(
                "cannot read events from {}: it is only a summary, as --summary-only and --profile-mpi-ranks keep. Use `hsaprof report`",
                path.display()
            )
        } else if start.is_empty() {
            bail!("cannot read {}: it is empty", path.display())
        } else if let Some((_, kind)) = [
            (&b"\x28\xb5\x2f\xfd"[..], "packed by zstd. Unpack it"),
            (b"\xfd7zXZ", "packed by xz. Unpack it"),
            (b"BZh", "packed by bzip2. Unpack it"),
            (
                b"PK\x03\x04",
                "a ZIP archive or a workbook. Unpack it, or save it as CSV",
            ),
        ]
        .iter()
        .find(|(magic, _)| start.starts_with(magic))
        {
            bail!("cannot read {}: it is {kind}", path.display())
        } else if baseline::is_baseline(path) {
            bail!(
                "cannot read {}: it is a result of `hsaprof bench`, which has no events. Use `hsaprof compare`",
                path.display()
            )
        } else if self.is_of_pc_samples() {
            bail!(
                "cannot read events from {}: it has only PC samples. Use `hsaprof report`",
                path.display()
            )
        } else if first_letter == Some(&b'{') {
            Box::new(json::read(path)?)
        } else {
            Box::new(csv::read(&self.0)?)
        })
    }
}
