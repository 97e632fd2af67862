//! The grids and resources of the launches in the page's timeline. Most launches repeat one that came before.

use crate::{
    analysis::resources::Resources,
    model::{Catalogue, KernelId, Launch},
    report::tables::resource_keys,
};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

/// A launch of any further shape has no details. docs/html.md states the number.
const MOST_SHAPES: usize = 10_000;

#[derive(PartialEq, Eq, Hash)]
struct Shape {
    process: usize,
    kernel: KernelId,
    grid: [u32; 3],
    workgroup: [u32; 3],
    lds_bytes: u32,
    scratch_bytes: u32,
}

#[derive(Default)]
pub struct Shapes {
    numbers: FxHashMap<Shape, u64>,
    pub described: Vec<Value>,
}

impl Shapes {
    /// The place of a launch's shape in `described`, from 1. Zero if there is no room for it.
    pub fn number(&mut self, process: usize, catalogue: &Catalogue, launch: &Launch) -> u64 {
        let shape = Shape {
            process,
            kernel: launch.kernel,
            grid: launch.grid,
            workgroup: launch.workgroup,
            lds_bytes: launch.lds_bytes,
            scratch_bytes: launch.scratch_bytes,
        };
        if let Some(number) = self.numbers.get(&shape) {
            return *number;
        }
        if self.described.len() == MOST_SHAPES {
            return 0;
        }
        self.described.push(json!({
            "grid": launch.grid,
            "workgroup": launch.workgroup,
            "resources": resource_keys(&Resources::of(catalogue, launch)),
        }));
        *self
            .numbers
            .entry(shape)
            .or_insert(self.described.len() as u64)
    }
}
