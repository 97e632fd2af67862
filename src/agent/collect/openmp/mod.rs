//! OpenMP: offload as seen at the runtimes' entry points and refined through OMPT, and OMPT's host side.

mod abi;
mod collector;
mod entry_points;
mod forks;
mod gcc;
mod host;
mod host_blocks;
mod item_lists;
mod late;
mod late_items;
mod memory_mode;
mod offload_call;
mod routines;
mod target;
mod tool;
