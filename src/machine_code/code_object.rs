//! One code object: its symbols, and its functions, which are disassembled when they are first needed.

use super::{
    disassembler::Disassembler,
    instruction::Instruction,
    loops::{Flow, Loops, Step},
};
use crate::symbols::device_code::Elf;
use anyhow::{Context, Result};
use object::{
    Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SymbolKind,
    read::elf::FileHeader,
};
use rustc_hash::FxHashMap;
use std::{
    collections::{BTreeMap, BTreeSet},
    io::Write,
    ops::Range,
    path::Path,
    rc::Rc,
};
use tempfile::NamedTempFile;

/// So much code is disassembled in less time than the tool takes to start.
const SMALL_CODE_BYTES: u64 = 128 << 10;

/// The instructions that can be reached from a function's start, in order. A private function has no symbol, so
/// nothing else tells where one ends.
pub struct Function {
    pub instructions: Vec<Instruction>,
    pub loops: Loops,
}

struct Symbol {
    name: String,
    bytes: u64,
}

pub struct CodeObject<'a> {
    /// The tools read only files.
    file: NamedTempFile,
    disassembler: &'a mut Disassembler,
    text: Range<u64>,
    symbols: BTreeMap<u64, Symbol>,
    /// The global offset table: what each of its entries leads to.
    table: FxHashMap<u64, u64>,
    /// Whether all the code is disassembled at once, and not symbol by symbol.
    is_read_whole: bool,
    instructions: BTreeMap<u64, Instruction>,
    functions: FxHashMap<u64, Rc<Function>>,
}

fn offset_table(code: &Elf) -> Option<FxHashMap<u64, u64>> {
    let section = code.section_by_name(".got")?;
    let entries = section.address()..section.address().saturating_add(section.size());
    let mut table = FxHashMap::default();
    for (entry, relocation) in code
        .dynamic_relocations()?
        .filter(|(entry, _)| entries.contains(entry))
    {
        let base = match relocation.target() {
            RelocationTarget::Symbol(index) => code
                .dynamic_symbol_table()?
                .symbol_by_index(index)
                .ok()?
                .address(),
            _ => 0,
        };
        table.insert(entry, base.wrapping_add_signed(relocation.addend()));
    }
    Some(table)
}

/// An embedded file's own bytes. Its table of sections comes last.
fn own_bytes<'a>(code: &Elf<'a>) -> &'a [u8] {
    let header = code.elf_header();
    let table_bytes =
        code.elf_section_table().len() * usize::from(header.e_shentsize(code.endian()));
    let end = (header.e_shoff(code.endian()) as usize).saturating_add(table_bytes);
    let last_section = code.sections().filter_map(|section| section.file_range());
    let end = last_section
        .map(|(start, bytes)| start.saturating_add(bytes) as usize)
        .fold(end, usize::max);
    code.data().get(..end).unwrap_or(code.data())
}

impl<'a> CodeObject<'a> {
    /// `wants_all` is whether most of the functions will be asked for.
    pub fn open(code: &Elf, disassembler: &'a mut Disassembler, wants_all: bool) -> Result<Self> {
        let text = code.section_by_name(".text").context("it has no code")?;
        let mut file = NamedTempFile::new().context("no temporary file can be made")?;
        file.write_all(own_bytes(code))
            .context("no temporary file can be written")?;
        let mut symbols = BTreeMap::new();
        for symbol in code.dynamic_symbols().chain(code.symbols()) {
            if symbol.is_definition()
                && [SymbolKind::Text, SymbolKind::Data].contains(&symbol.kind())
            {
                let name = symbol.name().unwrap_or_default().into();
                symbols.insert(
                    symbol.address(),
                    Symbol {
                        name,
                        bytes: symbol.size(),
                    },
                );
            }
        }
        Ok(Self {
            file,
            disassembler,
            text: text.address()..text.address().saturating_add(text.size()),
            symbols,
            table: offset_table(code).unwrap_or_default(),
            is_read_whole: wants_all || text.size() <= SMALL_CODE_BYTES,
            instructions: BTreeMap::new(),
            functions: FxHashMap::default(),
        })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.text.contains(&address)
    }

    /// The name of the function or the variable that has this address.
    pub fn symbol_at(&self, address: u64) -> Option<&str> {
        let (start, symbol) = self.symbols.range(..=address).next_back()?;
        (address - start < symbol.bytes.max(1)).then_some(&*symbol.name)
    }

    /// The code from an address to the next symbol.
    fn up_to_next_symbol(&self, address: u64) -> Range<u64> {
        let next = self.symbols.range(address + 1..).next();
        address..next.map_or(self.text.end, |(start, _)| self.text.end.min(*start))
    }

    /// The function that starts at an address within the code.
    pub fn function(&mut self, entry: u64) -> Result<Rc<Function>> {
        if let Some(known) = self.functions.get(&entry) {
            return Ok(known.clone());
        }
        let own = self.up_to_next_symbol(entry);
        if !self.instructions.contains_key(&entry) {
            let is_first = self.is_read_whole && self.instructions.is_empty();
            let addresses = if is_first { &self.text } else { &own };
            let read = self
                .disassembler
                .read(self.file.path(), addresses, &self.table)?;
            self.instructions.extend(
                read.into_iter()
                    .map(|instruction| (instruction.address, instruction)),
            );
        }
        let mut reached = BTreeSet::new();
        let mut pending = vec![entry];
        while let Some(address) = pending.pop() {
            let instruction = self
                .instructions
                .get(&address)
                .filter(|_| own.contains(&address));
            let Some(instruction) = instruction.filter(|_| reached.insert(address)) else {
                continue;
            };
            let next = address + instruction.bytes;
            match instruction.flow {
                Flow::Next => pending.push(next),
                Flow::Branch(target) => pending.extend([target, next]),
                Flow::Jump(target) => pending.push(target),
                Flow::End => {}
            }
        }
        let instructions: Vec<_> = reached
            .iter()
            .map(|address| self.instructions[address].clone())
            .collect();
        let step = |instruction: &Instruction| Step {
            address: instruction.address,
            flow: instruction.flow,
        };
        let loops = Loops::of(&Vec::from_iter(instructions.iter().map(step)));
        let function = Rc::new(Function {
            instructions,
            loops,
        });
        self.functions.insert(entry, function.clone());
        Ok(function)
    }
}
