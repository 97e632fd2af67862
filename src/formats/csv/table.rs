//! Reads a CSV file by the names of its columns, whatever a spreadsheet has done to its layout.

use super::bare_quotes::MendedQuotes;
use crate::formats::{numbers, text_file};
use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ReaderBuilder, StringRecord};
use rustc_hash::FxHashMap;
use std::{
    fs::File,
    io::{BufRead, BufReader, Cursor, Read},
    path::{Path, PathBuf},
};

/// How many lines into a file the heading is looked for.
const HEAD_LINES: usize = 50;
const HEAD_BYTES: u64 = 1 << 20;

/// A heading without case, spaces and punctuation, by which columns are looked up.
pub fn key(heading: &str) -> String {
    heading
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|c| c.to_ascii_lowercase())
        .collect()
}

pub struct CsvTable {
    path: PathBuf,
    records: csv::Reader<Box<dyn Read>>,
    headings: StringRecord,
    columns: FxHashMap<String, usize>,
    /// The length of the text before the heading.
    bytes_before: u64,
    record: StringRecord,
    /// Spreadsheets separate cells by semicolons where the comma is the decimal mark.
    has_decimal_commas: bool,
    /// Whether the rows lack two of rocprof's columns. The first row decides, so that a row that was cut off is not taken for such a one.
    has_short_rows: Option<bool>,
}

fn reader<R: Read>(text: R, delimiter: u8) -> csv::Reader<R> {
    ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text)
}

fn decoded(path: &Path) -> std::io::Result<impl BufRead + use<>> {
    let text = BufReader::new(text_file::decoded(File::open(path)?));
    Ok(BufReader::new(MendedQuotes::new(text)))
}

impl CsvTable {
    /// The heading is the first line that has one of the columns in `marks`. Nothing if there is none.
    pub fn open(path: &Path, marks: &[&str]) -> Result<Option<Self>> {
        let mut text = decoded(path)?.take(HEAD_BYTES);
        for lines_before in 0..HEAD_LINES as u64 {
            let mut line = Vec::new();
            let bytes_before = HEAD_BYTES - text.limit();
            text.read_until(b'\n', &mut line)?;
            let splits_up = |delimiter: &u8| {
                let first = reader(line.as_slice(), *delimiter)
                    .into_records()
                    .next()
                    .and_then(Result::ok);
                first.is_some_and(|record| {
                    record.len() > 2
                        && record
                            .iter()
                            .any(|heading| marks.contains(&key(heading).as_str()))
                })
            };
            if let Some(delimiter) = b",;\t|".iter().copied().find(splits_up) {
                let mut records = reader(
                    Box::new(Cursor::new(line).chain(text.into_inner())) as Box<dyn Read>,
                    delimiter,
                );
                let mut headings = StringRecord::new();
                records.read_record(&mut headings)?;
                let mut columns = FxHashMap::default();
                for (column, heading) in headings
                    .iter()
                    .enumerate()
                    .filter(|(_, heading)| !key(heading).is_empty())
                {
                    ensure!(
                        columns.insert(key(heading), column).is_none(),
                        "line {} has two columns {heading:?}",
                        lines_before + 1
                    );
                }
                return Ok(Some(Self {
                    path: path.into(),
                    records,
                    headings,
                    columns,
                    bytes_before,
                    record: StringRecord::new(),
                    has_decimal_commas: delimiter == b';',
                    has_short_rows: None,
                }));
            }
        }
        Ok(None)
    }

    fn column(&self, names: &[&str]) -> Option<usize> {
        names
            .iter()
            .find_map(|name| self.columns.get(*name).copied())
    }

    pub fn has(&self, names: &[&str]) -> bool {
        self.column(names).is_some()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.columns.keys().map(String::as_str)
    }

    pub fn file_name(&self) -> String {
        self.path
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string()
    }

    /// The headings as they are written, in the order of the columns.
    pub fn headings(&self) -> impl Iterator<Item = &str> {
        self.headings.iter().map(str::trim)
    }

    pub fn heading(&self, key: &str) -> &str {
        self.column(&[key])
            .map_or("", |column| self.headings[column].trim())
    }

    /// The row's line, for a message. The parser's own count leaves out the line ends that it skips before a row, so
    /// this reads the file again.
    pub fn line(&self) -> u64 {
        let start = self.bytes_before + self.record.position().map_or(0, csv::Position::byte);
        let bytes = decoded(&self.path)
            .into_iter()
            .flat_map(|text| text.bytes().map_while(Result::ok));
        let before = (0..)
            .zip(bytes)
            .take_while(|(at, byte)| *at < start || b"\r\n".contains(byte));
        let ends_line = |last: &mut u8, (_, byte)| {
            let last = std::mem::replace(last, byte);
            Some(byte == b'\r' || (byte == b'\n' && last != b'\r'))
        };
        1 + before.scan(0, ends_line).filter(|ends| *ends).count() as u64
    }

    /// One version of rocprof has `sig` and `obj` in its heading, and in no row. Returns how many cells were put in.
    fn fill_short_row(&mut self) -> usize {
        const MISSING: [&str; 2] = ["", ""];

        let Some(at) = self
            .column(&["sig"])
            .filter(|at| self.column(&["obj"]) == Some(at + 1))
        else {
            return 0;
        };
        let is_short = self.record.len() + MISSING.len() == self.headings.len()
            && self
                .record
                .get(at)
                .is_some_and(|cell| !cell.starts_with("0x"));
        if !(*self.has_short_rows.get_or_insert(is_short) && is_short) {
            return 0;
        }
        let cells = self.record.iter();
        let mut filled: StringRecord = cells
            .clone()
            .take(at)
            .chain(MISSING)
            .chain(cells.skip(at))
            .collect();
        filled.set_position(self.record.position().cloned());
        self.record = filled;
        MISSING.len()
    }

    /// Moves to the next row that has data. Blank rows and repeated headings have none.
    pub fn advance(&mut self) -> Result<bool> {
        loop {
            if !self.records.read_record(&mut self.record)? {
                return Ok(false);
            }
            let used = (0..self.record.len())
                .rfind(|&column| !self.record[column].trim().is_empty())
                .map_or(0, |last| last + 1);
            if used == 0 || self.record.iter().eq(&self.headings) {
                continue;
            }
            let used = used + self.fill_short_row();
            let needed = self.columns.values().max().map_or(0, |last| last + 1);
            let found = self.record.len();
            ensure!(
                found >= needed,
                "line {} has {found} of {needed} columns. If the file was cut off there, remove that line",
                self.line()
            );
            ensure!(
                used <= self.headings.len(),
                "line {} has {used} columns, and the heading {}. A name may have lost its quotes",
                self.line(),
                self.headings.len()
            );
            return Ok(true);
        }
    }

    /// The current row's cell in a column with one of these names. `None` if there is no such column, or the cell is
    /// empty.
    pub fn text(&self, names: &[&str]) -> Option<&str> {
        let text =
            Some(&self.record[self.column(names)?]).filter(|text| !text.trim().is_empty())?;
        Some(
            text.strip_prefix('\'')
                .filter(|_| super::looks_like_formula(text))
                .unwrap_or(text),
        )
    }

    pub fn number(&self, names: &[&str]) -> Result<Option<u64>> {
        self.parsed(names, numbers::whole_number)
    }

    /// A cell's nanoseconds.
    pub fn time(&self, names: &[&str]) -> Result<Option<u64>> {
        self.parsed(names, numbers::nanoseconds)
    }

    fn parsed(
        &self,
        names: &[&str],
        parse: fn(&str) -> Result<u64, &'static str>,
    ) -> Result<Option<u64>> {
        let Some((column, text)) = self.column(names).zip(self.text(names)) else {
            return Ok(None);
        };
        parse(text)
            .map(Some)
            .map_err(|problem| anyhow!("{} {text} {problem}", self.headings[column].trim()))
    }

    /// A cell's number, which may have a fraction.
    pub fn decimal(&self, names: &[&str]) -> Result<Option<f64>> {
        let Some((column, text)) = self.column(names).zip(self.text(names)) else {
            return Ok(None);
        };
        numbers::decimal(text, self.has_decimal_commas)
            .map_err(|problem| anyhow!("{} {text} {problem}", self.headings[column].trim()))
    }

    /// A cell's 32-bit number, or zero where the row does not give one.
    pub fn small(&self, names: &[&str]) -> Result<u32> {
        let number = self.number(names)?.unwrap_or(0);
        number
            .try_into()
            .ok()
            .with_context(|| format!("{} {number} is too large", self.heading(names[0])))
    }

    pub fn missing(&self, names: &[&str]) -> anyhow::Error {
        match self.column(names) {
            Some(column) => {
                anyhow!(
                    "{} is empty. If the file was cut off there, remove that line",
                    self.headings[column].trim()
                )
            }
            None => anyhow!("there is no column {}", names[0]),
        }
    }

    pub fn required_text(&self, names: &[&str]) -> Result<&str> {
        self.text(names)
            .map(str::trim)
            .ok_or_else(|| self.missing(names))
    }

    pub fn required_time(&self, names: &[&str]) -> Result<u64> {
        match self.time(names)? {
            Some(number) if i64::try_from(number).is_err() => {
                bail!("{number} is too large for a time")
            }
            number => number.ok_or_else(|| self.missing(names)),
        }
    }
}
