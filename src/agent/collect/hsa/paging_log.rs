//! `--page-migration-trace`: reads the driver's log of page faults and migrations, as Linux's kfd_ioctl.h lays it out.

use super::devices::{Device, Devices};
use crate::{
    agent::core::{session::Session, thread::Thread},
    journal::{
        record::{self, UNKNOWN, paging},
        writer::Stream,
    },
    sys::{descriptors, os},
};
use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Read, Write},
    mem::ManuallyDrop,
    os::{
        fd::{AsRawFd, FromRawFd, RawFd},
        unix::fs::MetadataExt,
    },
    sync::Mutex,
};

/// `AMDKFD_IOC_SMI_EVENTS`
const OPEN_LOG: libc::c_ulong = 0xc008_4b1f;
// The driver's numbers for its events.
const MIGRATE_START: u64 = 5;
const MIGRATE_END: u64 = 6;
const FAULT_START: u64 = 7;
const FAULT_END: u64 = 8;

const PAGE_BYTES: u64 = 4096;
/// A start with no end after this long has lost its end.
const PATIENCE_NS: u64 = 2_000_000_000;
/// The events belong to no thread of the program, and get a thread id above every real one.
const FIRST_PAGING_TID: u32 = 1 << 30;

/// Where a migration goes, by the driver's `gpu_id`. Zero is the host.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Route {
    from: u32,
    to: u32,
}

#[derive(Debug, PartialEq)]
struct LogLine {
    event: u64,
    time: u64,
    address: u64,
    /// A migration's pages, or a fault's GPU.
    amount: u64,
    route: Option<Route>,
}

/// A line is `EVENT TIME -PID @PAGE(AMOUNT) [FROM->TO] ...`, in which all but the time and the pid are hexadecimal.
fn parse(line: &str) -> Option<LogLine> {
    let hex = |text: &str| u64::from_str_radix(text, 16).ok();
    let parse_route = |word: &str| {
        let (from, to) = word.split_once("->")?;
        Some(Route {
            from: hex(from)? as u32,
            to: hex(to)? as u32,
        })
    };
    let mut words = line.split(' ');
    let event = hex(words.next()?)?;
    let time = words.next()?.parse().ok()?;
    let _pid: u32 = words.next()?.strip_prefix('-')?.parse().ok()?;
    let (page, amount) = words
        .next()?
        .strip_prefix('@')?
        .strip_suffix(')')?
        .split_once('(')?;
    Some(LogLine {
        event,
        time,
        address: hex(page)?.checked_mul(PAGE_BYTES)?,
        amount: hex(amount)?,
        route: words.next().and_then(parse_route),
    })
}

fn open_log_file(gpu_id: u32) -> io::Result<File> {
    #[repr(C)]
    struct OpenRequest {
        gpu_id: u32,
        descriptor: RawFd,
    }

    let driver = File::options().read(true).write(true).open("/dev/kfd")?;
    let mut request = OpenRequest {
        gpu_id,
        descriptor: 0,
    };
    // SAFETY: this is the request's layout, in which the driver puts a new descriptor.
    let file = unsafe {
        if libc::ioctl(driver.as_raw_fd(), OPEN_LOG, &raw mut request) != 0 {
            return Err(io::Error::last_os_error());
        }
        libc::fcntl(request.descriptor, libc::F_SETFL, libc::O_NONBLOCK);
        File::from_raw_fd(request.descriptor)
    };
    let mut file = descriptors::move_out_of_the_way(file)?;
    let wanted_events: u64 = (MIGRATE_START..=FAULT_END)
        .map(|event| 1 << (event - 1))
        .sum();
    file.write_all(&wanted_events.to_le_bytes())?;
    Ok(file)
}

/// One GPU's log.
struct GpuLog {
    /// The program may close the descriptor and reuse its number, so it is never closed, and is known by its inode.
    file: ManuallyDrop<File>,
    inode: u64,
    node: u32,
    /// The start of a line whose end has not been read yet.
    partial_line: Vec<u8>,
    /// Events in order of their starts. Each waits here until it and those before it have ended.
    started: VecDeque<record::Paging>,
    latest_time: u64,
    stream: Stream,
}

impl GpuLog {
    fn open(session: &Session, gpu: &Device) -> io::Result<Self> {
        let file = open_log_file(gpu.driver_id)?;
        let mut log = Self {
            inode: file.metadata()?.ino(),
            file: ManuallyDrop::new(file),
            node: gpu.node,
            partial_line: Vec::new(),
            started: VecDeque::new(),
            latest_time: os::now(),
            stream: session.journal.new_stream(),
        };
        let tid = FIRST_PAGING_TID + gpu.node;
        session.define_thread_name(tid, format!("Agent {} paging", gpu.node).as_bytes());
        let thread = record::Thread {
            time: log.latest_time,
            tid,
            unused: 0,
        };
        session.journal.append(&mut log.stream, &thread);
        Ok(log)
    }

    fn start_event(&mut self, line: &LogLine, kind: u32, devices: &Devices, id: u64) {
        let node_of = |gpu_id: u32| {
            let is_meant =
                |device: &&Device| device.is_gpu == (gpu_id != 0) && device.driver_id == gpu_id;
            devices
                .all()
                .find(is_meant)
                .map_or(UNKNOWN, |device| device.node)
        };
        self.latest_time = self.latest_time.max(line.time);
        let mut event = record::Paging {
            time: self.latest_time,
            id,
            address: line.address,
            from: self.node,
            to: self.node,
            kind,
            ..Default::default()
        };
        if let Some(route) = line.route {
            event.from = node_of(route.from);
            event.to = node_of(route.to);
            event.bytes = line.amount.saturating_mul(PAGE_BYTES);
        }
        self.started.push_back(event);
    }

    /// Returns false for an end whose start is missing.
    fn add_line(&mut self, line: LogLine, devices: &Devices, thread: &mut Thread) -> bool {
        let kind = if line.event <= MIGRATE_END {
            paging::MIGRATION
        } else {
            paging::FAULT
        };
        if [MIGRATE_START, FAULT_START].contains(&line.event) {
            self.start_event(&line, kind, devices, thread.id_if_recording());
            return true;
        }
        let is_its_start = |event: &&mut record::Paging| {
            event.kind == kind && event.address == line.address && event.end == 0
        };
        let Some(event) = self.started.iter_mut().rfind(is_its_start) else {
            return false;
        };
        event.end = line.time.max(event.time);
        true
    }

    /// Returns whether nothing was missing.
    fn read_lines(&mut self, devices: &Devices, thread: &mut Thread) -> bool {
        if !self
            .file
            .metadata()
            .is_ok_and(|file| file.ino() == self.inode)
        {
            return false;
        }
        let mut buffer = [0; 8192];
        let mut is_whole = true;
        while let Ok(count @ 1..) = (&*self.file).read(&mut buffer) {
            self.partial_line.extend(&buffer[..count]);
            let last_newline = self.partial_line.iter().rposition(|byte| *byte == b'\n');
            let lines: Vec<_> = self
                .partial_line
                .drain(..last_newline.map_or(0, |at| at + 1))
                .collect();
            for line in String::from_utf8_lossy(&lines).lines() {
                is_whole &= parse(line).is_some_and(|line| self.add_line(line, devices, thread));
            }
        }
        is_whole
    }

    /// With `is_last`, events that have not ended are given up.
    fn drain(&mut self, devices: &Devices, thread: &mut Thread, is_last: bool) {
        let mut is_whole = self.read_lines(devices, thread);
        let now = os::now();
        while let Some(oldest) = self.started.front() {
            let has_ended = oldest.end != 0;
            if !(has_ended || is_last || oldest.time + PATIENCE_NS < now) {
                break;
            }
            if has_ended && oldest.id != 0 {
                thread.session.journal.append(&mut self.stream, oldest);
            }
            is_whole &= has_ended;
            self.started.pop_front();
        }
        if !is_whole {
            let note = "Some page faults or migrations are missing from the driver's log, so their counts are too low.";
            thread.session.note(note);
        }
    }
}

#[derive(Default)]
pub struct PagingLogs(Mutex<Vec<GpuLog>>);

impl PagingLogs {
    /// Opens the log of each GPU that is recorded, and returns the descriptors to wait on.
    pub fn open(&self, session: &Session, devices: &Devices) -> Vec<RawFd> {
        let mut logs = self.0.lock().unwrap();
        for gpu in devices.gpus().filter(|gpu| gpu.is_recorded) {
            match GpuLog::open(session, gpu) {
                Ok(log) => logs.push(log),
                Err(error) => session.note(&format!(
                    "Page faults are not traced, since the driver's log cannot be opened: {error}."
                )),
            }
        }
        if !devices.all().any(|device| device.has_xnack) {
            session.note("XNACK is off, so no GPU takes page faults. HSA_XNACK=1 turns it on.");
        }
        logs.iter().map(|log| log.file.as_raw_fd()).collect()
    }

    /// Journals the events that have ended. With `is_last`, the others are given up.
    pub fn drain(&self, devices: &Devices, thread: &mut Thread, is_last: bool) {
        for log in self.0.lock().unwrap().iter_mut() {
            log.drain(devices, thread, is_last);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{FAULT_START, LogLine, Route, parse};

    #[test]
    fn lines_are_read_with_or_without_the_fields_of_newer_kernels() {
        let fault = LogLine {
            event: FAULT_START,
            time: 1234,
            address: 0x7f00_0001_0000,
            amount: 0x9a3c,
            route: None,
        };
        assert_eq!(parse("7 1234 -77 @7f0000010(9a3c) W"), Some(fault));
        for line in ["6 9 -77 @10(200) 0->9a3c 1", "6 9 -77 @10(200) 0->9a3c 1 0"] {
            let migration = parse(line).unwrap();
            assert_eq!(migration.amount, 512);
            assert_eq!(
                migration.route,
                Some(Route {
                    from: 0,
                    to: 0x9a3c
                })
            );
        }
        assert_eq!([parse("9 1 -77 9a3c 0"), parse("")], [None, None]);
    }
}
