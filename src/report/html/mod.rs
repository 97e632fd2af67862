//! One HTML file that needs nothing else. Its data is JSON, and the modules in page/ build every element from that.

mod document;
pub mod lanes;
mod shapes;
mod sources;
mod step_chart;
mod style;

pub use document::document;

use super::{
    findings, json,
    layout::Layout,
    short_names::ShortNames,
    tables::{self, Context},
};
use crate::{
    analysis::{Summary, grouping::GroupBy},
    model::{Process, Site},
};
use lanes::{Lanes, SliceKind};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use style::Style;

const TABLE_NAME_WIDTH: usize = 64;
const SLICE_NAME_WIDTH: usize = 48;

/// The durations of the kinds to which `key` gives a key, added up by that key.
fn histograms<Key: Ord>(
    kinds: &[SliceKind],
    key: impl Fn(&SliceKind) -> Option<Key>,
) -> BTreeMap<Key, Vec<(u64, u64)>> {
    let mut merged = BTreeMap::<Key, BTreeMap<u64, u64>>::new();
    for (key, kind) in kinds.iter().filter_map(|kind| Some((key(kind)?, kind))) {
        let counts = merged.entry(key).or_default();
        for (ns, count) in kind.durations() {
            *counts.entry(ns).or_default() += count;
        }
    }
    merged
        .into_iter()
        .map(|(key, counts)| (key, counts.into_iter().collect()))
        .collect()
}

pub fn report(summary: &Summary, lanes: &Lanes, with_source: bool) -> String {
    let sites = summary.ranked_sites();
    let indices: BTreeMap<&Site, usize> = sites
        .iter()
        .enumerate()
        .map(|(index, (site, _))| (*site, index))
        .collect();
    // Another tool's file has its constructs only in its kernels' names.
    let site_of = |kind: &SliceKind| match &kind.site {
        Some((site, _)) => indices.get(site).copied(),
        None => indices
            .get(&Site::of_kernel(kind.symbol.as_ref()?)?)
            .copied(),
    };
    let tracks: BTreeMap<_, _> = lanes
        .tracks
        .keys()
        .enumerate()
        .map(|(index, id)| (id, index))
        .collect();
    let short_names = ShortNames::new(
        lanes.kinds.iter().map(|kind| kind.name.clone()),
        SLICE_NAME_WIDTH,
    );
    let kind = |kind: &SliceKind| {
        let places = kind.site.iter().flat_map(|(site, caller)| {
            [(&site.file, site.line)]
                .into_iter()
                .chain(caller.iter().map(|caller| (&caller.file, caller.line)))
        });
        json!({
            "name": kind.name,
            "short": short_names.get(&kind.name),
            "style": kind.style,
            "process": kind.thread.process,
            "site": site_of(kind),
            "place": kind.site.as_ref().map(|(site, _)| site.place()),
            "lines": places.filter_map(|(file, line)| Some(format!("{}:{}", file.as_ref()?, line?))).collect::<Value>(),
            "variable": kind.variable,
            "symbol": kind.symbol,
            "track": tracks.get(&kind.thread).map_or(-1, |index| *index as i64),
        })
    };
    let track = |(id, track): (&lanes::TrackId, &lanes::PageTrack)| json!({ "process": id.process, "name": track.name, "style": id.style, "gpu": id.gpu, "queue": id.queue, "rows": track.row_lengths() });
    let [origin, _] = lanes.run();
    let span = lanes.span();
    // The summary also has the processes that kept no events.
    let identity = |process: &Process| {
        (
            process.pid,
            process.rank,
            process.wall_start,
            process.run_ns(),
        )
    };
    let ids: BTreeMap<_, _> = summary
        .processes
        .iter()
        .map(identity)
        .zip(0usize..)
        .collect();
    let process = |process: &Process| json!({ "name": process.name(), "id": ids.get(&identity(process)), "is_foreign": process.setup.is_preloaded.is_none() });
    let mut of_sites = histograms(&lanes.kinds, |kind| {
        site_of(kind).filter(|_| kind.style == Style::Construct)
    });
    let context = Context::with_name_width(summary, Layout::COMPLETE, Some(TABLE_NAME_WIDTH));
    let data = json!({
        "page": "report",
        "report": json::report(summary, GroupBy::Site),
        "withheld": findings::choose(summary, Layout::COMPLETE).withheld,
        "tables": tables::views(&context),
        "processes": lanes.processes.iter().map(process).collect::<Value>(),
        "shapes": lanes.shapes.described,
        "steps": lanes.step_chart.json(origin),
        "tracks": lanes.tracks.iter().map(track).collect::<Value>(),
        "kinds": lanes.kinds.iter().map(kind).collect::<Value>(),
        "span": span.map(|time| time.saturating_sub(origin)),
        "grain": lanes.grain,
        "sources": with_source.then(|| sources::excerpts(summary)),
        "histograms": {
            "sites": (0..sites.len()).map(|index| json!(of_sites.remove(&index).unwrap_or_default())).collect::<Value>(),
            "kernels": histograms(&lanes.kinds, |kind| kind.symbol.clone()),
            "variables": histograms(&lanes.kinds, |kind| kind.variable.clone().filter(|_| (Style::To..=Style::Copy).contains(&kind.style))),
        },
    });
    let command = summary
        .processes
        .iter()
        .map(|process| &*process.command)
        .find(|command| !command.is_empty());
    document(command.unwrap_or("A trace"), &data, &lanes.pack(origin))
}
