//! The files in which the driver shows a GPU's sensors: `gpu_metrics` in each version, and hwmon's.

use super::{Driver, sensors::SensorValues};

/// Lays fields out as a C compiler does. What the simulator does not know is all ones.
struct Table(Vec<u8>);

impl Table {
    fn put(&mut self, bytes: usize, value: u64) -> &mut Self {
        self.0.resize(self.0.len().next_multiple_of(bytes), 0xff);
        self.0.extend(&value.to_le_bytes()[..bytes]);
        self
    }

    fn skip(&mut self, bytes: usize, count: usize) -> &mut Self {
        (0..count).fold(self, |table, _| table.put(bytes, u64::MAX))
    }

    fn version_3(&mut self, values: &SensorValues) {
        self.skip(2, 1)
            .put(2, values.hotspot_celsius)
            .put(2, values.memory_celsius);
        self.skip(2, 6)
            .put(2, values.watts)
            .put(8, values.energy)
            .skip(8, 1);
        // The mean clocks come before the current ones.
        self.skip(2, 7)
            .put(2, values.compute_mhz)
            .skip(2, 1)
            .put(2, values.memory_mhz)
            .skip(2, 4);
        self.put(4, values.is_throttled.into())
            .skip(4, 10)
            .put(8, values.is_throttled.into());
    }

    fn versions_4_to_8(&mut self, minor: u8, values: &SensorValues) {
        self.put(2, values.hotspot_celsius)
            .put(2, values.memory_celsius)
            .skip(2, 1);
        self.put(2, values.watts).skip(2, 2);
        match minor {
            // The activity of the video engines, and then of the JPEG engines too.
            4 => self.skip(2, 4),
            5 => self.skip(2, 4 + 32),
            6 => self,
            // The memory's greatest bandwidth.
            _ => self.skip(8, 1),
        };
        self.put(8, values.energy).skip(8, 1);
        if minor < 6 {
            self.put(4, values.is_throttled.into());
        } else {
            // The second reason is the limit on power.
            self.put(4, values.checks)
                .put(4, 0)
                .put(4, values.throttled_checks);
            self.put(4, 0).put(4, 0).put(4, 0);
        }
        // The links' widths and speeds, the summed activities, and PCIe's and XGMI's counters.
        self.skip(4, 1).skip(2, 4).skip(4, 2).skip(8, 5);
        self.skip(4, if minor >= 5 { 2 } else { 0 }).skip(8, 16);
        // The XGMI links' states and a word of padding, and then the firmware's time.
        self.skip(2, if minor >= 7 { 8 + 1 } else { 0 }).skip(8, 1);
        // Six of eight dies are there. The other clocks come before the memory's.
        for _ in 0..6 {
            self.put(2, values.compute_mhz);
        }
        self.skip(2, 2 + 12).put(2, values.memory_mhz).skip(2, 1);
    }

    fn version_9(&mut self, values: &SensorValues) {
        let attributes: [(u64, usize, &[u64]); 10] = [
            (0, 2, &[values.hotspot_celsius]),
            (1, 2, &[values.memory_celsius]),
            (3, 2, &[values.watts]),
            (7, 8, &[values.energy]),
            (9, 4, &[values.checks]),
            (10, 4, &[0]),
            (11, 4, &[values.throttled_checks]),
            (29, 8, &[u64::MAX; 8]),
            (33, 2, &[values.compute_mhz; 8]),
            (37, 2, &[values.memory_mhz]),
        ];
        self.put(4, attributes.len() as u64);
        for (id, bytes, list) in attributes {
            let unsigned_type = 2 * u64::from(bytes.ilog2());
            self.0
                .extend((unsigned_type << 20 | id << 10 | list.len() as u64).to_le_bytes());
            self.0.extend(
                list.iter()
                    .flat_map(|value| value.to_le_bytes().into_iter().take(bytes)),
            );
        }
    }
}

fn gpu_metrics([major, minor]: [u8; 2], values: &SensorValues) -> Vec<u8> {
    let mut table = Table(vec![0, 0, major, minor]);
    match (major, minor) {
        (1, 3) => table.version_3(values),
        (1, 4..=8) => table.versions_4_to_8(minor, values),
        (1, 9) => table.version_9(values),
        _ => _ = table.put(8, 0x0123_4567_89ab_cdef).skip(8, 40),
    }
    let size = table.0.len() as u16;
    table.0[..2].copy_from_slice(&size.to_le_bytes());
    table.0
}

/// The GPU that a path in a PCI device's folder is of, and the rest of that path.
pub fn split(path: &[u8]) -> Option<(u32, &str)> {
    let in_devices = str::from_utf8(path)
        .ok()?
        .strip_prefix("/sys/bus/pci/devices/0000:")?;
    let (bus, rest) = in_devices.split_once(":00.0/")?;
    Some((u32::from_str_radix(bus, 16).ok()?.checked_sub(0xc1)?, rest))
}

/// What a file holds at this moment. `None` if it is no sensor's.
pub fn contents(driver: &Driver, path: &[u8]) -> Option<Vec<u8>> {
    let settings = &driver.settings;
    let (gpu, name) = split(path).filter(|(gpu, _)| *gpu < settings.gpus)?;
    let version = settings.metrics_version?;
    let values = driver.sensors.values(settings, gpu);
    let number = match name {
        "gpu_metrics" => return Some(gpu_metrics(version, &values)),
        "hwmon/hwmon0/power1_average" => values.watts * 1_000_000,
        "hwmon/hwmon0/temp2_input" => values.hotspot_celsius * 1000,
        "hwmon/hwmon0/temp3_input" => values.memory_celsius * 1000,
        "hwmon/hwmon0/freq1_input" => values.compute_mhz * 1_000_000,
        "hwmon/hwmon0/freq2_input" => values.memory_mhz * 1_000_000,
        _ => return None,
    };
    Some(format!("{number}\n").into())
}
