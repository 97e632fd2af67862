//! Ranks that share a GPU while another on their node is idle.

use crate::{
    analysis::{
        Summary,
        finding::{Finding, FindingKind},
        findings::blind_spots::blind_spot,
        job::PhysicalGpu,
    },
    model::Place,
    sys::numbers::Numbers,
    units,
};
use std::collections::BTreeMap;

/// Every rank copies a little to each GPU that it sees as it starts, so only kernels count as a use.
fn ranks_on(summary: &Summary, gpu: &PhysicalGpu) -> Numbers {
    gpu.launchers
        .iter()
        .filter_map(|process| summary.processes[*process].rank)
        .collect()
}

pub fn find(summary: &Summary) -> Vec<Finding> {
    // A GPU is not known to be idle while any rank, or any of its work, is missing.
    let is_whole = summary
        .missing_ranks()
        .is_none_or(|missing| missing.is_empty())
        && summary
            .processes
            .iter()
            .all(|process| blind_spot(FindingKind::SharedGpu, process).is_none());
    let mut usable = BTreeMap::<&str, usize>::new();
    for process in &summary.processes {
        let most = usable.entry(&process.host).or_default();
        *most = (*most).max(process.setup.usable_gpus.unwrap_or(0) as usize);
    }
    let gpus = summary.physical_gpus();
    let mut crowded = Vec::new();
    for node in gpus.chunk_by(|a, b| a.host == b.host).filter(|_| is_whole) {
        let used = node.iter().filter(|gpu| !gpu.launchers.is_empty()).count();
        let idle = usable[node[0].host].max(node.len()) - used;
        crowded.extend(
            node.iter()
                .filter(|gpu| idle > 0 && ranks_on(summary, gpu).count() > 1)
                .map(|gpu| (gpu, idle)),
        );
    }
    let Some((gpu, idle)) = crowded.iter().max_by_key(|(gpu, _)| gpu.launchers.len()) else {
        return Vec::new();
    };
    let others = match crowded.len() - 1 {
        0 => String::new(),
        others => format!(
            " So it is with {} more.",
            units::counted(others as u64, "GPU")
        ),
    };
    let message = format!(
        "Physical GPU {} of {} runs the kernels of {}, while {} there {} none.{others} Give each rank its own: use `srun --gpus-per-task=1`, or set ROCR_VISIBLE_DEVICES or OMP_DEFAULT_DEVICE from its local rank.",
        gpu.agent.physical_index().unwrap_or(gpu.agent.node),
        gpu.host,
        summary.name_processes(&gpu.launchers),
        units::counted(*idle as u64, "other GPU"),
        if *idle == 1 { "runs" } else { "run" },
    );
    let processes = crowded
        .iter()
        .map(|(gpu, _)| gpu.launchers.len() as u64)
        .sum();
    vec![Finding {
        processes,
        ..Finding::new(
            FindingKind::SharedGpu,
            Place::Outside,
            crowded.len() as u64,
            message,
            "the idle GPUs are this job's to use",
        )
    }]
}
