//! The choices of how a comparison is written.

use crate::model::named_enum;

named_enum! {
    Format {
        Text = "text",
        Json = "json",
        Markdown = "markdown",
        Junit = "junit",
        Html = "html",
    }
}

/// How a comparison is written.
#[derive(Clone, Copy)]
pub struct Style {
    pub format: Format,
    /// The most rows that have not changed. Zero means all of them.
    pub top: usize,
    /// Whether a program that could not be judged counts as a failure.
    pub fails_unjudged: bool,
}
