//! The kinds of bar that the page's timeline tells apart by colour.

use crate::model::{
    Catalogue, Detail, Direction, Domain, Event, GaugeKind, HostRange, Origin, RangeKind,
    named_enum,
};

named_enum! {
    /// The page's style sheet has a colour for each, and one for all gauges. A GPU's tracks come in this order, with its gauges last.
    Style {
        Gap = "gap",
        Construct = "construct",
        Operation = "operation",
        Marker = "marker",
        Mpi = "mpi",
        Parallel = "parallel",
        Sample = "sample",
        Paging = "paging",
        Kernel = "kernel",
        To = "to",
        From = "from",
        Copy = "copy",
        Unfinished = "unfinished",
        Memory = "memory",
        Power = "power",
        Clock = "clock",
        Temperature = "temperature",
        Throttled = "throttled",
    }
}

impl Style {
    pub fn of_gauge(kind: GaugeKind) -> Self {
        match kind {
            GaugeKind::AllocatedBytes => Self::Memory,
            GaugeKind::Watts => Self::Power,
            GaugeKind::ComputeMhz => Self::Clock,
            GaugeKind::HotspotCelsius => Self::Temperature,
            GaugeKind::ThrottledPercent => Self::Throttled,
        }
    }

    /// Whether slices of this style are the values of a gauge.
    pub fn is_level(self) -> bool {
        self >= Self::Memory
    }
}

/// The style of an event. `None` for the instants that would only be noise.
pub fn style(catalogue: &Catalogue, event: &Event) -> Option<Style> {
    Some(match (&event.detail, event.domain()) {
        (Detail::Launch(_), _) => Style::Kernel,
        (Detail::Transfer(copy), _) => match copy.direction(catalogue) {
            Direction::HostToDevice => Style::To,
            Direction::DeviceToHost => Style::From,
            _ => Style::Copy,
        },
        (
            Detail::Range(HostRange {
                kind: RangeKind::Construct(_),
                ..
            }),
            _,
        ) => Style::Construct,
        (_, Domain::Marker) => Style::Marker,
        (_, Domain::Mpi) => Style::Mpi,
        (_, Domain::Paging) => Style::Paging,
        (_, Domain::Sample) if event.origin != Origin::Outside => Style::Sample,
        (Detail::Instant(_), _) => return None,
        (
            Detail::Range(HostRange {
                kind: RangeKind::Labelled(label),
                ..
            }),
            Domain::Ompt,
        ) if label.name == "omp_implicit_task" => event.site(catalogue).map(|_| Style::Parallel)?,
        _ => Style::Operation,
    })
}
