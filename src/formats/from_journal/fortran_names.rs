//! Names the variables in a Fortran construct's map list. From version 21, flang names only some of an array's items,
//! and none of an array that is mapped implicitly.

use super::map_items::{DESCRIPTOR_HEADER_BYTES, DIMENSION_BYTES, MapList};
use crate::{
    journal::map_type::{LITERAL, MEMBER_OF, TARGET_PARAM},
    symbols::kernel_parameters::{Parameter, Shape},
};
use std::collections::BTreeMap;

/// What the program's files tell of one item.
#[derive(Clone, Default)]
pub struct Clues {
    /// The name in the compiler's string.
    pub written: Option<String>,
    /// The module variable or saved variable at the item's base.
    pub symbol: Option<String>,
}

/// One of a kernel's arguments.
struct Argument<'a> {
    /// The index of the first item of the argument's variable.
    variable: usize,
    written: Option<&'a str>,
    bytes: u64,
    is_literal: bool,
    is_descriptor: bool,
    is_static: bool,
    /// Whether the argument is only some components of a derived type.
    is_partial: bool,
}

impl Argument<'_> {
    fn may_be(&self, parameter: &Parameter) -> bool {
        if let Some(written) = self.written {
            return written
                .split(['(', '%'])
                .next()
                .is_some_and(|name| name.eq_ignore_ascii_case(&parameter.name));
        }
        let has_rank = |rank: u64| {
            self.is_descriptor
                && self.bytes.saturating_sub(DESCRIPTOR_HEADER_BYTES) / DIMENSION_BYTES == rank
        };
        match parameter.shape {
            Shape::Assumed { rank } => has_rank(rank) && !self.is_static,
            Shape::Deferred { rank } => has_rank(rank),
            // An array with lower bounds may be given a descriptor.
            Shape::Explicit { .. } if self.is_descriptor => !self.is_static,
            Shape::Explicit { bytes } => {
                !self.is_literal
                    && !self.is_partial
                    && bytes.is_none_or(|bytes| bytes == self.bytes)
            }
            Shape::Scalar { bytes } => !self.is_descriptor && bytes == self.bytes,
            Shape::Unknown => true,
        }
    }
}

/// For each parameter, the index of its argument if there is only one that it can be. The parameters are in the
/// arguments' order, with gaps. So each is between its earliest and its latest possible place.
fn certain_places(arguments: &[Argument], parameters: &[Parameter]) -> Option<Vec<Option<usize>>> {
    let mut ahead = 0..arguments.len();
    let earliest = parameters
        .iter()
        .map(|parameter| ahead.find(|index| arguments[*index].may_be(parameter)));
    let earliest: Vec<usize> = earliest.collect::<Option<_>>()?;
    let mut behind = 0..arguments.len();
    let latest = parameters
        .iter()
        .rev()
        .map(|parameter| behind.rfind(|index| arguments[*index].may_be(parameter)));
    let latest: Vec<usize> = latest.collect::<Option<_>>()?;
    Some(
        earliest
            .into_iter()
            .zip(latest.into_iter().rev())
            .map(|(first, last)| (first == last).then_some(first))
            .collect(),
    )
}

/// The names of the variables that have one, by the index of each variable's first item. The list has every item,
/// with those that are passed by value.
pub fn names<'a>(
    list: &MapList,
    clues: &[Clues],
    parameters: impl FnOnce() -> &'a [Parameter],
) -> BTreeMap<usize, String> {
    let mut names = BTreeMap::new();
    for (meaning, clue) in list.meanings.iter().zip(clues) {
        if let Some(written) = &clue.written {
            names
                .entry(meaning.variable)
                .or_insert_with(|| written.clone());
        }
    }
    // A derived type's item spans the components that a clause names.
    let mut structures = BTreeMap::new();
    for (index, item) in list.items.iter().enumerate() {
        let parent = ((item.map_type & MEMBER_OF) >> MEMBER_OF.trailing_zeros())
            .checked_sub(1)
            .map(|index| index as usize);
        let component = names
            .get(&list.meanings[index].variable)
            .and_then(|name| name.split_once('%'));
        if let Some((parent, (structure, _))) = parent
            .zip(component)
            .filter(|(parent, _)| !names.contains_key(parent))
        {
            structures.insert(parent, structure.to_owned());
        }
    }
    names.extend(structures.clone());

    let in_memory = || (0..list.items.len()).filter(|index| !list.items[*index].has(LITERAL));
    let variables = || in_memory().filter(|index| list.meanings[*index].variable == *index);
    if variables().all(|variable| names.contains_key(&variable)) {
        return names;
    }
    let argument = |index: usize| {
        let item = &list.items[index];
        let meaning = list.meanings[index];
        Argument {
            variable: meaning.variable,
            written: names.get(&meaning.variable).map(String::as_str),
            bytes: item.bytes,
            is_literal: item.has(LITERAL),
            is_descriptor: meaning.is_descriptor,
            is_static: clues[index].symbol.is_some(),
            is_partial: structures.contains_key(&index),
        }
    };
    let arguments: Vec<_> = (0..list.items.len())
        .filter(|index| list.items[*index].has(TARGET_PARAM))
        .map(argument)
        .collect();
    let parameters = parameters();
    let places = certain_places(&arguments, parameters).unwrap_or_default();
    let from_parameters: Vec<_> = places
        .into_iter()
        .zip(parameters)
        .filter_map(|(place, parameter)| Some((arguments[place?].variable, parameter.name.clone())))
        .collect();
    let from_symbols =
        variables().filter_map(|variable| Some((variable, clues[variable].symbol.clone()?)));
    for (variable, name) in from_parameters.into_iter().chain(from_symbols) {
        names.entry(variable).or_insert(name);
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    fn array(bytes: u64) -> Argument<'static> {
        Argument {
            variable: 0,
            written: None,
            bytes,
            is_literal: false,
            is_descriptor: false,
            is_static: false,
            is_partial: false,
        }
    }

    fn explicit(bytes: Option<u64>) -> Parameter {
        Parameter {
            name: "x".into(),
            shape: Shape::Explicit { bytes },
        }
    }

    #[test]
    fn a_parameter_names_an_argument_only_if_it_fits_no_other() {
        let arguments = [array(80), array(160), array(240), array(320)];
        let places = |parameters: &[Parameter]| certain_places(&arguments, parameters);
        assert_eq!(
            places(&[explicit(None), explicit(Some(160)), explicit(None)]),
            Some(vec![Some(0), Some(1), None])
        );
        assert_eq!(places(&[explicit(Some(160)), explicit(Some(80))]), None);
    }
}
