//! A comparison, in each of its formats.

mod html;
mod json;
mod junit;
mod markdown;
mod sheet;
mod text;
mod wording;

use crate::{analysis::compare::Comparison, model::named_enum};
use sheet::Sheet;

named_enum! {
    Format {
        Text = "text",
        Json = "json",
        Markdown = "markdown",
        Junit = "junit",
        Html = "html",
    }
}

pub use junit::NO_JUNIT_CASES;
pub use wording::{label, recount};

/// `top` is the most rows that have not changed, and zero means all of them.
pub fn render(comparison: &Comparison, format: Format, top: usize) -> String {
    match format {
        Format::Text => text::render(&Sheet::of(comparison, top)),
        Format::Markdown => markdown::render(&Sheet::of(comparison, top)),
        Format::Json => json::render(comparison),
        Format::Html => html::render(comparison),
        Format::Junit => junit::render(comparison),
    }
}
