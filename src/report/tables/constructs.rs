//! What each construct cost, how that varies among ranks, and where its time went.

use super::{
    context::{BoxedTable, Context, source_keys},
    cost_columns::{copy_columns, cost_columns},
};
use crate::{
    analysis::{
        Costs, Merge,
        attribution::Breakdown,
        grouping::{Group, GroupBy},
    },
    model::{Named, Site},
    report::{
        cell::Cell,
        table::{Definition, Link},
    },
};
use serde_json::{Value, json};
use std::borrow::Cow;

enum Subject<'a> {
    Site {
        site: &'a Site,
        rank: usize,
    },
    /// A site's callers, start-up, or the work outside any construct.
    Other(String),
}

struct CostRow<'a> {
    subject: Subject<'a>,
    costs: Cow<'a, Costs>,
}

impl<'a> CostRow<'a> {
    fn other(label: impl Into<String>, costs: &'a Costs) -> Self {
        Self {
            subject: Subject::Other(label.into()),
            costs: Cow::Borrowed(costs),
        }
    }
}

/// A table with a row for each site, of which the first column names the site.
fn table_of_sites<'a>(
    context: &'a Context,
    title: &str,
    heading: &str,
) -> Definition<'a, CostRow<'a>> {
    let sites = context.summary.ranked_sites().into_iter().enumerate();
    let rows = sites.map(|(rank, (site, costs))| CostRow {
        subject: Subject::Site { site, rank },
        costs: Cow::Borrowed(costs),
    });
    let mut table = Definition::new(title, rows);
    table.json("sites");
    table.text(heading, |row| match &row.subject {
        Subject::Site { site, .. } => context.label(site),
        Subject::Other(label) => label.clone(),
    });
    table.link(|row| match row.subject {
        Subject::Site { rank, .. } => Some(Link::Site(rank)),
        Subject::Other(_) => None,
    });
    table
}

/// The costliest callers of a site that has several. Only the costlier half of the sites that are shown have them.
fn caller_rows<'a>(context: &'a Context, site: &Site, rank: usize) -> Vec<CostRow<'a>> {
    let callers = context.shared_callers(site);
    let most_rows = context.layout.most_rows();
    if callers.len() < 2 || rank >= most_rows.div_ceil(2) {
        return Vec::new();
    }
    // A row for the rest is not worth it for one caller.
    let limit = most_rows.div_ceil(3);
    let (shown, rest) = callers.split_at(if callers.len() <= limit + 1 {
        callers.len()
    } else {
        limit
    });
    let mut rows: Vec<_> = shown
        .iter()
        .map(|(caller, costs)| {
            CostRow::other(format!("from {}", context.name(&caller.place())), costs)
        })
        .collect();
    if !rest.is_empty() {
        let mut sum = Costs::default();
        for (_, costs) in rest {
            sum.merge(costs.clone());
        }
        rows.push(CostRow {
            subject: Subject::Other(format!("from {} more", rest.len())),
            costs: Cow::Owned(sum),
        });
    }
    rows
}

fn callers_json(context: &Context, site: &Site) -> Vec<Value> {
    let callers = context
        .callers
        .get(site)
        .into_iter()
        .flat_map(|callers| &callers.rows);
    let mut table = Definition::new("Callers", callers);
    table.fields(|(caller, _)| json!({ "file": caller.file, "line": caller.line, "function": caller.function, "address": caller.address }));
    table.field("ns", |(_, costs)| costs.weight());
    cost_columns(&mut table, |(_, costs)| costs);
    table.json_rows()
}

fn variables_json(site: &Site, costs: &Costs) -> Vec<Value> {
    // A copy may be named after its buffer, and so after another construct's clause.
    let others = costs
        .variables
        .keys()
        .filter(|name| !site.variables.contains(name));
    let mut table = Definition::new("Variables", site.variables.iter().chain(others));
    table.field("name", |name| *name);
    copy_columns(&mut table, |name| {
        costs.variables.get(*name).copied().unwrap_or_default()
    });
    table.json_rows()
}

fn site_keys(context: &Context, site: &Site, costs: &Costs) -> Value {
    json!({
        "file": site.file,
        "line": site.line,
        "column": site.column,
        "function": site.function,
        "address": site.address,
        "construct": site.construct.name(),
        "teams": site.teams,
        "nowait": site.nowait,
        "kernel_symbol": site.kernel_symbol,
        "name": site.name,
        "library": site.library,
        "callee": site.callee,
        "callers": callers_json(context, site),
        "variables": variables_json(site, costs),
        "host_calls": costs.host_calls,
    })
}

pub fn constructs<'a>(context: &'a Context) -> BoxedTable<'a> {
    let mut table = table_of_sites(context, "Constructs", "Construct");
    table.fields(|row| match row.subject {
        Subject::Site { site, .. } => site_keys(context, site, &row.costs),
        Subject::Other(_) => Value::Null,
    });
    cost_columns(&mut table, |row| &row.costs);
    table.parts(|row| match row.subject {
        Subject::Site { site, rank } => caller_rows(context, site, rank),
        Subject::Other(_) => Vec::new(),
    });
    if context.layout.group_by == GroupBy::Site {
        table.below = vec![
            CostRow::other("(start-up)", &context.summary.startup),
            CostRow::other("(outside any construct)", &context.summary.outside),
        ];
        table.below.retain(|row| *row.costs != Costs::default());
    } else {
        table.show_if(|_| false);
    }
    Box::new(table)
}

/// Under `--group-by`, people see this table in place of the constructs.
pub fn groups<'a>(context: &'a Context) -> BoxedTable<'a> {
    let group_by = context.layout.group_by;
    let heading = match group_by {
        GroupBy::Site => return Box::new(Definition::<()>::new("Groups", [])),
        GroupBy::Caller => "Caller",
        GroupBy::Range => "Range",
        GroupBy::Kernel => "Kernel",
    };
    let mut table = Definition::new(
        format!("Costs by {}", group_by.name()),
        context.summary.groups(group_by),
    );
    table.json("groups");
    table.text(heading, |group| {
        let name = context.name(&group.name);
        match group.site.as_ref().and_then(|site| site.function.as_ref()) {
            Some(function) => format!("{name} in {}", context.name(function)),
            None => name,
        }
    });
    table.field("name", |group| group.name.clone());
    table.fields(|group| source_keys(group.site.as_ref()));
    if group_by == GroupBy::Range {
        // The work outside any range has no runs, and nor has an older stored summary.
        let runs = |group: &Group| Some(group.costs.runs).filter(|runs| *runs > 0);
        table
            .figure("Runs", move |group| runs(group).map(Cell::Count))
            .key("runs")
            .unknown_as("");
    }
    table.field("ns", |group| group.costs.weight());
    cost_columns(&mut table, |group| &group.costs);
    Box::new(table)
}

pub fn spreads<'a>(context: &'a Context) -> BoxedTable<'a> {
    let is_job = context.summary.is_job();
    let slowest = |row: &CostRow| &context.summary.processes[row.costs.spread.slowest];
    let mut table = table_of_sites(context, "Constructs across ranks", "Across ranks");
    table.show_if(move |row| is_job && row.costs.spread.processes > 1);
    table
        .count("Ranks", |row| row.costs.spread.processes)
        .key("spread.processes");
    table
        .time("Min", |row| row.costs.spread.min)
        .key("spread.min_ns");
    table
        .time("Mean", |row| row.costs.spread.mean())
        .key("spread.mean_ns");
    table
        .time("Max", |row| row.costs.spread.max)
        .key("spread.max_ns");
    table.text("Slowest", move |row| slowest(row).name());
    table.field("spread.slowest_process", |row| row.costs.spread.slowest);
    table.field("spread.slowest_rank", move |row| slowest(row).rank);
    Box::new(table)
}

pub fn breakdowns<'a>(context: &'a Context) -> BoxedTable<'a> {
    let total = |row: &CostRow| {
        row.costs
            .breakdown
            .parts()
            .into_iter()
            .fold(0, u64::saturating_add)
    };
    let mut table = table_of_sites(
        context,
        "Where each construct's time went",
        "Where its time went",
    );
    table.is_minor = true;
    table.show_if(move |row| total(row) > 0 && !context.summary.activities.is_empty());
    table.time("Time", total);
    let mut part = |heading: &str, key: &str, part: fn(Breakdown) -> u64| {
        let ns = move |row: &CostRow| part(row.costs.breakdown);
        table
            .share(heading, ns, total)
            .blank_if(move |row| ns(row) == 0);
        table.field(format!("breakdown.{key}"), ns);
    };
    part("Allocation", "allocation_ns", |breakdown| {
        breakdown.allocation
    });
    part("Copying", "copies_ns", |breakdown| breakdown.copies);
    part("In queue", "queue_ns", |breakdown| breakdown.queue);
    part("Kernel", "kernel_ns", |breakdown| breakdown.kernel);
    part("Runtime", "runtime_ns", |breakdown| breakdown.runtime);
    part("Unfinished kernel", "unfinished_ns", |breakdown| {
        breakdown.unfinished
    });
    part("Not timed", "unknown_ns", |breakdown| breakdown.unknown);
    Box::new(table)
}
