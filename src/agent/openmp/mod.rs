//! OpenMP offload, seen at libomptarget's entry points and refined through OMPT.

mod entry_points;
mod items;
mod next_library;
mod ompt;

pub use items::Items;
