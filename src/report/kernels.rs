//! The report of `hsaprof kernels`.

use super::{
    findings, json,
    layout::Layout,
    markdown,
    short_names::{NAME_WIDTH, ShortNames},
    table::{Definition, Table, TableView, join},
    tables::{add_resource_columns, resource_keys},
    text,
};
use crate::{
    analysis::{
        Summary,
        builds::{KernelPair, SizedKernel},
    },
    model::{BuiltKernel, Frame, KernelLoop, LineCode, Location, Place},
    symbols::kernel_name,
    units,
};
use serde_json::{Map, Value, json};

/// Every row, with names that fit a column.
const ALL_ROWS: Layout = Layout {
    top: usize::MAX,
    ..Layout::COMPLETE
};
/// The keys of `resources` that two builds are held against each other by, with their names for people.
const COMPARED: [(&str, &str); 8] = [
    ("occupancy", "waves/SIMD"),
    ("vgprs_in_use", "VGPRs"),
    ("sgprs", "SGPRs"),
    ("vgpr_spills", "spills"),
    ("sgpr_spills", "scalar spills"),
    ("scratch_bytes", "scratch bytes"),
    ("lds_bytes", "LDS bytes"),
    ("mode", "mode"),
];

pub struct KernelsReport<'a> {
    pub program: String,
    pub kernels: &'a [SizedKernel<'a>],
    /// With an older program: each kernel of both.
    pub pairs: Option<&'a [KernelPair<'a>]>,
    /// This has the findings.
    pub summary: &'a Summary,
    pub notes: &'a [String],
}

fn function(built: &BuiltKernel) -> String {
    match &built.place {
        Place::Site(site) => site.function.clone().unwrap_or_default(),
        _ => kernel_name::display_name(&built.kernel.symbol),
    }
}

fn line_label(built: &BuiltKernel) -> Option<String> {
    let location = built.location();
    match location {
        Location { file: Some(_), .. } => Some(location.label()),
        _ => location.line.map(|line| format!("line {line}")),
    }
}

fn place_keys(built: &BuiltKernel) -> Value {
    json!({
        "name": kernel_name::readable(&built.kernel.symbol),
        "symbol": built.kernel.symbol,
        "arch": built.target,
        "file": built.file(),
        "line": built.line(),
        "function": function(built),
    })
}

fn line_keys(at: Option<&Frame>) -> Value {
    json!({ "file": at.map(|at| &at.file), "line": at.map(|at| at.line) })
}

fn code_keys(kernel: &SizedKernel) -> Value {
    let code = kernel.built.code.as_ref();
    let of_line = |line: &LineCode| {
        join(
            line_keys(line.at.as_ref()),
            json!({ "instructions": line.instructions }),
        )
    };
    let of_loop = |found: &KernelLoop| {
        join(
            line_keys(found.at.as_ref()),
            json!({ "depth": found.depth, "instructions": found.instructions }),
        )
    };
    json!({
        "resources": join(resource_keys(&kernel.resources), json!({ "grid": null })),
        "instructions": code.map(|code| code.lines.iter().map(|line| line.instructions).sum::<u64>()),
        "lines": code.map(|code| Value::from_iter(code.lines.iter().map(of_line))),
        "loops": code.map(|code| Value::from_iter(code.loops.iter().map(of_loop))),
    })
}

/// A resource that differs between two builds.
struct Difference {
    key: &'static str,
    name: &'static str,
    old: Value,
    new: Value,
}

struct Change<'a> {
    built: &'a BuiltKernel,
    status: &'static str,
    differences: Vec<Difference>,
}

impl<'a> Change<'a> {
    /// `None` for a kernel that is the same in both.
    fn of(pair: &KernelPair<'a>) -> Option<Self> {
        let mut change = Self {
            built: pair.new.or(pair.old)?.built,
            status: if pair.new.is_some() { "new" } else { "gone" },
            differences: Vec::new(),
        };
        let Some((old, new)) = pair.old.zip(pair.new) else {
            return Some(change);
        };
        let [mut old, mut new] = [old, new].map(|side| resource_keys(&side.resources));
        for (key, name) in COMPARED {
            if old[key] != new[key] {
                change.differences.push(Difference {
                    key,
                    name,
                    old: old[key].take(),
                    new: new[key].take(),
                });
            }
        }
        change.status = "changed";
        Some(change).filter(|change| !change.differences.is_empty())
    }

    fn text(&self) -> String {
        let plain = |value: &Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), String::from)
        };
        let described = |difference: &Difference| {
            format!(
                "{} {} -> {}",
                difference.name,
                plain(&difference.old),
                plain(&difference.new)
            )
        };
        match &self.differences[..] {
            [] => self.status.into(),
            differences => Vec::from_iter(differences.iter().map(described)).join(", "),
        }
    }
}

impl KernelsReport<'_> {
    fn short_names(&self) -> ShortNames {
        let names = self.kernels.iter().map(|kernel| function(kernel.built));
        ShortNames::new(names, NAME_WIDTH)
    }

    fn kernel_table(&self) -> Definition<'_, SizedKernel<'_>> {
        let mut table = Definition::new("Kernels", self.kernels.iter().copied());
        table.json("kernels");
        table.fields(|kernel| join(place_keys(kernel.built), code_keys(kernel)));
        table.text("Line", |kernel| line_label(kernel.built));
        let names = self.short_names();
        table.text("Kernel", move |kernel| names.get(&function(kernel.built)));
        table.text("GPU", |kernel| kernel.built.target.clone());
        add_resource_columns(&mut table, |kernel| kernel.resources);
        table
    }

    fn change_table(&self) -> Option<Definition<'_, Change<'_>>> {
        let mut table = Definition::new("What changed", self.pairs?.iter().filter_map(Change::of));
        table.if_empty = Some("No kernel's resources have changed.");
        table.json("changes");
        table.fields(|change| place_keys(change.built));
        table.field("status", |change| change.status);
        table.field("resources", |change| {
            let keys = |difference: &Difference| json!({ "name": difference.key, "base": difference.old, "new": difference.new });
            Value::from_iter(change.differences.iter().map(keys))
        });
        table.text("Line", |change| line_label(change.built));
        let names = self.short_names();
        table.text("Kernel", move |change| names.get(&function(change.built)));
        table.text("GPU", |change| change.built.target.clone());
        table.text("What changed", Change::text);
        Some(table)
    }

    /// With two programs, people see only what changed.
    fn view(&self) -> TableView {
        self.change_table().map_or_else(
            || self.kernel_table().view(ALL_ROWS),
            |table| table.view(ALL_ROWS),
        )
    }

    fn headline(&self) -> String {
        format!(
            "{} in {}",
            units::counted(self.kernels.len() as u64, "kernel"),
            self.program
        )
    }

    pub fn text(&self) -> String {
        let mut sections = vec![
            text::lines("hsaprof: ", [self.headline()]),
            text::table(self.view()),
            text::lines("Note: ", self.notes.to_vec()),
            findings::text(self.summary, Layout::COMPLETE),
        ];
        sections.retain(|section| !section.is_empty());
        sections.join("\n")
    }

    pub fn markdown(&self) -> String {
        let mut text = markdown::paragraphs("## hsaprof: ", [self.headline()]);
        text += &markdown::table(self.view());
        text += &markdown::paragraphs("**Note:** ", self.notes.to_vec());
        text += &markdown::findings_section(self.summary, Layout::COMPLETE);
        format!("{}\n", text.trim_end())
    }

    pub fn json(&self) -> String {
        let mut lists = Map::new();
        self.kernel_table().add_json(&mut lists);
        if let Some(changes) = self.change_table() {
            changes.add_json(&mut lists);
        }
        let head = json!({ "format": json::FORMAT, "program": self.program, "changes": null });
        let parts = [
            lists.into(),
            json::findings_keys(self.summary),
            json!({ "notes": self.notes }),
        ];
        format!("{:#}\n", parts.into_iter().fold(head, join))
    }
}
