//! Gathers a kernel's code, with that of the program's functions that it calls.

use super::{
    code_object::{CodeObject, Function},
    instruction::Callee,
    lines::{Lines, is_outlined},
};
use crate::model::Frame;
use anyhow::Result;
use rustc_hash::FxHashSet;
use std::rc::Rc;

/// How the names of the runtimes' and the device libraries' functions start.
const LIBRARY_STARTS: [&str; 7] = [
    "__",
    "_Fortran",
    "_ZN4ompx",
    "_ZN11__llvm_libc",
    "omp_",
    "rpc_",
    "hostexec",
];
const LIBRARY_FUNCTIONS: [&str; 9] = [
    "malloc", "calloc", "realloc", "free", "printf", "vprintf", "puts", "_Znwm", "_Znam",
];

/// One function of a kernel.
pub struct Part {
    pub entry: u64,
    pub function: Rc<Function>,
    /// The line of each instruction. In a function that has none of the program's, this is the line of its call.
    pub lines: Vec<Option<Rc<Frame>>>,
}

pub fn is_librarys(symbol: &str) -> bool {
    !is_outlined(symbol)
        && (LIBRARY_FUNCTIONS.contains(&symbol)
            || LIBRARY_STARTS.iter().any(|start| symbol.starts_with(start)))
}

/// The symbol of the function that starts at an address. A private function has one only in the line tables.
pub fn function_symbol(code: &CodeObject, lines: &Lines, entry: u64) -> Option<String> {
    let symbol = code.symbol_at(entry).map(String::from);
    symbol.or_else(|| lines.function_at(entry)?.function)
}

/// The kernel's own function comes first.
pub fn parts(code: &mut CodeObject, lines: &mut Lines, entry: u64) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    let mut seen = FxHashSet::from_iter([entry]);
    let mut pending = vec![(entry, None)];
    while let Some((entry, called_at)) = pending.pop() {
        let function = code.function(entry)?;
        let called_at: Option<Rc<Frame>> = called_at.filter(|_| !lines.is_programs_function(entry));
        let mut part_lines = Vec::new();
        for instruction in &function.instructions {
            let line = lines.at(instruction.address).or(called_at.clone());
            let symbol = |address| function_symbol(code, lines, address);
            // The runtime calls a region's body through its address.
            let is_body = |address: &u64| {
                code.is_code(*address) && symbol(*address).is_some_and(|name| is_outlined(&name))
            };
            let next = match instruction.callee {
                Some(Callee::At(callee)) => Some(callee)
                    .filter(|callee| !symbol(*callee).is_some_and(|name| is_librarys(&name))),
                _ => instruction.reference.filter(is_body),
            };
            if let Some(next) = next.filter(|next| code.is_code(*next) && seen.insert(*next)) {
                pending.push((next, line.clone()));
            }
            part_lines.push(line);
        }
        parts.push(Part {
            entry,
            function,
            lines: part_lines,
        });
    }
    Ok(parts)
}
