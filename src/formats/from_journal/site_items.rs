//! The items that a site's first call mapped, and their names.

use super::{
    fortran_names::{self, Clues},
    lookups::{ItemKey, Texts},
    map_items::{MapItem, MapList},
    modules::Modules,
};
use crate::{
    journal::{
        map_type::{IMPLICIT, LITERAL},
        record,
    },
    model::UNNAMED_ARRAY,
    symbols::{compiler_strings, demangle},
};
use std::collections::{BTreeMap, BTreeSet};

pub struct SiteItems<'a> {
    pub site: &'a record::Site,
    pub items: &'a [record::SiteItem],
    pub texts: &'a Texts,
    pub modules: &'a Modules,
}

pub struct NamedItem {
    pub key: ItemKey,
    pub name: String,
    /// Whether the item has a number for a name, since nothing told its own.
    pub is_unnamed: bool,
    /// The item's size and its address.
    pub extent: (u64, u64),
}

impl SiteItems<'_> {
    fn written_name(&self, item: &record::SiteItem) -> Option<String> {
        compiler_strings::item(&self.texts.get(item.name))
            .name
            .map(String::from)
    }

    fn file(&self, item: &record::SiteItem) -> Option<String> {
        compiler_strings::item(&self.texts.get(item.name))
            .file
            .map(String::from)
    }

    /// False for a journal without raw items, whose agent has named each operation itself.
    pub fn is_fortran(&self) -> bool {
        let is_in_fortran = |item| {
            self.file(item)
                .is_some_and(|file| compiler_strings::is_fortran_file(&file))
        };
        self.items
            .iter()
            .any(|item| item.position != 0 && is_in_fortran(item))
    }

    /// The file of a construct's implicit map, if it has one. Flang places such a map in the construct's own function.
    pub fn file_of_implicit(&self) -> Option<String> {
        let first = self
            .items
            .iter()
            .find(|item| item.map_type & IMPLICIT != 0)
            .filter(|_| self.is_fortran())?;
        self.file(first)
    }

    /// The files that declare the items of a Fortran construct.
    pub fn files(&self) -> BTreeSet<String> {
        let items = if self.is_fortran() { self.items } else { &[] };
        items.iter().filter_map(|item| self.file(item)).collect()
    }

    /// The site's items with their names, without the scalars that are passed by value.
    pub fn named(&self, kernel_symbol: Option<&str>) -> Vec<NamedItem> {
        if self.is_fortran() {
            return self.named_in_fortran(kernel_symbol);
        }
        let named = |item: &record::SiteItem| {
            let name = self.written_name(item)?;
            Some(NamedItem {
                key: ItemKey::Name(item.name),
                name,
                is_unnamed: false,
                extent: (item.bytes, item.address),
            })
        };
        self.items
            .iter()
            .filter(|item| item.map_type & LITERAL == 0)
            .filter_map(named)
            .collect()
    }

    fn static_variable(&self, item: &record::SiteItem) -> Option<String> {
        let (symbol, offset) = self
            .modules
            .get(&item.module)?
            .debug_info()?
            .symbol(item.base.checked_sub(item.bias)?)?;
        demangle::fortran_variable(symbol)
            .filter(|_| offset == 0)
            .map(String::from)
    }

    fn named_in_fortran(&self, kernel_symbol: Option<&str>) -> Vec<NamedItem> {
        let list = MapList::interpret(self.items.iter().map(MapItem::from).collect(), true);
        let clue = |item| Clues {
            written: self.written_name(item),
            symbol: self.static_variable(item),
        };
        let clues: Vec<_> = self.items.iter().map(clue).collect();
        let parameters = || {
            let debug_info = self
                .modules
                .get(&self.site.module)
                .and_then(|module| module.debug_info());
            debug_info
                .zip(kernel_symbol)
                .map_or(&[][..], |(info, symbol)| info.kernel_parameters(symbol))
        };
        let names = fortran_names::names(&list, &clues, parameters);
        let mut numbers = BTreeMap::new();
        let mut named = Vec::new();
        for (item, meaning) in list
            .items
            .iter()
            .zip(&list.meanings)
            .filter(|(item, _)| !item.has(LITERAL))
        {
            let known = names.get(&meaning.variable).cloned();
            let numbered = || {
                let next = numbers.len() + 1;
                format!(
                    "{UNNAMED_ARRAY}{}",
                    numbers.entry(meaning.variable).or_insert(next)
                )
            };
            named.push(NamedItem {
                key: ItemKey::Position(item.position),
                is_unnamed: known.is_none(),
                name: known.unwrap_or_else(numbered),
                extent: (item.bytes, item.address),
            });
        }
        named
    }
}
