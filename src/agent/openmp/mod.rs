//! OpenMP: offload as seen at libomptarget's entry points and refined through OMPT, and OMPT's host side.

pub mod contents;
mod entry_points;
pub mod forks;
mod gcc;
mod host;
mod items;
pub mod routines;
mod target;
mod tool;
pub mod unified;

pub use {
    items::{Item, Items},
    tool::absence,
};
