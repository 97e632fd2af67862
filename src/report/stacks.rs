//! Where running processes are, as `hsaprof attach --stacks` shows it.

use super::plain_text::printable;
use crate::{
    remote::snapshot::{
        HeldPackets, OpenConstruct, QueueState, Snapshot, SourceFrame, ThreadState,
    },
    units,
};
use serde_json::json;

const MOST_NAMED_THREADS: usize = 4;

pub fn json(snapshots: &[Snapshot]) -> String {
    format!("{:#}\n", json!({ "format": 1, "processes": snapshots }))
}

fn describe_construct(construct: &OpenConstruct) -> String {
    let mut text = format!("in {}", construct.kind);
    if let Some((file, line)) = construct.file.as_ref().zip(construct.line) {
        text += &format!(" at {file}:{line}");
    }
    if let Some(function) = &construct.function {
        text += &format!(", in {function}");
    }
    text
}

fn describe_frame(frame: &SourceFrame) -> String {
    let binary = frame.binary.as_deref().unwrap_or("no file");
    match (&frame.function, frame.file.as_ref().zip(frame.line)) {
        (Some(function), Some((file, line))) if !frame.is_runtime => {
            format!("{function} at {file}:{line}")
        }
        (Some(function), _) => format!("{function} in {binary}"),
        (None, _) => format!("{:#x} in {binary}", frame.address),
    }
}

/// Of a runtime's frames in a row, the outermost with a name stands for all, since that is the one that was called.
fn stack_lines(thread: &ThreadState) -> Vec<String> {
    let mut lines = Vec::from_iter(thread.construct.as_ref().map(describe_construct));
    let runs = thread
        .frames
        .chunk_by(|inner, outer| inner.is_runtime && inner.binary == outer.binary);
    for run in runs {
        let named = run.iter().rfind(|frame| frame.function.is_some());
        lines.push(format!("  {}", describe_frame(named.unwrap_or(&run[0]))));
    }
    if thread.frames.is_empty() {
        lines.push("  Its stack could not be read.".into());
    } else if !thread.is_complete {
        lines.push("  Its stack could not be followed further.".into());
    }
    lines
}

fn name_threads(threads: &[&ThreadState]) -> String {
    let mut ids: Vec<_> = threads
        .iter()
        .take(MOST_NAMED_THREADS)
        .map(|thread| thread.tid.to_string())
        .collect();
    if threads.len() > ids.len() {
        ids.push(format!("{} more", threads.len() - ids.len()));
    }
    let noun = if threads.len() == 1 {
        "Thread"
    } else {
        "Threads"
    };
    format!("{noun} {} ({})", units::listed(&ids), threads[0].name)
}

fn describe_packets(packets: &HeldPackets) -> String {
    let what = packets
        .kernel
        .as_deref()
        .unwrap_or("a barrier or another packet");
    match packets.count {
        _ if packets.is_taken => {
            format!("{what}, which the GPU has taken, and whose signal is not complete")
        }
        1 => what.into(),
        count => format!("{what}, {} times", units::count(count)),
    }
}

fn queue_lines(queues: &[QueueState]) -> Vec<String> {
    let mut lines = Vec::new();
    for queue in queues.iter().filter(|queue| !queue.held.is_empty()) {
        let read = units::counted(queue.packets_read, "packet");
        lines.push(format!(
            "Queue {} has had {read} read, and holds, oldest first:",
            queue.id
        ));
        lines.extend(
            queue
                .held
                .iter()
                .map(|packets| format!("    {}", describe_packets(packets))),
        );
    }
    if queues.is_empty() {
        lines.push("No GPU queue was found.".into());
    } else if lines.is_empty() {
        let found = units::counted(queues.len() as u64, "GPU queue");
        lines.push(format!("No packet was seen in its {found}."));
    }
    lines
}

fn process_lines(snapshot: &Snapshot) -> Vec<String> {
    let rank = snapshot
        .rank
        .map(|rank| format!(", rank {rank},"))
        .unwrap_or_default();
    let mut lines = vec![format!(
        "Process {}{rank} on {}: {}",
        snapshot.pid, snapshot.host, snapshot.command
    )];
    let mut groups: Vec<(Vec<String>, Vec<&ThreadState>)> = Vec::new();
    for thread in &snapshot.threads {
        let stack = stack_lines(thread);
        let is_alike = |(known, threads): &&mut (_, Vec<&ThreadState>)| {
            *known == stack && threads[0].name == thread.name
        };
        match groups.iter_mut().find(is_alike) {
            Some((_, threads)) => threads.push(thread),
            None => groups.push((stack, vec![thread])),
        }
    }
    for (stack, threads) in groups {
        lines.extend([String::new(), name_threads(&threads)]);
        lines.extend(stack.iter().map(|line| format!("  {line}")));
    }
    lines.push(String::new());
    lines.extend(queue_lines(&snapshot.queues));
    lines
}

pub fn text(snapshots: &[Snapshot]) -> String {
    let describe = |snapshot| -> String {
        process_lines(snapshot)
            .iter()
            .map(|line| printable(line) + "\n")
            .collect()
    };
    snapshots
        .iter()
        .map(describe)
        .collect::<Vec<_>>()
        .join("\n")
}
