//! The counters in a CSV file. rocprofv3 gives each a row, and the older tools give each a column.

use super::{
    columns::{COUNTER_NAME, COUNTER_VALUE, END, KERNEL, START},
    table::{CsvTable, key},
};
use crate::{
    formats::{import::CountedLaunch, numbers},
    model::{Catalogue, Counter, CounterId},
};
use anyhow::Result;
use regex::Regex;
use rustc_hash::FxHashMap;
use std::{path::Path, sync::LazyLock};

/// A hardware counter's name starts with its block. The rest are the derived counters that rocprof 1 comes with.
static COUNTER_HEADING: LazyLock<Regex> = LazyLock::new(|| {
    let blocks = "SQC?|T[AD]|TC[ACPX]|SPI|CP[CFG]|GRBM|GDS|GL[12][AC]|EA|ATC|RLC|TOTAL";
    let derived = "(FETCH|WRITE)_?SIZE|Wavefronts|L2CacheHit|GPUBusy|MemWrites32B|LDSBankConflict|ALUStalledByLDS";
    let endings = "Insts|Busy|Stalled|Utilization|Util|Latency|Occupancy|OccupancyPercent";
    Regex::new(&format!(
        r"(?i)^(({blocks})_[\w\[\]]+|{derived}|\w+({endings}))$"
    ))
    .expect("the pattern is valid")
});

/// This counter adds up the level that is counted beside it, so it means something else in each pass.
const ACCUMULATOR: &str = "SQ_ACCUM_PREV_HIRES";

fn counter_headings(table: &CsvTable) -> impl Iterator<Item = &str> {
    table
        .headings()
        .filter(|heading| COUNTER_HEADING.is_match(heading))
}

/// `None` if the file has no counters of kernels.
pub fn open(path: &Path) -> Result<Option<CsvTable>> {
    let has_counters =
        |table: &CsvTable| table.has(COUNTER_NAME) || counter_headings(table).next().is_some();
    Ok(CsvTable::open(path, KERNEL)?.filter(has_counters))
}

/// A row's start and end. `None` if they are missing or rounded. The mean of several passes has a fraction.
pub fn interval(table: &CsvTable) -> Result<Option<(u64, u64)>> {
    let time = |names| match table.text(names).map(numbers::whole_number) {
        None | Some(Err(numbers::ROUNDED)) => anyhow::Ok(None),
        Some(Ok(time)) => Ok(Some(time)),
        Some(Err(_)) => Ok(table.decimal(names)?.map(|time| time.round() as u64)),
    };
    let interval = time(START)?.zip(time(END)?);
    // An end that is cut off has fewer digits than its start.
    Ok(interval.filter(|(start, end)| 0 < *start && start < end && i64::try_from(*end).is_ok()))
}

/// Where one file has its counters.
pub struct CounterColumns {
    /// The file's number in its run.
    file: usize,
    /// The key of each column that is a counter.
    columns: Vec<(String, CounterId)>,
    /// The counters that rows have named.
    named: FxHashMap<String, CounterId>,
}

fn counter_named(catalogue: &mut Catalogue, name: &str) -> CounterId {
    catalogue.counter_like(Counter {
        name: name.into(),
        ..Counter::default()
    })
}

impl CounterColumns {
    pub fn of(table: &CsvTable, file: usize, catalogue: &mut Catalogue) -> Self {
        let is_of_one_channel =
            |heading: &str| heading.starts_with("TCC_") && heading.contains('[');
        let levels: Vec<_> = table
            .headings()
            .filter(|heading| heading.starts_with("SQ_") && heading.contains("LEVEL"))
            .collect();
        let mut columns = Vec::new();
        for heading in counter_headings(table) {
            if is_of_one_channel(heading) {
                catalogue
                    .note("The counters of single L2 channels, such as TCC_HIT[0], are not read.");
                continue;
            }
            let name = match (heading, &levels[..]) {
                (ACCUMULATOR, [level]) => format!("{level}_ACCUM"),
                _ => heading.into(),
            };
            columns.push((key(heading), counter_named(catalogue, &name)));
        }
        Self {
            file,
            columns,
            named: FxHashMap::default(),
        }
    }

    /// Adds the current row's values to their launch. Rows of one launch that start at different times are of different
    /// passes.
    pub fn read(
        &mut self,
        table: &CsvTable,
        start: u64,
        catalogue: &mut Catalogue,
        launch: &mut CountedLaunch,
    ) -> Result<()> {
        let pass = start.wrapping_add((self.file as u64).rotate_right(16));
        for (column, counter) in &self.columns {
            if let Some(value) = table.decimal(&[column])? {
                launch.add(*counter, pass, value);
            }
        }
        if !table.has(COUNTER_NAME) {
            return Ok(());
        }
        let name = table.required_text(COUNTER_NAME)?;
        let counter = *self
            .named
            .entry(name.into())
            .or_insert_with(|| counter_named(catalogue, name));
        table.required_text(COUNTER_VALUE)?;
        if let Some(value) = table.decimal(COUNTER_VALUE)? {
            launch.add(counter, pass, value);
        }
        Ok(())
    }
}
