//! The findings as SARIF 2.1.0, which code review tools show on a pull request's lines.

use super::{notes, repository::relative_path};
use crate::{
    analysis::{
        Summary,
        acceptance::AcceptedFinding,
        review::{Fix, Review},
    },
    model::Named,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use std::{collections::BTreeSet, os::unix::ffi::OsStrExt};
use twox_hash::XxHash3_64;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

/// In SARIF's messages, square brackets make links.
fn message(text: &str) -> Value {
    json!({ "text": text.replace("](", "] (") })
}

fn physical_location(file: &str, line: Option<u32>) -> Value {
    let path = relative_path(file);
    let uri = percent_encode(path.as_os_str().as_bytes(), ESCAPED_IN_PATH).to_string();
    let artifact = if path.is_absolute() {
        json!({ "uri": format!("file://{uri}") })
    } else {
        json!({ "uri": uri, "uriBaseId": "%SRCROOT%" })
    };
    let mut location = json!({ "artifactLocation": artifact });
    if let Some(line) = line.filter(|line| *line > 0) {
        location["region"] = json!({ "startLine": line });
    }
    location
}

/// A hash that stays the same when lines move, and when another of a fix's findings becomes its largest.
fn fingerprint(fix: &Fix) -> String {
    let mut identity = AcceptedFinding::of(fix.worded.finding);
    identity.kind = fix.kinds.iter().copied().min().unwrap_or(identity.kind);
    identity.file = identity
        .file
        .map(|file| relative_path(&file).display().to_string());
    format!(
        "{:016x}",
        XxHash3_64::oneshot(json!(identity).to_string().as_bytes())
    )
}

fn result(fix: &Fix) -> Value {
    let finding = fix.worded.finding;
    let site = finding.place.site();
    let location = match site.and_then(|site| Some((site.file.as_ref()?, site.line))) {
        Some((file, line)) => json!({ "physicalLocation": physical_location(file, line) }),
        None => json!({ "logicalLocations": [{ "name": finding.place.name() }] }),
    };
    let related = finding.loop_to_wrap.iter().map(|(file, line)| json!({ "physicalLocation": physical_location(file, Some(*line)), "message": message("The loop to wrap.") }));
    let suppressions = fix
        .is_accepted
        .then(|| json!({ "kind": "external", "status": "accepted" }));
    json!({
        "ruleId": fix.kinds.iter().min(),
        "level": if finding.is_grave() { "error" } else { "warning" },
        "message": message(&fix.worded.message),
        "locations": [location],
        "relatedLocations": related.collect::<Value>(),
        "partialFingerprints": { "hsaprofFinding/v1": fingerprint(fix) },
        "suppressions": Vec::from_iter(suppressions),
        "properties": {
            "kinds": fix.kinds,
            "certainty": if fix.worded.is_proved() { "proved" } else { "conditional" },
            "condition": fix.worded.condition,
            "saving_ns": finding.saving_ns,
        },
    })
}

/// `gaps` say what could not be looked at, beside the summary's own warnings.
pub fn render(summary: &Summary, gaps: &[String]) -> String {
    let review = Review::of(summary);
    let kinds: BTreeSet<_> = review
        .fixes
        .iter()
        .filter_map(|fix| fix.kinds.iter().min())
        .collect();
    let rules = kinds.into_iter().map(|kind| json!({ "id": kind.name(), "shortDescription": message(&kind.name().replace('-', " ")) }));
    let warnings = notes::warnings(summary)
        .into_iter()
        .chain(review.warnings.iter().chain(gaps).cloned());
    let notifications =
        warnings.map(|warning| json!({ "level": "warning", "message": message(&warning) }));
    let log = json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "hsaprof", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Value>() } },
            "invocations": [{ "executionSuccessful": true, "toolExecutionNotifications": notifications.collect::<Value>() }],
            "results": review.fixes.iter().filter(|fix| !fix.worded.finding.kind.is_praise()).map(result).collect::<Value>(),
            "properties": { "fixes_below_threshold": review.below_threshold },
        }],
    });
    format!("{log:#}\n")
}
