//! Opens any input, runs the folds, and feeds the sinks.

use crate::{
    analysis::{Summarizer, Summary},
    formats::rocpd::{self, Database, DatabaseWriter},
    journal,
    trace::{Catalogue, Event, Sink, Source, from_journal::JournalTrace},
};
use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rustc_hash::FxHashSet;
use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

/// Adds the files under `folder` that `is_wanted`, in order of their names. Links to folders are not followed.
pub fn find_files(folder: &Path, is_wanted: &dyn Fn(&str) -> bool, found: &mut Vec<PathBuf>) -> Result<()> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.with_context(|| format!("cannot read {}", folder.display()))?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        if entry.file_type()?.is_dir() {
            find_files(&entry.path(), is_wanted, found)?;
        } else if is_wanted(&entry.file_name().to_string_lossy()) {
            found.push(entry.path());
        }
    }
    Ok(())
}

pub fn is_journal(name: &str) -> bool {
    Path::new(name).extension().is_some_and(|extension| extension == journal::EXTENSION)
}

/// The files that these paths name or hold, each once.
pub fn input_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let before = files.len();
        find_files(path, &|name| is_journal(name) || name.ends_with("_results.db"), &mut files)?;
        ensure!(files.len() > before, "{} holds no database (*_results.db) and no journal (*.hsaj)", path.display());
    }
    let mut seen = FxHashSet::default();
    files.retain(|file| seen.insert(fs::canonicalize(file).unwrap_or_else(|_| file.clone())));
    Ok(files)
}

/// A file is known by its contents, not by its name.
pub fn open(path: &Path) -> Result<Box<dyn Source>> {
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(rocpd::MAGIC.len() as u64).read_to_end(&mut start));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    if start.starts_with(rocpd::MAGIC) {
        Ok(Box::new(Database::open(path)?))
    } else if start.starts_with(&journal::MAGIC) || is_journal(&path.to_string_lossy()) {
        Ok(Box::new(JournalTrace::open(path)?))
    } else {
        bail!(
            "cannot read {}: it is {}",
            path.display(),
            if start.is_empty() { "empty" } else { "neither a database nor a journal" }
        )
    }
}

/// Shows a bar on a terminal, once the work has taken long enough to wonder.
struct WithProgress<'a> {
    sink: &'a mut dyn Sink,
    task: &'static str,
    began: Instant,
    bar: Option<ProgressBar>,
}

impl Sink for WithProgress<'_> {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        self.sink.event(catalogue, event)
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        self.sink.end(catalogue)
    }

    fn progress(&mut self, share: f64) {
        if self.began.elapsed() > Duration::from_millis(500) {
            let style =
                || ProgressStyle::with_template("hsaprof: {msg} {wide_bar} {percent}%").expect("the template is valid");
            let new = || {
                ProgressBar::new(1000).with_style(style()).with_message(self.task).with_finish(ProgressFinish::AndClear)
            };
            self.bar.get_or_insert_with(new).set_position((share * 1000.0) as u64);
        }
    }
}

/// One file is open at a time, since a job may have thousands.
fn replay(files: &[PathBuf], task: &'static str, sink: &mut dyn Sink) -> Result<()> {
    let mut sink = WithProgress { sink, task, began: Instant::now(), bar: None };
    files.iter().try_for_each(|file| open(file)?.replay(&mut sink))
}

pub fn summarize(files: &[PathBuf]) -> Result<Summary> {
    let mut summarizer = Summarizer::default();
    replay(files, "reading", &mut summarizer)?;
    Ok(summarizer.summary)
}

/// `name` is the path without the ending that each file adds.
pub fn write_database(files: &[PathBuf], name: &str) -> Result<PathBuf> {
    let mut writer = DatabaseWriter::create(Path::new(&format!("{name}_results.db")))?;
    replay(files, "writing", &mut writer)?;
    writer.finish()
}
