//! What every table is made from: the summary, and the names that it has for sites.

use crate::{
    analysis::{ActivityKind, Costs, Summary, grouping::Callers},
    model::{Frame, SharedSite, Site},
    report::{
        layout::Layout,
        short_names::{NAME_WIDTH, ShortNames},
        table::Table,
    },
    symbols::kernel_name,
};
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub type BoxedTable<'a> = Box<dyn Table + 'a>;

pub struct Context<'a> {
    pub summary: &'a Summary,
    pub layout: Layout,
    pub callers: BTreeMap<&'a Site, Callers<'a>>,
    /// `None` where names are shown in full.
    short_names: Option<ShortNames>,
}

/// Every name of the program's that a table may show.
fn names(summary: &Summary) -> Vec<String> {
    let mut names = Vec::new();
    for kind in summary.activities.keys() {
        if let ActivityKind::Kernel(symbol) = kind {
            names.push(kernel_name::readable(symbol));
        }
    }
    for (site, costs) in &summary.sites {
        names.extend([site.place(), site.directive()]);
        names.extend(site.function.clone());
        names.extend(costs.variables.keys().cloned());
    }
    names.extend(
        summary
            .host
            .hotspots
            .keys()
            .filter_map(|site| site.function.clone()),
    );
    names.extend(summary.ranges.keys().flatten().cloned());
    names.extend(summary.host_events().iter().map(|row| row.name.to_owned()));
    names
}

impl<'a> Context<'a> {
    pub fn new(summary: &'a Summary, layout: Layout) -> Self {
        let width = (!layout.is_complete()).then_some(NAME_WIDTH);
        Self::with_name_width(summary, layout, width)
    }

    pub fn with_name_width(summary: &'a Summary, layout: Layout, width: Option<usize>) -> Self {
        Self {
            summary,
            layout,
            callers: summary.callers(),
            short_names: width.map(|width| ShortNames::new(names(summary), width)),
        }
    }

    /// A name that fits a column.
    pub fn name(&self, name: &str) -> String {
        self.short_names
            .as_ref()
            .map_or_else(|| name.into(), |names| names.get(name))
    }

    pub fn optional_name(&self, name: &Option<String>) -> Option<String> {
        name.as_deref().map(|name| self.name(name))
    }

    /// A site's file and line, to fit a column.
    pub fn place(&self, site: &Site) -> String {
        self.name(&site.place())
    }

    /// A site's callers, if its line has several, and otherwise none.
    pub fn shared_callers(&self, site: &Site) -> &[(&'a Frame, Costs)] {
        match self.callers.get(site) {
            Some(callers) if callers.is_shared => &callers.rows,
            _ => &[],
        }
    }

    /// A site's place and directive. Instances of a template share a line, and files may share a name. The caller or
    /// the function then tells them apart.
    pub fn label(&self, site: &Site) -> String {
        let place = site.place();
        let label = format!("{} {}", self.name(&place), self.name(&site.directive()));
        if let [(caller, _)] = self.shared_callers(site) {
            return format!("{label} from {}", self.name(&caller.place()));
        }
        let is_namesake = |other: &SharedSite| {
            other.line == site.line && other.function != site.function && other.place() == place
        };
        match &site.function {
            Some(function) if self.summary.sites.keys().any(is_namesake) => {
                format!("{label} in {}", self.name(function))
            }
            _ => label,
        }
    }
}

/// The keys that place a row of the JSON in the source.
pub fn source_keys(site: Option<&Site>) -> Value {
    json!({
        "file": site.map(|site| &site.file),
        "line": site.map(|site| site.line),
        "function": site.map(|site| &site.function),
    })
}
