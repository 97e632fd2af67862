//! The options that say what is recorded, and when.

use super::switch::{Switch, is_on, one_of};
use crate::{
    launch::kokkos,
    model::named_enum,
    sys::{
        control::{Layers, Period, Plan, Switches},
        job,
        numbers::Numbers,
    },
};
use anyhow::{Context, Result, bail, ensure};
use std::env;

const DEFAULT: Layers = Layers::KERNELS
    .union(Layers::COPIES)
    .union(Layers::ALLOCATIONS)
    .union(Layers::MARKERS)
    .union(Layers::MPI)
    .union(Layers::TARGET)
    .union(Layers::DEVICE);
const HSA: Layers = Layers::HSA_CORE.union(Layers::HSA_AMD);
const HIP: Layers = Layers::HIP_RUNTIME.union(Layers::HIP_COMPILER);
const HEADING: &str = "What to trace (with none: kernels, copies, allocations, markers, MPI, OMPT's target and device)";
const CATEGORIES: &str = "thread parallel task sync mutex target device error all";

/// The layers that can be hooked in a running process.
const LATE: Layers = Layers::OMPT.union(Layers::SCRATCH).complement();

named_enum! {
    PeriodUnit {
        Hours = "hour",
        Minutes = "min",
        Seconds = "sec",
        Milliseconds = "msec",
        Microseconds = "usec",
        Nanoseconds = "nsec",
    }
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = HEADING)]
pub struct TracingArgs {
    /// Everything but the HSA API
    #[arg(short = 'r', long, switch())]
    runtime_trace: Option<bool>,
    /// Everything
    #[arg(short = 's', long, switch())]
    sys_trace: Option<bool>,
    /// Kernels
    #[arg(long, switch())]
    kernel_trace: Option<bool>,
    /// Copies and fills
    #[arg(long, switch())]
    memory_copy_trace: Option<bool>,
    /// Allocations and frees
    #[arg(long, switch())]
    memory_allocation_trace: Option<bool>,
    /// Scratch memory, from ROCr 6.1 on
    #[arg(long, switch())]
    scratch_memory_trace: Option<bool>,
    /// ROCTx marks and ranges
    #[arg(long, switch())]
    marker_trace: Option<bool>,
    /// The calls of MPI that may block
    #[arg(long, switch())]
    mpi_trace: Option<bool>,
    /// Also the driver's page faults and migrations
    #[arg(long, switch(), alias = "kfd-page-migration-trace")]
    page_migration_trace: Option<bool>,
    /// Do not record who called each construct
    #[arg(long)]
    no_callers: bool,
    /// Do not read the GPUs' energy, clocks and temperatures
    #[arg(long)]
    no_energy: bool,
    /// Read packets at their doorbells, and leave queues as they are. It makes --paused cheaper, and may leave kernels untimed
    #[arg(long)]
    no_intercept: bool,
    /// Also sample every thread, so many times for each second of its CPU time
    #[arg(long, num_args = 0..=1, default_missing_value = "250", value_name = "HZ", value_parser = clap::value_parser!(u64).range(1..=10_000))]
    cpu_sampling: Option<u64>,
    /// Also OpenMP's parallel regions, barriers and locks
    #[arg(long, switch())]
    thread_trace: Option<bool>,
    /// Also Kokkos's kernels and regions. It implies --kernel-rename
    #[arg(long, switch())]
    pub kokkos_trace: Option<bool>,
    /// HIP's functions, and those that the compiler calls
    #[arg(long, switch())]
    hip_trace: Option<bool>,
    /// HIP's functions, with the line behind each kernel and copy
    #[arg(long, switch())]
    hip_runtime_trace: Option<bool>,
    /// The functions of HIP that the compiler calls
    #[arg(long, switch())]
    hip_compiler_trace: Option<bool>,
    /// RCCL's functions, with each collective's bytes and bandwidth
    #[arg(long, switch())]
    rccl_trace: Option<bool>,
    /// The HSA API, core and AMD
    #[arg(long, switch())]
    hsa_trace: Option<bool>,
    /// The core HSA API
    #[arg(long, switch())]
    hsa_core_trace: Option<bool>,
    /// AMD's extensions to the HSA API
    #[arg(long, switch())]
    hsa_amd_trace: Option<bool>,
    /// OMPT: any of thread, parallel, task, sync, mutex, target, device and error; none for all; or false
    #[arg(long, num_args = 0.., default_missing_value = "all", value_name = "CATEGORY")]
    ompt_trace: Vec<String>,

    /// Record only in these periods, one after the other. A REPEAT of 0 means for ever
    #[arg(short = 'P', long, num_args = 1.., value_name = "DELAY:DURATION:REPEAT", help_heading = "Filters")]
    collection_period: Vec<String>,
    /// The unit of those periods [default: sec]
    #[arg(long, value_parser = one_of::<PeriodUnit>(), value_name = "UNIT", help_heading = "Filters")]
    collection_period_unit: Option<PeriodUnit>,
    /// Record only between roctxProfilerResume and roctxProfilerPause
    #[arg(long, switch(), help_heading = "Filters")]
    selected_regions: Option<bool>,
    /// Under --selected-regions, stop recording only after as many pauses as there were resumes
    #[arg(long, switch(), help_heading = "Filters")]
    selected_regions_ref_count: Option<bool>,
    /// Record only inside the marker ranges of this name or glob
    #[arg(long, value_name = "NAME", help_heading = "Filters")]
    range: Option<String>,
    /// Take the marker ranges of this name or glob as the steps
    #[arg(long, value_name = "NAME", help_heading = "Filters")]
    step_range: Option<String>,
    /// Record nothing until `hsaprof attach` asks for it
    #[arg(long, help_heading = "Filters")]
    paused: bool,
    /// Record only these GPUs, by OpenMP's device numbers, such as 0,2-3
    #[arg(long, value_name = "LIST", help_heading = "Filters")]
    devices: Option<Numbers>,
    /// Keep the events of only these ranks, such as 0-3,8. The others keep a summary
    #[arg(
        long,
        env = "ROCPROF_MPI_RANKS",
        value_name = "RANKS",
        help_heading = "Filters"
    )]
    profile_mpi_ranks: Option<String>,
}

fn truth(word: &str) -> Option<bool> {
    let is_among = |words: &str| {
        words
            .split(' ')
            .any(|known| known.eq_ignore_ascii_case(word))
    };
    (is_among("1 true t yes y on") || is_among("0 false f no n off"))
        .then(|| is_among("1 true t yes y on"))
}

fn categories<'a>(words: impl IntoIterator<Item = &'a str>, source: &str) -> Result<Layers> {
    let category = |word: &str| {
        ensure!(
            !word.contains(','),
            "{source} takes its categories separated by spaces, not commas: {}",
            word.replace(',', " ")
        );
        let name = if word.eq_ignore_ascii_case("all") {
            "OMPT".into()
        } else {
            word.to_uppercase()
        };
        let is_category = CATEGORIES
            .split(' ')
            .any(|known| known.eq_ignore_ascii_case(word));
        Layers::from_name(&name)
            .filter(|_| is_category)
            .with_context(|| format!("{source} has no category {word:?}. They are: {CATEGORIES}"))
    };
    words.into_iter().map(category).collect()
}

fn period(text: &str, unit: PeriodUnit) -> Result<Period> {
    let scale = [3600e9, 60e9, 1e9, 1e6, 1e3, 1.0][unit as usize];
    let ns = |field: &str| {
        field
            .parse::<f64>()
            .ok()
            .filter(|value| value.is_finite() && *value >= 0.0)
            .map(|value| (value * scale) as u64)
    };
    let parsed = match text.split(':').collect::<Vec<_>>()[..] {
        [delay, duration, repeats] => ns(delay)
            .zip(ns(duration).filter(|ns| *ns > 0))
            .zip(repeats.parse().ok()),
        _ => None,
    };
    let ((delay_ns, duration_ns), repeats) = parsed.with_context(|| {
        format!("the period {text:?} is not DELAY:DURATION:REPEAT, with a duration above zero")
    })?;
    Ok(Period {
        delay_ns,
        duration_ns,
        repeats,
    })
}

/// Fits an option's help to a process that is already running, and hides one that cannot work there.
pub fn describe_for_attaching(option: clap::Arg) -> clap::Arg {
    let options = TracingArgs::default().options_for_the_start();
    let is_for_the_start = options
        .iter()
        .any(|(name, _)| option.get_long() == Some(name));
    // No queue of a running process is ever intercepted.
    let is_implied = option.get_long() == Some("no-intercept");
    if is_for_the_start || is_implied {
        option.hide(true)
    } else if option.get_help_heading() == Some(HEADING) {
        option.help_heading(
            "What to trace (with none: constructs, kernels, copies, allocations, markers and MPI)",
        )
    } else {
        option
    }
}

impl TracingArgs {
    /// The options that must be in force from a program's start, and whether each is given.
    fn options_for_the_start(&self) -> [(&'static str, bool); 13] {
        let has_ompt = self
            .ompt_trace
            .iter()
            .any(|word| truth(word) != Some(false));
        [
            ("ompt-trace", has_ompt),
            ("thread-trace", is_on(self.thread_trace)),
            ("kokkos-trace", is_on(self.kokkos_trace)),
            ("scratch-memory-trace", is_on(self.scratch_memory_trace)),
            ("page-migration-trace", is_on(self.page_migration_trace)),
            ("cpu-sampling", self.cpu_sampling.is_some()),
            ("collection-period", !self.collection_period.is_empty()),
            (
                "collection-period-unit",
                self.collection_period_unit.is_some(),
            ),
            ("selected-regions", is_on(self.selected_regions)),
            (
                "selected-regions-ref-count",
                is_on(self.selected_regions_ref_count),
            ),
            ("range", self.range.is_some()),
            ("paused", self.paused),
            (
                "profile-mpi-ranks",
                self.profile_mpi_ranks
                    .as_ref()
                    .is_some_and(|list| !list.is_empty()),
            ),
        ]
    }

    /// What a process records that was running before the agent came.
    pub fn late_plan(&self) -> Result<Plan> {
        if let Some((name, _)) = self
            .options_for_the_start()
            .iter()
            .find(|(_, is_given)| *is_given)
        {
            bail!(
                "--{name} works only from a program's start. Leave it out, or start the program under hsaprof"
            );
        }
        let mut plan = self.plan(false)?;
        plan.layers &= LATE;
        plan.switches
            .remove(Switches::WANTS_OMPT | Switches::NO_INTERCEPT);
        plan.switches.insert(Switches::ATTACHED_LATE);
        Ok(plan)
    }

    /// The ranks that keep their events. With none, all do.
    pub fn ranks(&self) -> Result<Numbers> {
        let Some(list) = self
            .profile_mpi_ranks
            .as_deref()
            .filter(|list| !list.is_empty())
        else {
            return Ok(Numbers::default());
        };
        let ranks: Numbers = list
            .parse()
            .ok()
            .with_context(|| format!("{list:?} is not a list of ranks, such as 0-3,8"))?;
        match ranks.last().zip(job::rank().and_then(|rank| rank.size)) {
            Some((last, size)) if last >= size => {
                bail!("there is no rank {last}, since the job has {size}")
            }
            _ => Ok(ranks),
        }
    }
    /// The OMPT categories to trace. `None` if neither the options nor the environment mention OMPT.
    fn ompt(&self) -> Result<Option<Layers>> {
        let words: Vec<_> = self
            .ompt_trace
            .iter()
            .flat_map(|words| words.split_whitespace())
            .collect();
        let all_or_none = |on| if on { Layers::OMPT } else { Layers::empty() };
        match words[..] {
            [word] if truth(word).is_some() => return Ok(truth(word).map(all_or_none)),
            [_, ..] => return categories(words, "--ompt-trace").map(Some),
            [] => {}
        }
        let Ok(switch) = env::var("ROCPROF_OMPT_TRACE") else {
            return Ok(None);
        };
        let on = truth(switch.trim())
            .with_context(|| format!("ROCPROF_OMPT_TRACE is {switch:?}, but must be 1 or 0"))?;
        let listed = env::var("ROCPROF_OMPT_TRACE_OPERATIONS").unwrap_or_default();
        let chosen = categories(
            listed.split([',', ' ']).filter(|word| !word.is_empty()),
            "ROCPROF_OMPT_TRACE_OPERATIONS",
        )?;
        Ok(Some(if on && !chosen.is_empty() {
            chosen
        } else {
            all_or_none(on)
        }))
    }

    /// Whether an option asks for something that only the preload can see.
    pub fn needs_preload(&self) -> bool {
        let switches = [self.marker_trace, self.kokkos_trace, self.selected_regions];
        self.names_ranges() || switches.into_iter().any(is_on)
    }

    fn names_ranges(&self) -> bool {
        self.range.is_some() || self.step_range.is_some()
    }

    /// The options that cannot do all that they say.
    pub fn warnings(&self, preload: bool) -> impl Iterator<Item = &'static str> {
        let lacks_periods =
            self.collection_period_unit.is_some() && self.collection_period.is_empty();
        let has_bundle = is_on(self.sys_trace) || is_on(self.runtime_trace);
        let names_hip = [
            self.hip_trace,
            self.hip_runtime_trace,
            self.hip_compiler_trace,
            self.rccl_trace,
        ]
        .into_iter()
        .any(is_on);
        let is_set = |variable| env::var_os(variable).is_some();
        let lacks_switch = is_set("ROCPROF_OMPT_TRACE_OPERATIONS") && !is_set("ROCPROF_OMPT_TRACE");
        [
            (lacks_periods, "--collection-period-unit has no effect without --collection-period"),
            (has_bundle && !preload, "with --no-preload, ROCTx markers are not traced"),
            (names_hip && !preload, "with --no-preload, the calls of HIP and RCCL up to the one that starts HSA are not traced"),
            (lacks_switch, "ROCPROF_OMPT_TRACE_OPERATIONS has no effect without ROCPROF_OMPT_TRACE=1"),
            (is_on(self.kokkos_trace) && kokkos::users_tool().is_some(), "Kokkos takes one tool, and yours keeps its place. Unset KOKKOS_TOOLS_LIBS and KOKKOS_PROFILE_LIBRARY for hsaprof's"),
        ]
        .into_iter()
        .filter_map(|(applies, warning)| applies.then_some(warning))
    }

    pub fn plan(&self, preload: bool) -> Result<Plan> {
        // A later entry refines an earlier one.
        let switches = [
            (self.sys_trace.filter(|on| *on), Layers::all()),
            (self.runtime_trace.filter(|on| *on), !HSA),
            (self.hsa_trace, HSA),
            (self.hip_trace, HIP),
            (self.hip_runtime_trace, Layers::HIP_RUNTIME),
            (self.hip_compiler_trace, Layers::HIP_COMPILER),
            (self.rccl_trace, Layers::RCCL),
            (self.kernel_trace, Layers::KERNELS),
            (self.memory_copy_trace, Layers::COPIES),
            (self.memory_allocation_trace, Layers::ALLOCATIONS),
            (self.scratch_memory_trace, Layers::SCRATCH),
            (self.marker_trace, Layers::MARKERS),
            (self.mpi_trace, Layers::MPI),
            (self.hsa_core_trace, Layers::HSA_CORE),
            (self.hsa_amd_trace, Layers::HSA_AMD),
        ];
        let ompt = self.ompt()?;
        let wants_ompt = ompt.is_some_and(|categories| !categories.is_empty());
        let mut layers = if wants_ompt || switches.iter().any(|(switch, _)| is_on(*switch)) {
            Layers::empty()
        } else {
            DEFAULT
        };
        for (on, named) in switches
            .into_iter()
            .filter_map(|(switch, named)| Some((switch?, named)))
        {
            layers.set(named, on);
        }
        if let Some(categories) = ompt {
            layers = layers.difference(Layers::OMPT) | categories;
        }

        if is_on(self.thread_trace) {
            layers |= Layers::PARALLEL | Layers::SYNC | Layers::MUTEX | Layers::TASK;
        }

        if self.names_ranges() {
            layers |= Layers::MARKERS;
        }

        let mut switches = Switches::empty();
        switches.set(Switches::PRELOADED, preload);
        switches.set(
            Switches::WANTS_OMPT,
            wants_ompt || is_on(self.thread_trace) || layers.contains(Layers::OMPT),
        );
        switches.set(Switches::STARTS_PAUSED, is_on(self.selected_regions));
        switches.set(Switches::AWAITS_ATTACH, self.paused);
        switches.set(Switches::NO_CALLERS, self.no_callers);
        switches.set(Switches::NO_INTERCEPT, self.no_intercept);
        switches.set(Switches::NO_ENERGY, self.no_energy);
        switches.set(Switches::TRACES_PAGES, is_on(self.page_migration_trace));
        switches.set(
            Switches::COUNTS_RESUMES,
            is_on(self.selected_regions_ref_count),
        );
        let periods = self
            .collection_period
            .iter()
            .map(|text| {
                period(
                    text,
                    self.collection_period_unit.unwrap_or(PeriodUnit::Seconds),
                )
            })
            .collect::<Result<_>>()?;
        Ok(Plan {
            layers,
            switches,
            sampling_ns: self.cpu_sampling.map_or(0, |rate| 1_000_000_000 / rate),
            periods,
            range: self.range.clone(),
            step_range: self.step_range.clone(),
            devices: self.devices.clone().unwrap_or_default(),
            ..Plan::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::{Args, Command, FromArgMatches};

    fn plan(options: &str) -> Result<Plan> {
        let command = TracingArgs::augment_args(Command::new("hsaprof")).no_binary_name(true);
        TracingArgs::from_arg_matches(&command.try_get_matches_from(options.split_whitespace())?)?
            .plan(true)
    }

    #[test]
    fn a_tracing_option_replaces_the_default_and_a_false_one_takes_from_it() {
        for (options, layers) in [
            ("", DEFAULT),
            ("--kernel-trace", Layers::KERNELS),
            ("--kernel-trace false", DEFAULT - Layers::KERNELS),
            ("--ompt-trace false", DEFAULT - Layers::OMPT),
            ("--ompt-trace", Layers::OMPT),
            (
                "--ompt-trace Parallel task --memory-copy-trace=on",
                Layers::PARALLEL | Layers::TASK | Layers::COPIES,
            ),
            ("-s", Layers::all()),
            (
                "-s --hsa-amd-trace 0 --ompt-trace target",
                (Layers::all() - Layers::HSA_AMD - Layers::OMPT) | Layers::TARGET,
            ),
            ("-r --sys-trace false", Layers::all() - HSA),
        ] {
            assert_eq!(plan(options).unwrap().layers, layers, "{options}");
        }
    }

    #[test]
    fn filters_are_read_or_refused() {
        let read = plan("-P 1.5:2:0 --collection-period-unit msec --devices 0-3,8").unwrap();
        assert_eq!(
            (read.periods, read.devices.to_string()),
            (
                vec![Period {
                    delay_ns: 1_500_000,
                    duration_ns: 2_000_000,
                    repeats: 0
                }],
                "0-3,8".into()
            )
        );
        for (options, cause) in [
            ("--ompt-trace parallel,task", "not commas"),
            ("--ompt-trace kernels", "no category \"kernels\""),
            ("-P 1:2", "DELAY:DURATION:REPEAT"),
            ("-P 1:0:1", "above zero"),
            ("--devices 3-1", "a list such as"),
        ] {
            assert!(
                plan(options).unwrap_err().to_string().contains(cause),
                "{options}"
            );
        }
    }
}
