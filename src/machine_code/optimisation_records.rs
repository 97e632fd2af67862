//! Why clang did not vectorize a loop, from the files that `-fsave-optimization-record` leaves.

use crate::model::Frame;
use rustc_hash::FxHashMap;
use serde::{Deserialize, de::IgnoredAny};
use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    time::SystemTime,
};

const ENDING: &str = ".opt.yaml";
/// The most entries of folders that are looked at, since a program may lie in a huge one.
const MOST_ENTRIES: usize = 20_000;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Remark {
    debug_loc: RemarkLocation,
    args: Vec<BTreeMap<String, Argument>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct RemarkLocation {
    file: PathBuf,
    line: u32,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Argument {
    Text(String),
    Other(IgnoredAny),
}

impl Remark {
    fn text(&self) -> String {
        let texts =
            self.args
                .iter()
                .flat_map(BTreeMap::values)
                .filter_map(|argument| match argument {
                    Argument::Text(text) => Some(&**text),
                    Argument::Other(_) => None,
                });
        let text = String::from_iter(texts);
        let first_line = text.lines().next().unwrap_or_default();
        first_line
            .trim_start_matches("loop not vectorized: ")
            .trim_end_matches(['.', ' '])
            .into()
    }
}

/// The vectorizer's reasons in one file. The file may be huge, and few of its documents are those.
fn reasons_in(path: &Path) -> Vec<Remark> {
    let lines = File::open(path)
        .into_iter()
        .flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    let mut remarks = Vec::new();
    let mut document = String::new();
    for line in lines {
        if line.starts_with("---") {
            document.clear();
        } else if line != "..." {
            document += &(line + "\n");
        } else if document
            .lines()
            .next()
            .is_some_and(|pass| pass.ends_with(" loop-vectorize"))
        {
            remarks.extend(serde_saphyr::from_str::<Remark>(&document));
        }
    }
    let is_reason = |text: &str| {
        !(text == "loop not vectorized"
            || text.starts_with("vectorized loop")
            || text.contains("interleav"))
    };
    remarks.retain(|remark| is_reason(&remark.text()));
    remarks
}

pub struct Records {
    binary: PathBuf,
    built: SystemTime,
    /// By the source file.
    reasons: FxHashMap<String, Vec<Remark>>,
}

impl Records {
    pub fn beside(binary: PathBuf, built: SystemTime) -> Self {
        Self {
            binary,
            built,
            reasons: FxHashMap::default(),
        }
    }

    /// A record lies beside its object file: in the folder of the program or of the source, or under CMake's.
    fn files_about(&self, source: &Path) -> Vec<PathBuf> {
        let near = [self.binary.parent(), source.parent()]
            .into_iter()
            .flatten();
        let of_cmake = self.binary.ancestors().skip(1).take(2);
        let mut folders: Vec<_> = of_cmake
            .map(|folder| (folder.join("CMakeFiles"), true))
            .collect();
        folders.extend(near.map(|folder| (folder.to_owned(), false)));
        folders.dedup();
        let stem = source.file_stem().unwrap_or_default().to_string_lossy();
        let binary_stem = self
            .binary
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy();
        // A record that is older than its source, or newer than the program, is of another build.
        let written = fs::metadata(source)
            .and_then(|file| file.modified())
            .unwrap_or(SystemTime::UNIX_EPOCH);
        let is_current = |entry: &fs::DirEntry| {
            let modified = entry.metadata().and_then(|file| file.modified());
            modified.is_ok_and(|modified| (written..=self.built).contains(&modified))
        };
        let mut files = Vec::new();
        let mut room = MOST_ENTRIES;
        while let Some((folder, is_searched_below)) = folders.pop() {
            for entry in fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .take(room)
            {
                room -= 1;
                let name = entry.file_name().display().to_string();
                if name.ends_with(ENDING)
                    && (name.contains(&*stem) || name.starts_with(&*binary_stem))
                    && is_current(&entry)
                {
                    files.push(entry.path());
                } else if is_searched_below && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push((entry.path(), true));
                }
            }
        }
        files
    }

    /// A reason is at a loop's head, or at the line in its `body` that is in the way.
    pub fn reason(&mut self, head: &Frame, body: &[Frame]) -> Option<String> {
        let source = head.file.as_ref()?;
        if !self.reasons.contains_key(source) {
            let files = self.files_about(source.as_ref());
            self.reasons.insert(
                source.clone(),
                files.iter().flat_map(|file| reasons_in(file)).collect(),
            );
        }
        let is_at = |remark: &Remark, frame: &Frame| {
            let RemarkLocation { file, line } = &remark.debug_loc;
            frame.line == Some(*line)
                && frame
                    .file
                    .as_ref()
                    .is_some_and(|own| Path::new(own).file_name() == file.file_name())
        };
        let is_of_loop = |remark: &&Remark| {
            body.iter()
                .chain([head])
                .any(|frame| frame.line >= head.line && is_at(remark, frame))
        };
        self.reasons[source]
            .iter()
            .find(is_of_loop)
            .map(Remark::text)
    }
}
