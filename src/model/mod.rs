//! The model in the middle. A trace is one process: a catalogue, and a stream of events on one clock. Nothing here
//! reads or writes a file.

mod axis;
mod blocks;
mod callers;
mod catalogue;
mod describe;
mod event;
mod ids;
mod label;
mod location;
mod named;
mod naming;
mod observation;
mod place;
mod process;
mod renamer;
mod sink;
mod site;

pub(crate) use named::named_enum;
pub use {
    axis::*, blocks::*, callers::*, catalogue::*, event::*, ids::*, label::*, location::*,
    named::Named, naming::*, observation::*, place::*, process::*, renamer::*, sink::*, site::*,
};
