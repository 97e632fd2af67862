//! Runs the toolchain's llvm-objdump on a code object.

use super::{instruction::Instruction, references::Registers};
use crate::sys::libraries::rocm_folders;
use anyhow::{Context, Result, anyhow, ensure};
use rustc_hash::FxHashMap;
use std::{
    env,
    io::{BufRead, BufReader, ErrorKind},
    ops::{Range, RangeInclusive},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

const VARIABLE: &str = "HSAPROF_OBJDUMP";
/// Distributions put the version after the tool's name.
const VERSIONS: RangeInclusive<u32> = 14..=40;
/// A disassembler that knows the architecture leaves at most one word in so many undecoded.
const WORDS_FOR_EACH_UNDECODED: usize = 100;

pub struct Disassembler {
    /// The tools to try. The one that worked last comes first.
    candidates: Vec<PathBuf>,
}

impl Disassembler {
    /// The tool that the user names, else ROCm's, else the newest on the `PATH`.
    pub fn of_this_node() -> Self {
        if let Some(named) = env::var_os(VARIABLE).filter(|named| !named.is_empty()) {
            return Self {
                candidates: vec![named.into()],
            };
        }
        let of_rocm = rocm_folders().flat_map(|rocm| {
            ["llvm/bin", "lib/llvm/bin"].map(|folder| rocm.join(folder).join("llvm-objdump"))
        });
        let versioned = VERSIONS
            .rev()
            .map(|version| format!("llvm-objdump-{version}").into());
        let candidates = of_rocm.chain(versioned).chain(["llvm-objdump".into()]);
        Self {
            candidates: candidates.collect(),
        }
    }

    /// The instructions at these addresses of a file. `table` is its global offset table.
    pub fn read(
        &mut self,
        file: &Path,
        addresses: &Range<u64>,
        table: &FxHashMap<u64, u64>,
    ) -> Result<Vec<Instruction>> {
        let mut first_failure = None;
        for (index, tool) in self.candidates.iter().enumerate() {
            match run(tool, file, addresses, table) {
                Ok(Some(instructions)) => {
                    self.candidates.rotate_left(index);
                    return Ok(instructions);
                }
                Ok(None) => {}
                Err(failure) => {
                    _ = first_failure.get_or_insert(failure.context(tool.display().to_string()))
                }
            }
        }
        Err(first_failure.unwrap_or_else(|| {
            anyhow!(
                "no llvm-objdump was found. Load the compiler's module, or name one in {VARIABLE}"
            )
        }))
    }
}

/// `None` if there is no such tool.
fn run(
    tool: &Path,
    file: &Path,
    addresses: &Range<u64>,
    table: &FxHashMap<u64, u64>,
) -> Result<Option<Vec<Instruction>>> {
    let spawned = Command::new(tool)
        .args(["--disassemble", "--disassemble-zeroes"])
        .arg(format!("--start-address={}", addresses.start))
        .arg(format!("--stop-address={}", addresses.end))
        .arg(file)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn();
    let mut child = match spawned {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        spawned => spawned?,
    };
    let output = BufReader::new(child.stdout.take().context("it has no output")?);
    let mut instructions = Vec::new();
    let mut registers = Registers::default();
    for line in output.split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        if let Some(mut instruction) = Instruction::parse(&line) {
            registers.follow(&mut instruction, table);
            instructions.push(instruction);
        } else if line.ends_with(">:") {
            registers = Registers::default();
        }
    }
    let status = child.wait()?;
    ensure!(
        status.success(),
        "it ended with {status}. It may be older than the code, and {VARIABLE} names another"
    );
    let undecoded = instructions
        .iter()
        .filter(|instruction| instruction.is_undecoded())
        .count();
    ensure!(
        undecoded * WORDS_FOR_EACH_UNDECODED < instructions.len(),
        "it cannot decode the code, which is damaged or newer than it. {VARIABLE} names another"
    );
    Ok(Some(instructions))
}
