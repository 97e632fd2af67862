//! The stretches in which a GPU has nothing to do, grouped by the work before and after.

use crate::{
    analysis::{
        attribution::{Occupation, Work},
        finding::{Finding, FindingKind},
        findings::{
            evidence::Evidence,
            idle_gaps::{GapGroup, GapKey},
            wording::times,
        },
        host::{self, CpuTime},
    },
    model::{Catalogue, Origin, Place},
    units,
};

/// A group is reported from this many nanoseconds, and this part of the run.
const LEAST_NS: u64 = 10_000_000;
const LEAST_PART: u64 = 10;

fn place(catalogue: &Catalogue, work: Work) -> Place {
    match work {
        Work::Site(site) => Place::of(catalogue, Origin::Site(site), None),
        Work::Kernel(kernel) => Place::of(catalogue, Origin::Outside, Some(kernel)),
        Work::Copy => Place::Outside,
    }
}

/// The functions in which the samples of these gaps fell. `None` if the threads hardly ran.
fn code(catalogue: &Catalogue, group: &GapGroup) -> Option<String> {
    let functions = host::by_function(group.code.iter().map(|(site, ns)| {
        (
            &catalogue[*site],
            CpuTime {
                ns: *ns,
                ..CpuTime::default()
            },
        )
    }));
    let total = Some(
        functions
            .iter()
            .fold(0, |sum, function| function.cpu.ns.saturating_add(sum)),
    )
    .filter(|total| *total > group.ns / 5)?;
    let name = |function: &host::HotFunction| {
        let site = function.hottest;
        let share = units::percent(function.cpu.ns, total.max(group.ns));
        site.function
            .as_ref()
            .map_or(format!("{} ({share})", site.place()), |name| {
                format!("`{name}` ({}, {share})", site.place())
            })
    };
    let names: Vec<_> = functions
        .iter()
        .take(2)
        .filter(|function| function.cpu.ns >= functions[0].cpu.ns / 3)
        .map(name)
        .collect();
    Some(units::listed(&names))
}

fn host(catalogue: &Catalogue, group: &GapGroup, may_add_nowait: bool) -> String {
    let move_it = if may_add_nowait {
        "Offload that code, or overlap it with `nowait`"
    } else {
        "Move that work to the GPU, or overlap it with kernels"
    };
    // Ranges nest, and the innermost that has most of the time says most.
    let most = group
        .host
        .iter()
        .filter(|(_, ns)| **ns > group.ns / 2)
        .min_by_key(|(_, ns)| **ns);
    let largest = || {
        group
            .host
            .iter()
            .filter(|(_, ns)| **ns > group.ns / 5)
            .max_by_key(|(_, ns)| **ns)
    };
    let code = code(catalogue, group);
    let Some((occupation, ns)) = most.or_else(largest) else {
        let asleep =
            "The host's threads were mostly asleep, in system calls or in a runtime, as with I/O";
        let untraced = "The host was in code that is not traced, which --cpu-sampling or a ROCTx range would name";
        return match code {
            Some(code) => format!("The host was running {code}. {move_it}."),
            None if catalogue.process.setup.samples_cpu => {
                format!("{asleep}. Overlap that with the GPU's work.")
            }
            None => format!("{untraced}. {move_it}."),
        };
    };
    let (what, advice) = match occupation {
        Occupation::Marker(name) => (format!("the range `{name}`"), move_it),
        Occupation::Mpi(name, origin) => {
            let at = Place::of(catalogue, *origin, None)
                .site()
                .map(|site| format!(" at {}", site.place()))
                .unwrap_or_default();
            let share = units::percent(*ns, group.ns);
            return format!(
                "The host spent {share} of that waiting in `{name}`{at}. Give the GPU other work meanwhile, or even out the ranks' work."
            );
        }
        Occupation::Parallel => ("OpenMP parallel regions".into(), move_it),
        Occupation::Call(name) => (
            format!("`{name}`"),
            "Call it less often, or overlap it with the GPU's work",
        ),
        Occupation::OtherGpu(gpu) => (
            format!("work for GPU {gpu}"),
            "Run the GPUs at once, asynchronously or with a thread for each",
        ),
    };
    let running = code
        .map(|code| format!(", running {code}"))
        .unwrap_or_default();
    format!(
        "The host spent {} of that in {what}{running}. {advice}.",
        units::percent(*ns, group.ns)
    )
}

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let least_ns = LEAST_NS.max(evidence.after_startup_ns / LEAST_PART);
    let groups = evidence
        .observer
        .idle
        .0
        .iter()
        .filter(|(key, group)| group.ns >= least_ns && evidence.launches_on(key.gpu) > 0);
    let finding = |(&GapKey { gpu, before, after }, group): (&GapKey, &GapGroup)| {
        let next = match after {
            Work::Copy => "a copy".into(),
            _ if after == before => "its next call".into(),
            _ => place(evidence.catalogue, after).name(),
        };
        let often = match group.count {
            1 => format!("for {}", units::time(group.ns)),
            count => format!(
                "{} for up to {}",
                times(count),
                units::time(group.longest_ns)
            ),
        };
        // Another tool's file may give an agent's number alone.
        let is_numbered = evidence
            .catalogue
            .agents
            .iter()
            .any(|agent| agent.is_gpu && agent.visible_index.or(agent.type_index) == Some(gpu));
        let device = if is_numbered { "GPU" } else { "Agent" };
        let place = place(evidence.catalogue, before);
        let may_add_nowait = place.site().is_some_and(|site| {
            !(site.nowait || site.construct.is_region() || site.construct.is_openacc())
        });
        let message = format!(
            "{device} {gpu} is idle between this and {next}, {often}. {}",
            host(evidence.catalogue, group, may_add_nowait)
        );
        let finding = Finding::new(
            FindingKind::GpuIdle,
            place,
            group.count,
            message,
            "whatever then runs at once is independent",
        );
        Finding {
            detail: format!("{gpu} {next}"),
            ..finding.affecting(group.ns)
        }
    };
    groups.map(finding).collect()
}
