//! Builds a trace from a journal.

mod buffers;
mod clock;
mod definitions;
mod join;
mod labels;
mod modules;
mod sites;
mod skew;
mod translate;

use super::{Catalogue, Sink, Source};
use crate::journal::reader::{Ending, JournalFile};
use anyhow::{Context, Result};
use std::{
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::ExitStatus,
};

pub struct JournalTrace {
    path: PathBuf,
    file: JournalFile,
    catalogue: Catalogue,
    lookups: definitions::Lookups,
}

impl JournalTrace {
    pub fn open(path: &Path) -> Result<Self> {
        let read = || {
            let file = JournalFile::open(path)?;
            let (catalogue, lookups) = definitions::read(&file)?;
            std::io::Result::Ok(Self { path: path.into(), file, catalogue, lookups })
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn catalogue(&self) -> &Catalogue {
        &self.catalogue
    }

    /// Whether its process is still running.
    pub fn is_live(&self) -> bool {
        self.file.is_live()
    }

    /// Adds what is known only once every record has been read.
    fn conclude(&self, catalogue: &mut Catalogue) {
        let name = self.path.file_name().unwrap_or_default().display();
        let (failure, ending) = (self.file.failure(), &mut catalogue.process.ending);
        let how = match self.file.ending() {
            Some(Ending::Status(status)) => {
                let status = ExitStatus::from_raw(status);
                (ending.exit_code, ending.signal) = (status.code(), status.signal());
                status.code().map_or_else(
                    || format!(" It ended by {status}."),
                    |code| format!(" It ended with status {code}, by `_exit` or after `exec`."),
                )
            }
            Some(Ending::Exec) => {
                ending.is_exec = true;
                " It replaced itself with another program.".into()
            }
            None => String::new(),
        };
        if let Some((error, lost)) = &failure {
            catalogue.process.lost += lost;
            catalogue.note(format!("Recording stopped early, since the journal could not be written: {error}."));
        } else if self.file.is_cut() {
            catalogue.note(format!("The journal {name} is cut off. Its whole records were read."));
        } else if !catalogue.process.complete {
            let state = if self.is_live() { "is still running" } else { "did not shut down normally" };
            catalogue.note(format!(
                "Process {} {state}, so its last operations may lack times.{how}",
                catalogue.process.pid
            ));
        }
        if self.file.is_damaged() {
            catalogue.note(format!("The journal {name} is damaged. Records after the damage in a chunk are missing."));
        }
        catalogue.process.complete &= !(failure.is_some() || self.file.is_cut() || self.file.is_damaged());
    }
}

impl Source for JournalTrace {
    fn replay(&self, sink: &mut dyn Sink) -> Result<()> {
        let unreadable = || format!("cannot read {}", self.path.display());
        let joiner = join::Joiner::new(&self.file, join::WINDOW).with_context(unreadable)?;
        let mut joiner = joiner.exiting_at(self.catalogue().process.end);
        let mut translator = translate::Translator::new(self.catalogue.clone(), &self.lookups);
        let mut batch = skew::Batch::default();
        loop {
            let joined = joiner.next().with_context(unreadable)?;
            let next = joined.as_ref().and_then(|joined| translator.event(joined));
            if joined.is_none() || next.as_ref().is_some_and(|next| batch.is_full_before(next)) {
                for event in batch.correct(&translator.catalogue) {
                    translator.catalogue.process.end = translator.catalogue.process.end.max(event.end());
                    sink.event(&translator.catalogue, &event)?;
                }
                sink.progress(joiner.progress());
            }
            let Some(joined) = joined else { break };
            if let Some(event) = next {
                batch.push(event, joined.done.map(|done| done.time));
            }
        }
        self.conclude(&mut translator.catalogue);
        sink.end(&translator.catalogue)
    }
}
