//! Reads the sensors of the GPUs that the program uses, from the driver's files in sysfs.

use super::{
    devices::{Device, Devices},
    gpu_metrics::{self, NO_VALUES},
};
use crate::{
    agent::core::{own_thread, thread::Thread},
    journal::record::Reading,
    sys::{control::Switches, os},
};
use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, atomic::Ordering::Relaxed},
};

/// Each reading makes the driver ask the GPU's firmware, so they are at least this far apart.
const PERIOD_NS: u64 = 100_000_000;

#[derive(Default)]
struct Schedule {
    /// Zero before the first round.
    last_round: u64,
    has_ended: bool,
    /// The folders of the PCI devices that gave no value in the first round.
    without_sensors: Vec<PathBuf>,
}

fn read_hwmon(device_folder: &Path) -> Option<Reading> {
    let folder = fs::read_dir(device_folder.join("hwmon"))
        .ok()?
        .next()?
        .ok()?
        .path();
    let value = |name: &str, unit: u64| {
        let number: u64 = fs::read_to_string(folder.join(name))
            .ok()?
            .trim()
            .parse()
            .ok()?;
        u32::try_from(number / unit).ok()
    };
    let milliwatts = value("power1_input", 1000).or_else(|| value("power1_average", 1000));
    // The driver numbers the edge's temperature 1, the junction's 2 and the memory's 3.
    Some(Reading {
        milliwatts: milliwatts.unwrap_or(u32::MAX),
        hotspot_celsius: value("temp2_input", 1000).unwrap_or(u32::MAX),
        memory_celsius: value("temp3_input", 1000).unwrap_or(u32::MAX),
        compute_mhz: value("freq1_input", 1_000_000).unwrap_or(u32::MAX),
        memory_mhz: value("freq2_input", 1_000_000).unwrap_or(u32::MAX),
        ..NO_VALUES
    })
}

fn read(device_folder: &Path) -> Option<Reading> {
    let metrics = fs::read(device_folder.join("gpu_metrics")).ok();
    let reading = metrics
        .and_then(|file| gpu_metrics::decode(&file))
        .or_else(|| read_hwmon(device_folder))?;
    Some(Reading {
        time: os::now(),
        ..reading
    })
}

impl Schedule {
    /// The first round is of every GPU, so that energy counts from the start. Partitions of a GPU share its sensors.
    fn due<'a>(&self, devices: &'a Devices) -> Vec<(&'a Device, PathBuf)> {
        let mut due = Vec::<(&Device, PathBuf)>::new();
        for gpu in devices.gpus() {
            let folder = gpu.pci.sysfs_folder();
            let is_wanted =
                gpu.is_recorded && (self.last_round == 0 || gpu.has_queue.load(Relaxed));
            let is_known = due.iter().any(|(_, other)| *other == folder);
            if is_wanted && !is_known && !self.without_sensors.contains(&folder) {
                due.push((gpu, folder));
            }
        }
        due
    }

    fn read_round(&mut self, devices: &Devices, thread: &mut Thread) {
        let due = self.due(devices);
        if due.is_empty() {
            return;
        }
        let read_all = || Vec::from_iter(due.iter().map(|(_, folder)| read(folder)));
        let readings = own_thread::with_own_descriptors(read_all).unwrap_or_default();
        for ((gpu, folder), reading) in due.into_iter().zip(readings) {
            match reading {
                Some(reading) => {
                    let id = thread.new_id();
                    thread.write(&Reading {
                        id,
                        node: gpu.node,
                        ..reading
                    });
                }
                None if self.last_round == 0 => self.without_sensors.push(folder),
                None => {}
            }
        }
        self.last_round = os::now();
    }
}

/// Journals a round of readings if one is due. With `is_last`, as the process exits, one always is.
pub fn sample(devices: &Devices, thread: &mut Thread, is_last: bool) {
    let session = thread.session;
    if session.plan.has(Switches::NO_ENERGY) || !session.gate.is_open() {
        return;
    }
    let mut schedule = session.states.get::<Mutex<Schedule>>().lock().unwrap();
    if !schedule.has_ended && (is_last || os::now() >= schedule.last_round + PERIOD_NS) {
        schedule.read_round(devices, thread);
        schedule.has_ended = is_last;
    }
}
