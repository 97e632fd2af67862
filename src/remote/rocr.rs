//! Finds the API tables of a ROCr that is already running.
//!
//! Each function that ROCr exports loads the address of its table, and jumps through its slot:
//!
//!     mov rax, [rip + table]
//!     jmp [rax + slot]

use super::{
    files::{AddressSpace, CodeMapping},
    process::{START_PAUSED, Target},
};
use crate::sys::{
    control::{ANOTHER_WINDOW_IS_OPEN, TableAddresses},
    slots::{self, HEADER_BYTES, Layout},
};
use anyhow::{Context, Result, bail, ensure};
use iced_x86::{Code, Decoder, DecoderOptions};
use std::path::Path;

const NOT_STARTED: &str = "it has not started HSA. Attach once it uses a GPU";

pub fn is_its_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().starts_with("libhsa-runtime64")
}

/// Where an exported function finds its table's address, and which slot of the table it jumps through.
#[derive(Debug, PartialEq)]
struct Jump {
    table_pointer: u64,
    slot: usize,
}

fn decode_jump(code: &[u8], address: u64) -> Option<Jump> {
    let decoder = Decoder::with_ip(64, code, address, DecoderOptions::NONE);
    let mut instructions = decoder
        .into_iter()
        .skip_while(|first| first.code() == Code::Endbr64);
    let load = instructions.next()?;
    let jump = instructions.next()?;
    let is_expected = load.code() == Code::Mov_r64_rm64
        && load.is_ip_rel_memory_operand()
        && jump.code() == Code::Jmp_rm64
        && jump.memory_base() == load.op0_register();
    is_expected.then(|| Jump {
        table_pointer: load.ip_rel_memory_address(),
        slot: slots::slot_count(jump.memory_displacement32()),
    })
}

/// The table that the exported function `witness` goes through, if it is laid out as expected and nothing has hooked it.
fn find_table(
    space: &AddressSpace,
    rocr: &CodeMapping,
    witness: &str,
    layout: Layout,
) -> Result<u64> {
    const FUNCTION_BYTES: usize = 32;

    let target = space.target;
    let unknown = |what: &str| {
        format!("its ROCr is not one that this hsaprof knows: {what}. Try a newer hsaprof")
    };
    let image = rocr.image().with_context(|| {
        format!(
            "its ROCr has been replaced on the disk since it started. Next time, {START_PAUSED}"
        )
    })?;
    let jump = image
        .exported(witness)
        .and_then(|address| decode_jump(&target.bytes(address, FUNCTION_BYTES), address))
        .with_context(|| unknown(&format!("{witness} does not jump through a table")))?;
    let table: u64 = target.value(jump.table_pointer).context("it has ended")?;
    let [version, bytes]: [u32; 2] = target.value(table).context(NOT_STARTED)?;
    let names = layout(version, bytes)
        .filter(|names| names.get(jump.slot) == Some(&witness))
        .with_context(|| {
            unknown(&format!(
                "a table of version {version} and {bytes} bytes has a new layout"
            ))
        })?;

    let functions = target.bytes(
        table + u64::from(HEADER_BYTES),
        names.len() * size_of::<u64>(),
    );
    for function in bytemuck::pod_collect_to_vec::<u8, u64>(&functions) {
        match space.code_at(function) {
            Some(code) if code.path == rocr.path => {}
            Some(code) if code.is_named("libhsaprof") => bail!(ANOTHER_WINDOW_IS_OPEN),
            Some(code) => bail!(
                "{} has hooked its ROCr. Run it without that tool",
                code.name()
            ),
            None => ensure!(
                function == 0,
                unknown("a table holds what is not a function")
            ),
        }
    }
    Ok(table)
}

pub(super) fn code_in<'a>(space: &'a AddressSpace) -> Result<&'a CodeMapping<'a>> {
    let mut copies = space.code.iter().filter(|code| is_its_file(&code.path));
    let first = copies.next().context("it has not loaded ROCr")?;
    ensure!(
        copies.all(|other| other.path == first.path),
        "it has loaded two copies of ROCr"
    );
    Ok(first)
}

pub fn find_tables(target: &Target) -> Result<TableAddresses> {
    let space = AddressSpace::of(target)?;
    let rocr = code_in(&space)?;
    Ok(TableAddresses {
        core: find_table(&space, rocr, "hsa_shut_down", slots::core)?,
        amd: find_table(&space, rocr, "hsa_amd_coherency_get_type", slots::amd)?,
    })
}

#[cfg(test)]
mod tests {
    use super::{Jump, decode_jump};

    #[test]
    fn only_a_jump_through_the_register_that_was_loaded_is_taken_for_a_table() {
        const ENDBR: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
        const LOAD_RAX: [u8; 7] = [0x48, 0x8b, 0x05, 0x00, 0x01, 0x00, 0x00];
        let decode = |parts: &[&[u8]]| decode_jump(&parts.concat(), 0x1000);
        let jump = |table_pointer| {
            Some(Jump {
                table_pointer,
                slot: 1,
            })
        };
        assert_eq!(decode(&[&LOAD_RAX, &[0xff, 0x60, 0x18]]), jump(0x1107));
        assert_eq!(
            decode(&[&ENDBR, &LOAD_RAX, &[0xff, 0x60, 0x18]]),
            jump(0x110b)
        );
        let through_rcx = [0xff, 0x61, 0x18];
        assert_eq!(decode(&[&LOAD_RAX, &through_rcx]), None);
        assert_eq!(decode(&[&[0x55, 0x48, 0x89, 0xe5]]), None);
    }
}
