//! What was under way when a trace ended.

use super::fold::{Analysis, OfProcess};
use crate::{
    model::{
        AgentId, Catalogue, Detail, Domain, Event, HostRange, Origin, Process, RangeKind, Site,
        SiteId, Timing,
    },
    symbols::kernel_name,
    units,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Whether the process's last moment was recorded, and is in the part that was chosen.
fn has_its_end(process: &Process) -> bool {
    !process.has_outlived_recording() && !process.gaps.excludes(process.end.saturating_sub(1))
}

/// The oldest operation of a queue that was not seen to finish.
#[derive(Clone, Serialize, Deserialize)]
pub struct Running {
    /// An index into the summary's processes.
    pub process: usize,
    pub gpu: u32,
    /// `None` for the GPU's copies.
    pub queue: Option<u64>,
    pub name: String,
    pub site: Option<Site>,
    pub variable: Option<String>,
    pub submitted: u64,
    /// How many unfinished operations came after it. They had not started, or ran beside it.
    pub behind: u64,
}

impl OfProcess for Running {
    fn process_mut(&mut self) -> &mut usize {
        &mut self.process
    }
}

/// The oldest unfinished operation of each GPU's queues and of its copies.
#[derive(Default)]
pub struct UnfinishedWork(BTreeMap<(AgentId, Option<u64>), Backlog>);

struct Backlog {
    oldest: Event,
    behind: u64,
}

impl Analysis for UnfinishedWork {
    type Output = Vec<Running>;

    #[inline]
    fn event(&mut self, catalogue: &Catalogue, event: &Event) {
        let lane = match &event.detail {
            Detail::Launch(launch) if launch.timing == Timing::Unfinished => {
                (launch.agent, Some(launch.queue))
            }
            Detail::Transfer(copy) if copy.timing == Timing::Unfinished => {
                (copy.copier(catalogue), None)
            }
            _ => return,
        };
        self.0
            .entry(lane)
            .and_modify(|backlog| backlog.behind += 1)
            .or_insert_with(|| Backlog {
                oldest: event.clone(),
                behind: 0,
            });
    }

    fn event_outside_part(&mut self, catalogue: &Catalogue, event: &Event) {
        self.event(catalogue, event);
    }

    fn finish(self, catalogue: &Catalogue) -> Vec<Running> {
        let mut running = Vec::new();
        if !has_its_end(&catalogue.process) {
            return running;
        }
        for ((agent, queue), Backlog { oldest, behind }) in self.0 {
            let name = match &oldest.detail {
                Detail::Launch(launch) => kernel_name::readable(&catalogue[launch.kernel].symbol),
                Detail::Transfer(copy) => format!("a copy of {}", units::bytes(copy.bytes)),
                _ => String::new(),
            };
            running.push(Running {
                process: 0,
                gpu: catalogue[agent].gpu_number(),
                queue,
                name,
                site: oldest.site(catalogue).map(Site::without_callers),
                variable: oldest.variable(catalogue).map(String::from),
                submitted: oldest.time,
                behind,
            });
        }
        running
    }
}

/// Where a process that did not shut down was last.
#[derive(Clone, Serialize, Deserialize)]
pub struct Whereabouts {
    pub process: usize,
    /// The construct that the process was in, or else had been in last.
    pub site: Option<Site>,
    pub is_inside: bool,
    /// The innermost call or marker range that the process was in.
    pub range: Option<String>,
    /// When the process came there.
    pub since: u64,
}

impl OfProcess for Whereabouts {
    fn process_mut(&mut self) -> &mut usize {
        &mut self.process
    }
}

#[derive(Clone, Copy)]
struct LastConstruct {
    site: SiteId,
    is_open: bool,
    /// The construct's start if it is open, and else its end.
    since: u64,
}

struct OpenCall {
    name: String,
    since: u64,
}

#[derive(Default)]
pub struct LastPlace {
    construct: Option<LastConstruct>,
    /// The latest range, other than a construct, that never ended.
    call: Option<OpenCall>,
}

impl LastPlace {
    fn follow(&mut self, catalogue: &Catalogue, event: &Event, range: &HostRange) {
        let is_open = !range.was_ended;
        match (&range.kind, event.origin) {
            (RangeKind::Construct(_), Origin::Site(site)) => {
                // A thread that is stuck tells more than those that went on.
                let is_another_stuck = self.construct.is_some_and(|last| last.is_open);
                if is_open || !is_another_stuck {
                    let since = if is_open { event.time } else { range.end };
                    self.construct = Some(LastConstruct {
                        site,
                        is_open,
                        since,
                    });
                }
            }
            (RangeKind::Labelled(_) | RangeKind::DataCheck, _)
                if is_open && event.domain() != Domain::Ompt =>
            {
                let (_, function) = event.category_and_name();
                let message = event.label().and_then(|label| label.message.as_deref());
                let name = message.unwrap_or(function);
                let name = match event.site(catalogue) {
                    Some(site) => format!("{name} at {}", site.place()),
                    None => name.into(),
                };
                self.call = Some(OpenCall {
                    name,
                    since: event.time,
                });
            }
            _ => {}
        }
    }
}

impl Analysis for LastPlace {
    type Output = Vec<Whereabouts>;

    #[inline]
    fn event(&mut self, catalogue: &Catalogue, event: &Event) {
        if !catalogue.process.complete
            && let Detail::Range(range) = &event.detail
        {
            self.follow(catalogue, event, range);
        }
    }

    fn event_outside_part(&mut self, catalogue: &Catalogue, event: &Event) {
        self.event(catalogue, event);
    }

    fn finish(self, catalogue: &Catalogue) -> Vec<Whereabouts> {
        let process = &catalogue.process;
        if process.complete || process.ending.is_exec || !has_its_end(process) {
            return Vec::new();
        }
        let construct_since = self.construct.map(|construct| construct.since);
        let call_since = self.call.as_ref().map(|call| call.since);
        vec![Whereabouts {
            process: 0,
            site: self
                .construct
                .map(|construct| catalogue[construct.site].without_callers()),
            is_inside: self.construct.is_some_and(|construct| construct.is_open),
            range: self.call.map(|call| call.name),
            since: construct_since.max(call_since).unwrap_or(process.start),
        }]
    }
}
