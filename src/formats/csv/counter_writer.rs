//! rocprofv3's file of counters, which has a row for each launch and counter.

use super::{
    file::{
        CsvFile, Field,
        Field::{Bare, Number, Text},
    },
    reader::COUNTERS_ENDING,
};
use crate::{
    formats::{numbers, run_name::with_ending},
    model::{Catalogue, Event, Launch, Naming},
};
use anyhow::Result;
use std::path::Path;

const COLUMNS: &str = "Correlation_Id Dispatch_Id Agent_Id Queue_Id Process_Id Thread_Id Grid_Size Kernel_Id Kernel_Name
    Workgroup_Size LDS_Block_Size Scratch_Size VGPR_Count Accum_VGPR_Count SGPR_Count Counter_Name Counter_Value
    Start_Timestamp End_Timestamp";

pub fn create(name: &Path) -> Result<CsvFile> {
    CsvFile::create(&with_ending(name, COUNTERS_ENDING), COLUMNS)
}

fn printed(value: f64) -> String {
    if value.abs() >= 1.0 {
        format!("{value:.6}")
    } else {
        numbers::scientific(value, 8)
    }
}

/// Writes the rows of an event, which are none unless it is a counted launch. `dispatch` is its place among the launches.
pub fn write(
    file: &mut CsvFile,
    naming: &mut Naming,
    catalogue: &Catalogue,
    event: &Event,
    dispatch: u64,
) -> Result<()> {
    let Some((launch, counted)) = event
        .launch()
        .and_then(|launch| Some((launch, launch.counted.as_ref()?)))
    else {
        return Ok(());
    };
    let agent = naming.agent(&catalogue[launch.agent]);
    let name = naming.event(catalogue, event);
    let registers = catalogue[launch.kernel].registers;
    let (start, end) = event.interval().unzip();
    let small = |number: u32| Number(number.into());
    let size = |sizes: [u32; 3]| {
        Number(
            sizes
                .into_iter()
                .map(u64::from)
                .fold(1, u64::saturating_mul),
        )
    };
    for (counter, value) in &counted.values {
        file.row([
            Number(event.correlation()),
            Number(launch.dispatch.unwrap_or(dispatch)),
            Text(&agent),
            Field::Number(launch.queue),
            small(catalogue.process.pid),
            small(event.thread),
            size(launch.grid),
            Number(launch.kernel.0 as u64 + 1),
            Text(name),
            size(launch.workgroup),
            lds_block_size(launch),
            small(launch.scratch_bytes),
            Field::from(registers.map(|registers| registers.vgpr.into())),
            Field::from(registers.map(|registers| registers.accum_vgpr.into())),
            Field::from(registers.map(|registers| registers.sgpr.into())),
            Text(&catalogue[*counter].name),
            Bare(&printed(*value)),
            Field::from(start),
            Field::from(end),
        ])?;
    }
    Ok(())
}

/// rocprofv3 gives a launch's LDS in whole blocks.
pub fn lds_block_size(launch: &Launch) -> Field<'static> {
    const BLOCK_BYTES: u64 = 512;

    Field::Number(u64::from(launch.lds_bytes).next_multiple_of(BLOCK_BYTES))
}
