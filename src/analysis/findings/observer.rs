//! Follows one process's costed events, and gathers what the rules judge.

use super::{
    buffers::BufferUses, contents::Contents, descriptors::Descriptors, idle_gaps::IdleGaps,
    kernels::Kernels, placement::Placement, variable_costs::VariableCosts,
};
use crate::{
    analysis::attribution::{CostedCall, CostedEvent, CostedOperation, Idle, Occupation, Work},
    model::{Catalogue, DataOp, DataOperation, Origin, Phase, SiteId},
};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Observer {
    pub(super) placement: Placement,
    pub(super) data: VariableCosts,
    pub(super) descriptors: Descriptors,
    pub(super) kernels: Kernels,
    pub(super) idle: IdleGaps,
    /// By site, how many calls ran on the host.
    pub(super) on_host: BTreeMap<SiteId, u64>,
    /// By site, how many calls launched nothing.
    pub(super) without_kernel: BTreeMap<SiteId, u64>,
    buffers: BufferUses,
    contents: Contents,
}

impl Observer {
    pub fn observe(&mut self, catalogue: &Catalogue, costed: &mut CostedEvent) {
        self.placement.follow(catalogue);
        match costed {
            CostedEvent::Call(call) => self.call(catalogue, call),
            CostedEvent::Data(operation) => self.data_operation(catalogue, operation),
            CostedEvent::Kernel(kernel) => {
                kernel.origin = self.placement.kernel(kernel.origin);
                self.buffers.launch(kernel);
                self.kernels.launch(catalogue, kernel);
            }
            CostedEvent::AddressTaken(host_address) => self.buffers.expose(*host_address),
            CostedEvent::Idle(idle) => self.idle_stretch(idle),
            CostedEvent::Foreign { is_mpi } => {
                self.buffers.foreign_uses += 1;
                self.contents.mpi_calls += u64::from(*is_mpi);
            }
            CostedEvent::PageFault { origin, ns } => {
                let sum = self
                    .kernels
                    .fault_ns
                    .entry(self.placement.kernel(*origin))
                    .or_default();
                *sum = sum.saturating_add(*ns);
            }
            CostedEvent::Other => {}
        }
    }

    fn call(&mut self, catalogue: &Catalogue, call: &CostedCall) {
        let counts = if call.phase == Phase::OnHost {
            &mut self.on_host
        } else if call.lacks_kernel && call.was_ended && !catalogue[call.site].is_libgomps() {
            &mut self.without_kernel
        } else {
            return;
        };
        *counts
            .entry(self.placement.construct(call.site))
            .or_default() += 1;
    }

    fn data_operation(&mut self, catalogue: &Catalogue, costed: &mut CostedOperation) {
        let DataOp {
            operation,
            source,
            destination,
            ..
        } = costed.operation;
        // Some runtimes tell of operations that zero-copy spares them.
        if source == destination && catalogue.process.setup.shares_memory() {
            return;
        }
        if let Origin::Site(site) = costed.origin {
            self.descriptors.add(self.placement.construct(site), costed);
            costed.origin = Origin::Site(self.placement.caller(site));
        }
        match operation {
            DataOperation::Alloc => self.buffers.allocate(costed, &mut self.data),
            DataOperation::Delete => self.buffers.delete(costed, &mut self.data),
            DataOperation::ToDevice => {
                let copy = self.contents.send(costed, &mut self.data);
                self.buffers.receive(costed, copy, &mut self.data);
            }
            DataOperation::FromDevice => {
                // LLVM tells of a copy between GPUs as one from a device.
                let is_between_gpus = self.buffers.expose_own(destination);
                let source = self.buffers.read(costed);
                if !is_between_gpus {
                    self.contents.bring_back(costed, source, &mut self.data);
                }
            }
            _ => {}
        }
    }

    fn idle_stretch(&mut self, idle: &mut Idle) {
        for work in [&mut idle.before, &mut idle.after] {
            if let Work::Site(site) = work {
                *site = self.placement.caller(*site);
            }
        }
        for (occupation, _) in &mut idle.host {
            if let Occupation::Mpi(_, Origin::Site(site)) = occupation {
                *site = self.placement.caller(*site);
            }
        }
        for (site, _) in &mut idle.code {
            *site = self.placement.construct(*site);
        }
        self.idle.add(idle);
    }

    /// Settles what is still open. Returns the catalogue that the gathered site ids refer to.
    pub(super) fn finish(&mut self, catalogue: &Catalogue) -> Catalogue {
        self.placement.follow(catalogue);
        let catalogue = Catalogue {
            sites: self.placement.sites.clone(),
            ..catalogue.clone()
        };
        self.buffers
            .finish(catalogue.process.complete, &mut self.data);
        self.contents.finish(&mut self.data);
        self.data.join_callers(&self.placement.constructs);
        self.data.drop_results(&catalogue);
        catalogue
    }
}
