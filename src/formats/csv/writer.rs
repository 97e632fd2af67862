//! A trace file for each domain that has events, and one of the agents. Our own columns come last.

use super::{
    AGENTS_ENDING, counter_writer,
    file::{
        CsvFile, Field,
        Field::{Number, Text},
    },
};
use crate::{
    formats::{Writer, agent_properties, run_name::with_ending},
    model::{
        self, AgentId, Argument, Catalogue, Detail, Domain, Event, MemoryOperation, Named, Naming,
        Sink,
    },
};
use anyhow::Result;
use std::{
    collections::{BTreeMap, btree_map::Entry},
    path::{Path, PathBuf},
};

const AGENT_COLUMNS: &str =
    "Node_Id Logical_Node_Id Agent_Type Cpu_Cores_Count Simd_Count Cpu_Core_Id_Base Simd_Id_Base
    Max_Waves_Per_Simd Lds_Size_In_Kb Gds_Size_In_Kb Num_Gws Wave_Front_Size Num_Xcc Cu_Count Array_Count
    Num_Shader_Banks Simd_Arrays_Per_Engine Cu_Per_Simd_Array Simd_Per_Cu Max_Slots_Scratch_Cu Gfx_Target_Version
    Vendor_Id Device_Id Location_Id Domain Drm_Render_Minor Num_Sdma_Engines Num_Sdma_Xgmi_Engines
    Num_Sdma_Queues_Per_Engine Num_Cp_Queues Max_Engine_Clk_Ccompute Max_Engine_Clk_Fcompute Sdma_Fw_Version Fw_Version
    Capability Cu_Per_Engine Max_Waves_Per_Cu Family_Id Workgroup_Max_Size Grid_Max_Size Local_Mem_Size Hive_Id Gpu_Id
    Workgroup_Max_Dim_X Workgroup_Max_Dim_Y Workgroup_Max_Dim_Z Grid_Max_Dim_X Grid_Max_Dim_Y Grid_Max_Dim_Z Name
    Vendor_Name Product_Name Model_Name";

fn columns(domain: Domain) -> &'static str {
    match domain {
        Domain::Kernel => {
            "Kind Agent_Id Queue_Id Stream_Id Thread_Id Dispatch_Id Kernel_Id Kernel_Name Correlation_Id Start_Timestamp
            End_Timestamp LDS_Block_Size Scratch_Size VGPR_Count Accum_VGPR_Count SGPR_Count Workgroup_Size_X
            Workgroup_Size_Y Workgroup_Size_Z Grid_Size_X Grid_Size_Y Grid_Size_Z"
        }
        Domain::Copy => {
            "Kind Direction Stream_Id Source_Agent_Id Destination_Agent_Id Correlation_Id Start_Timestamp End_Timestamp
            Size Thread_Id Variable"
        }
        Domain::Allocation => {
            "Kind Operation Agent_Id Allocation_Size Address Correlation_Id Start_Timestamp End_Timestamp"
        }
        Domain::Scratch => {
            "Kind Operation Agent_Id Queue_Id Thread_Id Alloc_Flags Start_Timestamp End_Timestamp Allocation_Size"
        }
        Domain::Ompt | Domain::Offload | Domain::Mpi | Domain::Paging | Domain::Sample => {
            "Domain Function Process_Id Thread_Id Correlation_Id Start_Timestamp End_Timestamp Arguments File Line Variable"
        }
        _ => "Domain Function Process_Id Thread_Id Correlation_Id Start_Timestamp End_Timestamp",
    }
}

pub struct CsvWriter {
    name: PathBuf,
    naming: Naming,
    files: BTreeMap<Domain, CsvFile>,
    counters: Option<CsvFile>,
    agents: Vec<serde_json::Value>,
    dispatches: u64,
}

impl CsvWriter {
    pub fn new(name: &Path, naming: Naming) -> Self {
        Self {
            name: name.into(),
            naming,
            files: BTreeMap::new(),
            counters: None,
            agents: Vec::new(),
            dispatches: 0,
        }
    }
}

fn arguments_as_json(event: &Event) -> String {
    let value = |argument| match argument {
        Argument::Number(number) => number.into(),
        Argument::Text(text) => serde_json::Value::from(text),
    };
    event
        .arguments()
        .into_iter()
        .map(|(name, argument): (model::Text, _)| (name, value(argument)))
        .collect::<serde_json::Value>()
        .to_string()
}

impl Sink for CsvWriter {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        // rocprofv3's files have no place for a reading of sensors.
        if event.reading().is_some() {
            return Ok(());
        }
        self.dispatches += u64::from(matches!(event.detail, Detail::Launch(_)));
        if event
            .launch()
            .is_some_and(|launch| launch.counted.is_some())
        {
            let file = match &mut self.counters {
                Some(file) => file,
                none => none.insert(counter_writer::create(&self.name)?),
            };
            counter_writer::write(file, &mut self.naming, catalogue, event, self.dispatches)?;
        }
        let (domain, Some((start, end))) = (event.domain(), event.interval()) else {
            return Ok(());
        };
        let file = match self.files.entry(domain) {
            Entry::Occupied(file) => file.into_mut(),
            Entry::Vacant(place) => place.insert(CsvFile::create(
                &with_ending(&self.name, format!("_{}_trace.csv", domain.file_stem())),
                columns(domain),
            )?),
        };
        let agent = |agent: Option<AgentId>| {
            agent
                .map(|agent| self.naming.agent(&catalogue[agent]))
                .unwrap_or_default()
        };
        let [first_agent, second_agent] = match &event.detail {
            Detail::Launch(launch) => [Some(launch.agent), None],
            Detail::Transfer(copy) => [
                copy.source.map(|source| source.agent),
                Some(copy.destination.agent),
            ],
            Detail::Memory(memory) => [memory.agent, None],
            _ => [None, None],
        }
        .map(agent);
        let kind = Text(domain.name());
        let name = Text(self.naming.event(catalogue, event));
        let small = |number: u32| Number(number.into());
        let thread = small(event.thread);
        let id = Number(event.correlation());
        let start = Number(start);
        let end = Number(end);
        let variable = Text(event.variable(catalogue).unwrap_or_default());
        match &event.detail {
            Detail::Launch(launch) => {
                let dispatch = Number(launch.dispatch.unwrap_or(self.dispatches));
                let kernel = Number(launch.kernel.0 as u64 + 1);
                let head = [
                    kind,
                    Text(&first_agent),
                    Number(launch.queue),
                    Number(launch.stream),
                    thread,
                    dispatch,
                    kernel,
                    name,
                    id,
                    start,
                    end,
                ];
                let registers = catalogue[launch.kernel]
                    .registers
                    .map(|r| [r.vgpr, r.accum_vgpr, r.sgpr]);
                let registers = [0, 1, 2]
                    .map(|index| Field::from(registers.map(|counts| counts[index].into())));
                let sizes = launch.workgroup.into_iter().chain(launch.grid).map(small);
                file.row(
                    head.into_iter()
                        .chain([
                            counter_writer::lds_block_size(launch),
                            small(launch.scratch_bytes),
                        ])
                        .chain(registers)
                        .chain(sizes),
                )
            }
            Detail::Transfer(copy) => file.row([
                kind,
                name,
                Number(copy.stream),
                Text(&first_agent),
                Text(&second_agent),
                id,
                start,
                end,
                Number(copy.bytes),
                thread,
                variable,
            ]),
            Detail::Memory(block) if domain == Domain::Scratch => file.row([
                kind,
                name,
                Text(&first_agent),
                Number(block.queue),
                thread,
                small(block.scratch_flags),
                start,
                end,
                Number(block.bytes),
            ]),
            // rocprofv3 gives a free no size and no agent, and scripts add up the sizes.
            Detail::Memory(block) => {
                let (agent, bytes) = if block.operation == MemoryOperation::Alloc {
                    (first_agent.as_str(), block.bytes)
                } else {
                    ("", 0)
                };
                file.row([
                    kind,
                    name,
                    Text(agent),
                    Number(bytes),
                    Text(&format!("{:#018x}", block.address)),
                    id,
                    start,
                    end,
                ])
            }
            Detail::Range(_) | Detail::Instant(_) => {
                let common = [
                    Text(event.category_and_name().0),
                    name,
                    small(catalogue.process.pid),
                    thread,
                    id,
                    start,
                    end,
                ];
                if !matches!(
                    domain,
                    Domain::Ompt | Domain::Offload | Domain::Mpi | Domain::Paging | Domain::Sample
                ) {
                    return file.row(common);
                }
                let site = event.site(catalogue);
                let arguments = arguments_as_json(event);
                let source = Text(
                    site.and_then(|site| site.file.as_deref())
                        .unwrap_or_default(),
                );
                file.row(common.into_iter().chain([
                    Text(&arguments),
                    source,
                    site.and_then(|site| site.line).map(u64::from).into(),
                    variable,
                ]))
            }
        }
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        self.naming.reset();
        for agent in &catalogue.agents {
            let mut described = agent_properties::to_columns(agent);
            described.insert("agent_type".into(), agent.kind().into());
            if !self
                .agents
                .iter()
                .any(|known| known.as_object() == Some(&described))
            {
                self.agents.push(described.into());
            }
        }
        Ok(())
    }
}

impl Writer for CsvWriter {
    fn finish(self: Box<Self>) -> Result<Vec<PathBuf>> {
        let mut agents = CsvFile::create(&with_ending(&self.name, AGENTS_ENDING), AGENT_COLUMNS)?;
        for agent in &self.agents {
            let values = AGENT_COLUMNS
                .split_whitespace()
                .map(|column| &agent[column.to_lowercase()]);
            agents.row(values.map(|value| value.as_str().map_or(value.as_u64().into(), Text)))?;
        }
        self.files
            .into_values()
            .chain(self.counters)
            .chain([agents])
            .map(CsvFile::finish)
            .collect()
    }
}
