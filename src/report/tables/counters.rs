//! What hardware counters say of each kernel's mean launch.

use super::context::{BoxedTable, Context};
use crate::{
    analysis::{
        ActivityKind,
        counters::{Launches, Metrics, PlacedKernel},
    },
    model::Named,
    report::{
        cell::Cell,
        table::{Definition, Link, join},
    },
    symbols::kernel_name,
};
use serde_json::{Value, json};

/// A terminal lists the counters themselves only if there are at most so many.
const FEW_COUNTERS: usize = 12;

struct KernelRow<'a> {
    kernel: &'a PlacedKernel,
    launches: Launches<'a>,
    metrics: Metrics,
}

fn label(context: &Context, kernel: &PlacedKernel) -> String {
    match kernel.place.site() {
        Some(site) if site.library.is_none() => context.label(site),
        Some(site) => format!(
            "{} from {}",
            context.name(&kernel_name::truncated(&kernel.name)),
            context.place(site)
        ),
        None => context.name(&kernel_name::readable(&kernel.name)),
    }
}

fn table_of_kernels<'a>(
    context: &'a Context,
    title: &str,
    heading: &str,
) -> Definition<'a, KernelRow<'a>> {
    let rows = context
        .summary
        .counters
        .ranked()
        .into_iter()
        .map(|(kernel, counts)| KernelRow {
            kernel,
            launches: counts.launches(),
            metrics: counts.launches().metrics(),
        });
    let mut table = Definition::new(title, rows);
    table.text(heading, |row| label(context, row.kernel));
    table.link(|row| Some(Link::Kernel(row.kernel.name.clone())));
    table
}

/// A column that is left out if no kernel has its figure.
fn metric<'a>(
    table: &mut Definition<'a, KernelRow<'a>>,
    heading: &str,
    cell: fn(f64) -> Cell,
    figure: fn(&Metrics) -> Option<f64>,
) {
    let is_known = table
        .items()
        .iter()
        .any(|row| figure(&row.metrics).is_some());
    let column = table.figure(heading, move |row| figure(&row.metrics).map(cell));
    column.unknown_as(if is_known { "-" } else { "" });
}

fn bytes(bytes: f64) -> Cell {
    Cell::Bytes(bytes.round() as u64)
}

pub fn roofline<'a>(context: &'a Context) -> BoxedTable<'a> {
    let mut table = table_of_kernels(context, "Roofline", "Roofline, for each launch");
    table.show_if(|row| {
        row.metrics
            .read_bytes
            .or(row.metrics.written_bytes)
            .or(row.metrics.flops)
            .is_some()
    });
    metric(&mut table, "Read", bytes, |metrics| metrics.read_bytes);
    metric(&mut table, "Written", bytes, |metrics| {
        metrics.written_bytes
    });
    metric(&mut table, "B/iteration", Cell::Decimal, |metrics| {
        metrics.bytes_per_iteration
    });
    metric(&mut table, "FLOP/B", Cell::Decimal, |metrics| {
        metrics.intensity
    });
    metric(&mut table, "Bandwidth", Cell::Rate, |metrics| {
        metrics.bytes_per_second
    });
    metric(&mut table, "of roof", Cell::Fraction, |metrics| {
        metrics.bandwidth_share
    });
    metric(&mut table, "Arithmetic", Cell::FlopRate, |metrics| {
        metrics.flops_per_second
    });
    metric(&mut table, "of roof", Cell::Fraction, |metrics| {
        metrics.compute_share
    });
    table.text("Bound", |row| {
        row.metrics.bound.map(|bound| bound.name().to_owned())
    });
    Box::new(table)
}

pub fn inside_kernels<'a>(context: &'a Context) -> BoxedTable<'a> {
    let mut table = table_of_kernels(context, "Inside the kernels", "Inside each launch");
    table.show_if(|KernelRow { metrics, .. }| {
        let figures = [
            metrics.flops_fp64,
            metrics.flops_fp32,
            metrics.l2_hit_rate,
            metrics.lanes_in_use,
            metrics.lds_conflicts_per_access,
        ];
        figures.iter().any(Option::is_some)
    });
    metric(&mut table, "FP64", Cell::Amount, |metrics| {
        metrics.flops_fp64
    });
    metric(&mut table, "FP32", Cell::Amount, |metrics| {
        metrics.flops_fp32
    });
    metric(&mut table, "16-bit", Cell::Amount, |metrics| {
        Some(metrics.flops_fp16? + metrics.flops_bf16?)
    });
    metric(&mut table, "L2 hits", Cell::Fraction, |metrics| {
        metrics.l2_hit_rate
    });
    metric(&mut table, "Lanes in use", Cell::Fraction, |metrics| {
        metrics.lanes_in_use
    });
    metric(&mut table, "LDS conflicts", Cell::Decimal, |metrics| {
        metrics.lds_conflicts_per_access
    });
    table.count("Counted", |row| row.launches.counted());
    metric(&mut table, "Varied by", Cell::Fraction, |metrics| {
        metrics.variation
    });
    Box::new(table)
}

/// A kernel, or below it one of its counters.
struct ValueRow<'a> {
    label: String,
    mean: Option<f64>,
    counters: Vec<(&'a str, f64)>,
}

pub fn values<'a>(context: &'a Context) -> BoxedTable<'a> {
    let rows = context
        .summary
        .counters
        .ranked()
        .into_iter()
        .map(|(kernel, counts)| ValueRow {
            label: label(context, kernel),
            mean: None,
            counters: counts.launches().counters().into_iter().collect(),
        });
    let mut table = Definition::new("Counters", rows);
    table.is_minor = true;
    let takes_turns = context
        .summary
        .processes
        .iter()
        .any(|process| process.setup.counts_in_turns);
    table.show_if(move |row| {
        context.layout.is_complete() || (!takes_turns && row.counters.len() <= FEW_COUNTERS)
    });
    table.text("Counters", |row| row.label.clone());
    table
        .figure("Mean of a launch", |row| row.mean.map(Cell::Decimal))
        .unknown_as("");
    table.parts(|row| {
        let part = |(name, mean): &(&str, f64)| ValueRow {
            label: context.name(name),
            mean: Some(*mean),
            counters: Vec::new(),
        };
        row.counters.iter().map(part).collect()
    });
    Box::new(table)
}

/// A whole number has no fraction in the JSON.
fn number(figure: f64) -> Value {
    if figure.fract() == 0.0 && figure.abs() < 1e18 {
        json!(figure as i64)
    } else {
        json!(figure)
    }
}

fn keys(launches: &Launches) -> Value {
    let metrics = launches.metrics();
    let of_time = [
        ("ns", metrics.ns),
        ("hbm_bytes_per_second", metrics.bytes_per_second),
        ("flops_per_second", metrics.flops_per_second),
        ("bandwidth_share", metrics.bandwidth_share),
        ("compute_share", metrics.compute_share),
        ("vector_busy_share", metrics.vector_busy_share),
        ("lds_conflict_share", metrics.lds_conflict_share),
        ("array_bytes", metrics.array_bytes),
        ("variation", metrics.variation),
    ];
    let figures = metrics.of_work().into_iter().chain(of_time);
    let figures = Value::from_iter(figures.map(|(name, figure)| (name, figure.map(number))));
    let roofs = launches.roofs().map(|roofs| {
        json!({
            "source": if roofs.are_measured { "measured" } else { "published" },
            "product": roofs.product,
            "per_second": roofs.rates,
        })
    });
    let rest = json!({
        "bound": metrics.bound,
        "roofs": roofs,
        "counted_launches": launches.counted(),
        "described_launches": launches.described(),
        "withheld": launches.wrong_waves().is_some(),
    });
    json!({
        "counters": Value::from_iter(launches.counters().into_iter().map(|(name, mean)| (name, number(mean)))),
        "metrics": join(figures, rest),
    })
}

/// This adds its keys to the rows of the kernels.
pub fn keys_of_kernels<'a>(context: &'a Context) -> BoxedTable<'a> {
    let summary = context.summary;
    let names = summary
        .ranked_activities()
        .into_iter()
        .filter_map(|(kind, _)| match kind {
            ActivityKind::Kernel(name) => Some(name),
            ActivityKind::Transfer(_) => None,
        });
    let mut table = Definition::new("Counters of kernels", names);
    table.json("kernels");
    table.fields(|name| keys(&summary.counters.of_kernel(name)));
    Box::new(table)
}

/// This adds its key to the rows of the sites.
pub fn keys_of_sites<'a>(context: &'a Context) -> BoxedTable<'a> {
    let summary = context.summary;
    let mut table = Definition::new("Counters of constructs", summary.ranked_sites());
    table.json("sites");
    table.field("metrics", |(site, _)| {
        let launches = summary.counters.of_site(site);
        (launches.counted() > 0).then(|| keys(&launches)["metrics"].take())
    });
    Box::new(table)
}
