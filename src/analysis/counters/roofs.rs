//! The greatest rates of a GPU, or of one partition of it.

use crate::model::{Agent, Named, Roof};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What AMD publishes of a product. An MI250's figures are those of one die, which is what a program sees as a GPU.
struct Product {
    name: &'static str,
    arch: &'static str,
    device_ids: &'static [u64],
    megahertz: u32,
    gigabytes_per_second: f64,
    xccs: u64,
}

const fn product(
    name: &'static str,
    arch: &'static str,
    device_ids: &'static [u64],
    megahertz: u32,
    gigabytes_per_second: f64,
    xccs: u64,
) -> Product {
    Product {
        name,
        arch,
        device_ids,
        megahertz,
        gigabytes_per_second,
        xccs,
    }
}

const PRODUCTS: [Product; 7] = [
    product("MI100", "gfx908", &[0x738c, 0x738e], 1502, 1228.8, 1),
    product(
        "MI200",
        "gfx90a",
        &[0x7408, 0x740c, 0x740f, 0x7410],
        1700,
        1638.4,
        1,
    ),
    product("MI300A", "gfx942", &[0x74a0, 0x74b4], 2100, 5324.8, 6),
    product(
        "MI300X",
        "gfx942",
        &[0x74a1, 0x74a9, 0x74b5, 0x74bd],
        2100,
        5324.8,
        8,
    ),
    product("MI325X", "gfx942", &[0x74a5, 0x74b9], 2100, 6000.0, 8),
    product("MI350X", "gfx950", &[0x75a0, 0x75b0], 2200, 8000.0, 8),
    product("MI355X", "gfx950", &[0x75a3, 0x75b3], 2400, 8000.0, 8),
];

/// What one compute unit can do in a cycle. `None` where the architecture has no counter for it.
fn operations_per_cycle(arch: &str, roof: Roof) -> Option<u32> {
    let generation = ["gfx90a", "gfx942", "gfx950"]
        .iter()
        .position(|known| *known == arch)?;
    let by_generation = match roof {
        Roof::Memory => return None,
        Roof::VectorFp64 => [128, 128, 128],
        Roof::VectorFp32 => [128, 256, 256],
        Roof::VectorFp16 | Roof::MatrixFp32 => [256, 256, 256],
        Roof::MatrixFp64 => [256, 256, 128],
        Roof::MatrixFp16 | Roof::MatrixBf16 => [1024, 2048, 4096],
        Roof::MatrixFp8 => [0, 4096, 8192],
    };
    Some(by_generation[generation]).filter(|operations| *operations > 0)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Roofs {
    /// Bytes or operations a second.
    pub rates: BTreeMap<Roof, f64>,
    pub are_measured: bool,
    /// Whose published peaks these are, such as `MI300X, 1 of its 8 XCDs`.
    pub product: Option<String>,
    /// The cycles of all compute units together, at the greatest clock.
    pub unit_cycles_per_second: Option<f64>,
}

fn product_of(gpu: &Agent) -> Option<&'static Product> {
    let of_arch = || PRODUCTS.iter().filter(|product| product.arch == gpu.name);
    match gpu.properties.get("device_id") {
        Some(id) => of_arch().find(|product| product.device_ids.contains(id)),
        // All products of one architecture are alike up to gfx90a.
        None => of_arch().find(|product| product.xccs == 1 || gpu.product.contains(product.name)),
    }
}

impl Roofs {
    /// These have no rates for a GPU that is not known.
    pub fn of(gpu: &Agent) -> Self {
        let mut roofs = product_of(gpu)
            .map(|product| Self::published(product, gpu))
            .unwrap_or_default();
        let measured = |roof: &Roof| {
            Some((
                *roof,
                *gpu.properties.get(&roof.measured_property())? as f64,
            ))
        };
        roofs.take_measured(&Roof::ALL.iter().filter_map(measured).collect());
        roofs
    }

    /// A partition gets its own compute units, and an even share of the bandwidth.
    fn published(product: &Product, gpu: &Agent) -> Self {
        let xccs = gpu
            .properties
            .get("num_xcc")
            .map_or(product.xccs, |xccs| (*xccs).clamp(1, product.xccs));
        let bandwidth = product.gigabytes_per_second * 1e9 * xccs as f64 / product.xccs as f64;
        let units = gpu.properties.get("cu_count").filter(|units| **units > 0);
        let cycles = units.map(|units| *units as f64 * f64::from(product.megahertz) * 1e6);
        let rate = |roof: &Roof| {
            Some((
                *roof,
                cycles? * f64::from(operations_per_cycle(product.arch, *roof)?),
            ))
        };
        let name = product.name;
        Self {
            rates: Roof::ALL
                .iter()
                .filter_map(rate)
                .chain([(Roof::Memory, bandwidth)])
                .collect(),
            are_measured: false,
            product: Some(if xccs < product.xccs {
                format!("{name}, {xccs} of its {} XCDs", product.xccs)
            } else {
                name.into()
            }),
            unit_cycles_per_second: cycles,
        }
    }

    /// The published peak stays for whatever was not measured.
    pub fn take_measured(&mut self, measured: &BTreeMap<Roof, f64>) {
        self.rates.extend(measured);
        self.are_measured |= !measured.is_empty();
    }
}

#[cfg(test)]
mod tests {
    use super::{Agent, Roof, Roofs};

    /// Teraflops or terabytes a second, as data sheets round them.
    fn rates(arch: &str, device_id: u64, units: u64, xccs: u64) -> Vec<f64> {
        let properties = [
            ("device_id", device_id),
            ("cu_count", units),
            ("num_xcc", xccs),
        ];
        let gpu = Agent {
            name: arch.into(),
            properties: properties.map(|(name, value)| (name.into(), value)).into(),
            ..Agent::default()
        };
        let rates = Roofs::of(&gpu).rates;
        let wanted = [
            Roof::Memory,
            Roof::VectorFp64,
            Roof::VectorFp32,
            Roof::MatrixFp64,
            Roof::MatrixFp16,
        ];
        wanted
            .iter()
            .filter_map(|roof| Some((rates.get(roof)? / 1e11).round() / 10.0))
            .collect()
    }

    #[test]
    fn peaks_are_those_of_the_data_sheets_and_a_partition_has_its_share() {
        assert_eq!(
            rates("gfx90a", 0x740f, 104, 1),
            [1.6, 22.6, 22.6, 45.3, 181.0]
        );
        assert_eq!(
            rates("gfx942", 0x74a0, 228, 6),
            [5.3, 61.3, 122.6, 122.6, 980.6]
        );
        assert_eq!(
            rates("gfx942", 0x74a1, 304, 8),
            [5.3, 81.7, 163.4, 163.4, 1307.4]
        );
        assert_eq!(
            rates("gfx942", 0x74a1, 38, 1),
            [0.7, 10.2, 20.4, 20.4, 163.4]
        );
        assert_eq!(
            rates("gfx950", 0x75a3, 256, 8),
            [8.0, 78.6, 157.3, 78.6, 2516.6]
        );
        assert_eq!(rates("gfx908", 0x738c, 120, 1), [1.2]);
        assert_eq!(rates("gfx942", 0x74a2, 80, 4), [0.0; 0]);
    }
}
