//! The sets of hardware counters that give what a user has asked for.

use super::{
    built_in,
    definitions::{DefinitionFiles, Definitions, Meaning},
    expression::Resolver,
};
use crate::{
    sys::{
        aqlprofile::check_fit,
        counting::{Formula, HardwareCounter, NamedCounter, Selection, WAVES},
    },
    units,
};
use anyhow::{Context, Result, anyhow, ensure};
use std::collections::BTreeMap;

/// How many events each block of an Instinct GPU counts at once. aqlprofile has the last word.
const ROOM_OF_BLOCKS: [(&str, u32); 7] = [
    ("SQ", 8),
    ("SPI", 6),
    ("TCC", 4),
    ("TCP", 4),
    ("GRBM", 2),
    ("TA", 2),
    ("TD", 2),
];

fn output(definitions: &Definitions, name: &str) -> Result<NamedCounter> {
    let definition = definitions.get(name).context("it is not defined")?;
    Ok(NamedCounter {
        name: name.into(),
        description: definition.description.clone(),
        expression: match &definition.meaning {
            Meaning::Derived { expression } => Some(expression.clone()),
            Meaning::Hardware { .. } => None,
        },
        formula: Resolver::formula_of(definitions, name)
            .with_context(|| format!("cannot count {name}"))?,
    })
}

fn add_counters(formula: &Formula, set: &mut Vec<HardwareCounter>) {
    match formula {
        Formula::Counter(counter, _) if !set.contains(counter) => set.push(counter.clone()),
        Formula::Operation(_, operands) => operands
            .iter()
            .for_each(|operand| add_counters(operand, set)),
        _ => {}
    }
}

fn check_room(arch: &str, set: &[HardwareCounter]) -> Result<()> {
    let mut blocks = ROOM_OF_BLOCKS
        .iter()
        .filter(|_| built_in::ARCHS.contains(&arch));
    blocks
        .try_for_each(|(block, room)| check_fit(set, block, *room))
        .map_err(|reason| anyhow!("the counters do not fit in one pass: {reason}"))
}

/// The hardware counters of some outputs, with `SQ_WAVES` if there is room for it.
fn set_of<'a>(
    definitions: &Definitions,
    outputs: impl IntoIterator<Item = &'a NamedCounter>,
) -> Vec<HardwareCounter> {
    let mut set = Vec::new();
    for output in outputs {
        add_counters(&output.formula, &mut set);
    }
    let mut checked_set = set.clone();
    if let Ok(waves) = output(definitions, WAVES) {
        add_counters(&waves.formula, &mut checked_set);
    }
    let (block, room) = ROOM_OF_BLOCKS[0];
    if check_fit(&checked_set, block, room).is_ok() {
        checked_set
    } else {
        set
    }
}

fn unknown_counter(
    name: &str,
    arch: &str,
    definitions: &Definitions,
    files: &DefinitionFiles,
) -> anyhow::Error {
    let bare = |name: &str| {
        name.to_lowercase()
            .replace("ea0", "ea")
            .replace(['_', '-'], "")
    };
    let advice = match definitions.keys().find(|known| bare(known) == bare(name)) {
        Some(similar) => format!("It has {similar}"),
        None if files.of_node.is_some() => "`hsaprof -L` lists those that it has".into(),
        None => "`hsaprof -L` lists those that hsaprof knows. For ROCm's others, set ROCM_PATH, since its counter_defs.yaml was not found".into(),
    };
    anyhow!("{arch} has no counter {name}. {advice}")
}

/// One set, which gives all of these counters.
pub fn of_names(arch: &str, names: &[String], files: &DefinitionFiles) -> Result<Selection> {
    let definitions = files.of_arch(arch);
    let mut outputs = Vec::<NamedCounter>::new();
    for name in names {
        ensure!(
            definitions.contains_key(name),
            unknown_counter(name, arch, &definitions, files)
        );
        if outputs.iter().all(|known| known.name != *name) {
            outputs.push(output(&definitions, name)?);
        }
    }
    let set = set_of(&definitions, &outputs);
    check_room(arch, &set)?;
    Ok(Selection {
        sets: vec![set],
        outputs,
    })
}

/// The sets that give every metric.
pub fn of_roofline(arch: &str) -> Result<Selection> {
    ensure!(
        built_in::ARCHS.contains(&arch),
        "--roofline knows {}, and not {arch}. Name its counters with --pmc",
        units::listed(&built_in::ARCHS)
    );
    let definitions = DefinitionFiles::default().of_arch(arch);
    let mut groups = BTreeMap::<usize, Vec<NamedCounter>>::new();
    for (counter, _) in built_in::of_arch(arch) {
        let ending = if counter.block() == "TCC" { "_sum" } else { "" };
        if let Some(set) = counter.set {
            groups
                .entry(set)
                .or_default()
                .push(output(&definitions, &format!("{}{ending}", counter.name))?);
        }
    }
    Ok(Selection {
        sets: groups
            .values()
            .map(|outputs| set_of(&definitions, outputs))
            .collect(),
        outputs: [output(&definitions, WAVES)?]
            .into_iter()
            .chain(groups.into_values().flatten())
            .collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::{DefinitionFiles, WAVES, built_in, check_room, of_names, of_roofline};

    #[test]
    fn every_set_of_the_roofline_fits_and_is_checked() {
        let set_counts = built_in::ARCHS.map(|arch| {
            let sets = of_roofline(arch).unwrap().sets;
            for set in &sets {
                check_room(arch, set).unwrap();
                assert!(
                    set.iter().any(|counter| counter.name == WAVES),
                    "{arch}: {set:?}"
                );
            }
            sets.len()
        });
        assert_eq!(set_counts, [2, 3, 3, 3]);
    }

    #[test]
    fn waves_are_counted_too_only_where_there_is_room() {
        let counted = |count| {
            let names: Vec<_> = built_in::of_arch("gfx90a")
                .map(|(counter, _)| counter.name.to_owned())
                .filter(|name| name.starts_with("SQ_INSTS"))
                .take(count)
                .collect();
            let selection = of_names("gfx90a", &names, &DefinitionFiles::default()).ok()?;
            Some((
                selection.outputs.len(),
                selection.sets[0]
                    .iter()
                    .any(|counter| counter.name == WAVES),
            ))
        };
        assert_eq!(
            [7, 8, 9].map(counted),
            [Some((7, true)), Some((8, false)), None]
        );
    }
}
