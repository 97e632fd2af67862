//! A marker range's name as the user gives it: exactly, or as a glob.

/// An exact name wins over a glob, so the later variant is the better match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    Glob,
    Exact,
}

#[derive(Clone)]
pub struct NamePattern {
    text: String,
    /// `None` if the text is no valid glob, so that it can only be a name.
    glob: Option<glob::Pattern>,
}

impl NamePattern {
    pub fn new(text: &str) -> Self {
        Self {
            text: text.into(),
            glob: glob::Pattern::new(text).ok(),
        }
    }

    pub fn matches(&self, name: &str) -> Option<Match> {
        if name == self.text {
            return Some(Match::Exact);
        }
        self.glob.as_ref()?.matches(name).then_some(Match::Glob)
    }
}
