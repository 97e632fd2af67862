//! Files that people edit.

use anyhow::{Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

/// The text of a file, as UTF-8 unless a byte order mark says otherwise. A byte that is no text becomes U+FFFD.
pub fn decoded(bytes: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build(bytes)
}

/// The text of at most `bytes` of a file.
pub fn read(path: &Path, bytes: u64) -> io::Result<String> {
    io::read_to_string(decoded(File::open(path)?.take(bytes)))
}

/// The number of the line that has this byte of a text.
pub fn line_at(text: &str, offset: usize) -> usize {
    text.bytes()
        .take(offset)
        .filter(|byte| *byte == b'\n')
        .count()
        + 1
}

/// An error names its line.
pub fn parse_toml<Contents: DeserializeOwned>(text: &str) -> Result<Contents> {
    toml::from_str(text).map_err(|error| {
        let line = line_at(text, error.span().map_or(0, |span| span.start));
        anyhow!("line {line}: {}", error.message())
    })
}

/// Reads a whole file of YAML, or of JSON if it is named so.
pub fn read_yaml<Contents: DeserializeOwned>(path: &Path) -> Result<Contents> {
    let text = read_whole(path)?;
    if path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
    {
        Ok(serde_json::from_str(&text)?)
    } else {
        serde_saphyr::from_str(&text).map_err(|error| anyhow!("{}", error.without_snippet()))
    }
}

/// The text of a file of settings.
pub fn read_whole(path: &Path) -> Result<String> {
    const LARGEST_FILE: u64 = 16 << 20;

    ensure!(
        path.metadata()?.len() <= LARGEST_FILE,
        "it is larger than 16 MiB"
    );
    Ok(read(path, LARGEST_FILE)?)
}
