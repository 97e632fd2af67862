//! What a GPU's sensors of energy, clocks and heat said at one time.

use super::{AgentId, Catalogue, Gauge, GaugeKind, Label};

/// Readings come about ten times a second. Between two that are further apart than this, only a counter tells anything.
pub const LONGEST_READING_INTERVAL_NS: u64 = 1_000_000_000;

/// The sensors are the whole device's, whatever runs on it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// The GPU's logical index.
    pub gpu: u32,
    /// The time since the reading before. Zero for the first, and for the first after a gap.
    pub interval_ns: u64,
    /// The energy and the throttled time are those of the interval.
    pub microjoules: Option<u64>,
    pub throttled_ns: Option<u64>,
    /// The device's own counter of energy, which [`microjoules_between`] reads.
    pub energy_counter: Option<u64>,
    pub milliwatts: Option<u64>,
    pub compute_mhz: Option<u64>,
    pub memory_mhz: Option<u64>,
    pub hotspot_celsius: Option<u64>,
    pub memory_celsius: Option<u64>,
}

/// The energy between two values of a device's counter, which are `ns` apart. `None` if the counter was reset, or may
/// have wrapped more than once.
pub fn microjoules_between([before, after]: [u64; 2], ns: u64) -> Option<u64> {
    /// A counter of 32 bits holds 65 kJ, which no GPU uses in less than this time.
    const SHORTEST_WRAP_NS: u64 = 60_000_000_000;
    const IMPOSSIBLE_WATTS: u128 = 10_000;
    /// The firmware's counter may lag by about this long.
    const LAG_NS: u128 = 10_000_000;

    let ticks = match (u32::try_from(before), u32::try_from(after)) {
        (Ok(_), Ok(_)) if ns > SHORTEST_WRAP_NS => return None,
        (Ok(before), Ok(after)) => after.wrapping_sub(before).into(),
        _ => after.wrapping_sub(before),
    };
    let microjoules = (u128::from(ticks) * 1_000_000) >> 16;
    let most_microjoules = IMPOSSIBLE_WATTS * (u128::from(ns) + LAG_NS) / 1000;
    u64::try_from(microjoules)
        .ok()
        .filter(|_| microjoules <= most_microjoules)
}

impl Reading {
    /// Each value under the name that it has in files.
    pub(super) fn values(&self) -> [(&'static str, Option<u64>); 10] {
        [
            ("gpu", Some(self.gpu.into())),
            ("interval_ns", Some(self.interval_ns)),
            ("microjoules", self.microjoules),
            ("throttled_ns", self.throttled_ns),
            ("energy_counter", self.energy_counter),
            ("milliwatts", self.milliwatts),
            ("compute_mhz", self.compute_mhz),
            ("memory_mhz", self.memory_mhz),
            ("hotspot_celsius", self.hotspot_celsius),
            ("memory_celsius", self.memory_celsius),
        ]
    }

    pub(super) fn from_label(label: &Label) -> Option<Self> {
        Some(Self {
            gpu: label.number("gpu")?.try_into().ok()?,
            interval_ns: label.number("interval_ns")?,
            microjoules: label.number("microjoules"),
            throttled_ns: label.number("throttled_ns"),
            energy_counter: label.number("energy_counter"),
            milliwatts: label.number("milliwatts"),
            compute_mhz: label.number("compute_mhz"),
            memory_mhz: label.number("memory_mhz"),
            hotspot_celsius: label.number("hotspot_celsius"),
            memory_celsius: label.number("memory_celsius"),
        })
    }

    pub fn agent(&self, catalogue: &Catalogue) -> Option<AgentId> {
        let mut agents = catalogue.agents.iter();
        agents
            .position(|agent| agent.is_gpu && agent.logical_index == self.gpu)
            .map(AgentId)
    }

    /// The values that timelines have a track for.
    pub fn gauges(&self, catalogue: &Catalogue, time: u64) -> impl Iterator<Item = Gauge> + use<> {
        let device = self.agent(catalogue);
        let throttled_percent = self
            .throttled_ns
            .and_then(|ns| ns.saturating_mul(100).checked_div(self.interval_ns));
        let values = [
            (
                GaugeKind::Watts,
                self.milliwatts.map(|milliwatts| milliwatts / 1000),
            ),
            (GaugeKind::ComputeMhz, self.compute_mhz),
            (GaugeKind::HotspotCelsius, self.hotspot_celsius),
            (GaugeKind::ThrottledPercent, throttled_percent),
        ];
        values.into_iter().filter_map(move |(kind, value)| {
            Some(Gauge {
                kind,
                device: device?,
                time,
                value: value?,
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::microjoules_between;

    #[test]
    fn a_counter_may_wrap_once_but_not_be_reset() {
        const JOULE: u64 = 1 << 16;
        let in_a_second = |counters| microjoules_between(counters, 1_000_000_000);
        assert_eq!(
            in_a_second([5 << 32, (5 << 32) + 300 * JOULE]),
            Some(300_000_000)
        );
        assert_eq!(in_a_second([(1 << 32) - JOULE, 2 * JOULE]), Some(3_000_000));
        assert_eq!(
            in_a_second([(1 << 32) - JOULE, (1 << 32) + JOULE]),
            Some(2_000_000)
        );
        assert_eq!(in_a_second([JOULE.wrapping_neg(), JOULE]), Some(2_000_000));
        assert_eq!(in_a_second([5 << 32, JOULE]), None);
        assert_eq!(
            microjoules_between([JOULE, 2 * JOULE], 3_600_000_000_000),
            None
        );
    }
}
