//! Changes a directive so that it does not copy some items to the device. Every other byte stays as it is.
//!
//! In a `map` clause `to` becomes `alloc` and `tofrom` becomes `from`, so what is mapped, and for how long, stays the
//! same. An item of a `target update` is taken out.

use super::{
    clauses::{DataClause, Directive, Word},
    text::{Language, Position},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

/// Standard Fortran before 2023 allows no longer line.
const FORTRAN_COLUMNS: usize = 132;

/// The lines that take the place of a directive's.
pub struct EditedDirective {
    pub old_line_count: usize,
    pub lines: Vec<Vec<u8>>,
}

struct Editor<'a> {
    directive: &'a Directive,
    /// The indices of the directive's bytes that go.
    removed: BTreeSet<usize>,
    /// What comes after the byte at each index.
    added: BTreeMap<usize, Vec<u8>>,
}

impl Editor<'_> {
    fn bytes(&self) -> &[u8] {
        &self.directive.text.bytes
    }

    /// Spells a keyword in capitals if the clause's name is.
    fn spelled_like(&self, word: &Word, text: &str) -> Vec<u8> {
        if self.bytes()[word.whole.start].is_ascii_uppercase() {
            text.to_uppercase().into()
        } else {
            text.into()
        }
    }

    fn add_after(&mut self, index: usize, text: Vec<u8>) {
        self.added.entry(index).or_default().extend(text);
    }

    /// Removes the chosen elements of a list, each with the separator on one side.
    fn remove_from_list(&mut self, elements: &[Range<usize>], is_chosen: &[bool]) {
        for (index, element) in elements
            .iter()
            .enumerate()
            .filter(|(index, _)| is_chosen[*index])
        {
            let follows_kept = is_chosen[..index].contains(&false);
            let with_separator = if follows_kept {
                elements[index - 1].end..element.end
            } else {
                element.start
                    ..elements
                        .get(index + 1)
                        .map_or(element.end, |next| next.start)
            };
            self.removed.extend(with_separator);
        }
    }

    fn change_map(&mut self, word: &Word, clause: &DataClause, is_chosen: &[bool]) {
        let is_only_to = clause
            .map_type
            .as_ref()
            .is_some_and(|map_type| map_type.name == "to");
        let new_type = if is_only_to { "alloc" } else { "from" };
        if is_chosen.contains(&false) {
            self.remove_from_list(&clause.items, is_chosen);
            let modifiers: String = clause
                .modifiers
                .iter()
                .map(|modifier| format!("{modifier}, "))
                .collect();
            let head = self.spelled_like(word, &format!(" map({modifiers}{new_type}: "));
            let chosen = clause
                .items
                .iter()
                .zip(is_chosen)
                .filter(|(_, is_chosen)| **is_chosen);
            let items: Vec<_> = chosen
                .map(|(item, _)| &self.bytes()[item.clone()])
                .collect();
            let new_clause = [head, items.join(&b", "[..]), b")".into()].concat();
            return self.add_after(word.whole.end - 1, new_clause);
        }
        let (index, text) = match (&clause.map_type, clause.colon) {
            (Some(map_type), _) => {
                self.removed.extend(map_type.whole.clone());
                (map_type.whole.start, new_type.into())
            }
            (None, Some(colon)) => (colon - 1, format!(", {new_type}")),
            (None, None) => (clause.items[0].start - 1, format!("{new_type}: ")),
        };
        self.add_after(index, self.spelled_like(word, &text));
    }

    /// Applies the changes to the directive's lines, and drops each line that they have emptied.
    fn apply(&self, old: &[&[u8]]) -> Vec<Vec<u8>> {
        let text = &self.directive.text;
        let mut dropped = BTreeSet::new();
        let mut added = BTreeMap::new();
        let mut emptied = BTreeSet::new();
        let mut in_use = BTreeSet::from([0]);
        for (index, position) in text.positions.iter().enumerate() {
            let is_blank = text.bytes[index].is_ascii_whitespace();
            // The blanks that indent a line stay, and so does the one before the mark that continues it.
            let mut earlier = (0..index)
                .rev()
                .take_while(|other| text.positions[*other].line == position.line);
            let is_indent =
                is_blank && earlier.all(|other| text.bytes[other].is_ascii_whitespace());
            let next = Position {
                column: position.column + 1,
                ..*position
            };
            let is_layout = is_indent || (is_blank && text.continuations.contains(&next));
            if self.removed.contains(&index) && !is_layout {
                dropped.insert(*position);
                emptied.insert(position.line);
            } else if !is_blank {
                in_use.insert(position.line);
            }
            if let Some(addition) = self.added.get(&index) {
                added.insert(*position, addition);
                in_use.insert(position.line);
            }
        }
        emptied.retain(|line| !in_use.contains(line));
        if emptied.contains(&(text.line_count - 1)) {
            let last_kept = text
                .continuations
                .iter()
                .rfind(|mark| !emptied.contains(&mark.line));
            if let Some(mark) = last_kept {
                let code = old[mark.line][..mark.column].trim_ascii_end();
                dropped
                    .extend((code.len()..=mark.column).map(|column| Position { column, ..*mark }));
            }
        }

        let edited = |line: usize| {
            let mut new = Vec::new();
            for (column, byte) in old[line].iter().enumerate() {
                let position = Position { line, column };
                new.extend(Some(byte).filter(|_| !dropped.contains(&position)));
                new.extend(added.get(&position).copied().into_iter().flatten());
            }
            new
        };
        (0..text.line_count)
            .filter(|line| !emptied.contains(line))
            .map(edited)
            .collect()
    }
}

/// Edits the directive that starts `lines`, which have their line breaks. `items` are as [`Directive::item_text`] gives
/// them. The error completes a sentence about the directive.
pub fn stop_sending(
    language: Language,
    lines: &[&[u8]],
    items: &BTreeSet<&str>,
) -> Result<EditedDirective, &'static str> {
    let directive = Directive::read(language, lines).ok_or("it is not written at that line")?;
    let old_line_count = directive.text.line_count;
    let mut editor = Editor {
        directive: &directive,
        removed: BTreeSet::new(),
        added: BTreeMap::new(),
    };
    let mut is_word_removed = Vec::new();
    let mut has_items_left = false;
    for word in &directive.words {
        let Some(clause) = directive.data_clause(word) else {
            is_word_removed.push(false);
            continue;
        };
        let is_wanted = |item: &Range<usize>| {
            items.contains(&*directive.item_text(item.clone()))
                && directive.is_editable(&clause, item.clone())
        };
        let is_chosen: Vec<_> = clause.items.iter().map(is_wanted).collect();
        let is_emptied = word.name == "to" && !is_chosen.contains(&false);
        is_word_removed.push(is_emptied);
        has_items_left |= !is_emptied;
        if word.name == "map" && is_chosen.contains(&true) {
            editor.change_map(word, &clause, &is_chosen);
        } else if !is_emptied {
            editor.remove_from_list(&clause.items, &is_chosen);
        }
    }
    let words: Vec<_> = directive
        .words
        .iter()
        .map(|word| word.whole.clone())
        .collect();
    let first_clause = directive
        .words
        .iter()
        .position(|word| word.name == "update")
        .map_or(0, |update| update + 1);
    editor.remove_from_list(&words[first_clause..], &is_word_removed[first_clause..]);
    if editor.removed.is_empty() && editor.added.is_empty() {
        return Err("its clauses are not those that were recorded");
    }
    if !has_items_left {
        let nothing = EditedDirective {
            old_line_count,
            lines: Vec::new(),
        };
        return directive
            .only_copies()
            .then_some(nothing)
            .ok_or("it does more than copy");
    }

    let edited = editor.apply(lines);
    let is_too_long = |line: &[u8]| line.trim_ascii_end().len() > FORTRAN_COLUMNS;
    let was_too_long = lines[..old_line_count].iter().any(|line| is_too_long(line));
    if language == Language::Fortran && !was_too_long && edited.iter().any(|line| is_too_long(line))
    {
        return Err("a line of it would be longer than Fortran's 132 columns");
    }
    Ok(EditedDirective {
        old_line_count,
        lines: edited,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, items: &[&str]) -> Result<String, &'static str> {
        let language = if text.contains("!$") {
            Language::Fortran
        } else {
            Language::C
        };
        let lines: Vec<_> = text.split_inclusive('\n').map(str::as_bytes).collect();
        let edited = stop_sending(language, &lines, &items.iter().copied().collect())?;
        let rest = lines[edited.old_line_count..].concat();
        Ok(String::from_utf8([edited.lines.concat(), rest].concat()).unwrap())
    }

    #[test]
    fn a_map_clause_keeps_what_it_maps() {
        for (old, item, new) in [
            ("map(to : a[0 : N])", "a[0:N]", "map(alloc : a[0 : N])"),
            ("map(tofrom:a) map(to: b)", "a", "map(from:a) map(to: b)"),
            ("map(a[0:n])", "a[0:n]", "map(from: a[0:n])"),
            ("map(ns::a)", "ns::a", "map(from: ns::a)"),
            ("map(always: a)", "a", "map(always, from: a)"),
            ("map(to: a) map(from: a)", "a", "map(alloc: a) map(from: a)"),
            (
                "map(to: a, b, c) if(x)",
                "a",
                "map(to: b, c) map(alloc: a) if(x)",
            ),
            (
                "map(close, tofrom: a, b[0:f(1, 2)])",
                "b[0:f(1,2)]",
                "map(close, tofrom: a) map(close, from: b[0:f(1, 2)])",
            ),
            (
                "map(to: a /* b, */, b) // map(to: b)",
                "b",
                "map(to: a/* b, */) map(alloc: b) // map(to: b)",
            ),
            (
                "\\\r\n  map(to: a, \\\r\n      b)",
                "a",
                "\\\r\n  map(to:  \\\r\n      b) map(alloc: a)",
            ),
        ] {
            let pragma = |clauses: &str| format!("  # pragma omp target data {clauses}\r\n{{\r\n");
            assert_eq!(edited(&pragma(old), &[item]), Ok(pragma(new)));
        }
    }

    #[test]
    fn an_update_loses_its_item_then_its_clause_and_then_itself() {
        for (old, new) in [
            ("to(a, b)\n", "to(b)\n"),
            ("to(b, a) nowait\n", "to(b) nowait\n"),
            ("to(a), from(b)\n", "from(b)\n"),
            ("from(b) \\\n  to(a)\n", "from(b)\n"),
            ("\\\n  to(a) \\\n  to(b)\n", "\\\n  to(b)\n"),
        ] {
            let pragma = |clauses: &str| format!("#pragma omp target update {clauses}f();\n");
            assert_eq!(edited(&pragma(old), &["a"]), Ok(pragma(new)));
        }
        let whole = "#pragma omp target update to(a) \\\n if(n >= 2) device(d)\nf();\n";
        assert_eq!(edited(whole, &["a"]).unwrap(), "f();\n");
    }

    #[test]
    fn fortran_keeps_its_case_comments_and_continuations() {
        for (old, new) in [
            (
                "!$OMP TARGET DATA MAP(TO: A(1:N)) ! in\n",
                "!$OMP TARGET DATA MAP(ALLOC: A(1:N)) ! in\n",
            ),
            (
                "!$omp target data map(to: b, & ! first\n! why\n!$omp& a(1:n))\n",
                "!$omp target data map(to: b & ! first\n! why\n!$omp& ) map(alloc: a(1:n))\n",
            ),
            (
                "!$omp target update to(b) &\n!$omp to(a(1:n))\n",
                "!$omp target update to(b)\n",
            ),
        ] {
            assert_eq!(edited(old, &["a(1:n)"]).unwrap(), new);
        }
        let long = format!("!$omp target data {}map(to: a)\n", " ".repeat(103));
        assert!(edited(&long, &["a"]).unwrap_err().contains("132"));
    }

    #[test]
    fn nothing_that_has_another_effect_is_taken_away() {
        for (clauses, item) in [
            ("update to(a) depend(out: a)", "a"),
            ("update to(a) if(next())", "a"),
            ("update to(a) MORE", "a"),
            ("update to(a[i++:1])", "a[i++:1]"),
            ("data map(mapper(deep), to: a)", "a"),
            ("data map(DIRECTION: a)", "a"),
            ("data map(to: a) /* open", "a"),
        ] {
            assert!(
                edited(&format!("#pragma omp target {clauses}\n"), &[item]).is_err(),
                "{clauses}"
            );
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_text_causes_a_panic(parts in proptest::collection::vec(r"to\(|map\(|to|a|[():,&! \[\]]|\\\n|&\n!\$omp|/\*|\*/|é", 0..14)) {
            for start in ["#pragma omp target update ", "#pragma omp ", "!$omp target ", "!$omp "] {
                _ = edited(&format!("{start}{}", parts.concat()), &["a"]);
            }
        }
    }
}
