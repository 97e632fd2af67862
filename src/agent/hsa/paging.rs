//! `--page-migration-trace`: reads the driver's log of page faults and migrations, as Linux's kfd_ioctl.h lays it out.
//!
//! The driver keeps only a few kilobytes of it, so a thread of its own waits on it.

use super::{Life, Runtime, devices::Devices, with_runtime};
use crate::{
    agent::{service, thread::Thread},
    journal::{
        record::{self, UNKNOWN, paging},
        writer::Stream,
    },
    sys::os,
};
use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Read, Write},
    mem::ManuallyDrop,
    os::{
        fd::{AsRawFd, FromRawFd},
        unix::fs::MetadataExt,
    },
    sync::Mutex,
};

/// `AMDKFD_IOC_SMI_EVENTS`
const OPEN_LOG: libc::c_ulong = 0xc008_4b1f;
const MIGRATE_START: u64 = 5;
const MIGRATE_END: u64 = 6;
const FAULT_START: u64 = 7;
const FAULT_END: u64 = 8;
const PAGE: u64 = 4096;
/// A start with no end after this long has lost it.
const PATIENCE_NS: u64 = 2_000_000_000;

#[derive(Debug, PartialEq)]
struct Line {
    event: u64,
    time: u64,
    pid: u32,
    address: u64,
    /// A migration's pages, or a fault's GPU.
    amount: u64,
    /// The driver's ids of where a migration goes from and to. Zero is the host.
    route: Option<[u32; 2]>,
}

/// `EVENT TIME -PID @PAGE(AMOUNT) [FROM->TO] ...`, in which all but the time and the pid are hexadecimal.
fn parse(line: &str) -> Option<Line> {
    let (mut words, hex) = (line.split(' '), |text: &str| {
        u64::from_str_radix(text, 16).ok()
    });
    let (event, time, pid) = (
        hex(words.next()?)?,
        words.next()?.parse().ok()?,
        words.next()?.strip_prefix('-')?.parse().ok()?,
    );
    let (page, amount) = words
        .next()?
        .strip_prefix('@')?
        .strip_suffix(')')?
        .split_once('(')?;
    let route = words
        .next()
        .and_then(|route| route.split_once("->"))
        .and_then(|(from, to)| Some([hex(from)? as u32, hex(to)? as u32]));
    Some(Line {
        event,
        time,
        pid,
        address: hex(page)?.checked_mul(PAGE)?,
        amount: hex(amount)?,
        route,
    })
}

/// One GPU's log.
struct Log {
    /// The program may close the descriptor and reuse its number, so it is never closed, and is known by its inode.
    file: ManuallyDrop<File>,
    inode: u64,
    node: u32,
    text: Vec<u8>,
    /// In order of their starts, until they have ended.
    open: VecDeque<record::Paging>,
    latest: u64,
    stream: Stream,
}

#[derive(Default)]
pub struct Logs(Mutex<Vec<Log>>);

fn open(gpu_id: u32) -> io::Result<ManuallyDrop<File>> {
    let (driver, mut request) = (
        File::options().read(true).write(true).open("/dev/kfd")?,
        [gpu_id, 0],
    );
    // SAFETY: the request is two words, of which the driver makes the second a new descriptor.
    let mut file = unsafe {
        if libc::ioctl(driver.as_raw_fd(), OPEN_LOG, request.as_mut_ptr()) != 0 {
            return Err(io::Error::last_os_error());
        }
        libc::fcntl(request[1] as i32, libc::F_SETFD, libc::FD_CLOEXEC);
        libc::fcntl(request[1] as i32, libc::F_SETFL, libc::O_NONBLOCK);
        File::from_raw_fd(request[1] as i32)
    };
    file.write_all(
        &(MIGRATE_START..=FAULT_END)
            .fold(0u64, |mask, event| mask | 1 << (event - 1))
            .to_le_bytes(),
    )?;
    Ok(ManuallyDrop::new(file))
}

impl Log {
    /// Returns whether it was whole.
    fn add(&mut self, line: Line, devices: &Devices, thread: &mut Thread) -> bool {
        let node_of = |id: u32| {
            devices
                .0
                .iter()
                .find(|device| device.is_gpu == (id != 0) && device.driver_id == id)
                .map_or(UNKNOWN, |device| device.node)
        };
        let kind = if line.event <= MIGRATE_END {
            paging::MIGRATION
        } else {
            paging::FAULT
        };
        if [MIGRATE_START, FAULT_START].contains(&line.event) {
            let ([from, to], bytes) = line.route.map_or(([self.node; 2], 0), |route| {
                (route.map(node_of), line.amount.saturating_mul(PAGE))
            });
            self.latest = self.latest.max(line.time);
            self.open.push_back(record::Paging {
                time: self.latest,
                end: 0,
                id: thread.id_if_recording(),
                address: line.address,
                bytes,
                from,
                to,
                kind,
                unused: 0,
            });
            return true;
        }
        let started = self
            .open
            .iter_mut()
            .rfind(|open| (open.kind, open.address, open.end) == (kind, line.address, 0));
        started
            .map(|open| open.end = line.time.max(open.time))
            .is_some()
    }

    fn drain(&mut self, devices: &Devices, thread: &mut Thread, is_last: bool) {
        let (mut buffer, mut is_whole) = ([0; 8192], true);
        let is_ours = self
            .file
            .metadata()
            .is_ok_and(|file| file.ino() == self.inode);
        while let Some(count) = is_ours
            .then(|| (&*self.file).read(&mut buffer).ok())
            .flatten()
            .filter(|count| *count > 0)
        {
            self.text.extend(&buffer[..count]);
            let whole: Vec<_> = self
                .text
                .drain(
                    ..self
                        .text
                        .iter()
                        .rposition(|byte| *byte == b'\n')
                        .map_or(0, |end| end + 1),
                )
                .collect();
            for line in String::from_utf8_lossy(&whole).lines().map(parse) {
                is_whole &= line.is_some_and(|line| self.add(line, devices, thread));
            }
        }
        let now = os::now();
        while let Some(first) = self
            .open
            .front()
            .copied()
            .filter(|first| is_last || first.end != 0 || first.time + PATIENCE_NS < now)
        {
            is_whole &= first.end != 0;
            if first.end != 0 && first.id != 0 {
                thread.session.journal.append(&mut self.stream, &first);
            }
            self.open.pop_front();
        }
        if !(is_whole && is_ours) {
            thread
                .session
                .note("Some page faults or migrations are missing from the driver's log, so their counts are too low.");
        }
    }
}

impl Logs {
    pub fn drain(&self, runtime: &Runtime, thread: &mut Thread, is_last: bool) {
        self.0
            .lock()
            .unwrap()
            .iter_mut()
            .for_each(|log| log.drain(&runtime.devices, thread, is_last));
    }
}

fn watch(runtime: &'static Runtime) {
    let wanted = |log: &Log| libc::pollfd {
        fd: log.file.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    };
    let Some(mut waits) = with_runtime(|_, _| {
        runtime
            .paging
            .0
            .lock()
            .unwrap()
            .iter()
            .map(wanted)
            .collect::<Vec<_>>()
    }) else {
        return;
    };
    let round = |_, thread: &mut Thread| {
        runtime.paging.drain(runtime, thread, false);
        !runtime
            .life
            .try_lock()
            .is_ok_and(|life| *life != Life::Running)
    };
    while with_runtime(round) == Some(true) {
        // SAFETY: the list has this length.
        unsafe { libc::poll(waits.as_mut_ptr(), waits.len() as u64, 100) };
        waits.retain(|wait| wait.revents & !libc::POLLIN == 0);
    }
}

pub fn start(runtime: &'static Runtime, thread: &mut Thread) {
    let journal = &thread.session.journal;
    for gpu in runtime
        .devices
        .0
        .iter()
        .filter(|device| device.is_gpu && device.is_recorded)
    {
        let opened = open(gpu.driver_id).and_then(|file| Ok((file.metadata()?.ino(), file)));
        let Ok((inode, file)) = opened.inspect_err(|error| {
            thread.session.note(&format!(
                "Page faults are not traced, since the driver's log cannot be opened: {error}."
            ))
        }) else {
            continue;
        };
        // They belong to no thread of the program, and get a number above every real one.
        let (mut stream, tid, latest) = (journal.new_stream(), (1 << 30) + gpu.node, os::now());
        journal.define(&record::ThreadName {
            tid,
            name: journal.define_text(format!("Agent {} paging", gpu.node).as_bytes()),
        });
        journal.append(
            &mut stream,
            &record::Thread {
                time: latest,
                tid,
                unused: 0,
            },
        );
        runtime.paging.0.lock().unwrap().push(Log {
            file,
            inode,
            node: gpu.node,
            text: Vec::new(),
            open: VecDeque::new(),
            latest,
            stream,
        });
    }
    if !runtime.devices.0.iter().any(|device| device.has_xnack) {
        thread
            .session
            .note("XNACK is off, so no GPU takes page faults. HSA_XNACK=1 turns it on.");
    }
    service::spawn(move || watch(runtime));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_read_with_or_without_the_fields_of_newer_kernels() {
        let fault = Line {
            event: FAULT_START,
            time: 1234,
            pid: 77,
            address: 0x7f00_0001_0000,
            amount: 0x9a3c,
            route: None,
        };
        assert_eq!(parse("7 1234 -77 @7f0000010(9a3c) W"), Some(fault));
        for line in ["6 9 -77 @10(200) 0->9a3c 1", "6 9 -77 @10(200) 0->9a3c 1 0"] {
            assert_eq!(
                parse(line).map(|line| (line.amount, line.route)),
                Some((512, Some([0, 0x9a3c])))
            );
        }
        assert_eq!([parse("9 1 -77 9a3c 0"), parse("")], [None, None]);
    }
}
