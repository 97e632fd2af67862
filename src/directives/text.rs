//! The text of one directive, joined from its lines, with the place in the file of each of its bytes.

use crate::symbols::compiler_strings::is_fortran_file;
use regex::bytes::Regex;
use std::sync::LazyLock;

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    /// C or C++.
    C,
    /// In free form.
    Fortran,
}

impl Language {
    /// `None` for Fortran in fixed form.
    pub fn of_file(path: &str) -> Option<Self> {
        if !is_fortran_file(path) {
            return Some(Self::C);
        }
        let extension = path.rsplit('.').next()?.to_ascii_lowercase();
        let is_fixed_form = ["f", "for", "ftn", "fpp", "f77"].contains(&&*extension);
        (!is_fixed_form).then_some(Self::Fortran)
    }
}

/// A byte's place. Lines count from the directive's first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// A directive without its sentinels, comments and line breaks.
#[derive(Default)]
pub struct DirectiveText {
    pub bytes: Vec<u8>,
    /// For each of `bytes`.
    pub positions: Vec<Position>,
    /// The `\` or `&` at the end of each line that is continued.
    pub continuations: Vec<Position>,
    pub line_count: usize,
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

impl DirectiveText {
    /// The directive that starts these lines, if one does.
    pub fn read(language: Language, lines: &[impl AsRef<[u8]>]) -> Option<Self> {
        match language {
            Language::C => Self::read_pragma(lines),
            Language::Fortran => Self::read_fortran(lines),
        }
    }

    fn add(&mut self, line: usize, text: &[u8], columns: std::ops::Range<usize>) {
        self.bytes.extend(&text[columns.clone()]);
        self.positions
            .extend(columns.map(|column| Position { line, column }));
        self.line_count = line + 1;
    }

    fn read_pragma(lines: &[impl AsRef<[u8]>]) -> Option<Self> {
        static SENTINEL: LazyLock<Regex> = LazyLock::new(|| regex(r"(?-u)^\s*#\s*pragma\s+omp\b"));
        static COMMENT: LazyLock<Regex> = LazyLock::new(|| regex(r"(?-u)/\*.*?(\*/|$)|//.*"));

        let mut start = SENTINEL.find(lines.first()?.as_ref())?.end();
        let mut directive = Self::default();
        for (line, text) in lines.iter().enumerate() {
            let text = text.as_ref().trim_ascii_end();
            let code = text.strip_suffix(b"\\").unwrap_or(text);
            directive.add(line, code, start..code.len());
            if code.len() == text.len() {
                break;
            }
            directive.continuations.push(Position {
                line,
                column: code.len(),
            });
            start = 0;
        }
        let comments: Vec<_> = COMMENT
            .find_iter(&directive.bytes)
            .map(|comment| comment.range())
            .collect();
        for comment in comments.into_iter().rev() {
            let text = &directive.bytes[comment.clone()];
            let is_closed = text.starts_with(b"//") || text.ends_with(b"*/");
            let is_on_one_line = directive.positions[comment.start].line
                == directive.positions[comment.end - 1].line;
            // No line can be taken out of a directive that has a comment over several.
            if !(is_closed && is_on_one_line) {
                return None;
            }
            directive.bytes.drain(comment.clone());
            directive.positions.drain(comment);
        }
        Some(directive)
    }

    fn read_fortran(lines: &[impl AsRef<[u8]>]) -> Option<Self> {
        static SENTINEL: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i-u)^\s*!\$omp\b(\s*&)?"));

        let mut directive = Self::default();
        for (line, text) in lines.iter().enumerate() {
            let text = text.as_ref();
            let Some(sentinel) = SENTINEL.find(text) else {
                let is_comment = text.trim_ascii().first().is_none_or(|first| *first == b'!');
                if line > 0 && is_comment {
                    continue;
                }
                return None;
            };
            let start = sentinel.end();
            let length = text[start..]
                .iter()
                .take_while(|byte| **byte != b'!')
                .count();
            let uncommented = text[..start + length].trim_ascii_end();
            let code = uncommented
                .strip_suffix(b"&")
                .filter(|code| code.len() >= start)
                .unwrap_or(uncommented);
            directive.add(line, code, start..code.len());
            if code.len() == uncommented.len() {
                return Some(directive);
            }
            directive.continuations.push(Position {
                line,
                column: code.len(),
            });
        }
        None
    }
}
