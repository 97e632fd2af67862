//! What the source's text says about the lines of a trace. It is read with the journal, while the files are still
//! those that the program was built from.

use super::Location;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// By path. A file that could not be read, or that is newer than the program, is left out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SourceFacts(pub BTreeMap<String, FileFacts>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FileFacts {
    /// A hash of the file's lines, which tells whether it has changed since.
    pub hash: u64,
    pub lines: BTreeMap<u32, LineFacts>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LineFacts {
    /// The first lines of the loops around this line, the innermost first.
    pub loops: Vec<u32>,
    /// `None` if no OpenMP directive is written here, as with one that comes from a macro.
    pub directive: Option<DirectiveFacts>,
    pub acceptances: Vec<Acceptance>,
}

/// A comment's word that a kind of finding is known. The kind is as the user wrote it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Acceptance {
    pub kind: String,
    pub variable: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DirectiveFacts {
    /// The names of its constructs and clauses, and of those of the directives in its region.
    pub words: BTreeSet<String>,
    pub items: Vec<WrittenItem>,
    /// Whether a `target update` does nothing but copy, so that it can go once it has no item.
    pub only_copies: bool,
    /// Whether a loop that is shared out has a loop in it that `collapse` does not take in yet.
    pub has_uncollapsed_loop: bool,
    /// The first loop in the region that a directive shares out.
    pub shared_loop: Option<u32>,
    /// The region's outermost loop, if no directive shares that out.
    pub serial_loop: Option<u32>,
}

/// An item of a `map`, `to` or `from` clause.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WrittenItem {
    /// Such as `a[0:N]`, with its macros unexpanded.
    pub text: String,
    /// Whether its clause copies to the device.
    pub is_sent: bool,
    /// Whether that copy can be taken away by changing this clause's text alone.
    pub is_editable: bool,
}

impl SourceFacts {
    /// Takes in the lines that are not known yet.
    pub fn add(&mut self, other: Self) {
        for (path, mut file) in other.0 {
            file.lines.extend(
                self.0
                    .remove(&path)
                    .into_iter()
                    .flat_map(|known| known.lines),
            );
            self.0.insert(path, file);
        }
    }

    pub fn file(&self, location: Location) -> Option<&FileFacts> {
        self.0.get(location.file?)
    }

    pub fn line(&self, location: Location) -> Option<&LineFacts> {
        self.file(location)?.lines.get(&location.line?)
    }

    pub fn directive(&self, location: Location) -> Option<&DirectiveFacts> {
        self.line(location)?.directive.as_ref()
    }
}

impl DirectiveFacts {
    pub fn has(&self, word: &str) -> bool {
        self.words.contains(word)
    }

    /// The item that the compiler calls `name`. The compiler expands macros, so an item with other subscripts will
    /// do, if it is the only one of its variable both here and among `all_names`.
    pub fn item(&self, name: &str, all_names: &[String]) -> Option<&WrittenItem> {
        let packed = |text: &str| text.replace(' ', "");
        let mut exact = self
            .items
            .iter()
            .filter(|item| packed(&item.text) == packed(name));
        // `map(to: a) map(from: a)` has the item twice.
        if let Some(item) = exact.clone().find(|item| item.is_sent).or(exact.next()) {
            return Some(item);
        }
        let wanted = without_subscripts(name);
        let mut alike = self
            .items
            .iter()
            .filter(|item| without_subscripts(&item.text) == wanted);
        let namesakes = all_names
            .iter()
            .filter(|other| without_subscripts(other) == wanted);
        alike
            .next()
            .filter(|_| alike.next().is_none() && namesakes.count() == 1)
    }
}

/// `rows[r].cells[0:n]` becomes `rows.cells`, and Fortran's `grid%u(1:n)` becomes `grid%u`.
pub fn without_subscripts(item: &str) -> String {
    let mut depth = 0;
    let is_outside = |&c: &char| {
        depth += i32::from("[(".contains(c)) - i32::from("])".contains(c));
        depth == 0 && !"]) ".contains(c)
    };
    let outside: String = item.chars().filter(is_outside).collect();
    outside.trim_start_matches("this->").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_with_other_subscripts_matches_only_where_nothing_else_can() {
        let found = |written: &[&str], names: &[&str]| {
            let item = |text: &&str| WrittenItem {
                text: text.to_string(),
                ..WrittenItem::default()
            };
            let directive = DirectiveFacts {
                items: written.iter().map(item).collect(),
                ..DirectiveFacts::default()
            };
            let names: Vec<_> = names.iter().map(|name| name.to_string()).collect();
            directive
                .item(&names[0], &names)
                .map(|item| item.text.clone())
        };
        assert_eq!(
            found(&["b", "a[0:N]"], &["a[0:(1 << 21)]", "b"]).unwrap(),
            "a[0:N]"
        );
        assert_eq!(
            found(&["u[0:n]"], &["this->u[0:this->n]"]).unwrap(),
            "u[0:n]"
        );
        assert_eq!(
            found(&["a[0:4]", "a[n:n-1]"], &["a[n:n - 1]", "a[0:4]"]).unwrap(),
            "a[n:n-1]"
        );
        assert_eq!(found(&["a[0:N]", "a[N:N]"], &["a[0:8]", "a[8:8]"]), None);
        // The second section is in a macro.
        assert_eq!(found(&["a[0:N]"], &["a[8:8]", "a[0:8]"]), None);
    }
}
