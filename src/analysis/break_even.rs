//! A model of when offloading some host code would pay. It takes the kernel to need no time, so its figures are bounds.

use super::{
    activities::ActivityKind,
    finding::{Finding, FindingKind},
    summary::Summary,
    target_gpu::TargetGpu,
};
use crate::{
    model::{Construct, Direction, Named},
    units,
};
use serde::Serialize;

/// AMD publishes no cost of a launch, so a run that measured none gets this.
const ASSUMED_LAUNCH_NS: u64 = 10_000;
/// Fewer launches than this tell mostly of a kernel's first.
const LEAST_LAUNCHES: u64 = 8;
/// Smaller copies tell a link's latency, and not its bandwidth.
const LEAST_COPY_BYTES: u64 = 256 << 10;

#[derive(Clone, Serialize)]
pub struct BreakEven {
    /// `None` for a hotspot, whose calls are not counted. All of them then count as one.
    pub calls: Option<u64>,
    pub ns_per_call: u64,
    pub launch_ns: u64,
    pub is_launch_measured: bool,
    /// `None` where nothing is copied.
    pub link_bytes_per_second: Option<f64>,
    /// Whose published link that is. `None` if the run tells it.
    pub published_for: Option<TargetGpu>,
    /// What a call may copy, in both directions together, before offloading loses. `None` where nothing is copied.
    pub bytes_per_call: Option<u64>,
    /// How many times as fast the whole run could be, were nothing copied.
    pub most_speedup: f64,
}

/// What a blocking target region takes beside its kernel, its copies and its buffers: the least of any line's means.
fn measured_launch_ns(summary: &Summary) -> Option<u64> {
    let regions = summary.sites.iter().filter(|(site, costs)| {
        let is_timed = costs.breakdown.kernel > 0 && costs.breakdown.unknown == 0;
        site.construct == Construct::Target
            && !site.nowait
            && is_timed
            && costs.calls >= LEAST_LAUNCHES
    });
    regions
        .map(|(_, costs)| {
            costs
                .breakdown
                .runtime
                .saturating_add(costs.breakdown.queue)
                / costs.calls
        })
        .min()
}

/// The bytes a second of the directions whose mean copy was large.
fn measured_link(summary: &Summary) -> Option<f64> {
    let mut bytes = 0.0;
    let mut seconds = 0.0;
    for direction in [Direction::HostToDevice, Direction::DeviceToHost] {
        let copies = summary.activities.get(&ActivityKind::Transfer(direction));
        if let Some(copies) = copies.filter(|copies| {
            copies.timed_bytes / copies.durations.count().max(1) >= LEAST_COPY_BYTES
        }) {
            bytes += copies.timed_bytes as f64;
            seconds += copies.tally.ns as f64 / 1e9;
        }
    }
    (seconds > 0.0).then(|| bytes / seconds)
}

impl BreakEven {
    /// `None` for any finding but an `offload-candidate`.
    pub fn of(finding: &Finding, summary: &Summary) -> Option<Self> {
        let ns = finding
            .affected_ns
            .filter(|_| finding.kind == FindingKind::OffloadCandidate)?;
        let run_ns = finding.run_ns?;
        let calls = Some(finding.count.max(1)).filter(|_| {
            finding
                .place
                .site()
                .is_some_and(|site| site.construct == Construct::Parallel)
        });
        let shares_memory = summary
            .processes
            .iter()
            .any(|process| process.setup.shares_memory());
        let (link, published_for) = match (summary.criteria.target_gpu, measured_link(summary)) {
            (Some(gpu), _) => (gpu.link(), Some(gpu)),
            (None, _) if shares_memory => (None, None),
            (None, Some(rate)) => (Some(rate), None),
            (None, None) => (TargetGpu::Mi300x.link(), Some(TargetGpu::Mi300x)),
        };
        let measured_launch = measured_launch_ns(summary);
        let launch_ns = measured_launch.unwrap_or(ASSUMED_LAUNCH_NS);
        let ns_per_call = ns / calls.unwrap_or(1);
        let spare_ns = ns_per_call.saturating_sub(launch_ns);
        let rest_ns = run_ns.saturating_sub(spare_ns.saturating_mul(calls.unwrap_or(1)));
        Some(Self {
            calls,
            ns_per_call,
            launch_ns,
            is_launch_measured: measured_launch.is_some(),
            link_bytes_per_second: link,
            published_for,
            bytes_per_call: link.map(|rate| (spare_ns as f64 / 1e9 * rate) as u64),
            most_speedup: run_ns as f64 / rest_ns.max(1) as f64,
        })
    }

    /// The model's result and what it rests on, in whole sentences.
    pub fn sentences(&self) -> String {
        let time = units::time(self.ns_per_call);
        let (calls, launches) = match self.calls {
            Some(_) => (format!("a call takes {time}"), "a launch"),
            None => (format!("all its calls take {time}"), "one launch in all"),
        };
        let gain = match self.most_speedup {
            factor if factor < 10.0 => format!("at most {factor:.2} times as fast"),
            _ => "many times as fast".into(),
        };
        let result = match self.bytes_per_call {
            _ if self.ns_per_call <= self.launch_ns => {
                "so offloading each call loses. Only the loop around it could gain".into()
            }
            Some(bytes) => format!(
                "so offloading loses once {} over {}. With no copies, the whole run could be {gain}",
                if self.calls.is_some() {
                    "it copies"
                } else {
                    "they copy"
                },
                units::bytes(bytes)
            ),
            None => format!("so the whole run could be {gain}"),
        };
        let launch_source = if self.is_launch_measured {
            "as measured"
        } else {
            "a guess"
        };
        let link = match (self.link_bytes_per_second, self.published_for) {
            (Some(rate), Some(gpu)) => format!(
                "a link of {} (published for an {})",
                units::rate(rate),
                gpu.name()
            ),
            (Some(rate), None) => format!("a link of {} (as measured)", units::rate(rate)),
            (None, _) => "memory that the GPU shares, with no page faults".into(),
        };
        format!(
            "By a model, {calls}, {result}. The model has a kernel that takes no time, {launches} of {} ({launch_source}), and {link}.",
            units::time(self.launch_ns)
        )
    }
}
