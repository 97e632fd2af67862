//! A comparison, in each of its formats.

mod conclusion;
mod html;
mod json;
mod junit;
mod markdown;
mod sheet;
mod style;
pub mod suite;
mod text;
mod wording;

use crate::analysis::compare::Comparison;
use sheet::Sheet;

pub use junit::NO_JUNIT_CASES;
pub use style::{Format, Style};
pub use wording::{label, recount};

pub fn render(comparison: &Comparison, style: Style) -> String {
    match style.format {
        Format::Text => text::render(&Sheet::of(comparison, style.top)),
        Format::Markdown => markdown::render(&Sheet::of(comparison, style.top)),
        Format::Json => format!("{:#}\n", json::report(comparison)),
        Format::Html => super::html::document("Comparison", &html::data(comparison), &[]),
        Format::Junit => junit::document(&[junit::TestSuite::of(
            "hsaprof",
            comparison,
            style.fails_unjudged,
        )]),
    }
}
