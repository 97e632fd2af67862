//! The proved edits as a unified diff, for `git apply` or `patch -p1` in the current folder. Source files are only
//! read.

use super::plain_text::printable;
use crate::{
    analysis::{Summary, proof::ClauseEdit, review::Review},
    directives::{Language, hash_of_lines, stop_sending},
    symbols::source,
    units,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

const HEAD: &str = "\
# Each edit here takes away a copy to a GPU that nothing read, in any call of its directive on any rank of this run.
# Other inputs were not checked: with another, the program may take a path that needs the copy.
# Apply it in the folder where it was made, with `git apply` or `patch -p1`.
";

pub struct Patch {
    pub text: Vec<u8>,
    pub edit_count: usize,
    /// A sentence for each edit that is left out. The text has these too.
    pub notes: Vec<String>,
}

/// A name in a diff's header. git and patch both read C's escapes.
fn header_name(side: &str, path: &Path) -> String {
    let bytes = path.as_os_str().as_bytes();
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
    if bytes.iter().all(is_plain) {
        return format!("{side}/{}", path.display());
    }
    let escape = |byte: &u8| {
        if is_plain(byte) || *byte == b' ' {
            char::from(*byte).to_string()
        } else {
            format!("\\{byte:03o}")
        }
    };
    format!(
        "\"{side}/{}\"",
        bytes.iter().map(escape).collect::<String>()
    )
}

/// The error completes a sentence about the file.
fn file_to_edit(path: &Path, edits: &[&ClauseEdit]) -> Result<(PathBuf, Vec<u8>), String> {
    let (_, bytes) = source::read_bytes(path).ok_or("it cannot be read")?;
    let hash = hash_of_lines(String::from_utf8_lossy(&bytes).lines());
    if edits.iter().any(|edit| edit.file_hash != hash) {
        return Err("it has changed since the run".into());
    }
    let current = env::current_dir().map_err(|error| error.to_string())?;
    let relative = path
        .strip_prefix(current)
        .map_err(|_| "it is outside the current folder, so make the patch in a folder above it")?;
    Ok((relative.into(), bytes))
}

impl Patch {
    fn leave_out(&mut self, what: &str, why: &str) {
        let note = format!("{what} is left out: {why}.");
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    fn add_file(&mut self, path: &Path, edits: &[&ClauseEdit]) {
        let (relative, old) = match file_to_edit(path, edits) {
            Ok(file) => file,
            Err(why) => return self.leave_out(&path.display().to_string(), &why),
        };
        let mut by_line = BTreeMap::<u32, BTreeSet<&str>>::new();
        for edit in edits {
            by_line.entry(edit.line).or_default().insert(&edit.item);
        }
        let language = Language::of_file(&edits[0].file).unwrap_or(Language::C);
        let lines: Vec<_> = old.split_inclusive(|byte| *byte == b'\n').collect();
        let mut new = Vec::new();
        // The index of the first line that `new` does not cover yet.
        let mut next = 0;
        for (line, items) in by_line {
            let first = (line as usize).saturating_sub(1).clamp(next, lines.len());
            match stop_sending(language, &lines[first..], &items) {
                Ok(edited) => {
                    new.extend(lines[next..first].concat());
                    new.extend(edited.lines.concat());
                    next = first + edited.old_line_count;
                    self.edit_count += items.len();
                }
                Err(why) => self.leave_out(
                    &format!("The directive at {}:{line}", relative.display()),
                    why,
                ),
            }
        }
        new.extend(lines[next..].concat());
        if new != old {
            let diff = diffy::create_patch_bytes(&old, &new).to_bytes();
            // The library's own header has no room for C's escapes.
            let hunks = diff
                .splitn(3, |byte| *byte == b'\n')
                .last()
                .unwrap_or_default();
            let header = format!(
                "--- {}\n+++ {}\n",
                header_name("a", &relative),
                header_name("b", &relative)
            );
            self.text.extend([header.as_bytes(), hunks].concat());
        }
    }

    pub fn of(summary: &Summary) -> Self {
        let review = Review::of(summary);
        let mut patch = Self {
            text: Vec::new(),
            edit_count: 0,
            notes: Vec::new(),
        };
        let mut by_file = BTreeMap::<PathBuf, Vec<&ClauseEdit>>::new();
        for entry in review.new_entries() {
            let finding = entry.worded.finding;
            match entry.worded.edit() {
                Some(Ok(edit)) => {
                    let path = Path::new(&edit.file)
                        .canonicalize()
                        .unwrap_or_else(|_| edit.file.clone().into());
                    by_file.entry(path).or_default().push(edit);
                }
                Some(Err(why)) => {
                    let variable = finding
                        .variable
                        .as_ref()
                        .map(|name| format!(" of `{name}`"))
                        .unwrap_or_default();
                    patch.leave_out(
                        &format!("The copy{variable} at {}", finding.place.name()),
                        &why,
                    );
                }
                None => {}
            }
        }
        for (path, edits) in by_file {
            patch.add_file(&path, &edits);
        }
        if review.below_threshold > 0 {
            let below = units::counted(review.below_threshold as u64, "finding");
            patch.notes.push(format!(
                "The threshold keeps out {below}. --min-share 0 takes in any that is proved."
            ));
        }
        let notes: String = patch
            .notes
            .iter()
            .map(|note| format!("# {}\n", printable(note)))
            .collect();
        patch.text = [HEAD.as_bytes(), notes.as_bytes(), &patch.text].concat();
        patch
    }
}
