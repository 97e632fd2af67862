//! The text of source files, where it is still what the program was built from.

use rustc_hash::FxHashMap;
use std::{fs, path::Path, time::SystemTime};
use twox_hash::XxHash3_64;

const LARGEST_FILE: u64 = 64 << 20;

struct SourceFile {
    modified: SystemTime,
    lines: Vec<String>,
    is_newer_than_a_binary: bool,
}

#[derive(Default)]
pub struct Sources(FxHashMap<String, Option<SourceFile>>);

/// The hash of a directive's words, as [`directive`] gives them.
pub fn directive_hash(words: &str) -> u64 {
    XxHash3_64::oneshot(words.as_bytes())
}

/// The hash of a line's text, without its white space.
pub fn line_hash(text: &str) -> u64 {
    XxHash3_64::oneshot(text.split_whitespace().collect::<String>().as_bytes())
}

/// Takes `.` and `..` out of a path, so that a file has one name.
pub fn tidy(file: String) -> String {
    let is_winding =
        Path::new(&file).is_absolute() && (file.contains("/./") || file.contains("/../"));
    is_winding
        .then(|| fs::canonicalize(&file).ok())
        .flatten()
        .map_or(file, |real| real.display().to_string())
}

/// When a file was last changed, and what it holds.
pub fn read_bytes(path: &Path) -> Option<(SystemTime, Vec<u8>)> {
    let file = fs::metadata(path)
        .ok()
        .filter(|file| file.is_file() && file.len() <= LARGEST_FILE)?;
    Some((file.modified().ok()?, fs::read(path).ok()?))
}

pub fn read(path: &str) -> Option<(SystemTime, Vec<String>)> {
    let (modified, text) = read_bytes(path.as_ref())?;
    Some((
        modified,
        String::from_utf8_lossy(&text)
            .lines()
            .map(String::from)
            .collect(),
    ))
}

impl Sources {
    /// The files that have been read, and that were not changed after the program was built.
    pub fn unchanged(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.0.iter().filter_map(|(path, file)| {
            let file = file.as_ref().filter(|file| !file.is_newer_than_a_binary)?;
            Some((&**path, &file.lines[..]))
        })
    }

    /// The file's lines from `line` on, unless it was changed after `built`.
    pub fn lines_from(&mut self, path: &str, line: u32, built: SystemTime) -> Option<&[String]> {
        let open = || {
            let (modified, lines) = read(path)?;
            Some(SourceFile {
                modified,
                lines,
                is_newer_than_a_binary: false,
            })
        };
        let file = self.0.entry(path.into()).or_insert_with(open).as_mut()?;
        let is_newer = file.modified > built;
        file.is_newer_than_a_binary |= is_newer;
        file.lines
            .get(line.checked_sub(1)? as usize..)
            .filter(|_| !is_newer)
    }
}

/// The words of the `target` or OpenACC directive that starts these lines, without its sentinel and line breaks.
pub fn directive(lines: &[String]) -> Option<String> {
    let mut text = String::new();
    for line in lines {
        let line = line.trim();
        let is_fortran = line.get(..5).is_some_and(|sentinel| {
            ["!$omp", "!$acc"]
                .iter()
                .any(|known| sentinel.eq_ignore_ascii_case(known))
        });
        if text.is_empty() && is_fortran && line[2..].starts_with(['a', 'A']) {
            text += "acc";
        }
        let line = if is_fortran {
            line[5..].trim_start_matches('&').to_lowercase()
        } else {
            line.into()
        };
        let continued = line.strip_suffix(['\\', '&']);
        text = text + " " + continued.unwrap_or(&line);
        if continued.is_none() {
            break;
        }
    }
    let words: Vec<_> = text
        .split_whitespace()
        .skip_while(|word| ["#", "pragma", "#pragma", "omp"].contains(word))
        .collect();
    words
        .first()
        .is_some_and(|first| ["target", "acc"].contains(first))
        .then(|| words.join(" "))
}

/// The hash of the first lines under the directive that starts these lines.
pub fn body_hash(lines: &[String]) -> u64 {
    XxHash3_64::oneshot(body(lines).as_bytes())
}

/// Up to three lines under the directive that starts these lines, without white space or comments.
fn body(lines: &[String]) -> String {
    let is_continued = |line: &&String| line.trim_end().ends_with(['\\', '&']);
    let packed = lines
        .iter()
        .skip_while(is_continued)
        .skip(1)
        .map(|line| line.split_whitespace().collect::<String>());
    let is_code = |line: &String| {
        !(["//", "/*", "!"]
            .iter()
            .any(|start| line.starts_with(start))
            || line.trim_matches(['{', '}']).is_empty())
    };
    // What follows the end of a short statement is not its body.
    let mut is_over = false;
    let until_first_statement =
        |line: &String| !std::mem::replace(&mut is_over, line.ends_with(';'));
    packed
        .take(50)
        .filter(is_code)
        .take_while(until_first_statement)
        .take(3)
        .collect()
}

/// The `x` of a line such as `double *x = (double *)f(n);`.
pub fn assigned(line: &str) -> Option<String> {
    let (left, right) = line.split_once('=')?;
    let name = left.trim_end().rsplit([' ', '\t', '*', '&', '(']).next()?;
    let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && !name.ends_with(['!', '<', '>', '+', '-', '/']);
    (is_name && !right.starts_with('=') && right.contains('(') && !left.contains(['(', '"']))
        .then(|| name.into())
}

/// Whether a directive has `if(0)` or the like.
pub fn is_never_offloaded(directive: &str) -> bool {
    let packed = directive.replace(' ', "").replace("if(target:", "if(");
    ["if(0)", "if(false)", "if(.false.)"]
        .iter()
        .any(|clause| packed.contains(clause))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn directive_of(text: &str) -> Option<String> {
        directive(&text.lines().map(String::from).collect::<Vec<_>>())
    }

    #[test]
    fn only_an_assignment_names_a_buffer() {
        for (line, name) in [
            (
                "  double *d_a = (double *)omp_target_alloc(n, 0);",
                Some("d_a"),
            ),
            ("grid->cells[k]=alloc(n);", Some("grid->cells[k]")),
            ("A%Device = omp_target_alloc(n, 0)", Some("A%Device")),
            ("return omp_target_alloc(n, 0);", None),
            ("for (int i = 0; i < 3; i++) keep(alloc(n));", None),
            ("if (p == alloc(n)) {", None),
        ] {
            assert_eq!(assigned(line).as_deref(), name, "{line}");
        }
    }

    #[test]
    fn a_directive_is_the_same_however_it_is_laid_out() {
        for text in [
            "#pragma omp target data map(to: a)\n{",
            "  # pragma omp   target data \\\n   map(to: a)\r\n{",
            " !$OMP TARGET DATA &\n !$omp& MAP(TO: A)\ncall f",
        ] {
            assert_eq!(
                directive_of(text).as_deref(),
                Some("target data map(to: a)"),
                "{text}"
            );
        }
        assert_eq!(directive_of("OFFLOAD(a)"), None);
    }
}
