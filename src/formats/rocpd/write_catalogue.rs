//! The rows of a process's catalogue. Each process's ids follow those of the processes before it.

use super::{output::Output, signed};
use crate::{
    formats::agent_properties,
    model::{
        Agent, AgentId, Catalogue, CodeObject, CodeObjectId, Counter, CounterId, Kernel, KernelId,
        Named, Naming, Process, Site, SiteId, VariableId,
    },
    symbols::kernel_name,
};
use rusqlite::{Result, params};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;
use std::collections::BTreeSet;
use twox_hash::XxHash3_64;

/// The first free id of each table.
#[derive(Default)]
struct Bases {
    agent: i64,
    code_object: i64,
    kernel: i64,
    queue: i64,
    stream: i64,
    site: i64,
    variable: i64,
    stack: i64,
}

#[derive(Default)]
pub struct Rows {
    bases: Bases,
    nodes: FxHashSet<i64>,
    processes: FxHashSet<i64>,
    threads: FxHashSet<i64>,
    current: Current,
}

#[derive(Clone, Copy, Default)]
struct ProcessRows {
    /// The row id of the process's node.
    nid: i64,
    /// The row id of the process.
    pid: i64,
    first_event: i64,
}

/// The row ids of an event's node, process and thread, under the names of their columns.
pub struct ThreadRows {
    pub nid: i64,
    pub pid: i64,
    pub tid: i64,
}

#[derive(Default)]
struct Current {
    process: Option<ProcessRows>,
    threads: FxHashMap<u32, i64>,
    tracks: FxHashMap<(i64, i64), i64>,
    counters: FxHashMap<(AgentId, CounterId), i64>,
    queues: BTreeSet<u64>,
    streams: BTreeSet<u64>,
    last_stack_id: i64,
}

/// A process's or a thread's row has its own number, as in rocprofv3's files, unless another has had that.
fn claim(taken: &mut FxHashSet<i64>, number: u32) -> i64 {
    (0..)
        .map(|round| (round << 32) + i64::from(number))
        .find(|id| taken.insert(*id))
        .expect("the range is endless")
}

impl Rows {
    pub fn agent(&self, id: AgentId) -> i64 {
        self.bases.agent + id.0 as i64
    }

    pub fn kernel(&self, id: KernelId) -> i64 {
        self.bases.kernel + id.0 as i64 + 1
    }

    pub fn site(&self, id: SiteId) -> i64 {
        self.bases.site + id.0 as i64 + 1
    }

    pub fn variable(&self, id: VariableId) -> i64 {
        self.bases.variable + id.0 as i64 + 1
    }

    /// The rows of a queue and a stream. Number 0 stands for none.
    pub fn lanes(&mut self, queue: u64, stream: u64) -> (i64, i64) {
        self.current.queues.insert(queue);
        self.current.streams.insert(stream);
        (
            self.bases.queue.wrapping_add_unsigned(queue),
            self.bases.stream.wrapping_add_unsigned(stream),
        )
    }

    pub fn stack_id(&mut self, id: u64) -> i64 {
        let id = self.bases.stack.wrapping_add_unsigned(id);
        self.current.last_stack_id = self.current.last_stack_id.max(id);
        id
    }

    fn process(
        &mut self,
        output: &Output,
        process: &Process,
        first_event: i64,
    ) -> Result<ProcessRows> {
        if let Some(known) = self.current.process {
            return Ok(known);
        }
        let hash =
            XxHash3_64::oneshot(format!("{} {}", process.machine_id, process.host).as_bytes());
        let nid = signed(hash >> 33);
        if self.nodes.insert(nid) {
            let Process {
                machine_id,
                host,
                os_release,
                os_version,
                ..
            } = process;
            let columns =
                "id, hash, machine_id, system_name, hostname, release, version, hardware_name";
            let values = params![
                nid,
                signed(hash >> 1),
                machine_id,
                "Linux",
                host,
                os_release,
                os_version,
                "x86_64"
            ];
            output.insert("rocpd_info_node$", columns, values)?;
        }
        let pid = claim(&mut self.processes, process.pid);
        Ok(*self.current.process.insert(ProcessRows {
            nid,
            pid,
            first_event,
        }))
    }

    pub fn place(
        &mut self,
        output: &Output,
        catalogue: &Catalogue,
        tid: u32,
        event: i64,
    ) -> Result<ThreadRows> {
        let ProcessRows { nid, pid, .. } = self.process(output, &catalogue.process, event)?;
        let thread = self.current.threads.entry(tid);
        let tid = *thread.or_insert_with(|| claim(&mut self.threads, tid));
        Ok(ThreadRows { nid, pid, tid })
    }

    /// The track of a thread's instants that have this name.
    pub fn track(&mut self, output: &Output, thread: i64, name: i64) -> Result<i64> {
        if let Some(track) = self.current.tracks.get(&(thread, name)) {
            return Ok(*track);
        }
        let ProcessRows { nid, pid, .. } = self.current.process.unwrap_or_default();
        let track = output.insert(
            "rocpd_track$",
            "nid, pid, tid, name_id",
            [nid, pid, thread, name],
        )?;
        self.current.tracks.insert((thread, name), track);
        Ok(track)
    }

    /// The row of a counter on one GPU.
    pub fn counter(
        &mut self,
        output: &Output,
        catalogue: &Catalogue,
        gpu: AgentId,
        counter: CounterId,
    ) -> Result<i64> {
        if let Some(row) = self.current.counters.get(&(gpu, counter)) {
            return Ok(*row);
        }
        let ProcessRows { nid, pid, .. } = self.current.process.unwrap_or_default();
        let Counter {
            name,
            description,
            block,
            expression,
        } = &catalogue[counter];
        let is_derived = block
            .as_ref()
            .or(expression.as_ref())
            .map(|_| expression.is_some());
        #[rustfmt::skip]
        let row = output.insert(
            "rocpd_info_pmc$",
            "nid, pid, agent_id, target_arch, name, symbol, description, component, value_type, block, expression, \
             is_constant, is_derived",
            params![nid, pid, self.agent(gpu), "GPU", name, name, description, "rocm", "ABS", block, expression, false, is_derived],
        )?;
        self.current.counters.insert((gpu, counter), row);
        Ok(row)
    }

    pub fn finish(
        &mut self,
        output: &Output,
        catalogue: &Catalogue,
        last_event: i64,
        naming: Naming,
    ) -> Result<()> {
        let process = &catalogue.process;
        let ProcessRows {
            nid,
            pid,
            first_event,
        } = self.process(output, process, last_event + 1)?;
        let start = signed(process.start);
        let end = signed(process.end);
        let notes = json!(catalogue.notes).to_string();
        output.insert(
            "rocpd_info_process$",
            "id, nid, ppid, pid, init, fini, start, \"end\", command",
            params![
                pid,
                nid,
                process.parent_pid,
                process.pid,
                start,
                end,
                start,
                end,
                process.command
            ],
        )?;
        output.insert(
            "hsaprof_process",
            "id, rank, wall_start, complete, lost, first_event, last_event, notes, setup, ending, source_facts, gaps",
            params![
                pid,
                process.rank,
                process.wall_start.map(signed),
                process.complete,
                signed(process.lost),
                first_event,
                last_event,
                notes,
                json!(process.setup).to_string(),
                json!(process.ending).to_string(),
                json!(catalogue.source).to_string(),
 json!(process.gaps).to_string()
            ],
        )?;
        for (tid, id) in &self.current.threads {
            let values = params![
                id,
                nid,
                process.parent_pid,
                pid,
                tid,
                catalogue.threads.get(tid)
            ];
            output.insert(
                "rocpd_info_thread$",
                "id, nid, ppid, pid, tid, name",
                values,
            )?;
        }
        let current = &self.current;
        let bases = &mut self.bases;
        for (table, word, numbers, base) in [
            (
                "rocpd_info_queue$",
                "Queue",
                &current.queues,
                &mut bases.queue,
            ),
            (
                "rocpd_info_stream$",
                "Stream",
                &current.streams,
                &mut bases.stream,
            ),
        ] {
            for &number in numbers {
                let name = if number == 0 {
                    format!("Default {word}")
                } else {
                    format!("{word} {number}")
                };
                output.insert(
                    table,
                    "id, nid, pid, name",
                    params![base.wrapping_add_unsigned(number), nid, pid, name],
                )?;
            }
            *base =
                base.wrapping_add_unsigned(numbers.last().map_or(0, |last| last.wrapping_add(1)));
        }
        self.write_agents(output, catalogue, nid, pid)?;
        self.write_kernels(output, catalogue, nid, pid, naming)?;
        self.write_sites(output, catalogue, pid)?;

        let done = std::mem::take(&mut self.current);
        let bases = &mut self.bases;
        bases.agent += catalogue.agents.len() as i64;
        bases.code_object += catalogue.code_objects.len() as i64 + 1;
        bases.kernel += catalogue.kernels.len() as i64;
        bases.site += catalogue.sites.len() as i64;
        bases.variable += catalogue.variables.len() as i64;
        bases.stack = bases.stack.max(done.last_stack_id);
        Ok(())
    }

    fn write_agents(
        &self,
        output: &Output,
        catalogue: &Catalogue,
        nid: i64,
        pid: i64,
    ) -> Result<()> {
        for (index, agent) in catalogue.agents.iter().enumerate() {
            let Agent {
                node,
                logical_index,
                type_index,
                name,
                vendor,
                product,
                ..
            } = agent;
            let id = self.agent(AgentId(index));
            let kind = agent.kind();
            let pci_device = agent.properties.get("device_id").copied().map(signed);
            let more = json!(agent_properties::to_json(agent, id as u64));
            output.insert(
                "rocpd_info_agent$",
                "id, nid, pid, type, absolute_index, logical_index, type_index, uuid, name, model_name, vendor_name, \
                 product_name, user_name, extdata",
                params![
                    id,
                    nid,
                    pid,
                    kind,
                    node,
                    logical_index,
                    type_index,
                    pci_device,
                    name,
                    name,
                    vendor,
                    product,
                    product,
                    more.to_string()
                ],
            )?;
            let values = params![id, agent.uuid, agent.pci_address, agent.visible_index];
            output.insert(
                "hsaprof_agent",
                "id, uuid, pci_address, visible_index",
                values,
            )?;
        }
        Ok(())
    }

    /// A kernel's row must name a code object, so those that have none share an empty one.
    fn write_kernels(
        &self,
        output: &Output,
        catalogue: &Catalogue,
        nid: i64,
        pid: i64,
        mut naming: Naming,
    ) -> Result<()> {
        let code_object =
            |id: Option<CodeObjectId>| self.bases.code_object + id.map_or(0, |id| id.0 as i64 + 1);
        let empty = CodeObject::default();
        let unknown = catalogue
            .kernels
            .iter()
            .any(|kernel| kernel.code_object.is_none())
            .then_some((None, &empty));
        for (id, code) in catalogue
            .code_objects
            .iter()
            .enumerate()
            .map(|(id, code)| (Some(CodeObjectId(id)), code))
            .chain(unknown)
        {
            let storage = code
                .uri
                .split_once("://")
                .map(|(scheme, _)| scheme.to_uppercase());
            let agent = code.agent.map(|agent| self.agent(agent));
            let base = signed(code.load_base);
            let size = signed(code.load_size);
            output.insert(
                "rocpd_info_code_object$",
                "id, nid, pid, agent_id, uri, load_base, load_size, load_delta, storage_type",
                params![
                    code_object(id),
                    nid,
                    pid,
                    agent,
                    code.uri,
                    base,
                    size,
                    code.load_delta,
                    storage
                ],
            )?;
        }
        for (index, kernel) in catalogue.kernels.iter().enumerate() {
            let id = self.kernel(KernelId(index));
            let code = code_object(kernel.code_object);
            let name = naming.kernel(catalogue, KernelId(index));
            let demangled = kernel_name::display_name(&kernel.symbol);
            let truncated = kernel_name::truncated(&kernel.symbol);
            let more = json!({ "kernel_id": id, "formatted_kernel_name": name, "demangled_kernel_name": demangled, "truncated_kernel_name": truncated });
            let Kernel {
                symbol,
                kernarg_bytes,
                kernarg_alignment,
                lds_bytes,
                scratch_bytes,
                registers,
                ..
            } = kernel;
            let sgpr = registers.map(|r| r.sgpr);
            let vgpr = registers.map(|r| r.vgpr);
            let accum = registers.map(|r| r.accum_vgpr);
            #[rustfmt::skip]
            output.insert(
                "rocpd_info_kernel_symbol$",
                "id, nid, pid, code_object_id, kernel_name, display_name, kernel_object, kernarg_segment_size, \
                 kernarg_segment_alignment, group_segment_size, private_segment_size, sgpr_count, arch_vgpr_count, \
                 accum_vgpr_count, extdata",
                params![
                    id, nid, pid, code, symbol, name, signed(kernel.object), kernarg_bytes, kernarg_alignment,
                    lds_bytes, scratch_bytes, sgpr, vgpr, accum, more.to_string(),
                ],
            )?;
            if let Some(compiled) = kernel.compiled {
                output.insert(
                    "hsaprof_kernel",
                    "id, compiled, flaws",
                    params![
                        id,
                        json!(compiled).to_string(),
                        json!(kernel.flaws).to_string()
                    ],
                )?;
            }
        }
        Ok(())
    }

    fn write_sites(&self, output: &Output, catalogue: &Catalogue, pid: i64) -> Result<()> {
        for (index, site) in catalogue.sites.iter().enumerate() {
            let Site {
                file,
                line,
                column,
                function,
                address,
                construct,
                teams,
                nowait,
                kernel_symbol,
                ..
            } = site;
            let id = self.site(SiteId(index));
            let variables = json!(site.variables).to_string();
            let hash = site.directive_hash.map(signed);
            let host_loop = site
                .host_loop
                .as_ref()
                .map(|found| json!(found).to_string());
            output.insert(
                "hsaprof_site",
                "id, pid, file, line, \"column\", function, address, construct, teams, nowait, kernel_symbol, variables, \
                 directive_hash, body_hash, host_only, callers, library, callee, name, host_loop",
                params![
                    id, pid, file, line, column, function, address, construct.name(), teams, nowait, kernel_symbol,
                    variables, hash, site.body_hash.map(signed), site.is_host_only, json!(site.callers).to_string(),
                    site.library, site.callee, site.name, host_loop
                ],
            )?;
        }
        for (index, name) in catalogue.variables.iter().enumerate() {
            output.insert(
                "hsaprof_variable",
                "id, pid, name",
                params![self.variable(VariableId(index)), pid, name],
            )?;
        }
        Ok(())
    }
}
