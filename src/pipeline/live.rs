//! `--summary-only`: folds this node's journals while the command runs.

use super::{View, inputs};
use crate::{
    analysis::{Summarizer, Summary},
    formats::from_journal::LiveTrace,
    journal,
    model::{OpenRanges, Renamer, Sink},
    sys::os,
};
use anyhow::{Context, Result};
use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

/// A smaller journal waits for the end, and is then read like any other.
const LEAST_BYTES: u64 = 1 << 20;

struct Fold {
    summarizer: Summarizer,
    ranges: Option<OpenRanges>,
}

impl Fold {
    fn feed<T>(&mut self, feed: impl FnOnce(&mut dyn Sink) -> T) -> T {
        match &mut self.ranges {
            Some(ranges) => feed(&mut Renamer::new(&mut self.summarizer, ranges)),
            None => feed(&mut self.summarizer),
        }
    }
}

pub struct Folds {
    folder: PathBuf,
    view: View,
    running: BTreeMap<PathBuf, (LiveTrace, Fold)>,
    ended: BTreeMap<PathBuf, Result<Summary>>,
}

impl Folds {
    pub fn new(folder: &Path, view: View) -> Self {
        Self {
            folder: folder.into(),
            view,
            running: BTreeMap::new(),
            ended: BTreeMap::new(),
        }
    }

    /// Reads on in the journals. Returns whether more is waiting.
    pub fn advance(&mut self) -> bool {
        // What another node has written may show here in any order.
        let host = os::uname().host;
        for path in inputs::files_under(&self.folder).unwrap_or_default() {
            let is_new = journal::file_name::is_of_host(&path, &host)
                && !self.running.contains_key(&path)
                && !self.ended.contains_key(&path);
            if is_new
                && fs::metadata(&path).is_ok_and(|file| file.len() >= LEAST_BYTES)
                && let Ok(trace) = LiveTrace::open(&path)
            {
                let summarizer = Summarizer::new(self.view.naming.clone(), true);
                self.running.insert(
                    path,
                    (
                        trace,
                        Fold {
                            summarizer,
                            ranges: self.view.renames.then(OpenRanges::default),
                        },
                    ),
                );
            }
        }
        let mut has_more = false;
        let mut over = Vec::new();
        for (path, (trace, fold)) in &mut self.running {
            match fold.feed(|sink| trace.advance(sink)) {
                Ok(more) if !trace.is_over() => has_more |= more,
                outcome => over.push((path.clone(), outcome)),
            }
        }
        for (path, outcome) in over {
            if let Some(summary) = self.finish(&path) {
                self.ended.insert(path, outcome.and(summary));
            }
        }
        has_more
    }

    /// Reads the rest of a journal, and returns its summary. `None` if none of the journal has been read yet.
    pub fn finish(&mut self, journal: &Path) -> Option<Result<Summary>> {
        let Some((trace, mut fold)) = self.running.remove(journal) else {
            return self.ended.remove(journal);
        };
        let finished = fold
            .feed(|sink| trace.finish(sink))
            .with_context(|| format!("cannot read {}", journal.display()));
        Some(finished.map(|()| fold.summarizer.total))
    }
}
