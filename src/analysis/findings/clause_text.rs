//! Spells a variable's clause as the user wrote it, and with another type.

use crate::model::{Clause, Construct, DirectiveFacts, Site, WrittenItem};

pub struct ClauseText<'a> {
    pub clause: Clause,
    /// The item as the compiler names it.
    pub name: &'a str,
    /// The item in the directive's text, if it was found there.
    pub written: Option<&'a WrittenItem>,
    construct: Construct,
}

impl<'a> ClauseText<'a> {
    pub fn new(
        clause: Clause,
        site: &'a Site,
        directive: Option<&'a DirectiveFacts>,
    ) -> Option<Self> {
        let name = site.variables.get(usize::from(clause.item))?;
        let written = directive.and_then(|directive| directive.item(name, &site.variables));
        Some(Self {
            clause,
            name,
            written,
            construct: site.construct,
        })
    }

    pub fn item(&self) -> &'a str {
        self.written.map_or(self.name, |written| &written.text)
    }

    /// Such as `` `map(always, to: a[0:n])` ``, for a clause that copies in these ways.
    fn spelled(&self, copies_to: bool, copies_from: bool) -> String {
        let map_type = match self.construct {
            Construct::ExitData if !copies_from => "release",
            _ => map_type(copies_to, copies_from),
        };
        let item = self.item();
        match self.construct {
            Construct::Update => format!("`{map_type}({item})`"),
            _ if self.clause.is_always() => format!("`map(always, {map_type}: {item})`"),
            _ => format!("`map({map_type}: {item})`"),
        }
    }

    fn change_to(&self, copies_to: bool, copies_from: bool) -> String {
        let old = self.spelled(self.clause.copies_to(), self.clause.copies_from());
        let new = self.spelled(copies_to, copies_from);
        match self.construct {
            Construct::Update => format!("Take {old} out of this `target update`"),
            _ if self.clause.is_implicit() => format!("It has no clause, so add {new}"),
            _ => format!("Change {old} to {new}"),
        }
    }

    /// The advice that takes away the copy to the GPU.
    pub fn without_copy_to(&self) -> String {
        self.change_to(false, self.clause.copies_from())
    }

    /// The advice that takes away the copy back.
    pub fn without_copy_from(&self) -> String {
        self.change_to(self.clause.copies_to(), false)
    }
}

pub fn map_type(copies_to: bool, copies_from: bool) -> &'static str {
    match (copies_to, copies_from) {
        (true, true) => "tofrom",
        (true, false) => "to",
        (false, true) => "from",
        (false, false) => "alloc",
    }
}
