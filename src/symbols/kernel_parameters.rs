//! The parameters of each Fortran target region, from the debug information of the region's host version.
//!
//! Flang lists them in the order of the kernel's arguments. It leaves out module variables, and those that the
//! optimizer has removed.

use super::device_code::Elf;
use gimli::{AttributeValue, EndianSlice, LittleEndian};
use object::{Object, ObjectSection};
use rustc_hash::FxHashMap;
use std::borrow::Cow;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Unit<'a, 'dwarf> = gimli::UnitRef<'dwarf, Bytes<'a>>;
type Entry<'a, 'unit> = gimli::DebuggingInformationEntry<'unit, 'unit, Bytes<'a>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub name: String,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// An assumed-shape array, which gets a descriptor of its own at each call.
    Assumed {
        rank: u64,
    },
    /// An allocatable or a pointer.
    Deferred {
        rank: u64,
    },
    /// An array without a descriptor. Its size is not known if it depends on an argument.
    Explicit {
        bytes: Option<u64>,
    },
    Scalar {
        bytes: u64,
    },
    Unknown,
}

/// Reads each kernel's parameters, by the kernel's symbol. The result is empty for a program built without `-g`.
pub fn read(file: &Elf) -> FxHashMap<String, Vec<Parameter>> {
    let load = |id: gimli::SectionId| {
        let section = file
            .section_by_name(id.name())
            .and_then(|section| section.uncompressed_data().ok());
        gimli::Result::Ok(section.unwrap_or(Cow::Borrowed(&[])))
    };
    let mut kernels = FxHashMap::default();
    let Ok(sections) = gimli::DwarfSections::load(load) else {
        return kernels;
    };
    let dwarf = sections.borrow(|section| Bytes::new(section, LittleEndian));
    let mut headers = dwarf.units();
    while let Ok(Some(header)) = headers.next() {
        // A unit that cannot be read only leaves its kernels' arguments without names.
        _ = dwarf
            .unit(header)
            .and_then(|unit| read_unit(unit.unit_ref(&dwarf), &mut kernels));
    }
    kernels
}

fn read_unit(unit: Unit, kernels: &mut FxHashMap<String, Vec<Parameter>>) -> gimli::Result<()> {
    let mut entries = unit.entries();
    let Some((_, root)) = entries.next_dfs()? else {
        return Ok(());
    };
    let language = root.attr_value(gimli::DW_AT_language)?;
    let is_fortran = matches!(language, Some(AttributeValue::Language(language))
        if language.static_string().is_some_and(|name| name.contains("Fortran")));
    if !is_fortran {
        return Ok(());
    }
    while let Some((_, entry)) = entries.next_dfs()? {
        if entry.tag() != gimli::DW_TAG_subprogram {
            continue;
        }
        let Some(symbol) = name(unit, entry).filter(|name| name.starts_with("__omp_offloading_"))
        else {
            continue;
        };
        let parameters = children(unit, entry, gimli::DW_TAG_formal_parameter, |parameter| {
            Some(Parameter {
                name: name(unit, parameter)?,
                shape: shape(unit, parameter).unwrap_or(Shape::Unknown),
            })
        })?;
        kernels.insert(symbol, parameters.into_iter().flatten().collect());
    }
    Ok(())
}

fn name<'a>(unit: Unit<'a, '_>, entry: &Entry<'a, '_>) -> Option<String> {
    let text = unit
        .attr_string(entry.attr_value(gimli::DW_AT_name).ok()??)
        .ok()?;
    Some(text.to_string_lossy().into_owned())
}

fn children<'a, T>(
    unit: Unit<'a, '_>,
    parent: &Entry,
    tag: gimli::DwTag,
    describe: impl Fn(&Entry<'a, '_>) -> T,
) -> gimli::Result<Vec<T>> {
    let mut tree = unit.entries_tree(Some(parent.offset()))?;
    let mut nodes = tree.root()?.children();
    let mut described = Vec::new();
    while let Some(node) = nodes.next()? {
        if node.entry().tag() == tag {
            described.push(describe(node.entry()));
        }
    }
    Ok(described)
}

fn number(entry: &Entry, attribute: gimli::DwAt) -> Option<u64> {
    entry.attr_value(attribute).ok()??.udata_value()
}

fn type_offset(entry: &Entry) -> Option<gimli::UnitOffset> {
    match entry.attr_value(gimli::DW_AT_type).ok()?? {
        AttributeValue::UnitRef(offset) => Some(offset),
        _ => None,
    }
}

fn shape(unit: Unit, parameter: &Entry) -> Option<Shape> {
    let of_type = unit.entry(type_offset(parameter)?).ok()?;
    let has = |attribute| matches!(of_type.attr_value(attribute), Ok(Some(_)));
    match of_type.tag() {
        gimli::DW_TAG_base_type => Some(Shape::Scalar {
            bytes: number(&of_type, gimli::DW_AT_byte_size)?,
        }),
        gimli::DW_TAG_array_type => {
            let extent = |dimension: &Entry| number(dimension, gimli::DW_AT_count);
            let extents = children(unit, &of_type, gimli::DW_TAG_subrange_type, extent).ok()?;
            let rank = Some(extents.len() as u64).filter(|rank| *rank > 0)?;
            if has(gimli::DW_AT_allocated) || has(gimli::DW_AT_associated) {
                return Some(Shape::Deferred { rank });
            }
            if has(gimli::DW_AT_data_location) {
                return Some(Shape::Assumed { rank });
            }
            let element = unit.entry(type_offset(&of_type)?).ok()?;
            let element_bytes = number(&element, gimli::DW_AT_byte_size)
                .filter(|_| element.tag() == gimli::DW_TAG_base_type);
            let bytes = element_bytes.and_then(|bytes| {
                extents
                    .iter()
                    .try_fold(bytes, |bytes, extent| bytes.checked_mul((*extent)?))
            });
            Some(Shape::Explicit { bytes })
        }
        _ => None,
    }
}
