//! rocprofv3 puts a name between quotes, and leaves any quotes within it as they are. This doubles them, as CSV asks.

use regex::bytes::Regex;
use std::{
    io::{self, BufRead, Cursor, Read},
    sync::LazyLock,
};

/// A longer line is passed on in pieces, and is not mended.
const LONGEST_LINE: u64 = 1 << 20;

struct Patterns {
    valid_row: Regex,
    /// The cells before a name, the name, and the cells after it. Each of rocprofv3's rows ends in numbers.
    row_with_name: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let valid = r#"(?:"(?:[^"]|"")*"|[^",]*)"#;
    let plain = r#"(?:"[^"]*"|[^",]*)"#;
    let pattern = |text: String| Regex::new(&text).expect("the pattern is valid");
    Patterns {
        valid_row: pattern(format!(r"^{valid}(?:,{valid})*\r?\n?$")),
        row_with_name: pattern(format!(
            r#"^("[A-Z_]+",(?:{plain},)*")(.*?)("(?:,{plain})*,[0-9]+,[0-9]+\r?\n?)$"#
        )),
    }
});

fn mended(line: &[u8]) -> Option<Vec<u8>> {
    if !line.starts_with(b"\"") || PATTERNS.valid_row.is_match(line) {
        return None;
    }
    let (_, [before, name, after]) = PATTERNS.row_with_name.captures(line)?.extract();
    let pieces: Vec<_> = name.split(|byte| *byte == b'"').collect();
    Some([before, &pieces.join(&b"\"\""[..]), after].concat())
}

pub struct MendedQuotes<Text> {
    text: Text,
    line: Cursor<Vec<u8>>,
}

impl<Text: BufRead> MendedQuotes<Text> {
    pub fn new(text: Text) -> Self {
        Self {
            text,
            line: Cursor::default(),
        }
    }
}

impl<Text: BufRead> Read for MendedQuotes<Text> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.fill_buf()?.is_empty() {
            let mut line = std::mem::take(&mut self.line).into_inner();
            line.clear();
            self.text
                .by_ref()
                .take(LONGEST_LINE)
                .read_until(b'\n', &mut line)?;
            self.line = Cursor::new(mended(&line).unwrap_or(line));
        }
        self.line.read(buffer)
    }
}
