//! Makes one trace of the CSV files of one run. A file's kind is told by its columns.

use super::{
    columns::{
        AGENT, COPY_SIZE, COUNTER_NAME, DISPATCH, END, GRID, KERNEL, LDS, PROCESS, SCRATCH, START,
        THREAD, VGPR, WORKGROUP,
    },
    counters::{self, CounterColumns},
    table::{CsvTable, key},
    workload::{self, Workload},
};
use crate::{
    formats::{
        agent_properties,
        import::{self, CountedLaunch, Imported, Importer},
        numbers,
        run_name::{with_ending, without_ending},
    },
    model::{
        Agent, AgentId, Argument, Buffer, Detail, Direction, Domain, Event, Kernel, KernelId,
        Launch, Memory, MemoryLevel, Named, Purpose, Timing, Transfer, VariableId,
    },
    symbols::descriptor::Registers,
};
use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};

pub const AGENTS_ENDING: &str = "_agent_info.csv";
pub const COUNTERS_ENDING: &str = "_counter_collection.csv";

/// The `DIR/NAME` of the run that a file belongs to, if the file is named as rocprofv3 names its own.
pub fn run_of(path: &Path) -> Option<&Path> {
    let endings = Domain::ALL
        .iter()
        .map(|domain| format!("_{}_trace.csv", domain.file_stem()));
    endings
        .chain([AGENTS_ENDING.into(), COUNTERS_ENDING.into()])
        .find_map(|ending| without_ending(path, &ending))
}

pub fn is_trace(path: &Path) -> bool {
    [CsvTable::open(path, START), counters::open(path)]
        .iter()
        .any(|table| matches!(table, Ok(Some(_))))
}

/// `files` are of one run. Its file of agents is read too, if that is beside them.
pub fn read(files: &[PathBuf]) -> Result<Imported> {
    let mut reader = Reader {
        importer: Importer::new()?,
        agents: FxHashMap::default(),
        kernels: FxHashMap::default(),
        gpu_of_workload: None,
    };
    let is_agents = |path: &&PathBuf| path.to_string_lossy().ends_with(AGENTS_ENDING);
    let mut traces: Vec<_> = files
        .iter()
        .filter(|path| !is_agents(path) || files.len() == 1)
        .collect();
    // Kernels and copies tell which agents are GPUs, and allocations do not.
    traces.sort_by_key(|path| path.to_string_lossy().ends_with("allocation_trace.csv"));
    let agents = run_of(&files[0])
        .map(|run| with_ending(run, AGENTS_ENDING))
        .filter(|path| path.exists());
    if let Some(path) = agents {
        reader
            .read_agents(&path)
            .with_context(|| format!("cannot read {}", path.display()))?;
    }
    if let Some(folder) = workload::workload_of(&files[0]) {
        let Workload { gpu, host, command } = Workload::read(folder)?;
        reader.gpu_of_workload = Some(gpu);
        reader.importer.catalogue.process.host = host;
        reader.importer.catalogue.process.command = command;
        // The file that joins the passes has the times.
        traces.sort_by_key(|path| !path.ends_with(workload::JOINED_FILE));
    }
    let unreadable = |path: &Path| format!("cannot read {}", path.display());
    let mut others = Vec::new();
    for (pass, path) in traces.into_iter().enumerate() {
        match counters::open(path).with_context(|| unreadable(path))? {
            Some(table) => reader
                .read_counters(table, pass)
                .with_context(|| unreadable(path))?,
            None => others.push(path),
        }
    }
    // A workload's other files list the same dispatches again.
    if reader.gpu_of_workload.is_none() || reader.importer.counted.is_empty() {
        for path in others {
            reader.read_trace(path).with_context(|| unreadable(path))?;
        }
    }
    reader.importer.end_process()?;
    reader.importer.finish()
}

struct Reader {
    importer: Importer,
    /// The agents seen so far, by the cell's text and by whether the row needs a GPU, a CPU or either.
    agents: FxHashMap<(String, Option<bool>), AgentId>,
    kernels: FxHashMap<(String, Option<Registers>), KernelId>,
    /// What a workload says of its GPUs, which are all alike.
    gpu_of_workload: Option<Agent>,
}

type RowReader = fn(&mut Reader, &CsvTable, (u64, u64)) -> Result<Detail>;

fn open_trace(path: &Path) -> Result<(CsvTable, RowReader)> {
    let Some(table) = CsvTable::open(path, START)? else {
        ensure!(
            CsvTable::open(path, &["totaldurationns"])?.is_none(),
            "it has statistics, not events. Give the run's *_trace.csv files"
        );
        bail!(
            "it is not a database, a journal, rocprofv3's JSON or a CSV trace: no line near its start has a column Start_Timestamp or BeginNs"
        );
    };
    let kinds: [(&[&str], RowReader); 4] = [
        (KERNEL, Reader::launch),
        (&["direction"], Reader::transfer),
        (&["function"], Reader::call),
        (&["operation"], Reader::memory),
    ];
    let (_, reader) = kinds
        .into_iter()
        .find(|(mark, _)| table.has(mark))
        .context("its heading has no column Kernel_Name, Direction, Function or Operation")?;
    Ok((table, reader))
}

impl Reader {
    fn read_agents(&mut self, path: &Path) -> Result<()> {
        let mut table = CsvTable::open(path, &["agenttype"])?
            .context("no line near its start has a column Agent_Type")?;
        while table.advance()? {
            let cell = |column: &str| {
                let value = table
                    .number(&[column])
                    .ok()
                    .flatten()
                    .map_or_else(|| table.text(&[column]).map(str::trim).into(), Into::into);
                let name = table
                    .heading(column)
                    .to_lowercase()
                    .replace([' ', '-'], "_");
                (
                    if column == "agenttype" {
                        "type".into()
                    } else {
                        name
                    },
                    value,
                )
            };
            let described: serde_json::Value = table
                .keys()
                .map(cell)
                .collect::<serde_json::Map<_, _>>()
                .into();
            let mut agent = agent_properties::from_json(&described);
            let catalogue = &mut self.importer.catalogue;
            agent.type_index = Some(
                catalogue
                    .agents
                    .iter()
                    .filter(|other| other.is_gpu == agent.is_gpu)
                    .count() as u32,
            );
            catalogue.add_agent(agent);
        }
        Ok(())
    }

    /// `file` tells the file apart from the others of its run.
    fn read_counters(&mut self, mut table: CsvTable, file: usize) -> Result<()> {
        let mut columns = CounterColumns::of(&table, file, &mut self.importer.catalogue);
        let mut rows = 0;
        let mut has_spoiled_times = false;
        while table.advance()? {
            let interval =
                counters::interval(&table).with_context(|| format!("line {}", table.line()))?;
            has_spoiled_times |= interval.is_none();
            self.counter_row(&table, &mut columns, interval.unwrap_or_default(), rows)
                .with_context(|| format!("line {}", table.line()))?;
            rows += 1;
        }
        // A workload has its times from its first file.
        if has_spoiled_times && (file == 0 || self.gpu_of_workload.is_none()) {
            let fate = if table.has(START) {
                "have been rounded, as by a spreadsheet, or are empty"
            } else {
                "are missing"
            };
            let name = table.file_name();
            self.importer.catalogue.note(format!(
                "Times in {name} {fate}. Those launches have their counters, and no rates."
            ));
        }
        Ok(())
    }

    fn counter_row(
        &mut self,
        table: &CsvTable,
        columns: &mut CounterColumns,
        interval: (u64, u64),
        row: u64,
    ) -> Result<()> {
        // Each pass of a workload is a process of its own.
        let pid = if self.gpu_of_workload.is_some() {
            0
        } else {
            table.small(PROCESS)?
        };
        let number = table
            .number(DISPATCH)?
            .or(table.number(&["correlationid"])?);
        ensure!(
            number.is_some() || !table.has(COUNTER_NAME),
            "it has no Dispatch_Id, by which a launch's counters are joined"
        );
        let key = (number.unwrap_or(row), pid);
        let event = self.event(table, Self::launch, interval, pid)?;
        let catalogue = &mut self.importer.catalogue;
        let kernel = event.launch().map(|launch| launch.kernel);
        let counted = self
            .importer
            .counted
            .entry(key)
            .or_insert_with(|| CountedLaunch::new(event));
        let [known, own] = [counted.kernel(), kernel]
            .map(|kernel| kernel.map_or("", |kernel| &catalogue[kernel].symbol));
        ensure!(
            known == own,
            "dispatch {} is of {own} here, and of {known} before. The rows are not of one run",
            key.0
        );
        columns.read(table, interval.0, catalogue, counted)
    }

    fn read_trace(&mut self, path: &Path) -> Result<()> {
        let (mut table, detail) = open_trace(path)?;
        let mut long_times = 0;
        let mut round_times = 0;
        while table.advance()? {
            let (start, end) = self
                .row(&table, detail)
                .with_context(|| format!("line {}", table.line()))?;
            for time in [start, end]
                .into_iter()
                .filter(|time| *time >= 1_000_000_000_000_000)
            {
                long_times += 1;
                round_times += u64::from(time % 10 == 0);
            }
        }
        let name = table.file_name();
        let catalogue = &mut self.importer.catalogue;
        if long_times >= 6 && round_times == long_times {
            catalogue.note(format!(
                "Every time in {name} ends in 0: they have been rounded, as by a spreadsheet, which keeps 15 digits."
            ));
        }
        if table.has(&["direction"]) && !table.has(COPY_SIZE) {
            catalogue.note("rocprofv3's CSV has no sizes of copies, so their bytes are missing.");
        }
        Ok(())
    }

    fn row(&mut self, table: &CsvTable, detail: RowReader) -> Result<(u64, u64)> {
        let start = table.required_time(START)?;
        let end = table.required_time(END)?;
        ensure!(
            end == 0 || end >= start / 5,
            "the end {end} has fewer digits than the start. If the file was cut off there, remove that line"
        );
        let event = self.event(table, detail, (start, end), table.small(PROCESS)?)?;
        self.importer.add(event).map(|()| (start, end))
    }

    fn event(
        &mut self,
        table: &CsvTable,
        detail: RowReader,
        (start, end): (u64, u64),
        pid: u32,
    ) -> Result<Event> {
        let catalogue = &mut self.importer.catalogue;
        if catalogue.process.pid == 0 {
            catalogue.process.pid = pid;
        } else if pid != 0 && pid != catalogue.process.pid {
            catalogue.note("The CSV files have rows of several processes, which are shown as one.");
        }
        // A workload's times of submission are those of each pass, and its times on the GPU those of the last.
        let has_submission = start > 0 && self.gpu_of_workload.is_none();
        let submitted = if has_submission {
            table.time(&["dispatchns"])?
        } else {
            None
        };
        let time = submitted
            .filter(|submitted| (1..start).contains(submitted))
            .unwrap_or(start);
        let thread = table.small(THREAD)?;
        let id = table.number(&["correlationid"])?.unwrap_or(0);
        Ok(import::event(
            time,
            thread,
            id,
            detail(self, table, (start, end))?,
        ))
    }

    /// An agent is written as `4`, `Agent 4` or `GPU 0`.
    fn agent(&mut self, text: &str, is_gpu: Option<bool>) -> Result<AgentId> {
        let cell = (text.to_owned(), is_gpu);
        let catalogue = &mut self.importer.catalogue;
        if let Some(known) = self.agents.get(&cell) {
            return Ok(*known);
        }
        let digits = text.trim_start_matches(|letter: char| {
            letter.is_alphabetic() || letter.is_whitespace() || letter == '_'
        });
        let word = &*key(&text[..text.len() - digits.len()]);
        let number = numbers::whole_number(digits)
            .ok()
            .and_then(|number| u32::try_from(number).ok())
            .filter(|_| ["", "agent", "gpu", "cpu"].contains(&word))
            .with_context(|| format!("{text:?} is not an agent"))?;
        let by_type = ["gpu", "cpu"].contains(&word).then_some(number);
        let is_gpu = if by_type.is_some() {
            Some(word == "gpu")
        } else {
            is_gpu
        };
        let is_it = |agent: &Agent| {
            is_gpu.is_none_or(|is_gpu| agent.is_gpu == is_gpu)
                && if by_type.is_some() {
                    agent.type_index == by_type
                } else {
                    agent.logical_index == number
                }
        };
        let new = Agent {
            is_gpu: is_gpu == Some(true),
            node: number,
            logical_index: number,
            type_index: by_type,
            ..self.gpu_of_workload.clone().unwrap_or_default()
        };
        let id = catalogue
            .agents
            .iter()
            .position(is_it)
            .map_or_else(|| catalogue.add_agent(new), AgentId);
        self.agents.insert(cell, id);
        Ok(id)
    }

    fn launch(&mut self, table: &CsvTable, (start, end): (u64, u64)) -> Result<Detail> {
        let name = &table.required_text(KERNEL)?.replace('\u{a0}', " ");
        let symbol = [" [clone .kd]", " (.kd)"]
            .iter()
            .find_map(|ending| name.strip_suffix(ending))
            .unwrap_or(name);
        let accum_vgpr = table.small(&["accumvgprcount", "accumvgpr"])?;
        let sgpr = table.small(&["sgprcount", "sgpr"])?;
        let registers = table.text(VGPR).is_some().then_some(Registers {
            vgpr: table.small(VGPR)?,
            accum_vgpr,
            sgpr,
        });
        let add = || {
            self.importer.catalogue.add_kernel(Kernel {
                symbol: symbol.into(),
                registers,
                ..Kernel::default()
            })
        };
        let kernel = *self
            .kernels
            .entry((symbol.into(), registers))
            .or_insert_with(add);
        let sizes = |columns: [&[&str]; 3]| {
            let [x, y, z] = columns.map(|names| {
                if table.has(names) {
                    table.small(names)
                } else {
                    Ok(1)
                }
            });
            anyhow::Ok([x?, y?, z?])
        };
        Ok(Detail::Launch(Launch {
            kernel,
            agent: self.agent(table.required_text(AGENT)?, Some(true))?,
            queue: table.number(&["queueid"])?.unwrap_or(0),
            stream: table.number(&["streamid"])?.unwrap_or(0),
            dispatch: table.number(DISPATCH)?,
            region: None,
            grid: sizes(GRID)?,
            workgroup: sizes(WORKGROUP)?,
            lds_bytes: table.small(LDS)?,
            scratch_bytes: table.small(SCRATCH)?,
            counted: None,
            timing: Timing::of_imported(start, end),
        }))
    }

    fn transfer(&mut self, table: &CsvTable, (start, end): (u64, u64)) -> Result<Detail> {
        let text = table.required_text(&["direction"])?.to_uppercase();
        let direction =
            Direction::from_name(&text).or(Direction::from_name(&format!("MEMORY_COPY_{text}")));
        let name = direction
            .with_context(|| format!("{text} is not a direction"))?
            .name();
        let mut buffer = |column: &str, is_gpu| {
            anyhow::Ok(Buffer {
                agent: self.agent(table.required_text(&[column])?, is_gpu)?,
                address: 0,
            })
        };
        let is_copy = direction != Some(Direction::Fill);
        let source = is_copy
            .then(|| buffer("sourceagentid", Some(name.contains("DEVICE_TO"))))
            .transpose()?;
        let destination = buffer(
            "destinationagentid",
            is_copy.then_some(name.ends_with("DEVICE")),
        )?;
        let catalogue = &mut self.importer.catalogue;
        let variable = table.text(&["variable"]).map(|name| {
            catalogue
                .variables
                .iter()
                .position(|known| known == name)
                .map_or_else(|| catalogue.add_variable(name.into()), VariableId)
        });
        Ok(Detail::Transfer(Transfer {
            kernel: None,
            source,
            destination,
            bytes: table.number(COPY_SIZE)?.unwrap_or(0),
            stream: table.number(&["streamid"])?.unwrap_or(0),
            purpose: Purpose {
                role: None,
                variable,
            },
            timing: Timing::of_imported(start, end),
        }))
    }

    fn memory(&mut self, table: &CsvTable, (start, end): (u64, u64)) -> Result<Detail> {
        ensure!(start <= end, "it ends before it starts");
        let name = table.required_text(&["operation"])?.to_uppercase();
        let memory = Memory::from_operation_name(&name)
            .with_context(|| format!("{name} is not an operation on memory"))?;
        let is_gpu = (memory.level == MemoryLevel::Scratch).then_some(true);
        Ok(Detail::Memory(Memory {
            end,
            agent: table
                .text(AGENT)
                .map(|agent| self.agent(agent, is_gpu))
                .transpose()?,
            address: table.number(&["address"])?.unwrap_or(0),
            bytes: table.number(&["allocationsize"])?.unwrap_or(0),
            queue: table.number(&["queueid"])?.unwrap_or(0),
            scratch_flags: table.small(&["allocflags"])?,
            ..memory
        }))
    }

    fn call(&mut self, table: &CsvTable, interval: (u64, u64)) -> Result<Detail> {
        let listed = table
            .text(&["arguments"])
            .map(serde_json::from_str::<serde_json::Map<_, _>>)
            .transpose()
            .context("Arguments is not JSON")?;
        let arguments = listed
            .into_iter()
            .flatten()
            .map(|(name, value)| (name.into(), Argument::from_json(&value)))
            .collect();
        let category = table.required_text(&["domain"])?.to_uppercase();
        // Only a marker may have no name.
        let function = table.required_text(&["function"]).or_else(|error| {
            if category.starts_with("MARKER") {
                Ok("")
            } else {
                Err(error)
            }
        })?;
        import::host_detail(&category, function, interval, arguments)
    }
}
