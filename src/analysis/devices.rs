//! How busy each GPU was, and the most memory that was in use on it.

use super::{
    fold::{Analysis, OfProcess},
    peaks::{AllocatedMemory, MappedMemory},
    union::Union,
};
use crate::{
    model::{Agent, AgentId, Catalogue, Detail, Event, GapCause, Gaps, SmallMap, Timing},
    sys::numbers::Numbers,
};
use serde::{Deserialize, Serialize};

/// One process's use of one GPU.
#[derive(Clone, Serialize, Deserialize)]
pub struct DeviceUse {
    /// An index into the summary's processes.
    pub process: usize,
    pub agent: Agent,
    /// The time in which a kernel ran on the GPU, or a copy from or to it.
    pub busy_ns: u64,
    pub kernel_busy_ns: u64,
    /// The peak of HSA's allocations.
    pub peak_bytes: Option<u64>,
    /// The peak of OpenMP's buffers, which lie within those allocations.
    pub peak_mapped_bytes: Option<u64>,
}

impl OfProcess for DeviceUse {
    fn process_mut(&mut self) -> &mut usize {
        &mut self.process
    }
}

/// The time in which each agent worked.
#[derive(Default)]
struct BusyTimes(SmallMap<AgentId, Union>);

impl BusyTimes {
    /// Work that runs on into a gap counts only up to there, since the busy share is of the recorded time.
    #[inline]
    fn add(&mut self, gaps: &Gaps, agent: AgentId, submitted: u64, timing: Timing) {
        if let Some((start, end)) = timing.interval() {
            let busy = self.0.entry(agent).or_default();
            gaps.for_recorded_parts(start..end, |part| busy.add(part.start, part.end, submitted));
        }
    }

    fn total(&self, agent: AgentId) -> u64 {
        self.0.get(&agent).map_or(0, Union::total)
    }
}

#[derive(Default)]
pub struct Devices {
    busy: BusyTimes,
    kernel_busy: BusyTimes,
    allocated: AllocatedMemory,
    mapped: MappedMemory,
}

impl Devices {
    #[inline]
    fn follow(&mut self, catalogue: &Catalogue, event: &Event, is_outside_part: bool) {
        self.allocated.set_outside_part(is_outside_part);
        self.mapped.set_outside_part(is_outside_part);
        let gaps = &catalogue.process.gaps;
        match &event.detail {
            Detail::Launch(launch) => {
                self.busy.add(gaps, launch.agent, event.time, launch.timing);
                self.kernel_busy
                    .add(gaps, launch.agent, event.time, launch.timing);
            }
            Detail::Transfer(transfer) => {
                if let Some(source) = transfer.source {
                    self.busy
                        .add(gaps, source.agent, event.time, transfer.timing);
                }
                self.busy.add(
                    gaps,
                    transfer.destination.agent,
                    event.time,
                    transfer.timing,
                );
            }
            Detail::Memory(block) => {
                self.allocated.follow(catalogue, event.time, block);
            }
            Detail::Range(_) | Detail::Instant(_) => self.mapped.follow(event),
        }
    }
}

impl Analysis for Devices {
    type Output = Vec<DeviceUse>;

    #[inline]
    fn event(&mut self, catalogue: &Catalogue, event: &Event) {
        self.follow(catalogue, event, false);
    }

    /// A GPU is busy in a part with whatever runs then, and holds whatever was allocated before.
    fn event_outside_part(&mut self, catalogue: &Catalogue, event: &Event) {
        self.follow(catalogue, event, true);
    }

    /// A GPU that the user chose not to record is left out, since it would look idle.
    fn finish(self, catalogue: &Catalogue) -> Vec<DeviceUse> {
        let chosen = catalogue.process.setup.devices.as_ref();
        let chosen: Option<Numbers> = chosen.and_then(|list| list.parse().ok());
        // What was allocated and freed before a late attach, or during a pause, is not known.
        let process = &catalogue.process;
        let knows_levels = !(process.setup.is_attached_late || process.gaps.has(GapCause::Paused));
        let mut devices = Vec::new();
        for (index, agent) in catalogue.agents.iter().enumerate() {
            let is_recorded = match (&chosen, agent.visible_index) {
                (Some(chosen), Some(number)) => chosen.contains(number),
                _ => true,
            };
            if agent.is_gpu && is_recorded {
                let id = AgentId(index);
                devices.push(DeviceUse {
                    process: 0,
                    agent: Agent {
                        properties: Default::default(),
                        ..agent.clone()
                    },
                    busy_ns: self.busy.total(id),
                    kernel_busy_ns: self.kernel_busy.total(id),
                    peak_bytes: self.allocated.peak(id).filter(|_| knows_levels),
                    peak_mapped_bytes: agent
                        .visible_index
                        .filter(|_| knows_levels)
                        .and_then(|number| self.mapped.peak(number)),
                });
            }
        }
        devices
    }
}
