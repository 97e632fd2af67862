//! What `hsaprof bench` saves. Each list has one value for each run, and one line in the file.

use super::text_file;
use crate::{
    analysis::{
        Durations,
        measurement::{About, Clock, Count, Figures, GpuState, Measurement, Row, Time},
    },
    model::{Construct, Named, Place, Site},
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::ZlibDecoder;
use hdrhistogram::{
    Histogram,
    serialization::{Deserializer, Serializer, V2DeflateSerializer},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use std::{collections::BTreeMap, io::Read, path::Path};

const KIND: &str = "hsaprof-bench";
const FORMAT: u64 = 1;
const LARGEST_FILE: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
struct Stored {
    kind: String,
    format: u64,
    #[serde(flatten)]
    about: About,
    wall_ns: Vec<u64>,
    /// Empty if the GPUs told nothing.
    #[serde(default)]
    gpu_states: Vec<GpuState>,
    rows: Vec<StoredRow>,
    #[serde(default)]
    caller_rows: Vec<StoredRow>,
}

/// A construct, a kernel that is in none, or with neither the copies that are in none.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredRow {
    construct: Option<String>,
    kernel: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    column: Option<u32>,
    function: Option<String>,
    address: Option<String>,
    through: Option<String>,
    name: Option<String>,
    teams: bool,
    nowait: bool,
    variables: Vec<String>,
    /// Hashes are stored in hexadecimal, since many readers of JSON round long numbers.
    directive_hash: Option<String>,
    body_hash: Option<String>,
    resources: BTreeMap<String, Value>,
    metrics: BTreeMap<String, f64>,
    /// The maps of figures leave out what is zero in every run.
    counts: BTreeMap<String, Vec<u64>>,
    times: BTreeMap<String, StoredTime>,
}

#[derive(Serialize, Deserialize)]
struct StoredTime {
    ns: Vec<u64>,
    #[serde(default)]
    untimed: Vec<u64>,
    /// Each run's durations, in HdrHistogram's compressed form and base 64.
    histograms: Vec<String>,
}

fn encode(histogram: &[(u64, u64)]) -> String {
    let mut recorded = Durations::histogram();
    let mut bytes = Vec::new();
    for &(ns, count) in histogram.iter() {
        recorded
            .record_n(ns, count)
            .expect("these came from a histogram");
    }
    V2DeflateSerializer::new()
        .serialize(&recorded, &mut bytes)
        .expect("memory can be written to");
    BASE64_STANDARD.encode(bytes)
}

/// The library allocates whatever a histogram's head declares, so that is checked first.
fn check_head(packed: &[u8]) -> Result<()> {
    /// The cookie and the length before the compressed part.
    const WRAPPER_BYTES: usize = 8;
    /// Two significant digits make fewer than 8,192 counts, of at most nine bytes each.
    const MOST_COUNT_BYTES: u32 = 9 * 8192;

    let mut head = [[0; 4]; 4];
    let compressed = packed.get(WRAPPER_BYTES..).context("it is cut off")?;
    ZlibDecoder::new(compressed).read_exact(head.as_flattened_mut())?;
    let [_cookie, count_bytes, _offset, digits] = head.map(u32::from_be_bytes);
    ensure!(
        digits == u32::from(Durations::DIGITS),
        "it declares {digits} significant digits, and hsaprof writes {}",
        Durations::DIGITS
    );
    ensure!(
        count_bytes <= MOST_COUNT_BYTES,
        "it declares {count_bytes} bytes of counts, and no histogram has more than {MOST_COUNT_BYTES}"
    );
    Ok(())
}

fn decode(text: &str) -> Result<Vec<(u64, u64)>> {
    let packed = BASE64_STANDARD.decode(text)?;
    check_head(&packed)?;
    let histogram: Histogram<u64> = Deserializer::new().deserialize(&mut &*packed)?;
    Ok(Durations::recorded_in(&histogram))
}

fn store(row: &Row, folder: &Path) -> StoredRow {
    let unless_zero =
        |values: Vec<u64>| Some(values).filter(|values| values.iter().any(|value| *value > 0));
    let count = |&count: &Count| {
        Some((
            count.name().into(),
            unless_zero(row.runs.iter().map(|run| run[count]).collect())?,
        ))
    };
    let time = |&clock: &Clock| {
        let times = || row.runs.iter().map(|run| &run[clock]);
        let ns = times().map(|time| time.ns).collect();
        let untimed = unless_zero(times().map(|time| time.untimed).collect()).unwrap_or_default();
        let stored = || StoredTime {
            ns,
            untimed,
            histograms: times().map(|time| encode(&time.histogram)).collect(),
        };
        times()
            .any(|time| *time != Time::default())
            .then(|| (clock.name().into(), stored()))
    };
    let stored = StoredRow {
        resources: row.resources.clone(),
        metrics: row.metrics.clone(),
        counts: Count::ALL.iter().filter_map(count).collect(),
        times: Clock::ALL.iter().filter_map(time).collect(),
        ..StoredRow::default()
    };
    match row.place.clone() {
        Place::Outside => stored,
        Place::Kernel(symbol) => StoredRow {
            kernel: Some(symbol),
            ..stored
        },
        Place::Site(site) => {
            let Site {
                file,
                line,
                column,
                function,
                address,
                construct,
                teams,
                nowait,
                variables,
                directive_hash,
                body_hash,
                through,
                name,
                ..
            } = site.to_site();
            let [directive_hash, body_hash] =
                [directive_hash, body_hash].map(|hash| hash.map(|hash| format!("{hash:016x}")));
            let file = file.map(|file| {
                Path::new(&file)
                    .strip_prefix(folder)
                    .map_or(file.clone(), |rest| rest.display().to_string())
            });
            let construct = Some(construct.name().into());
            StoredRow {
                construct,
                file,
                line,
                column,
                function,
                address,
                teams,
                nowait,
                variables,
                directive_hash,
                body_hash,
                through,
                name,
                ..stored
            }
        }
    }
}

fn restore(stored: StoredRow, count: usize) -> Result<Row> {
    let StoredRow {
        construct,
        kernel,
        file,
        line,
        column,
        function,
        address,
        teams,
        nowait,
        variables,
        resources,
        metrics,
        through,
        ..
    } = stored;
    let hash = |text: Option<String>| {
        text.map(|text| {
            u64::from_str_radix(&text, 16).with_context(|| format!("{text:?} is no hash"))
        })
        .transpose()
    };
    let place = match (construct, kernel) {
        (Some(name), _) => {
            let construct =
                Construct::from_name(&name).with_context(|| format!("{name:?} is no construct"))?;
            let directive_hash = hash(stored.directive_hash)?;
            let body_hash = hash(stored.body_hash)?;
            Place::at(Site {
                file,
                line,
                column,
                function,
                address,
                construct,
                teams,
                nowait,
                variables,
                directive_hash,
                body_hash,
                through,
                name: stored.name,
                ..Site::default()
            })
        }
        (None, kernel) => kernel.map_or(Place::Outside, Place::Kernel),
    };
    let check = |name: &str, length: usize| {
        ensure!(
            length == count,
            "its {name} has {length} values, and there are {count} runs"
        );
        Ok(())
    };
    let mut runs = vec![Figures::default(); count];
    for (name, values) in stored.counts {
        let count = Count::from_name(&name).with_context(|| format!("{name:?} is no count"))?;
        check(&name, values.len())?;
        for (run, value) in runs.iter_mut().zip(values) {
            run[count] = value;
        }
    }
    for (
        name,
        StoredTime {
            ns,
            untimed,
            histograms,
        },
    ) in stored.times
    {
        let clock = Clock::from_name(&name).with_context(|| format!("{name:?} is no time"))?;
        let untimed = if untimed.is_empty() {
            vec![0; count]
        } else {
            untimed
        };
        [ns.len(), untimed.len(), histograms.len()]
            .into_iter()
            .try_for_each(|length| check(&format!("{name} time"), length))?;
        for (at, run) in runs.iter_mut().enumerate() {
            let histogram = decode(&histograms[at])
                .with_context(|| format!("a histogram of its {name} time is damaged"))?;
            run[clock] = Time {
                ns: ns[at],
                untimed: untimed[at],
                histogram,
            };
        }
    }
    Ok(Row {
        place,
        resources,
        metrics,
        runs,
    })
}

/// Indented, with a list of plain values on one line, and without what is empty.
fn laid_out(value: &Value, indent: &str) -> String {
    let inner = format!("{indent}  ");
    let is_told = |(key, value): &(&String, &Value)| {
        !(value.is_null() || **value == false || value.as_array().is_some_and(Vec::is_empty))
            || *key == "rows"
    };
    let (open, lines, close): (_, Vec<_>, _) = match value {
        Value::Object(keys) if !keys.is_empty() => (
            '{',
            keys.iter()
                .filter(is_told)
                .map(|(key, value)| format!("{}: {}", Value::from(&**key), laid_out(value, &inner)))
                .collect(),
            '}',
        ),
        Value::Array(items) if items.iter().any(Value::is_object) => (
            '[',
            items.iter().map(|item| laid_out(item, &inner)).collect(),
            ']',
        ),
        plain => return plain.to_string(),
    };
    format!(
        "{open}\n{inner}{}\n{indent}{close}",
        lines.join(&format!(",\n{inner}"))
    )
}

/// Paths under `folder` are made relative to it, so that another checkout gives the same lines.
pub fn text(measurement: &Measurement, folder: &Path) -> String {
    let [rows, caller_rows] = [&measurement.rows, &measurement.caller_rows].map(|rows| {
        let mut rows: Vec<_> = rows.iter().collect();
        rows.sort_by_key(|row| &row.place);
        rows.into_iter().map(|row| store(row, folder)).collect()
    });
    let about = measurement.about.clone();
    let wall_ns = measurement.wall_ns.clone();
    let mut gpu_states = measurement.gpu_states.clone();
    if gpu_states.iter().all(|state| *state == GpuState::default()) {
        gpu_states.clear();
    }
    laid_out(
        &serde_json::json!(Stored {
            kind: KIND.into(),
            format: FORMAT,
            about,
            wall_ns,
            gpu_states,
            rows,
            caller_rows
        }),
        "",
    ) + "\n"
}

/// Whether a file is a result of `bench`. Only its start is looked at, in which a formatter may have sorted the keys.
pub fn is_baseline(path: &Path) -> bool {
    path.is_file()
        && text_file::read(path, 32 << 10).is_ok_and(|start| start.contains(&format!("\"{KIND}\"")))
}

/// Parses a result, or the part of it that `Keys` has.
fn parse<Keys: DeserializeOwned>(path: &Path) -> Result<Keys> {
    #[derive(Deserialize)]
    struct Version {
        format: u64,
    }

    ensure!(
        path.metadata()?.len() <= LARGEST_FILE,
        "it is larger than 256 MiB"
    );
    let text = text_file::read(path, LARGEST_FILE)?;
    if let Some(line) = text.lines().position(|line| line.starts_with("<<<<<<<")) {
        bail!(
            "it has a merge conflict at line {}. Keep one side, or measure it again",
            line + 1
        );
    }
    let Version { format } = serde_json::from_str(&text)?;
    ensure!(
        format <= FORMAT,
        "it is a result of format {format}, which needs a newer hsaprof"
    );
    Ok(serde_json::from_str(&text)?)
}

/// Reads what a result is of, without its figures.
pub fn read_about(path: &Path) -> Result<About> {
    parse(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn read(path: &Path) -> Result<Measurement> {
    let read = || {
        let mut stored: Stored = parse(path)?;
        let runs = stored.wall_ns.len();
        ensure!(runs > 0, "it has no runs");
        let states = stored.gpu_states.len();
        ensure!(
            [0, runs].contains(&states),
            "its gpu_states has {states} values, and there are {runs} runs"
        );
        stored.gpu_states.resize(runs, GpuState::default());
        let row = |(index, row): (usize, StoredRow)| {
            restore(row, runs).map_err(|error| anyhow!("row {}: {error:#}", index + 1))
        };
        let restore_all =
            |rows: Vec<StoredRow>| rows.into_iter().enumerate().map(row).collect::<Result<_>>();
        Ok(Measurement {
            about: stored.about,
            rows: restore_all(stored.rows)?,
            caller_rows: restore_all(stored.caller_rows)?,
            wall_ns: stored.wall_ns,
            gpu_states: stored.gpu_states,
        })
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
