//! OpenMP: offload as seen at libomptarget's entry points and refined through OMPT, and OMPT's host side.

pub mod contents;
mod entry_points;
mod host;
mod items;
mod target;
mod tool;

pub use {items::Items, tool::absence};
