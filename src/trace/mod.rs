//! The model in the middle. A trace is one process: a catalogue, and a stream of events on one clock.

mod axis;
mod blocks;
mod callers;
mod catalogue;
mod describe;
mod event;
pub mod from_journal;
mod label;
mod naming;
mod site;

pub use {axis::*, blocks::*, callers::*, catalogue::*, event::*, label::*, naming::*, site::*};

use anyhow::Result;

/// Consumes traces, one after the other.
pub trait Sink {
    /// Events come in order of [`Event::time`]. The catalogue has all that they refer to, and may still grow.
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()>;

    /// Ends a trace, with its finished catalogue.
    fn end(&mut self, catalogue: &Catalogue) -> Result<()>;

    /// Now and then, the share of the trace that has been read.
    fn progress(&mut self, _share: f64) {}
}

/// Holds traces, and can replay them any number of times.
pub trait Source {
    fn replay(&self, sink: &mut dyn Sink) -> Result<()>;
}

/// Gives an enumeration the names under which its values are stored and shown.
macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$variant_doc])* #[serde(rename = $text)] $variant,)* }

        impl $crate::trace::Named for $name {
            const ALL: &[Self] = &[$(Self::$variant),*];

            fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }
    };
}
pub(crate) use named_enum;

pub trait Named: Copy + 'static {
    const ALL: &[Self];

    fn name(self) -> &'static str;

    fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|value| value.name() == name)
    }
}
