//! rocprofv3's files of PC samples. A row has a dispatch's number and an instruction's text, and no address.

use super::{
    columns::{DISPATCH, KERNEL},
    table::CsvTable,
};
use crate::{
    formats::{
        numbers,
        run_name::{with_ending, without_ending},
    },
    model::{Progress, WaveSample},
};
use anyhow::{Context, Result, anyhow};
use rustc_hash::{FxHashMap, FxHashSet};
use std::{path::Path, rc::Rc};

const MASK: &[&str] = &["execmask"];
const ISSUED: &[&str] = &["waveissuedinstruction"];
const ENDINGS: [&str; 2] = ["_pc_sampling_host_trap.csv", "_pc_sampling_stochastic.csv"];
const REASON_START: &str = "ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_";
/// A spreadsheet keeps so many digits of a number.
const SPREADSHEET_DIGITS: usize = 15;

fn open(path: &Path) -> Result<CsvTable> {
    CsvTable::open(path, MASK)?.context("it has no column Exec_Mask")
}

pub fn has_pc_samples(path: &Path) -> bool {
    path.is_file() && open(path).is_ok_and(|table| table.has(&["instruction"]))
}

/// The kernel of each dispatch, from the run's kernel trace if that lies beside the samples.
fn kernels_beside(path: &Path) -> Result<FxHashMap<u64, Rc<str>>> {
    let mut kernels = FxHashMap::default();
    let run = ENDINGS
        .iter()
        .find_map(|ending| without_ending(path, ending));
    let Some(trace) = run
        .map(|run| with_ending(run, "_kernel_trace.csv"))
        .filter(|trace| trace.is_file())
    else {
        return Ok(kernels);
    };
    let mut read = || {
        let mut table = CsvTable::open(&trace, KERNEL)?.context("it has no column Kernel_Name")?;
        let mut names = FxHashSet::<Rc<str>>::default();
        while table.advance()? {
            let name = table.required_text(KERNEL)?;
            let shared = names.get(name).cloned().unwrap_or_else(|| name.into());
            names.insert(shared.clone());
            kernels.insert(
                table
                    .number(DISPATCH)?
                    .ok_or_else(|| table.missing(DISPATCH))?,
                shared,
            );
        }
        anyhow::Ok(())
    };
    read().with_context(|| format!("cannot read {}", trace.display()))?;
    Ok(kernels)
}

/// Whether a spreadsheet has rounded the masks. It leaves an exponent, or zeros at the end of every long one.
fn has_rounded_masks(path: &Path) -> Result<bool> {
    let mut table = open(path)?;
    let mut has_long_mask = false;
    while table.advance()? {
        match table.text(MASK).map(numbers::whole_number) {
            Some(Err(numbers::ROUNDED)) => return Ok(true),
            Some(Ok(mask)) => {
                let digits = mask.to_string();
                let last_digits = digits.get(SPREADSHEET_DIGITS..).unwrap_or_default();
                if last_digits.contains(|digit| digit != '0') {
                    return Ok(false);
                }
                has_long_mask |= !last_digits.is_empty();
            }
            _ => {}
        }
    }
    Ok(has_long_mask)
}

fn progress(table: &CsvTable) -> Result<Option<Progress<'_>>> {
    let reason = table.text(&["stallreason"]).unwrap_or("UNKNOWN").trim();
    let stalled = Progress::Stalled(reason.trim_start_matches(REASON_START));
    Ok(table.number(ISSUED)?.map(|issued| {
        if issued == 0 {
            stalled
        } else {
            Progress::Issued
        }
    }))
}

/// The comment is `FILE:LINE`, or says that the code object was not known.
fn source(table: &CsvTable) -> Option<(&str, u32)> {
    table.text(&["instruction"])?;
    let (file, line) = table
        .text(&["instructioncomment"])?
        .trim()
        .rsplit_once(':')?;
    Some((file, line.parse().ok().filter(|line| *line > 0)?))
}

/// Shows `visit` each sample. Returns what a reader must know of the file.
pub fn read_pc_samples(path: &Path, visit: &mut dyn FnMut(&WaveSample)) -> Result<Option<String>> {
    let kernels = kernels_beside(path)?;
    let mut read = || {
        let is_rounded = has_rounded_masks(path)?;
        let mut table = open(path)?;
        while table.advance()? {
            let sample = || {
                let mask = if is_rounded {
                    None
                } else {
                    table.number(MASK)?
                };
                anyhow::Ok(WaveSample {
                    kernel: table
                        .number(DISPATCH)?
                        .and_then(|dispatch| kernels.get(&dispatch))
                        .map(|name| &**name),
                    instruction: table.text(&["instruction"]).unwrap_or_default(),
                    source: source(&table),
                    active_lanes: mask.map(u64::count_ones),
                    progress: progress(&table)?,
                })
            };
            visit(&sample().map_err(|error| anyhow!("line {}: {error:#}", table.line()))?);
        }
        anyhow::Ok(is_rounded.then(|| format!("The masks in {} have been rounded, as a spreadsheet does, so active lanes are not known.", table.file_name())))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
