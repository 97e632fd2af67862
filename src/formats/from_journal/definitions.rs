//! Makes the catalogue from a journal's definitions.

use super::{
    counters::CountingPlan,
    lookups::{Lookups, Texts},
    modules::{self, Module, Modules},
    pauses::Pauses,
    sites::RawSites,
};
use crate::{
    journal::{
        raw::{RawRecord, Record},
        reader::JournalFile,
        record::{self, Definition, SiteDefinition, UNKNOWN, fact},
    },
    machine_code::host_loops,
    model::{
        Agent, Catalogue, CodeObject, CodeObjectId, Ending, Fault, Gaps, Kernel, MemoryMode, Named,
        Process, Setup,
    },
    symbols::descriptor,
    sys::{
        control::{Layers, Switches},
        numbers::Numbers,
        os, visible,
    },
};
use std::{collections::BTreeMap, ffi::OsStr, io, os::unix::ffi::OsStrExt};

/// How long a process that did not shut down may have gone on after its last heartbeat.
pub const UNSWEPT_NS: u64 = 100_000_000;

#[derive(Default)]
pub struct Reader {
    catalogue: Catalogue,
    pub lookups: Lookups,
    texts: Texts,
    sites: RawSites,
    modules: Modules,
    pub pauses: Pauses,
}

pub fn read(file: &JournalFile) -> io::Result<(Catalogue, Lookups)> {
    let mut reader = Reader::default();
    file.definitions(|raw| reader.define(raw))?;
    let (mut catalogue, lookups) = reader.resolve();
    let end = catalogue.process.end.max(file.heartbeat());
    reader
        .pauses
        .describe(&mut catalogue, end.saturating_add(UNSWEPT_NS));
    Ok((catalogue, lookups))
}

impl Reader {
    /// Builds a catalogue and its lookups from the definitions that have been read so far.
    pub fn resolve(&mut self) -> (Catalogue, Lookups) {
        let mut catalogue = self.catalogue.clone();
        let mut lookups = self.lookups.clone();
        let Self {
            texts,
            sites,
            modules,
            ..
        } = self;
        // The executable is the first. Other files are only passed through, and may be huge.
        for (_, module) in modules
            .iter_mut()
            .filter(|(id, _)| **id == 1 || sites.has_construct_in(**id))
        {
            module.read_code();
        }
        modules::describe_code(modules, &mut catalogue);
        lookups.kernel_files = modules::files_with_kernels(modules);
        if catalogue.process.setup.samples_cpu && catalogue.process.host == os::uname().host {
            catalogue.process.setup.vector_bits = Some(host_loops::vector_bits());
        }
        sites.resolve(texts, modules, &mut catalogue, &mut lookups);
        modules::note_what_is_missing(modules, &mut catalogue);
        let filter = catalogue.process.setup.environment.get(visible::VARIABLE);
        let shown = catalogue.agents.iter().filter(|agent| agent.is_gpu).count();
        if let Some(warning) = filter
            .filter(|_| !catalogue.agents.is_empty())
            .and_then(|filter| visible::ignored(filter, shown))
        {
            catalogue.note(warning);
        }
        let chosen = catalogue
            .process
            .setup
            .devices
            .as_ref()
            .and_then(|list| list.parse::<Numbers>().ok()?.last());
        if let Some(missing) =
            chosen.filter(|last| *last as usize >= shown && !catalogue.agents.is_empty())
        {
            catalogue.note(format!(
                "--devices names GPU {missing}, but the process saw {}.",
                crate::units::counted(shown as u64, "GPU")
            ));
        }
        (catalogue, lookups)
    }
}

pub fn process(file: &JournalFile) -> io::Result<Process> {
    let mut reader = Reader::default();
    file.definitions(|raw| {
        if [
            record::Text::KIND,
            record::Process::KIND,
            record::Exit::KIND,
        ]
        .contains(&raw.kind)
        {
            reader.define(raw);
        }
    })?;
    Ok(reader.catalogue.process)
}

/// What the driver and the runtime list, and what rocprofv3 works out from that.
fn properties(agent: &record::Agent, listed: &str) -> BTreeMap<String, u64> {
    let told = [
        ("device_id", agent.pci_device),
        ("cu_count", agent.compute_units),
        ("wave_front_size", agent.wave_size),
    ];
    let listed = listed
        .lines()
        .filter_map(|line| line.split_once(' '))
        .filter_map(|(key, value)| Some((key.into(), value.parse().ok()?)));
    let mut known: BTreeMap<String, u64> = told
        .into_iter()
        .map(|(key, value)| (key.into(), value.into()))
        .chain(listed)
        .collect();
    type Rule = fn(u64, u64) -> Option<u64>;
    for (key, first, second, rule) in [
        (
            "num_shader_banks",
            "array_count",
            "simd_arrays_per_engine",
            u64::checked_div as Rule,
        ),
        (
            "cu_per_engine",
            "cu_count",
            "num_shader_banks",
            u64::checked_div,
        ),
        (
            "max_waves_per_cu",
            "max_waves_per_simd",
            "simd_per_cu",
            u64::checked_mul,
        ),
    ] {
        let value = known
            .get(first)
            .zip(known.get(second))
            .map(|(first, second)| rule(*first, *second).unwrap_or(0));
        known.extend(value.map(|value| (key.into(), value)));
    }
    known
}

/// A process that was attached late is known from the opening of its window on.
fn start_at(process: &mut Process, time: u64) {
    let delay_ns = time.saturating_sub(process.start);
    process.wall_start = process
        .wall_start
        .map(|start| start.saturating_add(delay_ns));
    process.start = time;
    process.end = process.end.max(time);
}

impl Reader {
    pub fn define(&mut self, raw: RawRecord) {
        if let Some(definition) = SiteDefinition::decode(raw) {
            return self.sites.define(definition);
        }
        let Some(definition) = Definition::decode(raw) else {
            return;
        };
        let Self {
            catalogue,
            lookups,
            texts,
            modules,
            ..
        } = self;
        let process = &mut catalogue.process;
        match definition {
            Definition::Text(piece) => {
                let text = texts.0.entry(piece.id).or_default();
                text.extend(raw.tail::<record::Text>(piece.length));
            }
            Definition::Process(process) => self.process(process),
            Definition::Exit(exit) => {
                process.end = exit.time;
                process.complete = true;
            }
            Definition::ThreadName(thread) => {
                _ = catalogue.threads.insert(thread.tid, texts.get(thread.name))
            }
            Definition::Note(note) => catalogue.note(texts.get(note.text)),
            Definition::Settings(settings) => self.settings(settings),
            Definition::Runtime(runtime) => {
                _ = process.setup.runtimes.insert(texts.get(runtime.name))
            }
            Definition::Fault(fault) => {
                process.ending.fault.get_or_insert(Fault {
                    address: fault.address,
                    node: fault.node,
                    reasons: fault.reasons,
                });
            }
            Definition::Fact(fact) => self.fact(fact),
            Definition::Partial(_) => process.setup.is_partial = true,
            Definition::OpenMpDevices(devices) => {
                let least = process.setup.openmp_devices.get_or_insert(devices.count);
                *least = devices.count.min(*least);
            }
            Definition::Module(module) => {
                _ = modules.insert(module.id, Module::open(&module, texts))
            }
            Definition::Agent(agent) => self.agent(agent),
            Definition::Queue(queue) => {
                if let Some(agent) = lookups.agents.get(&queue.node) {
                    lookups.queues.insert(queue.id, *agent);
                }
            }
            Definition::CodeObject(code) => {
                catalogue.add_code_object(CodeObject {
                    agent: lookups.agents.get(&code.node).copied(),
                    uri: texts.get(code.uri),
                    load_base: code.load_base,
                    load_size: code.load_size,
                    load_delta: code.load_delta,
                });
            }
            Definition::Kernel(kernel) => self.kernel(kernel),
            Definition::Clock(pair) => lookups.clocks.entry(pair.node).or_default().add(pair),
            Definition::Window(edge) if process.setup.is_attached_late => {
                if edge.is_open != 0 {
                    start_at(process, edge.time);
                }
            }
            Definition::Window(edge) => self.pauses.windows.turn(edge.time, edge.is_open == 0),
            Definition::Pause(edge) => self.pauses.program.turn(edge.time, edge.is_paused != 0),
            Definition::Period(period) => self.pauses.periods.push(period),
        }
    }

    fn process(&mut self, process: record::Process) {
        let text = |id| self.texts.get(id);
        let program = os::until_nul(self.texts.bytes(process.command));
        self.catalogue.process = Process {
            program: Some(OsStr::from_bytes(program).into()),
            pid: process.pid,
            parent_pid: process.parent_pid,
            rank: Some(process.rank).filter(|&rank| rank != UNKNOWN),
            host: text(process.host),
            machine_id: text(process.machine_id),
            os_release: text(process.release),
            os_version: text(process.version),
            command: text(process.command)
                .trim_end_matches('\0')
                .replace('\0', " "),
            start: process.time,
            end: process.time,
            wall_start: Some(process.wall_time),
            complete: false,
            lost: 0,
            gaps: Gaps::default(),
            setup: Setup {
                arguments: text(process.command)
                    .split_terminator('\0')
                    .map(String::from)
                    .collect(),
                ..Setup::default()
            },
            ending: Ending::default(),
        };
    }

    fn settings(&mut self, settings: record::Settings) {
        let layers = Layers::from_bits_retain(settings.layers);
        let switches = Switches::from_bits_retain(settings.switches);
        if switches.contains(Switches::AWAITS_ATTACH) {
            self.pauses.windows.turn(self.catalogue.process.start, true);
        }
        let listed = self.texts.get(settings.environment);
        let variables = listed
            .split('\0')
            .filter_map(|variable| variable.split_once('='));
        self.catalogue.process.setup = Setup {
            environment: variables
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            arguments: std::mem::take(&mut self.catalogue.process.setup.arguments),
            ..Setup::of_plan(layers, switches)
        };
    }

    fn fact(&mut self, fact: record::Fact) {
        let text = self.texts.get(fact.text);
        let setup = &mut self.catalogue.process.setup;
        match fact.kind {
            fact::JOB_SIZE => setup.job_size = text.parse().ok(),
            fact::CORES => setup.cores = Some(text),
            fact::NEAR_CORES => setup.near_cores = text.lines().map(String::from).collect(),
            fact::USABLE_GPUS => setup.usable_gpus = text.parse().ok(),
            fact::DEVICES => setup.devices = Some(text),
            fact::RECORDED_RANGE => setup.recorded_range = Some(text),
            fact::OTHER_RANGE => setup.other_ranges.add(&text),
            fact::STEP_RANGE => setup.step_range = Some(text),
            fact::MEMORY_MODE => setup.memory_mode = MemoryMode::from_name(&text),
            fact::SAMPLING_NS => setup.samples_cpu = true,
            fact::UNTRACED_TASKS if setup.traces_regions => {
                setup.traces_barriers = false;
                self.catalogue.note(
                    "Waits at barriers are not told from work, since tasks were not traced. --thread-trace has both.",
                );
            }
            fact::UNSEEN_PACKETS => setup.has_unseen_packets = true,
            fact::UNKNOWN_HSA_FUNCTIONS => setup.unknown_hsa_functions = text.parse().unwrap_or(0),
            fact::UNKNOWN_HSA_LAYOUT => setup.has_unknown_hsa_layout = true,
            fact::OWN_NS => setup.own_ns = text.parse().ok(),
            fact::COUNTING => match serde_json::from_str(&text) {
                Ok(counting) => {
                    self.lookups.counting =
                        Some(CountingPlan::define(counting, &mut self.catalogue))
                }
                Err(error) => self.catalogue.note(format!(
                    "The counters are left out, since their plan cannot be read: {error}."
                )),
            },
            fact::XNACK => setup.has_xnack = Some(text == "on"),
            fact::HUGE_PAGES => setup.huge_pages = Some(text),
            _ => {}
        }
    }

    /// A program that starts HSA again defines its agents again.
    fn agent(&mut self, agent: record::Agent) {
        if self.lookups.agents.contains_key(&agent.node) {
            return;
        }
        let is_gpu = agent.is_gpu != 0;
        let known = &self.catalogue.agents;
        let count =
            |is_gpu: bool| known.iter().filter(|other| other.is_gpu == is_gpu).count() as u32;
        let bus = agent.pci_location >> 8 & 0xff;
        let device = agent.pci_location >> 3 & 0x1f;
        let function = agent.pci_location & 7;
        let properties = properties(&agent, &self.texts.get(agent.properties));
        let described = Agent {
            is_gpu,
            node: properties
                .get("node_id")
                .map_or(agent.node, |node| *node as u32),
            logical_index: agent.node,
            // The driver numbers the CPUs first, and the runtime hides none of them.
            type_index: agent
                .node
                .checked_sub(if is_gpu { count(false) } else { 0 }),
            visible_index: is_gpu.then(|| count(true)),
            name: self.texts.get(agent.name),
            product: self.texts.get(agent.product).trim().into(),
            vendor: self.texts.get(agent.vendor),
            uuid: is_gpu.then(|| self.texts.get(agent.uuid)),
            pci_address: is_gpu
                .then(|| format!("{:04x}:{bus:02x}:{device:02x}.{function}", agent.pci_domain)),
            properties,
        };
        self.lookups
            .agents
            .insert(agent.node, self.catalogue.add_agent(described));
    }

    fn kernel(&mut self, kernel: record::Kernel) {
        let catalogue = &mut self.catalogue;
        let holds = |code: &CodeObject| kernel.object.wrapping_sub(code.load_base) < code.load_size;
        let code_object = catalogue
            .code_objects
            .iter()
            .rposition(holds)
            .map(CodeObjectId);
        let gpu = code_object
            .and_then(|code| catalogue[code].agent)
            .filter(|_| kernel.has_descriptor != 0);
        let id = catalogue.add_kernel(Kernel {
            symbol: self.texts.get(kernel.name),
            code_object,
            object: kernel.object,
            kernarg_bytes: kernel.kernarg_bytes,
            kernarg_alignment: kernel.kernarg_alignment,
            lds_bytes: kernel.lds_bytes,
            scratch_bytes: kernel.scratch_bytes,
            registers: gpu
                .map(|gpu| descriptor::registers(&kernel.descriptor, &catalogue[gpu].name)),
            ..Kernel::default()
        });
        self.lookups
            .kernels
            .insert((kernel.object, kernel.time), id);
    }
}
