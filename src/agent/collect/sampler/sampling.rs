//! Sampling with one signal, from when the agent takes that signal until the program wants it.

use super::{
    handler::{self, ThreadSnapshot},
    timers::Timers,
};
use crate::{
    agent::{
        core::{call_sites, session::Session, thread::Thread},
        stack::{sites::CallSite, unwind::StackFrame},
    },
    journal::{
        record::{self, construct, sample},
        writer::Stream,
    },
    sys::libraries::Owner,
};
use std::ffi::c_int;

const MOST_FRAMES: usize = 48;
const UPDATES_BETWEEN_RECHECKS: u64 = 50;
/// A thread that has used this much CPU time unsampled gets a note.
const BUSY_THREAD_NS: u64 = 500_000_000;

/// What a thread was doing when it was sampled.
enum Occupation {
    /// It spun in a runtime or in MPI.
    Waiting,
    /// It ran the code at this instruction, or a library function that the instruction calls.
    Working { instruction: Option<u64> },
}

/// Time in libc or in a vendor's library belongs to whoever called it.
fn occupation(frames: impl Iterator<Item = StackFrame>) -> Occupation {
    let mut innermost = None;
    for frame in frames.take(MOST_FRAMES) {
        let instruction = Some(frame.instruction);
        match frame.owner {
            Owner::Runtime | Owner::Mpi => return Occupation::Waiting,
            Owner::Program | Owner::Library => return Occupation::Working { instruction },
            Owner::Vendor | Owner::System => innermost = innermost.or(instruction),
        }
    }
    Occupation::Working {
        instruction: innermost,
    }
}

pub struct Sampling {
    timers: Timers,
    update_count: u64,
    /// One stream has the samples of all threads.
    stream: Stream,
    /// The thread and the time of the stream's last sample.
    latest_tid: u32,
    latest_time: u64,
}

impl Sampling {
    /// The signal must have the agent's handler.
    pub fn start(session: &Session, signal: c_int) -> Self {
        Self {
            timers: Timers::start(signal, session.plan.sampling_ns),
            update_count: 0,
            stream: session.journal.new_stream(),
            latest_tid: 0,
            latest_time: 0,
        }
    }

    pub fn journal_samples(&mut self, thread: &mut Thread) {
        handler::take_snapshots(|snapshot| self.journal_sample(thread, snapshot));
        if handler::take_lost_count() > 0 {
            let note = "Some CPU samples were lost, since too many threads were busy. Their time went to the next ones.";
            thread.session.note(note);
        }
    }

    fn journal_sample(&mut self, thread: &mut Thread, snapshot: &ThreadSnapshot) {
        let session = thread.session;
        let Some(ns) = self
            .timers
            .take_time_since_sample(snapshot.tid, snapshot.cpu_ns)
        else {
            return;
        };
        if !thread.is_recording() {
            return;
        }
        self.latest_time = self.latest_time.max(snapshot.time);
        let mut record = record::Sample {
            time: self.latest_time,
            id: thread.new_id(),
            ns,
            site: 0,
            kind: sample::WORKING,
        };
        let frames = session
            .unwinder
            .walk(snapshot.registers, |address| snapshot.stack_word(address));
        match occupation(frames) {
            Occupation::Waiting => record.kind = sample::WAITING,
            Occupation::Working {
                instruction: None | Some(0),
            } => {}
            Occupation::Working {
                instruction: Some(instruction),
            } => {
                record.site =
                    call_sites::id(session, &CallSite::new(instruction + 1, construct::CODE))
            }
        }
        if self.latest_tid != snapshot.tid {
            self.latest_tid = snapshot.tid;
            let change = record::Thread {
                time: record.time,
                tid: snapshot.tid,
                unused: 0,
            };
            session.journal.append(&mut self.stream, &change);
        }
        session.journal.append(&mut self.stream, &record);
    }

    /// Gives the program's new threads their timers.
    pub fn follow_threads(&mut self, session: &Session) {
        self.update_count += 1;
        let unsampled_ns = self
            .timers
            .update(self.update_count.is_multiple_of(UPDATES_BETWEEN_RECHECKS));
        if unsampled_ns > BUSY_THREAD_NS {
            session.note("A busy thread was not sampled, since it blocks signals.");
        }
    }
}
