//! Follows one process's costed events, and gathers what the rules judge.

use super::{
    descriptors::Descriptors, idle_gaps::IdleGaps, kernels::Kernels, mapping::Mappings,
    placement::Placement,
};
use crate::{
    analysis::attribution::{CostedCall, CostedEvent, CostedOperation, Idle, Occupation, Work},
    model::{Catalogue, DataOp, Origin, Phase, SiteId},
};
use std::collections::BTreeMap;

/// Who calls a GPU's constructs.
#[derive(Clone, Copy, PartialEq)]
pub enum Callers {
    /// One thread, which waits for each.
    OneThread(u32),
    Concurrent,
}

#[derive(Default)]
pub struct Observer {
    pub(super) placement: Placement,
    pub(super) mappings: Mappings,
    pub(super) descriptors: Descriptors,
    pub(super) kernels: Kernels,
    pub(super) idle: IdleGaps,
    /// By site, how many calls ran on the host.
    pub(super) on_host: BTreeMap<SiteId, u64>,
    /// By site, how many calls launched nothing.
    pub(super) without_kernel: BTreeMap<SiteId, u64>,
    /// By GPU.
    pub(super) callers: BTreeMap<u32, Callers>,
}

impl Observer {
    pub fn observe(&mut self, catalogue: &Catalogue, costed: &mut CostedEvent) {
        self.placement.follow(catalogue);
        match costed {
            CostedEvent::Call(call) => self.call(catalogue, call),
            CostedEvent::Data(operation) => self.data_operation(catalogue, operation),
            CostedEvent::Kernel(kernel) => {
                kernel.origin = self.placement.kernel(kernel.origin);
                self.mappings.launch(kernel);
                self.kernels.launch(catalogue, kernel);
            }
            CostedEvent::AddressTaken(host_address) => self.mappings.hand_out(*host_address),
            CostedEvent::Idle(idle) => self.idle_stretch(idle),
            CostedEvent::Foreign { is_mpi } => self.mappings.foreign_use(*is_mpi),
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
        let caller = Callers::OneThread(call.thread);
        let callers = self.callers.entry(call.gpu).or_insert(caller);
        if *callers != caller || catalogue[call.site].nowait {
            *callers = Callers::Concurrent;
        }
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
            source,
            destination,
            ..
        } = costed.operation;
        // Some runtimes tell of operations that zero-copy spares them.
        if source == destination && catalogue.process.setup.shares_memory() {
            return;
        }
        let mut construct = None;
        if let Origin::Site(site) = costed.origin {
            construct = Some(self.placement.construct(site));
            self.descriptors.add(self.placement.construct(site), costed);
            costed.origin = Origin::Site(self.placement.caller(site));
        }
        self.mappings.operation(costed, construct);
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
        self.placement.find_loops(catalogue);
        let catalogue = Catalogue {
            sites: self.placement.sites.clone(),
            ..catalogue.clone()
        };
        self.mappings.finish(catalogue.process.complete);
        let costs = &mut self.mappings.costs;
        costs.join_callers(&self.placement.constructs);
        costs.drop_results(&catalogue);
        catalogue
    }
}
