//! Puts the events of a file in order of time, through a temporary database, since no order can be counted on.

use super::{
    Writer,
    rocpd::{Database, DatabaseWriter},
};
use crate::model::{
    Argument, Catalogue, CounterId, Detail, Event, HostRange, InstantKind, KernelId, Label, MARK,
    MARK_CATEGORY, MARKER_RANGE_CATEGORY, Naming, Origin, Process, RangeKind, Sink, Source,
    THREAD_RANGE, Text,
};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use tempfile::TempDir;

/// Takes a file's events in any order, and keeps them in a temporary database.
pub struct Importer {
    pub catalogue: Catalogue,
    span: Option<(u64, u64)>,
    /// Launches that are known from a list of counters, by their dispatch's number and their process. A trace of the
    /// kernels may have them too.
    pub counted: BTreeMap<(u64, u32), CountedLaunch>,
    writer: Box<DatabaseWriter>,
    folder: TempDir,
}

/// A launch whose counters may still be coming.
pub struct CountedLaunch {
    event: Event,
    values: BTreeMap<CounterId, PassValue>,
}

struct PassValue {
    pass: u64,
    value: f64,
}

impl CountedLaunch {
    pub fn new(event: Event) -> Self {
        Self {
            event,
            values: BTreeMap::new(),
        }
    }

    /// The values of one pass are those of the GPU's units, and add up. A later pass has only counted the same again.
    pub fn add(&mut self, counter: CounterId, pass: u64, value: f64) {
        let known = self
            .values
            .entry(counter)
            .or_insert(PassValue { pass, value: 0.0 });
        if known.pass == pass {
            known.value += value;
        }
    }

    pub fn kernel(&self) -> Option<KernelId> {
        self.event.launch().map(|launch| launch.kernel)
    }

    /// Gives another event of the same launch the counters that it lacks.
    fn complete(&self, event: &mut Event) {
        let Detail::Launch(launch) = &mut event.detail else {
            return;
        };
        let counted = launch.counted.get_or_insert_default();
        let mut values: BTreeMap<_, _> = self
            .values
            .iter()
            .map(|(counter, known)| (*counter, known.value))
            .collect();
        values.extend(counted.values.iter().copied());
        counted.values = values.into_iter().collect();
    }
}

pub struct Imported {
    database: Database,
    _folder: TempDir,
}

fn new_catalogue() -> Catalogue {
    Catalogue {
        process: Process {
            complete: true,
            ..Process::default()
        },
        ..Catalogue::default()
    }
}

impl Importer {
    pub fn new() -> Result<Self> {
        let folder = TempDir::with_prefix("hsaprof-")
            .context("cannot make a temporary folder. Set TMPDIR to another")?;
        let writer = Box::new(DatabaseWriter::create(
            &folder.path().join("imported.db"),
            Naming::default(),
        )?);
        Ok(Self {
            catalogue: new_catalogue(),
            span: None,
            counted: BTreeMap::new(),
            writer,
            folder,
        })
    }

    /// A launch that has been counted gets its counters here.
    pub fn add(&mut self, mut event: Event) -> Result<()> {
        if let Some(counted) = self.take_counted(&event) {
            counted.complete(&mut event);
        }
        self.write(&event)
    }

    fn take_counted(&mut self, event: &Event) -> Option<CountedLaunch> {
        let launch = event.launch()?;
        let dispatch = launch.dispatch.unwrap_or(event.id);
        let symbol = |kernel: KernelId| &self.catalogue[kernel].symbol;
        let mut candidates = self.counted.range((dispatch, 0)..=(dispatch, u32::MAX));
        let (&key, _) = candidates
            .find(|(_, counted)| counted.kernel().map(symbol) == Some(symbol(launch.kernel)))?;
        self.counted.remove(&key)
    }

    fn write(&mut self, event: &Event) -> Result<()> {
        if let Some((_, end)) = event.interval() {
            self.span = Some(self.span.map_or((event.time, end), |(first, last)| {
                (first.min(event.time), last.max(end))
            }));
        }
        self.writer.event(&self.catalogue, event)
    }

    /// A process whose file gives no start and end lasts as long as its events.
    pub fn end_process(&mut self) -> Result<()> {
        for counted in std::mem::take(&mut self.counted).into_values() {
            let mut event = counted.event.clone();
            counted.complete(&mut event);
            self.write(&event)?;
        }
        let process = &mut self.catalogue.process;
        if let Some((start, end)) = self.span.take() {
            process.start = if process.start == 0 {
                start
            } else {
                process.start.min(start)
            };
            process.end = process.end.max(end);
        }
        self.writer
            .end(&std::mem::replace(&mut self.catalogue, new_catalogue()))
    }

    pub fn finish(self) -> Result<Imported> {
        let path = self.writer.finish()?.remove(0);
        Ok(Imported {
            database: Database::open(&path)?.in_order_of_time(),
            _folder: self.folder,
        })
    }
}

impl Source for Imported {
    fn replay(&self, sink: &mut dyn Sink) -> Result<()> {
        self.database.replay(sink)
    }
}

/// A call, a callback or a marker, which is an instant if it has no length. A marker's `function` is its message.
pub fn host_detail(
    category: &str,
    function: &str,
    (start, end): (u64, u64),
    arguments: Vec<(Text, Argument)>,
) -> Result<Detail> {
    anyhow::ensure!(start <= end, "it ends before it starts");
    let label = match (category.starts_with("MARKER_CORE"), start == end) {
        (true, true) => Label {
            message: Some(function.into()),
            ..Label::new(MARK_CATEGORY, MARK)
        },
        (true, false) => Label {
            message: Some(function.into()),
            ..Label::new(MARKER_RANGE_CATEGORY, THREAD_RANGE)
        },
        (false, _) => Label {
            arguments,
            ..Label::new(category.to_owned(), function.to_owned())
        },
    };
    Ok(if start == end {
        Detail::Instant(InstantKind::from_label(label))
    } else {
        Detail::Range(HostRange {
            end,
            was_ended: true,
            kind: RangeKind::from_label(label),
        })
    })
}

/// An event of which a file tells no more than its correlation id.
pub fn event(time: u64, thread: u32, id: u64, detail: Detail) -> Event {
    Event {
        time,
        thread,
        id,
        parent: None,
        origin: Origin::Outside,
        detail,
    }
}
