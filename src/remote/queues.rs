//! The GPU queues of a running process, and the packets that they hold, from its memory alone.

use super::{
    files::AddressSpace,
    process::{PAGE_BYTES, Target},
    rocr,
};
use crate::{
    symbols::{device_code::Elf, kernel_name},
    sys::bindings::{
        HSA_PACKET_TYPE_INVALID, HSA_PACKET_TYPE_KERNEL_DISPATCH, amd_queue_t, amd_signal_t,
        hsa_kernel_dispatch_packet_t as Packet,
    },
};
use object::{Object, ObjectSymbol};
use procfs::process::{MMPermissions, MMapPath, MemoryMap};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::File,
    mem::offset_of,
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::Path,
};

/// How much memory is searched for queues, in the smallest mappings. docs/attaching.md states the amount.
const SEARCHED_BYTES: u64 = 1 << 30;
const MOST_PACKETS: u64 = 1 << 16;
const MOST_CODE_OBJECTS: usize = 4096;
const LARGEST_CODE_OBJECT_BYTES: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
pub struct HeldPackets {
    /// `None` for a packet that is no kernel's, such as a barrier.
    pub kernel: Option<String>,
    /// How many such packets follow each other.
    pub count: u64,
    /// Whether the GPU has read the packet, and its signal is not complete yet.
    pub is_taken: bool,
}

#[derive(Serialize, Deserialize)]
pub struct QueueState {
    /// ROCr's id of the queue.
    pub id: u64,
    /// How many packets the GPU has read since the queue was made.
    pub packets_read: u64,
    /// The oldest first.
    pub held: Vec<HeldPackets>,
}

/// Reads one field of a structure of ROCr's.
macro_rules! field {
    ($target:expr, $address:expr, $type:ty, $($name:tt)+) => {
        $target.value($address.wrapping_add(offset_of!($type, $($name)+) as u64))
    };
}

/// A queue starts a page, and its doorbell points back to it.
fn is_queue(target: &Target, address: u64) -> bool {
    let doorbell: Option<u64> = field!(target, address, amd_queue_t, hsa_queue.doorbell_signal);
    let aligned = doorbell
        .filter(|doorbell| *doorbell != 0 && doorbell % size_of::<amd_signal_t>() as u64 == 0);
    aligned.is_some_and(|doorbell| {
        field!(target, doorbell, amd_signal_t, queue_ptr) == Some(address)
            && field!(target, doorbell, amd_signal_t, kind).is_some_and(|kind: i64| kind < 0)
    })
}

fn find_queues(space: &AddressSpace) -> Vec<u64> {
    let may_hold_queue = |mapping: &&MemoryMap| {
        let is_plain_file = match &mapping.pathname {
            MMapPath::Path(path) => !["/dev/dri", "/dev/zero", "/memfd:"]
                .iter()
                .any(|start| path.as_os_str().as_bytes().starts_with(start.as_bytes())),
            _ => false,
        };
        mapping.perms.contains(MMPermissions::WRITE) && !is_plain_file
    };
    let candidates = space.mappings.iter().filter(may_hold_queue);
    let mut ranges: Vec<_> = candidates
        .map(|mapping| mapping.address.0..mapping.address.1)
        .collect();
    ranges.sort_by_key(|range| range.end - range.start);
    ranges
        .into_iter()
        .flat_map(|range| range.step_by(PAGE_BYTES as usize))
        .take((SEARCHED_BYTES / PAGE_BYTES) as usize)
        .filter(|page| is_queue(space.target, *page))
        .collect()
}

/// `uri` is `memory://PID#offset=ADDRESS&size=BYTES`, or the same with `file://PATH`.
fn read_code_object(target: &Target, uri: &str) -> Option<Vec<u8>> {
    let number = |text: &str| match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    };
    let (place, range) = uri.split_once("#offset=")?;
    let (offset, size) = range.split_once("&size=")?;
    let offset = number(offset)?;
    let size = number(size).filter(|size| *size <= LARGEST_CODE_OBJECT_BYTES)? as usize;
    let Some(path) = place.strip_prefix("file://") else {
        return Some(target.bytes(offset, size));
    };
    let path: Vec<u8> = percent_encoding::percent_decode_str(path).collect();
    let file = File::open(target.path_from_outside(Path::new(OsStr::from_bytes(&path)))).ok()?;
    let mut bytes = vec![0; size];
    file.read_exact_at(&mut bytes, offset).ok()?;
    Some(bytes)
}

/// The names of the kernels by their descriptors' addresses. ROCr lists its code objects for debuggers as the dynamic
/// loader lists libraries.
fn kernel_names(space: &AddressSpace) -> BTreeMap<u64, String> {
    let target = space.target;
    let image = rocr::code_in(space).ok().and_then(|rocr| rocr.image());
    let list: Option<[u64; 2]> =
        image.and_then(|image| target.value(image.exported("_amdgpu_r_debug")?));
    let first = list.and_then(|[_version, first]| target.value(first));
    let entries = std::iter::successors(first, |[_bias, _uri, _dynamic, next]: &[u64; 4]| {
        target.value(*next)
    });
    let mut names = BTreeMap::new();
    for [bias, uri, ..] in entries.take(MOST_CODE_OBJECTS) {
        let bytes = read_code_object(target, &target.text(uri)).unwrap_or_default();
        let file = Elf::parse(&bytes).ok();
        for symbol in file.iter().flat_map(|file| file.dynamic_symbols()) {
            if let Some(name) = symbol.name().ok().filter(|name| name.ends_with(".kd")) {
                names.insert(bias.wrapping_add(symbol.address()), name.to_owned());
            }
        }
    }
    names
}

struct SeenPacket {
    kind: u32,
    kernel_object: u64,
    signal: u64,
}

fn read_queue(target: &Target, address: u64, names: &BTreeMap<u64, String>) -> Option<QueueState> {
    let ring: u64 = field!(target, address, amd_queue_t, hsa_queue.base_address)?;
    let size: u32 = field!(target, address, amd_queue_t, hsa_queue.size)?;
    let read: u64 = field!(target, address, amd_queue_t, read_dispatch_id)?;
    let written: u64 = field!(target, address, amd_queue_t, write_dispatch_id)?;
    let packet_at = |index: u64| {
        let place = ring.wrapping_add(index.checked_rem(size.into())? * size_of::<Packet>() as u64);
        let kind: u8 = field!(target, place, Packet, header)?;
        Some(SeenPacket {
            kind: kind.into(),
            kernel_object: field!(target, place, Packet, kernel_object)?,
            signal: field!(target, place, Packet, completion_signal)?,
        })
    };
    let count = written
        .saturating_sub(read)
        .min(size.into())
        .min(MOST_PACKETS);
    let waiting: Vec<_> = (read..read + count).filter_map(packet_at).collect();
    // A GPU moves the read index as it starts a kernel.
    let is_incomplete = |packet: &SeenPacket| {
        field!(target, packet.signal, amd_signal_t, value).is_some_and(|value: i64| value > 0)
            && waiting.iter().all(|later| later.signal != packet.signal)
    };
    let last_read = read.checked_sub(1).and_then(packet_at);
    let running = last_read
        .filter(|packet| names.contains_key(&packet.kernel_object) && is_incomplete(packet));

    let mut held: Vec<HeldPackets> = Vec::new();
    let packets = running.iter().map(|packet| (packet, true));
    for (packet, is_taken) in packets.chain(waiting.iter().map(|packet| (packet, false))) {
        let is_cleared = packet.kind == HSA_PACKET_TYPE_INVALID;
        let name = names
            .get(&packet.kernel_object)
            .map(|name| kernel_name::readable(name));
        let kernel = match packet.kind {
            HSA_PACKET_TYPE_KERNEL_DISPATCH => {
                name.or_else(|| Some(format!("the kernel at {:#x}", packet.kernel_object)))
            }
            // A place that is reserved and not filled yet has an earlier packet, whose signal is complete.
            _ if is_cleared && !is_taken => continue,
            _ => name,
        };
        match held.last_mut() {
            Some(last) if last.kernel == kernel && last.is_taken == is_taken => last.count += 1,
            _ => held.push(HeldPackets {
                kernel,
                count: 1,
                is_taken,
            }),
        }
    }
    Some(QueueState {
        id: field!(target, address, amd_queue_t, hsa_queue.id)?,
        packets_read: read,
        held,
    })
}

/// In the order of their ids.
pub fn read_all(space: &AddressSpace) -> Vec<QueueState> {
    let names = kernel_names(space);
    let addresses = find_queues(space).into_iter();
    let mut queues: Vec<_> = addresses
        .filter_map(|address| read_queue(space.target, address, &names))
        .collect();
    queues.sort_by_key(|queue| queue.id);
    queues
}
