//! Where the CPU samples fell, by function and by line.

use super::context::{BoxedTable, Context, source_keys};
use crate::{
    analysis::host::{CpuTime, VectorUse},
    model::{Frame, Location, Site, VECTOR_WIDTHS},
    report::{
        cell::Cell,
        table::{Definition, Link},
    },
};
use serde_json::{Value, json};
use std::{cmp::Reverse, collections::BTreeMap};

struct Hotspot<'a> {
    /// `None` for the time that threads spun.
    site: Option<&'a Site>,
    cpu: CpuTime,
    vectors: VectorUse,
}

fn table_of<'a>(
    context: &'a Context,
    title: &str,
    line_heading: &str,
    hotspots: Vec<Hotspot<'a>>,
) -> Definition<'a, Hotspot<'a>> {
    let waiting_ns = context.summary.host.waiting.ns;
    let total_ns = hotspots
        .iter()
        .map(|hotspot| hotspot.cpu.ns)
        .fold(waiting_ns, u64::saturating_add);
    let mut table = Definition::new(title, hotspots);
    table.share("CPU%", |hotspot| hotspot.cpu.ns, move |_| total_ns);
    table.time("CPU time", |hotspot| hotspot.cpu.ns).key("ns");
    table
        .time("GPU idle", |hotspot| hotspot.cpu.gpu_idle_ns)
        .key("gpu_idle_ns");
    let processes = context.summary.processes.iter();
    let offered_bits = processes
        .filter_map(|process| process.setup.vector_bits)
        .min();
    for (index, width) in VECTOR_WIDTHS.into_iter().enumerate() {
        let bits = width.parse::<u32>().ok();
        let heading = bits.map_or("Scalar".into(), |bits| format!("{bits}-bit"));
        let share = move |hotspot: &Hotspot| hotspot.vectors.share(index);
        // A width that the CPU lacks has no column.
        let is_lacking = bits
            .zip(offered_bits)
            .is_some_and(|(bits, offered)| bits > offered);
        table
            .figure(&heading, move |hotspot| share(hotspot).map(Cell::Fraction))
            .key(format!("arithmetic.{width}"))
            .unknown_as("")
            .blank_if(move |hotspot| is_lacking && share(hotspot) == Some(0.0));
    }
    table
        .text("Hotspot", |hotspot| match hotspot.site {
            Some(site) => context
                .optional_name(&site.function)
                .or_else(|| context.optional_name(&site.library)),
            None => Some("(waiting in a runtime or in MPI)".into()),
        })
        .unknown_as("?");
    table.text(line_heading, |hotspot| {
        hotspot.site.map(|site| context.place(site))
    });
    table.text("Inlined in", |hotspot| {
        let site = hotspot.site?;
        let outermost = &site.callers.last()?.function;
        context
            .optional_name(outermost)
            .filter(|_| *outermost != site.function)
    });
    table.link(|hotspot| {
        let site = hotspot.site?;
        Some(Link::Samples {
            file: site.file.clone(),
            line: site.line,
            function: site.function.clone(),
        })
    });
    table
}

pub fn functions<'a>(context: &'a Context) -> BoxedTable<'a> {
    let host = &context.summary.host;
    let hotspots = host.functions().into_iter().map(|function| Hotspot {
        site: Some(function.hottest),
        cpu: function.cpu,
        vectors: function.vectors,
    });
    let mut table = table_of(context, "Hotspots", "Hottest line", hotspots.collect());
    if host.waiting.samples > 0 {
        table.above.push(Hotspot {
            site: None,
            cpu: host.waiting,
            vectors: VectorUse::default(),
        });
    }
    Box::new(table)
}

/// A line is one row, wherever it was inlined.
pub fn lines<'a>(context: &'a Context) -> BoxedTable<'a> {
    let mut lines = BTreeMap::<(Option<&str>, Location), Hotspot>::new();
    for (site, cpu) in &context.summary.host.hotspots {
        let location = site.location();
        let line = lines
            .entry((location.function, location))
            .or_insert(Hotspot {
                site: Some(site),
                cpu: CpuTime::default(),
                vectors: VectorUse::default(),
            });
        if cpu.ns > line.cpu.ns {
            line.site = Some(site);
        }
        line.cpu += *cpu;
        line.vectors.add(site, cpu.ns);
    }
    let mut lines: Vec<_> = lines.into_values().collect();
    lines.sort_by_key(|line| Reverse(line.cpu.ns));
    let mut table = table_of(context, "Hot lines", "Line", lines);
    table.is_for_page_only = true;
    table.json("hotspots");
    table.fields(|line| source_keys(line.site));
    table.field("samples", |line| line.cpu.samples);
    table.field("library", |line| line.site.map(|site| &site.library));
    table.field("inlined_in", |line| {
        let keys = |frame: &Frame| json!({ "function": frame.function, "file": frame.file, "line": frame.line });
        Value::from_iter(line.site.iter().flat_map(|site| &site.callers).map(keys))
    });
    Box::new(table)
}
