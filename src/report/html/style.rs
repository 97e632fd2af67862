//! The kinds of bar that the page's timeline tells apart by colour.

use crate::model::{
    Catalogue, Detail, Direction, Domain, Event, HostRange, Origin, RangeKind, named_enum,
};

named_enum! {
    /// The page's style sheet has a colour for each. A GPU's tracks come in this order.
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
