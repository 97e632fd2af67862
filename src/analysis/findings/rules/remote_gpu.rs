//! A process that is bound to cores far from its GPU, so that every launch and copy crosses the node.

use crate::{
    analysis::{
        Summary,
        finding::{Finding, FindingKind},
    },
    model::Place,
    sys::numbers::Numbers,
};
use std::collections::BTreeMap;

pub fn find(summary: &Summary) -> Vec<Finding> {
    // For each process that has no GPU nearby: its cores, a GPU that it uses, and the cores near that GPU.
    let mut remote = BTreeMap::new();
    for device in summary
        .devices
        .iter()
        .filter(|device| device.kernel_busy_ns > 0)
    {
        let setup = &summary.processes[device.process].setup;
        let far = || {
            let gpu = device.agent.visible_index?;
            let [own, near]: [Option<Numbers>; 2] =
                [setup.cores.as_ref(), setup.near_cores.get(gpu as usize)]
                    .map(|list| list?.parse().ok());
            Some((own?, gpu, near?)).filter(|(own, _, near)| !own.overlaps(near))
        };
        remote
            .entry(device.process)
            .and_modify(|known: &mut Option<_>| *known = known.take().and(far()))
            .or_insert_with(far);
    }
    let remote: Vec<_> = remote
        .into_iter()
        .filter_map(|(process, far)| Some((process, far?)))
        .collect();
    let Some(((first, (own, gpu, near)), others)) = remote.split_first() else {
        return Vec::new();
    };
    let others: Vec<_> = others.iter().map(|(process, _)| *process).collect();
    let also = if others.is_empty() {
        String::new()
    } else {
        format!(" So it is with {}.", summary.name_processes(&others))
    };
    let message = format!(
        "GPU {gpu} of {} is attached to cores {near}, but the process is bound to {own}, so its launches and copies cross the node.{also} Bind each process near its GPU, as with `srun --gpu-bind=closest`.",
        summary.processes[*first].name(),
    );
    let count = remote.len() as u64;
    vec![Finding {
        processes: count,
        ..Finding::new(
            FindingKind::RemoteGpu,
            Place::Outside,
            count,
            message,
            "those cores are free for it",
        )
    }]
}
