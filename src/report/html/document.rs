//! Packs the page's style sheet, its modules and its data into one file.

use crate::report::plain_text::printable;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, read::ZlibEncoder};
use serde_json::{Map, Value, json};
use std::io::Read;

struct Module {
    /// What other modules import it as.
    specifier: &'static str,
    source: &'static str,
}

macro_rules! modules {
    ($($name:literal)*) => {
        &[$(Module {
            specifier: concat!("page/", $name, ".js"),
            source: include_str!(concat!("page/", $name, ".js")),
        }),*]
    };
}

const MODULES: &[Module] = modules!(
    "controls" "details" "dom" "findings" "grid" "histogram" "main" "navigation" "overview" "paint" "picks"
    "regressions" "roofline" "selection" "slices" "source" "steps" "tables" "timeline" "units"
);

/// Under this policy, the browser itself refuses any request.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; img-src data:";

/// Gives each module a `data:` URL. No path is relative to such a URL, so modules import each other by bare names.
fn import_map() -> Value {
    let mut imports = Map::new();
    for module in MODULES {
        let source = BASE64_STANDARD.encode(module.source);
        imports.insert(
            module.specifier.into(),
            format!("data:text/javascript;base64,{source}").into(),
        );
    }
    json!({ "imports": imports })
}

pub fn document(title: &str, data: &Value, slices: &[u8]) -> String {
    let mut deflated = Vec::new();
    ZlibEncoder::new(slices, Compression::new(4))
        .read_to_end(&mut deflated)
        .expect("memory can be read");
    let slices = BASE64_STANDARD.encode(deflated);
    let title = quick_xml::escape::escape(printable(title));
    let style = include_str!("page/style.css");
    // Without a `<`, no name can end the script element.
    let data = data.to_string().replace('<', "\\u003c");
    let import_map = import_map();
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>
{style}</style>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="data">{data}</script>
<script type="text/plain" id="slices">{slices}</script>
<script type="importmap">{import_map}</script>
<script type="module">import 'page/main.js';</script>
"#
    )
}
