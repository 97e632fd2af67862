//! Where a process is at this moment. Each thread is stopped while its stack is copied, and no code is put in.

use super::{
    construct,
    files::AddressSpace,
    process::Target,
    queues, stop,
    unwind::{Frame, StackCopy},
};
pub use super::{
    construct::OpenConstruct,
    queues::{HeldPackets, QueueState},
};
use crate::{
    symbols::{debug_info::DebugInfo, demangle},
    sys::{job, libraries::Owner, os},
};
use anyhow::Result;
use procfs::process::Stat;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, ffi::OsStr, fs, path::PathBuf};

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub pid: u32,
    pub rank: Option<u32>,
    pub host: String,
    pub command: String,
    pub threads: Vec<ThreadState>,
    pub queues: Vec<QueueState>,
}

#[derive(Serialize, Deserialize)]
pub struct ThreadState {
    pub tid: u32,
    pub name: String,
    pub construct: Option<OpenConstruct>,
    /// From the innermost outwards. There are none if the thread could not be read.
    pub frames: Vec<SourceFrame>,
    /// Whether the frames reach to the thread's start.
    pub is_complete: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SourceFrame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The name of the executable or the library.
    pub binary: Option<String>,
    /// The address within that, or else within the process.
    pub address: u64,
    /// Whether the code is of libc or of a runtime.
    pub is_runtime: bool,
}

/// For a thread that sleeps in a system call, the kernel tells two registers without a stop. They are its last two words.
fn frame_in_system_call(target: &Target, tid: i32) -> Option<Frame> {
    let call = fs::read_to_string(target.entry(&format!("task/{tid}/syscall"))).ok()?;
    let mut words = call.split_whitespace().rev();
    let mut next = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let instruction = next()?;
    Some(Frame::at(instruction, next()?))
}

/// A thread cannot be stopped while it waits in a driver, or while a debugger has it.
fn copy_stack(space: &AddressSpace, thread: &Stat) -> Option<StackCopy> {
    let stopped = || {
        stop::while_stopped(thread.pid, |thread| {
            StackCopy::take(space, Frame::of_registers(&thread.registers))
        })
        .ok()
    };
    let running = || {
        Some(StackCopy::take(
            space,
            frame_in_system_call(space.target, thread.pid)?,
        ))
    };
    (thread.state != 'D')
        .then(stopped)
        .flatten()
        .or_else(running)
}

#[derive(Default)]
struct Symbolizer(BTreeMap<PathBuf, Option<DebugInfo>>);

impl Symbolizer {
    /// One for each function that is inlined at the frame's address.
    fn describe(&mut self, space: &AddressSpace, frame: &Frame) -> Vec<SourceFrame> {
        let code = space.code_at(frame.instruction);
        let image = code.and_then(|code| code.image());
        let bias = image.map_or(0, |image| image.bias);
        let bare = SourceFrame {
            binary: code.map(|code| code.name()),
            address: frame.instruction.wrapping_sub(bias),
            is_runtime: code.is_some_and(|code| Owner::of_library(&code.path).is_plumbing()),
            ..SourceFrame::default()
        };
        let path = image.and_then(|image| image.readable_path.as_ref());
        let open = |path: &PathBuf| DebugInfo::open(path);
        let Some(info) =
            path.and_then(|path| self.0.entry(path.clone()).or_insert_with_key(open).as_ref())
        else {
            return vec![bare];
        };
        // In a stripped file the nearest symbol is often another function's.
        let symbol = info
            .symbol(bare.address)
            .filter(|(_, offset)| frame.function_start == Some(frame.instruction - offset))
            .map(|(name, _)| name);
        let inlined = info.frames(bare.address);
        if inlined.is_empty() {
            return vec![SourceFrame {
                function: symbol.map(demangle::function),
                ..bare
            }];
        }
        let described = inlined.into_iter().map(|inlined| SourceFrame {
            function: inlined
                .function
                .as_deref()
                .or(symbol)
                .map(demangle::function),
            file: inlined.file,
            line: inlined.line.filter(|line| *line != 0),
            ..bare.clone()
        });
        described.collect()
    }
}

pub fn take(target: &Target) -> Result<Snapshot> {
    let space = AddressSpace::of(target)?;
    // All stacks are copied before any file is read, so that they are of nearly one moment.
    let threads = target.threads();
    let stacks: Vec<_> = threads
        .iter()
        .map(|thread| copy_stack(&space, thread))
        .collect();
    let queues = queues::read_all(&space);

    let mut symbolizer = Symbolizer::default();
    let mut states = Vec::new();
    for (thread, stack) in threads.into_iter().zip(stacks) {
        let backtrace = stack.as_ref().map(|stack| stack.walk(&space));
        let frames = backtrace
            .as_ref()
            .map_or(&[][..], |backtrace| &backtrace.frames);
        states.push(ThreadState {
            tid: thread.pid as u32,
            name: thread.comm,
            construct: stack.and_then(|stack| construct::find(&space, &stack, frames)),
            frames: frames
                .iter()
                .flat_map(|frame| symbolizer.describe(&space, frame))
                .collect(),
            is_complete: backtrace.is_some_and(|backtrace| backtrace.is_complete),
        });
    }
    let variables = target.process.environ().unwrap_or_default();
    let rank = job::rank_from(|name| variables.get(OsStr::new(name))?.to_str()?.parse().ok());
    Ok(Snapshot {
        pid: target.pid(),
        rank: rank.map(|rank| rank.index),
        host: os::uname().host,
        command: target.process.cmdline().unwrap_or_default().join(" "),
        threads: states,
        queues,
    })
}
