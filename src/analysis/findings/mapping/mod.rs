//! The one model of OpenMP's mappings, from which every finding about data comes.
//!
//! It follows the operations that the runtime really made, so reference counts need no modelling. For each range it
//! knows which copy gave the range its value on a GPU, and who could have read that value:
//!
//! | Reader | What it reads |
//! | --- | --- |
//! | A kernel | Every buffer of its GPU, since it may reach any through a pointer |
//! | A copy back, or to another GPU | Its own bytes |
//! | Whoever is handed a buffer's address | That buffer, from then on |
//!
//! What the host reads and writes is never seen. So only a copy *to* a GPU can be proved needless, and all else rests
//! on a condition.

mod buffers;
mod contents;
mod host_ranges;
mod recent;
mod unread;

pub use host_ranges::HostRanges;

use super::variable_costs::{Charge, VariableCosts};
use crate::{
    analysis::attribution::{CostedKernel, CostedOperation},
    model::{DataOperation, SiteId},
};
use buffers::BufferUses;
use contents::Contents;

#[derive(Default)]
pub struct Mappings {
    pub costs: VariableCosts,
    pub host_ranges: HostRanges,
    buffers: BufferUses,
    contents: Contents,
}

impl Mappings {
    pub fn launch(&mut self, kernel: &CostedKernel) {
        self.buffers.launch(kernel);
    }

    /// The program was given the device address of what is mapped from this host address.
    pub fn hand_out(&mut self, host_address: u64) {
        self.buffers.expose(host_address);
    }

    /// The program called MPI, or made a copy that is not OpenMP's.
    pub fn foreign_use(&mut self, is_mpi: bool) {
        self.buffers.foreign_uses += 1;
        self.contents.mpi_calls += u64::from(is_mpi);
    }

    /// `construct` is the operation's site without its callers.
    pub fn operation(&mut self, costed: &mut CostedOperation, construct: Option<SiteId>) {
        let costs = &mut self.costs;
        let operation = costed.operation.operation;
        let is_of_a_clause = matches!(
            operation,
            DataOperation::Alloc | DataOperation::ToDevice | DataOperation::FromDevice
        );
        if is_of_a_clause && let Some(charge) = Charge::of(costed) {
            costs.of(&charge).note(&costed.operation);
        }
        match operation {
            DataOperation::Alloc => {
                self.buffers.allocate(costed, costs);
                self.host_ranges.map(&costed.operation);
            }
            DataOperation::Delete => self.buffers.delete(costed, costs),
            DataOperation::ToDevice => {
                let charge = self.contents.send(costed, &mut self.host_ranges, costs);
                self.buffers.receive(costed, construct, charge, costs);
            }
            DataOperation::FromDevice => {
                // LLVM tells of a copy between GPUs as one from a device.
                let is_between_gpus = self.buffers.expose_own(costed.operation.destination);
                let source = self.buffers.read(costed, costs);
                if !is_between_gpus {
                    self.contents
                        .bring_back(costed, source, &mut self.host_ranges, costs);
                }
            }
            _ => {}
        }
    }

    /// Settles what is still open. A process that was cut short may have been about to use it.
    pub fn finish(&mut self, is_complete: bool) {
        self.buffers.finish(is_complete, &mut self.costs);
        self.contents.finish(&mut self.costs);
    }
}
