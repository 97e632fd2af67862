//! Two passes: one for all but the records, wherever that stands in the file, and one that streams the records.

use super::ROOT;
use crate::{
    formats::{
        agent_properties,
        import::{self, CountedLaunch, Imported, Importer},
        numbers, text_file,
    },
    model::{
        AgentId, Argument, Buffer, Counter, CounterId, Detail, Direction, Domain, Kernel, KernelId,
        Launch, Memory, Named, Process, Purpose, Timing, Transfer,
    },
    symbols::descriptor::Registers,
};
use anyhow::{Context, Result, anyhow, ensure};
use rustc_hash::FxHashMap;
use serde::{
    Deserialize,
    de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use std::{
    fs::File,
    io::{BufReader, Read},
    path::Path,
};

#[derive(Deserialize)]
struct Heads {
    #[serde(rename = "rocprofiler-sdk-tool")]
    processes: Option<Vec<Head>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Head {
    metadata: Value,
    agents: Vec<Value>,
    kernel_symbols: Vec<Value>,
    strings: Strings,
    counters: Vec<Value>,
    callback_records: CallbackRecords,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CallbackRecords {
    counter_collection: Vec<CountedDispatch>,
}

#[derive(Deserialize)]
struct CountedDispatch {
    dispatch_data: Value,
    #[serde(default)]
    thread_id: u32,
    #[serde(default)]
    stream_id: Value,
    records: Vec<CounterRecord>,
}

#[derive(Deserialize)]
struct CounterRecord {
    counter_id: Handle,
    /// This is null after a division by zero.
    value: Option<f64>,
}

#[derive(Deserialize)]
struct Handle {
    handle: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Strings {
    buffer_records: Vec<Kind>,
    marker_api: Vec<Message>,
}

#[derive(Deserialize)]
struct Kind {
    kind: String,
    operations: Vec<String>,
}

#[derive(Deserialize)]
struct Message {
    key: u64,
    value: String,
}

fn parser(path: &Path) -> Result<serde_json::Deserializer<serde_json::de::IoRead<impl Read>>> {
    let text = text_file::decoded(File::open(path)?);
    Ok(serde_json::Deserializer::from_reader(BufReader::new(text)))
}

pub fn read(path: &Path) -> Result<Imported> {
    let read = || {
        let mut first = parser(path)?;
        let heads = Heads::deserialize(&mut first)
            .and_then(|heads| first.end().map(|()| heads))
            .map_err(|error| {
                anyhow!(
                    "it is {}: {error}",
                    if error.is_eof() {
                        "cut off"
                    } else {
                        "not rocprofv3's JSON"
                    }
                )
            })?;
        let heads = heads.processes.with_context(|| {
            format!("it is JSON, but has no key \"{ROOT}\" as rocprofv3's does")
        })?;
        let mut reader = Reader {
            importer: Importer::new()?,
            heads: heads.into_iter(),
            current: Current::default(),
        };
        Walk {
            reader: &mut reader,
            level: Level::File,
        }
        .deserialize(&mut parser(path)?)?;
        reader.importer.finish()
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

struct Reader {
    importer: Importer,
    heads: std::vec::IntoIter<Head>,
    current: Current,
}

#[derive(Default)]
struct Current {
    kinds: Vec<Kind>,
    messages: FxHashMap<u64, String>,
    agents: FxHashMap<u64, AgentId>,
    kernels: FxHashMap<u64, KernelId>,
}

fn parsed(value: &Value, parse: fn(&str) -> Result<u64, &'static str>) -> Result<u64> {
    if let Some(plain) = value.as_u64() {
        return Ok(plain);
    }
    let text = value
        .as_str()
        .map_or_else(|| value.to_string(), String::from);
    // A float that is this large has lost its last digits as it was parsed.
    let is_exact = value
        .as_f64()
        .is_none_or(|float| float < 2f64.powi(f64::MANTISSA_DIGITS as i32));
    let number = if is_exact {
        parse(&text)
    } else {
        Err(numbers::ROUNDED)
    };
    number.map_err(|problem| anyhow!("{text} {problem}"))
}

/// A value's number, or that of its handle. Zero where the file does not give one.
fn number(value: &Value) -> Result<u64> {
    match value.get("handle").unwrap_or(value) {
        Value::Null => Ok(0),
        given => parsed(given, numbers::whole_number),
    }
}

fn small(value: &Value) -> Result<u32> {
    let number = number(value)?;
    number
        .try_into()
        .ok()
        .with_context(|| format!("{number} is too large"))
}

fn time(record: &Value, key: &str) -> Result<u64> {
    let ns = parsed(&record[key], numbers::nanoseconds)
        .map_err(|problem| anyhow!("its {key} {problem}"))?;
    ensure!(
        i64::try_from(ns).is_ok(),
        "its {key} {ns} is too large for a time"
    );
    Ok(ns)
}

fn kernel(symbol: &Value) -> Result<Kernel> {
    let registers = Registers {
        vgpr: small(&symbol["arch_vgpr_count"])?,
        accum_vgpr: small(&symbol["accum_vgpr_count"])?,
        sgpr: small(&symbol["sgpr_count"])?,
    };
    Ok(Kernel {
        symbol: text(&symbol["kernel_name"]),
        code_object: None,
        object: number(&symbol["kernel_object"])?,
        kernarg_bytes: small(&symbol["kernarg_segment_size"])?,
        kernarg_alignment: small(&symbol["kernarg_segment_alignment"])?,
        lds_bytes: small(&symbol["group_segment_size"])?,
        scratch_bytes: small(&symbol["private_segment_size"])?,
        registers: Some(registers).filter(|_| !symbol["arch_vgpr_count"].is_null()),
        ..Kernel::default()
    })
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn describe(counter: &Value) -> Counter {
    let known = |key: &str| Some(text(&counter[key])).filter(|text| !text.is_empty());
    Counter {
        name: text(&counter["name"]),
        description: known("description"),
        block: known("block"),
        expression: known("expression"),
    }
}

impl Reader {
    fn begin_process(&mut self) -> Result<()> {
        let Head {
            metadata,
            agents,
            kernel_symbols,
            strings,
            counters,
            callback_records,
        } = self.heads.next().unwrap_or_default();
        let catalogue = &mut self.importer.catalogue;
        catalogue.process = Process {
            pid: small(&metadata["pid"])?,
            host: text(&metadata["node"]["hostname"]),
            machine_id: text(&metadata["node"]["machine_id"]),
            command: metadata["command"]
                .as_array()
                .into_iter()
                .flatten()
                .map(text)
                .collect::<Vec<_>>()
                .join(" "),
            start: number(&metadata["init_time"])?,
            end: number(&metadata["fini_time"])?,
            complete: true,
            ..Process::default()
        };
        let mut agent_ids = FxHashMap::default();
        for agent in &agents {
            agent_ids.insert(
                number(&agent["id"])?,
                catalogue.add_agent(agent_properties::from_json(agent)),
            );
        }
        let mut kernels = FxHashMap::default();
        for symbol in kernel_symbols
            .iter()
            .filter(|symbol| symbol["kernel_name"] != "")
        {
            kernels.insert(
                number(&symbol["kernel_id"])?,
                catalogue.add_kernel(kernel(symbol)?),
            );
        }
        let messages = strings
            .marker_api
            .into_iter()
            .map(|message| (message.key, message.value))
            .collect();
        self.current = Current {
            kinds: strings.buffer_records,
            messages,
            agents: agent_ids,
            kernels,
        };
        self.add_counted(&counters, callback_records.counter_collection)
            .context("a record of counter_collection")
    }

    /// `described` has every counter of the process's GPUs.
    fn add_counted(&mut self, described: &[Value], dispatches: Vec<CountedDispatch>) -> Result<()> {
        let described: FxHashMap<_, _> = described
            .iter()
            .map(|counter| Ok((number(&counter["id"])?, counter)))
            .collect::<Result<_>>()?;
        let mut ids = FxHashMap::<u64, CounterId>::default();
        for dispatch in dispatches {
            let data = &dispatch.dispatch_data;
            let start = number(&data["start_timestamp"])?;
            let timing = Timing::of_imported(start, number(&data["end_timestamp"])?);
            let launch = self.launch(data, number(&dispatch.stream_id)?, timing)?;
            let id = number(&data["correlation_id"]["internal"])?;
            let key = (launch.dispatch.unwrap_or(id), 0);
            let mut counted = CountedLaunch::new(import::event(
                start,
                dispatch.thread_id,
                id,
                Detail::Launch(launch),
            ));
            for CounterRecord {
                counter_id: Handle { handle },
                value,
            } in dispatch.records
            {
                let counter = described
                    .get(&handle)
                    .with_context(|| format!("its counter {handle} is not in the file"))?;
                let id = *ids
                    .entry(handle)
                    .or_insert_with(|| self.importer.catalogue.counter_like(describe(counter)));
                if let Some(value) = value {
                    counted.add(id, 0, value);
                }
            }
            ensure!(
                self.importer.counted.insert(key, counted).is_none(),
                "dispatch {} is there twice",
                key.0
            );
        }
        Ok(())
    }

    fn launch(&self, record: &Value, stream: u64, timing: Timing) -> Result<Launch> {
        let info = &record["dispatch_info"];
        let sizes = |key: &str| {
            let size = |axis: &str| small(&info[key][axis]);
            anyhow::Ok([size("x")?, size("y")?, size("z")?])
        };
        let kernel = self.current.kernels.get(&number(&info["kernel_id"])?);
        Ok(Launch {
            kernel: *kernel.context("its kernel is not in the file")?,
            agent: self.agent(&info["agent_id"])?,
            queue: number(&info["queue_id"])?,
            stream,
            dispatch: info.get("dispatch_id").map(number).transpose()?,
            region: record["region"].as_str().map(String::from),
            grid: sizes("grid_size")?,
            workgroup: sizes("workgroup_size")?,
            lds_bytes: small(&info["group_segment_size"])?,
            scratch_bytes: small(&info["private_segment_size"])?,
            timing,
            counted: None,
        })
    }

    fn agent(&self, handle: &Value) -> Result<AgentId> {
        self.current
            .agents
            .get(&number(handle)?)
            .copied()
            .with_context(|| format!("its agent {handle} is not in the file"))
    }

    fn record(&mut self, list: &str, record: &Value) -> Result<()> {
        if record["start_timestamp"].is_null()
            && !list.ends_with("_api")
            && Domain::from_name(&list.to_uppercase()).is_none()
        {
            self.importer
                .catalogue
                .note(format!("The records in {list} are not read."));
            return Ok(());
        }
        let start = time(record, "start_timestamp")?;
        let end = time(record, "end_timestamp")?;
        let id = number(&record["correlation_id"]["internal"])?;
        let kind = self.current.kinds.get(number(&record["kind"])? as usize);
        let operation_number = number(&record["operation"])?;
        let operation = kind.and_then(|kind| kind.operations.get(operation_number as usize));
        let names = || {
            kind.zip(operation)
                .context("its kind or its operation is not in strings.buffer_records")
        };
        let timing = Timing::of_imported(start, end);
        let stream = number(&record["stream_id"])?;
        let detail = match list {
            "kernel_dispatch" => Detail::Launch(self.launch(record, stream, timing)?),
            "memory_copy" => {
                let buffer = |end: &str| {
                    anyhow::Ok(Buffer {
                        agent: self.agent(&record[format!("{end}_agent_id")])?,
                        address: number(&record[format!("{end}_address")])?,
                    })
                };
                let is_fill = operation.is_some_and(|name| name == Direction::Fill.name());
                let source = (!is_fill).then(|| buffer("src")).transpose()?;
                let destination = buffer("dst")?;
                Detail::Transfer(Transfer {
                    kernel: None,
                    source,
                    destination,
                    bytes: number(&record["bytes"])?,
                    stream,
                    purpose: Purpose::default(),
                    timing,
                })
            }
            "memory_allocation" | "scratch_memory" => {
                ensure!(start <= end, "it ends before it starts");
                let name = names()?.1;
                Detail::Memory(Memory {
                    end,
                    agent: self.agent(&record["agent_id"]).ok(),
                    address: number(&record["address"])?,
                    bytes: number(&record["allocation_size"])?,
                    queue: number(&record["queue_id"])?,
                    scratch_flags: small(&record["flags"])?,
                    ..Memory::from_operation_name(name)
                        .with_context(|| format!("{name} is not an operation on memory"))?
                })
            }
            _ => {
                let (kind, operation) = names()?;
                let message = self
                    .current
                    .messages
                    .get(&id)
                    .filter(|_| list == "marker_api");
                let listed = record["args"].as_array().into_iter().flatten();
                let arguments = listed
                    .map(|argument| {
                        (
                            text(&argument["name"]).into(),
                            Argument::from_json(&argument["value"]),
                        )
                    })
                    .collect();
                import::host_detail(
                    &kind.kind,
                    message.unwrap_or(operation),
                    (start, end),
                    arguments,
                )?
            }
        };
        self.importer.add(import::event(
            start,
            small(&record["thread_id"])?,
            id,
            detail,
        ))
    }
}

/// Where the reader is, on the way down from the file's root to a record.
enum Level {
    File,
    Processes,
    Process,
    Lists,
    Records(String),
}

struct Walk<'a> {
    reader: &'a mut Reader,
    level: Level,
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match self.level {
            Level::Processes | Level::Records(_) => deserializer.deserialize_seq(self),
            _ => deserializer.deserialize_map(self),
        }
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("rocprofv3's layout")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        if matches!(self.level, Level::Process) {
            self.reader
                .begin_process()
                .map_err(|error| A::Error::custom(format!("{error:#},")))?;
        }
        while let Some(key) = map.next_key::<String>()? {
            let level = match (&self.level, key.as_str()) {
                (Level::File, ROOT) => Level::Processes,
                (Level::Process, "buffer_records") => Level::Lists,
                (Level::Lists, _) => Level::Records(key),
                _ => {
                    map.next_value::<IgnoredAny>()?;
                    continue;
                }
            };
            map.next_value_seed(Walk {
                reader: self.reader,
                level,
            })?;
        }
        if matches!(self.level, Level::Process) {
            self.reader
                .importer
                .end_process()
                .map_err(|error| A::Error::custom(format!("{error:#}")))?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let Level::Records(name) = &self.level else {
            while list
                .next_element_seed(Walk {
                    reader: self.reader,
                    level: Level::Process,
                })?
                .is_some()
            {}
            return Ok(());
        };
        while let Some(record) = list.next_element::<Value>()? {
            self.reader
                .record(name, &record)
                .map_err(|error| A::Error::custom(format!("a record of {name}: {error:#},")))?;
        }
        Ok(())
    }
}
