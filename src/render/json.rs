//! The summary as JSON. docs/report.md has the keys, which are only ever added to.

use super::text;
use crate::{
    analysis::{
        findings::Finding,
        grouping::{Callers, Group, GroupBy},
        *,
    },
    symbols::kernel_name,
    trace::*,
};
use serde_json::{Value, json};

const FORMAT: u32 = 1;

pub fn render(summary: &Summary, group_by: GroupBy) -> String {
    format!("{:#}\n", report(summary, group_by))
}

pub fn report(summary: &Summary, group_by: GroupBy) -> Value {
    let callers = summary.callers();
    let activities = summary.ranked_activities();
    let kernels = activities.iter().filter_map(|(kind, activity)| match kind {
        ActivityKind::Kernel(symbol) => {
            let kernel = join(json!({ "name": kernel_name::readable(symbol), "symbol": symbol }), times(activity));
            let rest = json!({
                "first_ns": activity.first_ns(),
                "steady_ns": activity.steady_ns(),
                "ns_per_iteration": activity.ns_per_iteration(),
                "resources": activity.resources.map(|resources| Value::from_iter(resources.described())),
            });
            Some(join(kernel, rest))
        }
        ActivityKind::Transfer(_) => None,
    });
    let transfers = activities.iter().filter_map(|(kind, activity)| match kind {
        ActivityKind::Transfer(direction) => {
            let (bytes, rate) = (
                activity.tally.bytes,
                activity.bytes_per_second().map(|rate| rate as u64),
            );
            Some(join(
                json!({ "name": direction.name(), "bytes": bytes, "bytes_per_second": rate }),
                times(activity),
            ))
        }
        ActivityKind::Kernel(_) => None,
    });
    json!({ "format": FORMAT,
            "warnings": text::warnings(summary),
            "complete": summary.is_complete(),
            "lost": summary.lost(),
            "untimed": summary.untimed,
            "unfinished": summary.unfinished,
            "skew": { "shifted": summary.shifted, "max_ns": summary.largest_shift_ns },
            "processes": summary.processes.iter().enumerate().map(process).collect::<Value>(),
            "devices": summary.devices.iter().map(device).collect::<Value>(),
            "gpus": summary.physical_gpus().iter().map(gpu).collect::<Value>(),
            "missing_ranks": summary.missing_ranks().map(|ranks| ranks.to_string()),
            "kernels": kernels.collect::<Value>(),
            "copies": transfers.collect::<Value>(),
            "sites": summary.ranked_sites().into_iter().map(|entry| site(summary, entry, callers.get(entry.0))).collect::<Value>(),
            "group_by": group_by.name(),
            "groups": (group_by != GroupBy::Site).then(|| summary.groups(group_by).iter().map(group).collect::<Value>()),
            "startup": join(json!({ "host_ns": summary.startup.host_ns }), gpu_work(&summary.startup)),
            "outside": gpu_work(&summary.outside),
            "host_events": summary.host_events().iter().map(host_event).collect::<Value>(),
            "hotspots": hotspots(&summary.host),
            "cpu_waiting_ns": summary.host.waiting.ns,
            "parallel_regions": summary.host.regions.iter().map(region).collect::<Value>(),
            "locks": summary.host.locks.iter().map(|(site, lock)| join(source(Some(site)), json!(lock))).collect::<Value>(),
            "mpi_calls": summary.mpi_calls.iter().map(mpi_call).collect::<Value>(),
            "paging": summary.paging.iter().map(paged).collect::<Value>(),
            "variables": summary.ranked_variables().iter().map(variable).collect::<Value>(),
            "findings": summary.findings.ranked().into_iter().map(finding).collect::<Value>(),
            "running": summary.running.iter().map(running).collect::<Value>(),
            "whereabouts": summary.whereabouts.iter().map(whereabouts).collect::<Value>(),
            "roofline_command": super::roofline::command(summary),
            "notes": ([text::warnings(summary), text::notes(summary)].concat()),
    })
}

/// The keys of both objects.
pub fn join(mut first: Value, second: Value) -> Value {
    if let (Value::Object(first), Value::Object(second)) = (&mut first, second) {
        first.extend(second);
    }
    first
}

fn process((id, process): (usize, &Process)) -> Value {
    let ending = process.ending;
    let kinds = [
        (ending.is_exec, "exec"),
        (ending.signal.is_some(), "signal"),
        (ending.exit_code.is_some(), "exit"),
    ];
    json!({
        "id": id,
        "pid": process.pid,
        "rank": process.rank,
        "host": process.host,
        "command": process.command,
        "start_ns": process.start,
        "end_ns": process.end,
        "wall_start_ns": process.wall_start,
        "complete": process.complete,
        "running": ending.is_running,
        "cores": process.setup.cores,
        "memory_mode": process.setup.memory_mode,
        "xnack": process.setup.has_xnack,
        "huge_pages": process.setup.huge_pages,
        "ending": kinds.into_iter().find_map(|(is_it, name)| is_it.then_some(name)),
        "exit_code": ending.exit_code,
        "signal": ending.signal,
        "fault_address": ending.fault.map(|fault| format!("{:#x}", fault.address)),
    })
}

fn device(
    DeviceUse {
        process,
        agent,
        busy_ns,
        kernel_busy_ns,
        peak_bytes,
        peak_mapped_bytes,
    }: &DeviceUse,
) -> Value {
    json!({
        "process": process,
        "uuid": agent.uuid,
        "arch": agent.name,
        "model": agent.product,
        "pci_address": agent.pci_address,
        "physical_index": agent.physical_index(),
        "visible_index": agent.visible_index,
        "busy_ns": busy_ns,
        "kernel_busy_ns": kernel_busy_ns,
        "peak_bytes": peak_bytes,
        "peak_mapped_bytes": peak_mapped_bytes,
    })
}

fn gpu(gpu: &job::PhysicalGpu) -> Value {
    json!({
        "host": gpu.host,
        "uuid": gpu.agent.uuid,
        "arch": gpu.agent.name,
        "model": gpu.agent.product,
        "pci_address": gpu.agent.pci_address,
        "physical_index": gpu.agent.physical_index(),
        "processes": gpu.launchers,
        "busy_ns": gpu.busy_ns,
    })
}

fn whereabouts(
    last_state::Whereabouts {
        process,
        site,
        is_inside,
        range,
        since,
    }: &last_state::Whereabouts,
) -> Value {
    join(
        json!({ "process": process, "inside": is_inside, "range": range, "since_ns": since }),
        source(site.as_ref()),
    )
}

fn source(site: Option<&Site>) -> Value {
    json!({
        "file": site.map(|site| &site.file),
        "line": site.map(|site| site.line),
        "function": site.map(|site| &site.function),
    })
}

pub fn place(place: &Place) -> Value {
    let kernel = if let Place::Kernel(symbol) = place {
        Some(kernel_name::display_name(symbol))
    } else {
        None
    };
    join(
        source(place.site()),
        json!({ "construct": place.site().map(|site| site.construct.name()), "kernel": kernel, "through": place.site().map(|site| &site.through) }),
    )
}

fn running(running: &last_state::Running) -> Value {
    let last_state::Running {
        process,
        gpu,
        queue,
        name,
        site,
        variable,
        submitted,
        behind,
    } = running;
    let operation = json!({ "process": process, "gpu": gpu, "queue": queue, "name": name, "variable": variable, "submitted_ns": submitted, "behind": behind });
    join(operation, source(site.as_ref()))
}

fn variable(variable: &VariableUse) -> Value {
    let sites: Value = variable.sites.iter().copied().map(source).collect();
    join(
        join(json!({ "name": variable.name }), copies(&variable.copies)),
        json!({ "sites": sites }),
    )
}

fn finding(finding: &Finding) -> Value {
    let symbol = match &finding.place {
        Place::Kernel(symbol) => Some(symbol),
        place => place.site().and_then(|site| site.kernel_symbol.as_ref()),
    };
    let rest = json!({
        "through": finding.place.site().map(|site| &site.through),
        "kernel_symbol": symbol,
        "variable": finding.variable,
        "count": finding.count,
        "saving_ns": finding.saving_ns,
        "affected_ns": finding.affected_ns,
        "processes": finding.processes,
        "message": finding.message,
    });
    join(
        join(
            json!({ "kind": finding.kind.name() }),
            source(finding.place.site()),
        ),
        rest,
    )
}

fn host_event(
    statistics::Row {
        domain,
        name,
        moments,
    }: &statistics::Row,
) -> Value {
    json!({ "domain": domain.name(), "name": name, "count": moments.count, "ns": moments.total, "min_ns": moments.min, "max_ns": moments.max })
}

fn times(activity: &Activity) -> Value {
    let Activity {
        tally, durations, ..
    } = activity;
    json!({
        "count": tally.count,
        "ns": tally.ns,
        "timed": durations.count(),
        "min_ns": durations.min(),
        "max_ns": durations.max(),
        "p50_ns": durations.quantile(0.5),
        "p99_ns": durations.quantile(0.99),
    })
}

fn copies(copies: &Copies) -> Value {
    let tally = |Tally { count, bytes, ns }| json!({ "count": count, "bytes": bytes, "ns": ns });
    json!({
        "to_device": tally(copies.to_device),
        "from_device": tally(copies.from_device),
        "between_devices": tally(copies.between_devices),
        "other_copies": tally(copies.other),
    })
}

fn gpu_work(costs: &Costs) -> Value {
    join(
        json!({ "kernels": { "count": costs.kernels.count, "ns": costs.kernels.ns } }),
        copies(&costs.copies),
    )
}

fn totals(costs: &Costs) -> Value {
    join(
        json!({ "calls": costs.calls, "ns": costs.weight(), "host_ns": costs.host_ns }),
        gpu_work(costs),
    )
}

fn group(Group { name, site, costs }: &Group) -> Value {
    join(
        join(json!({ "name": name }), source(site.as_ref())),
        totals(costs),
    )
}

fn caller(
    (
        Frame {
            file,
            line,
            function,
            address,
            ..
        },
        costs,
    ): &(&Frame, Costs),
) -> Value {
    join(
        json!({ "file": file, "line": line, "function": function, "address": address }),
        totals(costs),
    )
}

/// A line is one, wherever it was inlined.
fn hotspots(host: &host::Host) -> Value {
    let mut lines = std::collections::BTreeMap::<_, (&Site, host::Heat)>::new();
    for (site, heat) in &host.hotspots {
        let (first, sum) = lines
            .entry((&site.function, &site.file, site.line, &site.address))
            .or_insert((site, host::Heat::default()));
        *first = if heat.ns > sum.ns { site } else { first };
        *sum += *heat;
    }
    let mut lines: Vec<_> = lines.into_values().collect();
    lines.sort_by_key(|(_, heat)| std::cmp::Reverse(heat.ns));
    let frame = |frame: &Frame| json!({ "function": frame.function, "file": frame.file, "line": frame.line });
    let row = |(site, heat): (&Site, _)| {
        join(
            join(source(Some(site)), json!(heat)),
            json!({ "library": site.library, "inlined_in": site.callers.iter().map(frame).collect::<Value>() }),
        )
    };
    lines.into_iter().map(row).collect()
}

fn region((site, region): (&Site, &host::Region)) -> Value {
    join(source(Some(site)), json!(region))
}

fn mpi_call(((name, site), moments): (&(String, Option<Site>), &statistics::Moments)) -> Value {
    join(
        json!({ "name": name, "count": moments.count, "ns": moments.total, "max_ns": moments.max }),
        source(site.as_ref()),
    )
}

fn paged(((site, kernel, variable), paging): (&paging::Key, &paging::Paging)) -> Value {
    let [faults, to_device, to_host] =
        [paging.faults, paging.to_device, paging.to_host].map(|tally| json!(tally));
    join(
        source(site.as_ref()),
        json!({ "kernel": kernel, "variable": variable, "faults": faults, "to_device": to_device, "to_host": to_host }),
    )
}

fn site(summary: &Summary, (site, costs): (&Site, &Costs), callers: Option<&Callers>) -> Value {
    let [allocation, copying, queue, kernel, runtime, unknown] = costs.breakdown.parts();
    let place = json!({
        "file": site.file,
        "line": site.line,
        "column": site.column,
        "function": site.function,
        "address": site.address,
        "construct": site.construct.name(),
        "teams": site.teams,
        "nowait": site.nowait,
        "kernel_symbol": site.kernel_symbol,
        "name": site.name,
        "library": site.library,
        "callee": site.callee,
        "callers": callers.iter().flat_map(|callers| &callers.rows).map(caller).collect::<Value>(),
        "calls": costs.calls,
        "host_calls": costs.host_calls,
        "host_ns": costs.host_ns,
        "spread": {
            "processes": costs.spread.processes,
            "min_ns": costs.spread.min,
            "mean_ns": costs.spread.mean(),
            "max_ns": costs.spread.max,
            "slowest_process": costs.spread.slowest,
            "slowest_rank": summary.processes[costs.spread.slowest].rank,
        },
        "breakdown": {
            "allocation_ns": allocation,
            "copies_ns": copying,
            "queue_ns": queue,
            "kernel_ns": kernel,
            "runtime_ns": runtime,
            "unknown_ns": unknown,
        },
    });
    // A copy may be named after its buffer, and so after another construct's clause.
    let names = site.variables.iter().chain(
        costs
            .variables
            .keys()
            .filter(|name| !site.variables.contains(name)),
    );
    let variable = |name: &String| {
        join(
            json!({ "name": name }),
            copies(&costs.variables.get(name).copied().unwrap_or_default()),
        )
    };
    join(
        join(place, gpu_work(costs)),
        json!({ "variables": names.map(variable).collect::<Value>() }),
    )
}
