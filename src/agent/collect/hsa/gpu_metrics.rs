//! Decodes the driver's file `gpu_metrics`, as Linux's kgd_pp_interface.h lays out its versions 1.3 to 1.9.

use crate::journal::record::Reading;

/// A reading in which no sensor has a value.
pub const NO_VALUES: Reading = Reading {
    time: 0,
    id: 0,
    energy: u64::MAX,
    throttle_status: u64::MAX,
    node: 0,
    milliwatts: u32::MAX,
    hotspot_celsius: u32::MAX,
    memory_celsius: u32::MAX,
    compute_mhz: u32::MAX,
    memory_mhz: u32::MAX,
    throttle_checks: u32::MAX,
    throttled_checks: [u32::MAX; 5],
};

#[derive(Clone, Copy)]
enum Sensor {
    Hotspot,
    MemoryHeat,
    Power,
    Energy,
    ComputeClock,
    MemoryClock,
    ThrottleStatus,
    ThrottleChecks,
    /// The number is that of the reason.
    ThrottledChecks(usize),
}

/// Where a sensor's values are in the file.
struct Field {
    sensor: Sensor,
    offset: usize,
    value_bytes: usize,
    /// A GPU has a compute clock for each of its dies.
    value_count: usize,
}

/// The offsets in a version with a fixed layout. The memory's temperature follows the hotspot's.
struct Layout {
    hotspot: usize,
    power: usize,
    energy: usize,
    compute_clocks: usize,
    memory_clock: usize,
    throttling: Throttling,
}

enum Throttling {
    Status(usize),
    /// The count of checks, which those of the five reasons follow.
    Checks(usize),
}

fn layout_of(minor_version: u8) -> Option<Layout> {
    let (hotspot, power, energy, compute_clocks, memory_clock, throttling) = match minor_version {
        3 => (6, 22, 24, 54, 58, Throttling::Status(68)),
        4 => (4, 10, 24, 240, 280, Throttling::Status(40)),
        5 => (4, 10, 88, 312, 352, Throttling::Status(104)),
        6 => (4, 10, 16, 264, 304, Throttling::Checks(32)),
        7 | 8 => (4, 10, 24, 296, 336, Throttling::Checks(40)),
        _ => return None,
    };
    Some(Layout {
        hotspot,
        power,
        energy,
        compute_clocks,
        memory_clock,
        throttling,
    })
}

fn fixed_fields(minor_version: u8) -> Option<Vec<Field>> {
    let layout = layout_of(minor_version)?;
    let field = |sensor, offset, value_bytes| Field {
        sensor,
        offset,
        value_bytes,
        value_count: 1,
    };
    let mut fields = vec![
        field(Sensor::Hotspot, layout.hotspot, 2),
        field(Sensor::MemoryHeat, layout.hotspot + 2, 2),
        field(Sensor::Power, layout.power, 2),
        field(Sensor::Energy, layout.energy, 8),
        field(Sensor::MemoryClock, layout.memory_clock, 2),
        Field {
            value_count: if minor_version == 3 { 1 } else { 8 },
            ..field(Sensor::ComputeClock, layout.compute_clocks, 2)
        },
    ];
    match layout.throttling {
        Throttling::Status(offset) => fields.push(field(Sensor::ThrottleStatus, offset, 4)),
        Throttling::Checks(offset) => {
            fields.push(field(Sensor::ThrottleChecks, offset, 4));
            let of_reason =
                |reason| field(Sensor::ThrottledChecks(reason), offset + 4 + 4 * reason, 4);
            fields.extend((0..5).map(of_reason));
        }
    }
    Some(fields)
}

/// `None` if the file ends before the number does.
fn number_at(file: &[u8], offset: usize, bytes: usize) -> Option<u64> {
    let mut word = [0; 8];
    word[..bytes].copy_from_slice(file.get(offset..offset + bytes)?);
    Some(u64::from_le_bytes(word))
}

/// Version 1.9 lists its fields. Each is a key with a count, an id and a type, and then the values.
fn listed_fields(file: &[u8]) -> Option<Vec<Field>> {
    let mut fields = Vec::new();
    let mut offset = 8;
    for _ in 0..number_at(file, 4, 4)? {
        let key = number_at(file, offset, 8)? as usize;
        offset += 8;
        let value_count = key & 0x3ff;
        let value_bytes = *[1, 2, 4, 8].get((key >> 20 & 0xf) / 2)?;
        let sensor = match key >> 10 & 0x3ff {
            0 => Some(Sensor::Hotspot),
            1 => Some(Sensor::MemoryHeat),
            3 => Some(Sensor::Power),
            7 => Some(Sensor::Energy),
            9 => Some(Sensor::ThrottleChecks),
            id @ 10..=14 => Some(Sensor::ThrottledChecks(id - 10)),
            33 => Some(Sensor::ComputeClock),
            37 => Some(Sensor::MemoryClock),
            _ => None,
        };
        fields.extend(sensor.map(|sensor| Field {
            sensor,
            offset,
            value_bytes,
            value_count,
        }));
        offset += value_count * value_bytes;
    }
    Some(fields)
}

impl Field {
    /// The mean of the values that are present. An absent one is all ones, and the clock of an absent die may be zero.
    fn value_in(&self, file: &[u8]) -> Option<u64> {
        let all_ones = u64::MAX >> (64 - 8 * self.value_bytes);
        let is_present = |value: &u64| *value != all_ones && (*value != 0 || self.value_count == 1);
        let value_at = |index| {
            number_at(
                file,
                self.offset + index * self.value_bytes,
                self.value_bytes,
            )
        };
        let values: Vec<_> = (0..self.value_count)
            .filter_map(value_at)
            .filter(is_present)
            .collect();
        let sum = values.iter().copied().fold(0, u64::saturating_add);
        sum.checked_div(values.len() as u64)
    }
}

/// `None` for a version that is not known, and for a list of fields that is cut off.
pub fn decode(file: &[u8]) -> Option<Reading> {
    let fields = match file.get(2..4)? {
        [1, 9] => listed_fields(file)?,
        [1, minor_version] => fixed_fields(*minor_version)?,
        _ => return None,
    };
    let mut reading = NO_VALUES;
    for field in fields {
        let Some(value) = field.value_in(file) else {
            continue;
        };
        match field.sensor {
            Sensor::Hotspot => reading.hotspot_celsius = value as u32,
            Sensor::MemoryHeat => reading.memory_celsius = value as u32,
            Sensor::Power => reading.milliwatts = (value as u32).saturating_mul(1000),
            Sensor::Energy => reading.energy = value,
            Sensor::ComputeClock => reading.compute_mhz = value as u32,
            Sensor::MemoryClock => reading.memory_mhz = value as u32,
            Sensor::ThrottleStatus => reading.throttle_status = value,
            Sensor::ThrottleChecks => reading.throttle_checks = value as u32,
            Sensor::ThrottledChecks(reason) => reading.throttled_checks[reason] = value as u32,
        }
    }
    Some(reading)
}

#[cfg(test)]
mod tests {
    use super::{NO_VALUES, decode};
    use proptest::{collection::vec, prelude::*};

    #[test]
    fn all_ones_and_fields_past_the_end_are_absent() {
        for minor_version in 3..=8 {
            let mut file = vec![0xff; 400];
            file[2..4].copy_from_slice(&[1, minor_version]);
            for length in [4, 400] {
                let reading = decode(&file[..length]).unwrap();
                assert_eq!(bytemuck::bytes_of(&reading), bytemuck::bytes_of(&NO_VALUES));
            }
        }
        assert!(decode(&[120, 0, 1, 10, 0, 0]).is_none() && decode(&[120, 0, 2, 3]).is_none());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_fixed_layout_always_decodes_and_a_list_never_panics(minor_version in 3..=9u8, rest in vec(any::<u8>(), 0..400)) {
            let file = [&[0, 0, 1, minor_version][..], &rest].concat();
            prop_assert!(decode(&file).is_some() || minor_version == 9);
        }
    }
}
