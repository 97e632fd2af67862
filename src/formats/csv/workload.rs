//! What a workload folder of rocprof-compute says of its run and its GPUs.

use super::table::CsvTable;
use crate::model::{Agent, Roof};
use anyhow::{Context, Result, ensure};
use std::{collections::BTreeMap, path::Path};

pub const JOINED_FILE: &str = "pmc_perf.csv";
const SYSTEM_FILE: &str = "sysinfo.csv";
const ROOFS_FILE: &str = "roofline.csv";

/// The columns of roofline.csv, which are in billions a second.
const ROOF_COLUMNS: [(Roof, &str); 9] = [
    (Roof::Memory, "hbmbw"),
    (Roof::VectorFp64, "fp64flops"),
    (Roof::VectorFp32, "fp32flops"),
    (Roof::VectorFp16, "fp16flops"),
    (Roof::MatrixFp64, "mfmaf64flops"),
    (Roof::MatrixFp32, "mfmaf32flops"),
    (Roof::MatrixFp16, "mfmaf16flops"),
    (Roof::MatrixBf16, "mfmabf16flops"),
    (Roof::MatrixFp8, "mfmaf8flops"),
];

/// The driver's name for each property of a GPU, and its column in sysinfo.csv.
const PROPERTY_COLUMNS: [(&str, &[&str]); 4] = [
    ("cu_count", &["cupergpu", "numcu"]),
    ("num_xcc", &["numxcd"]),
    ("wave_front_size", &["wavesize"]),
    ("device_id", &["gpuchipid"]),
];

/// The workload folder that a CSV file lies in, if it does.
pub fn workload_of(file: &Path) -> Option<&Path> {
    let is_csv = file
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("csv"));
    file.parent()
        .filter(|folder| is_csv && folder.join(SYSTEM_FILE).is_file())
}

/// The roofs in a roofline.csv, in bytes or operations a second. Each is the mean of the file's GPUs.
pub fn measured_roofs(path: &Path) -> Result<BTreeMap<Roof, f64>> {
    let read = || {
        let mut table = CsvTable::open(path, &["hbmbw"])?
            .context("it has no column HBMBw, as rocprof-compute's roofline.csv does")?;
        let mut rates = BTreeMap::<Roof, Vec<f64>>::new();
        while table.advance()? {
            for (roof, column) in ROOF_COLUMNS {
                let rate = table
                    .decimal(&[column])
                    .with_context(|| format!("line {}", table.line()))?;
                if let Some(rate) = rate.filter(|rate| *rate > 0.0) {
                    rates.entry(roof).or_default().push(rate * 1e9);
                }
            }
        }
        ensure!(rates.contains_key(&Roof::Memory), "no row has a bandwidth");
        Ok(rates
            .into_iter()
            .map(|(roof, rates)| (roof, rates.iter().sum::<f64>() / rates.len() as f64))
            .collect())
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub struct Workload {
    pub gpu: Agent,
    pub host: String,
    pub command: String,
}

impl Workload {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(SYSTEM_FILE);
        let mut workload =
            Self::of_system(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let roofs = folder.join(ROOFS_FILE);
        if roofs.exists() {
            for (roof, rate) in measured_roofs(&roofs)? {
                workload
                    .gpu
                    .properties
                    .insert(roof.measured_property(), rate as u64);
            }
        }
        Ok(workload)
    }

    fn of_system(path: &Path) -> Result<Self> {
        const ARCH: &[&str] = &["gpuarch", "gpusoc"];

        let mut table = CsvTable::open(path, ARCH)?.context("it has no column gpu_arch")?;
        ensure!(table.advance()?, "it has a heading and no row");
        let text = |names| table.text(names).unwrap_or_default().trim().to_owned();
        let property =
            |(name, columns): (&str, _)| Some((name.into(), table.number(columns).ok()??));
        Ok(Self {
            gpu: Agent {
                name: text(ARCH),
                product: text(&["gpumodel"]),
                properties: PROPERTY_COLUMNS.into_iter().filter_map(property).collect(),
                ..Agent::default()
            },
            host: text(&["hostname"]),
            command: text(&["command"]),
        })
    }
}
