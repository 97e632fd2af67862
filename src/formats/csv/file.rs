//! A CSV file as rocprofv3 writes it: every text is quoted, and no number is, whatever each looks like.

use crate::formats::draft::Draft;
use anyhow::{Context, Result};
use std::{
    fmt::Display,
    io::Write,
    path::{Path, PathBuf},
};

pub enum Field<'a> {
    Text(&'a str),
    Number(u64),
    /// A number that is formatted already.
    Bare(&'a dyn Display),
    Empty,
}

impl From<Option<u64>> for Field<'_> {
    fn from(number: Option<u64>) -> Self {
        number.map_or(Self::Empty, Self::Number)
    }
}

pub struct CsvFile {
    draft: Draft,
}

impl CsvFile {
    /// Creates a file, and writes its heading line. `headings` are separated by spaces.
    pub fn create(path: &Path, headings: &str) -> Result<Self> {
        let mut file = Self {
            draft: Draft::new(path)?,
        };
        file.row(headings.split_whitespace().map(Field::Text))?;
        Ok(file)
    }

    pub fn row<'a>(&mut self, cells: impl IntoIterator<Item = Field<'a>>) -> Result<()> {
        let out = &mut self.draft;
        let written = cells
            .into_iter()
            .enumerate()
            .try_for_each(|(column, cell)| {
                out.write_all(if column == 0 { b"" } else { b"," })?;
                match cell {
                    Field::Text(text) => write!(
                        out,
                        "\"{}{}\"",
                        if super::looks_like_formula(text) {
                            "'"
                        } else {
                            ""
                        },
                        text.replace('"', "\"\"")
                    ),
                    Field::Number(number) => write!(out, "{number}"),
                    Field::Bare(number) => write!(out, "{number}"),
                    Field::Empty => Ok(()),
                }
            });
        written
            .and_then(|()| out.write_all(b"\n"))
            .with_context(|| self.draft.failure())
    }

    pub fn finish(self) -> Result<PathBuf> {
        self.draft.publish()
    }
}
