//! The lines of source that a page shows, where the files are still those that ran.

use crate::{
    analysis::{Summary, review::Review},
    model::{Construct, Frame},
    symbols::source,
};
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    time::{Duration, SystemTime},
};

const BEFORE: u32 = 3;
const AFTER: u32 = 6;
/// A trace may come from anyone, and must not bring any other file into a page.
const EXTENSIONS: &str = "c h cc hh cpp hpp cxx hxx c++ h++ tpp ipp tcc inc inl hip cu cuh f for ftn f77 f90 f95 f03 f08 fpp";

/// A line, and the hash of its text or its directive as the program was recorded.
type Mention = (u32, Option<u64>);

fn excerpt(
    path: &str,
    mentions: &BTreeSet<Mention>,
    started: Option<SystemTime>,
) -> Result<Vec<(u32, String)>, &'static str> {
    let extension = Path::new(path)
        .extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let is_source = EXTENSIONS.split(' ').any(|known| known == extension);
    let (modified, lines) = is_source
        .then(|| source::read(path))
        .flatten()
        .ok_or("This file was not found as source when the page was made.")?;
    let agrees = |(line, hash): (u32, u64)| {
        let rest = lines
            .get((line as usize).saturating_sub(1)..)
            .unwrap_or_default();
        let directive = source::directive(rest)
            .as_deref()
            .map(source::directive_hash);
        [directive, rest.first().map(|text| source::line_hash(text))].contains(&Some(hash))
    };
    // A fresh checkout is newer than the run, and the same.
    let mut hashed = mentions
        .iter()
        .filter_map(|(line, hash)| Some((*line, (*hash)?)))
        .peekable();
    if !(if hashed.peek().is_some() {
        hashed.all(agrees)
    } else {
        started.is_some_and(|started| modified <= started)
    }) {
        return Err("This file has changed since the run.");
    }
    let wanted: BTreeSet<_> = mentions
        .iter()
        .flat_map(|(line, _)| line.saturating_sub(BEFORE).max(1)..=line.saturating_add(AFTER))
        .collect();
    Ok(wanted
        .into_iter()
        .filter_map(|line| {
            Some((
                line,
                lines.get(line as usize - 1)?.chars().take(400).collect(),
            ))
        })
        .collect())
}

/// The file of the costliest construct comes first.
pub fn excerpts(summary: &Summary) -> Value {
    let mut order = Vec::new();
    let mut files = BTreeMap::<&str, BTreeSet<Mention>>::new();
    let sites = summary.ranked_sites();
    let callers = summary.callers();
    let of_sites = sites
        .iter()
        .map(|(site, _)| *site)
        .chain(summary.host.hotspots.keys())
        .map(|site| (&site.file, site.line, site.directive_hash));
    let of_callers = callers
        .values()
        .filter(|callers| callers.is_shared)
        .flat_map(|callers| &callers.rows)
        .map(
            |(
                Frame {
                    file,
                    line,
                    text_hash,
                    ..
                },
                _,
            )| (file, *line, *text_hash),
        );
    let review = Review::of(summary);
    let places = review
        .entries
        .iter()
        .filter_map(|entry| entry.worded.finding.place.site());
    let of_findings = places
        .filter(|site| site.construct == Construct::Code)
        .map(|site| (&site.file, site.line, site.directive_hash));
    let of_run = of_sites
        .chain(of_callers)
        .chain(of_findings)
        .filter_map(|(file, line, hash)| Some((file.as_deref()?, line?, hash)));
    let of_waves = summary
        .pc_samples
        .lines()
        .map(|(file, line)| (&**file, *line, None));
    for (file, line, hash) in of_run.chain(of_waves) {
        order.extend((!files.contains_key(file)).then_some(file));
        files.entry(file).or_default().insert((line, hash));
    }
    let started = summary
        .processes
        .iter()
        .filter_map(|process| process.wall_start)
        .min()
        .map(|ns| SystemTime::UNIX_EPOCH + Duration::from_nanos(ns))
        .or(summary.pc_samples.written);
    let describe = |path: &str| {
        let found = excerpt(path, &files[path], started);
        json!({ "path": path, "problem": found.as_ref().err(), "lines": found.unwrap_or_default() })
    };
    order.into_iter().map(describe).collect()
}
