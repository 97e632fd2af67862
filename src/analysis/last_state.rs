//! What was under way when a trace ended, and what a GPU's memory fault was near.

use super::path::gpu_number;
use crate::{symbols::kernel_name, trace::*, units};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};

/// How many freed buffers a fault is still traced to.
const REMEMBERED_FREES: usize = 256;
/// A GPU gives a fault's page, not its byte.
const PAGE: u64 = 4096;

/// The oldest operation of a queue that was not seen to finish. Those behind it had not started, or ran beside it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Running {
    /// An index into the summary's processes.
    pub process: usize,
    pub gpu: u32,
    /// Nothing for the GPU's copies.
    pub queue: Option<u32>,
    pub name: String,
    pub site: Option<Site>,
    pub variable: Option<String>,
    pub submitted: u64,
    pub behind: u64,
}

/// Where a process that did not shut down was last.
#[derive(Clone, Serialize, Deserialize)]
pub struct Whereabouts {
    pub process: usize,
    /// The construct that it was in, or else had been in last.
    pub site: Option<Site>,
    pub is_inside: bool,
    /// The innermost call or marker range that it was in.
    pub range: Option<String>,
    /// When it came there.
    pub since: u64,
}

struct Mapping {
    addresses: [u64; 2],
    bytes: u64,
    variable: Option<VariableId>,
    origin: Origin,
}

#[derive(Default)]
pub struct LastState {
    /// By GPU and queue, with the number behind it.
    oldest: BTreeMap<(AgentId, Option<u32>), (Event, u64)>,
    /// By device address. These are kept only for a process that had a fault.
    mapped: Blocks<Mapping>,
    freed: VecDeque<Mapping>,
    /// The latest construct: its site, whether it never ended, and its start if so or else its end.
    construct: Option<(SiteId, bool, u64)>,
    /// The latest other range that never ended, and its start.
    range: Option<(String, u64)>,
}

impl LastState {
    pub fn event(&mut self, catalogue: &Catalogue, event: &Event) {
        if let (Detail::Range(range), false) = (&event.detail, catalogue.process.complete) {
            self.follow(catalogue, event, range);
        }
        let lane = match &event.detail {
            Detail::Launch(launch) if launch.timing == Timing::Unfinished => {
                (launch.agent, Some(launch.queue))
            }
            Detail::Transfer(copy) if copy.timing == Timing::Unfinished => {
                (copy.copier(catalogue), None)
            }
            Detail::Range(Range {
                kind: RangeKind::DataOp(operation),
                ..
            }) if catalogue.process.ending.fault.is_some() => {
                return self.data_operation(event, operation);
            }
            _ => return,
        };
        self.oldest
            .entry(lane)
            .and_modify(|(_, behind)| *behind += 1)
            .or_insert_with(|| (event.clone(), 0));
    }

    fn follow(&mut self, catalogue: &Catalogue, event: &Event, range: &Range) {
        match (&range.kind, event.origin) {
            // A thread that is stuck tells more than those that went on.
            (RangeKind::Construct(_), Origin::Site(site))
                if !range.was_ended || self.construct.is_none_or(|(_, is_open, _)| !is_open) =>
            {
                self.construct = Some((
                    site,
                    !range.was_ended,
                    if range.was_ended {
                        range.end
                    } else {
                        event.time
                    },
                ));
            }
            (RangeKind::Labelled(label), _)
                if !range.was_ended && event.domain() != Domain::Ompt =>
            {
                let name = label.message.as_deref().unwrap_or(&label.name);
                self.range = Some((
                    event
                        .site(catalogue)
                        .map_or(name.into(), |site| format!("{name} at {}", site.place())),
                    event.time,
                ));
            }
            _ => {}
        }
    }

    pub fn whereabouts(&self, catalogue: &Catalogue) -> Option<Whereabouts> {
        let process = &catalogue.process;
        let times = self
            .construct
            .map(|(.., time)| time)
            .into_iter()
            .chain(self.range.as_ref().map(|(_, time)| *time));
        (!process.complete && !process.ending.is_exec).then(|| Whereabouts {
            process: 0,
            site: self.construct.map(|(site, ..)| catalogue[site].alone()),
            is_inside: self.construct.is_some_and(|(_, is_open, _)| is_open),
            range: self.range.as_ref().map(|(name, _)| name.clone()),
            since: times.max().unwrap_or(process.start),
        })
    }

    fn data_operation(&mut self, event: &Event, operation: &DataOp) {
        let DataOp {
            source,
            destination,
            bytes,
            purpose,
            ..
        } = *operation;
        let mapping = Mapping {
            addresses: [destination, source],
            bytes,
            variable: purpose.variable,
            origin: event.origin,
        };
        self.freed.extend(match operation.operation {
            DataOperation::Alloc => self.mapped.add(destination, bytes, event.end(), mapping),
            DataOperation::Delete => self.mapped.free(&operation.addresses(), event.time),
            _ => None,
        });
        self.freed
            .drain(..self.freed.len().saturating_sub(REMEMBERED_FREES));
    }

    pub fn running(&self, catalogue: &Catalogue) -> impl Iterator<Item = Running> {
        self.oldest
            .iter()
            .map(move |(&(agent, queue), (event, behind))| Running {
                process: 0,
                gpu: gpu_number(&catalogue[agent]),
                queue,
                name: match &event.detail {
                    Detail::Launch(launch) => {
                        kernel_name::readable(&catalogue[launch.kernel].symbol)
                    }
                    Detail::Transfer(copy) => format!("a copy of {}", units::bytes(copy.bytes)),
                    _ => String::new(),
                },
                site: event.site(catalogue).map(Site::alone),
                variable: event.variable(catalogue).map(String::from),
                submitted: event.time,
                behind: *behind,
            })
    }

    /// In words, if the process had a fault.
    pub fn fault(&self, catalogue: &Catalogue) -> Option<String> {
        let Fault { address, node, .. } = catalogue.process.ending.fault?;
        let gpu = catalogue
            .agents
            .iter()
            .find(|agent| agent.logical_index == node)
            .map_or("A GPU".into(), |agent| format!("GPU {}", gpu_number(agent)));
        // A live buffer wins a tie, then the one that was freed last.
        let buffers = self.mapped.values().map(|buffer| (buffer, "")).chain(
            self.freed
                .iter()
                .rev()
                .map(|buffer| (buffer, ", which had been freed")),
        );
        let sides = buffers.flat_map(|(buffer, state)| {
            [
                (buffer, buffer.addresses[0], "", state),
                (buffer, buffer.addresses[1], "the host's copy of ", state),
            ]
        });
        let distance = |start: u64, bytes: u64| {
            (start / PAGE * PAGE)
                .saturating_sub(address)
                .max(address.saturating_sub(start.saturating_add(bytes.max(1) - 1)))
        };
        let nearest = sides
            .filter(|(_, start, ..)| *start != 0)
            .min_by_key(|(buffer, start, ..)| distance(*start, buffer.bytes));
        let place = nearest.map_or(
            "No OpenMP buffer is known to be near it".into(),
            |(buffer, start, side, state)| {
                let relation = match distance(start, buffer.bytes) {
                    0 => "inside".into(),
                    _ if address < start => format!("{} before", units::bytes(start - address)),
                    _ => format!(
                        "{} past the end of",
                        units::bytes(address - start - buffer.bytes)
                    ),
                };
                let name = buffer.variable.map_or("a buffer".into(), |variable| {
                    format!("`{}`", catalogue[variable])
                });
                let site = Place::of(catalogue, buffer.origin, None)
                    .site()
                    .map(|site| format!(", mapped at {}", site.place()))
                    .unwrap_or_default();
                format!(
                    "That is {relation} {side}{name} ({}{site}){state}",
                    units::bytes(buffer.bytes)
                )
            },
        );
        let owner = catalogue
            .process
            .rank
            .map(|rank| format!(" of rank {rank}"))
            .unwrap_or_default();
        Some(format!(
            "{gpu}{owner} had a memory fault at {address:#x}. {place}."
        ))
    }
}
