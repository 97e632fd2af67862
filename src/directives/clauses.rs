//! Splits a directive into its words and clauses, and a data clause into its type and its items.

use super::text::{DirectiveText, Language};
use regex::Regex;
use std::{ops::Range, sync::LazyLock};

/// The modifiers that mean the same whatever the map type is.
const PLAIN_MODIFIERS: [&str; 4] = ["always", "close", "present", "ompx_hold"];
const MAP_TYPES: [&str; 6] = ["to", "from", "tofrom", "alloc", "release", "delete"];

/// A construct's name or a clause. Ranges are of the directive's bytes.
pub struct Word {
    /// In lower case, for Fortran.
    pub name: String,
    pub whole: Range<usize>,
    /// What is between the parentheses.
    pub arguments: Option<Range<usize>>,
}

/// The parts of a `map`, `to` or `from` clause.
pub struct DataClause {
    pub modifiers: Vec<String>,
    pub map_type: Option<Word>,
    /// The colon before the items.
    pub colon: Option<usize>,
    pub items: Vec<Range<usize>>,
    /// Whether the clause copies to the device.
    pub sends: bool,
}

pub struct Directive {
    pub language: Language,
    pub text: DirectiveText,
    pub words: Vec<Word>,
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

impl Directive {
    /// The directive that starts these lines, if one does.
    pub fn read(language: Language, lines: &[impl AsRef<[u8]>]) -> Option<Self> {
        let text = DirectiveText::read(language, lines)?;
        let mut directive = Self {
            language,
            text,
            words: Vec::new(),
        };
        directive.words = directive.words_in(0..directive.text.bytes.len())?;
        Some(directive)
    }

    pub fn has(&self, name: &str) -> bool {
        self.word(name).is_some()
    }

    pub fn word(&self, name: &str) -> Option<&Word> {
        self.words.iter().find(|word| word.name == name)
    }

    /// The text in a range, in lower case for Fortran.
    pub fn text_of(&self, range: Range<usize>) -> String {
        let text = String::from_utf8_lossy(&self.text.bytes[range]);
        match self.language {
            Language::C => text.into(),
            Language::Fortran => text.to_lowercase(),
        }
    }

    /// An item's text, without white space but between two names.
    pub fn item_text(&self, item: Range<usize>) -> String {
        let mut packed = String::new();
        for part in self.text_of(item).split_whitespace() {
            let joins_names =
                packed.bytes().last().is_some_and(is_in_name) && is_in_name(part.as_bytes()[0]);
            packed += if joins_names { " " } else { "" };
            packed += part;
        }
        packed
    }

    /// The places in a range of the bytes that no brackets or parentheses enclose. Those count as outside themselves.
    fn outermost(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let mut depth = 0;
        range.filter(move |&at| {
            let before = depth;
            depth += i32::from(b"([".contains(&self.text.bytes[at]));
            depth -= i32::from(b")]".contains(&self.text.bytes[at]));
            before.min(depth) == 0
        })
    }

    /// `None` if the range has anything but names, each with or without arguments.
    fn words_in(&self, range: Range<usize>) -> Option<Vec<Word>> {
        let bytes = &self.text.bytes;
        let mut words = Vec::<Word>::new();
        let mut outermost = self.outermost(range).peekable();
        while let Some(start) = outermost.next() {
            match bytes[start] {
                b'(' => {
                    let close = outermost.next().filter(|at| bytes[*at] == b')')?;
                    let word = words.last_mut().filter(|word| word.arguments.is_none())?;
                    word.arguments = Some(start + 1..close);
                    word.whole.end = close + 1;
                }
                byte if is_in_name(byte) => {
                    let mut end = start + 1;
                    while outermost.next_if(|at| is_in_name(bytes[*at])).is_some() {
                        end += 1;
                    }
                    words.push(Word {
                        name: self.text_of(start..end),
                        whole: start..end,
                        arguments: None,
                    });
                }
                byte if byte == b',' || byte.is_ascii_whitespace() => {}
                _ => return None,
            }
        }
        Some(words)
    }

    fn trimmed(&self, range: Range<usize>) -> Range<usize> {
        let text = &self.text.bytes[range.clone()];
        let start = range.end - text.trim_ascii_start().len();
        start..start + text.trim_ascii().len()
    }

    /// `None` for any other word.
    pub fn data_clause(&self, word: &Word) -> Option<DataClause> {
        let arguments = word
            .arguments
            .clone()
            .filter(|_| ["map", "to", "from"].contains(&&*word.name))?;
        let bytes = &self.text.bytes;
        // C++ has `::` in names.
        let is_lone_colon =
            |at: &usize| bytes[*at] == b':' && bytes[at - 1] != b':' && bytes[at + 1] != b':';
        let colon = self.outermost(arguments.clone()).find(is_lone_colon);
        let prefix = self.words_in(arguments.start..colon.unwrap_or(arguments.start))?;
        let (mut map_types, modifiers): (Vec<_>, Vec<_>) = prefix
            .into_iter()
            .partition(|word| MAP_TYPES.contains(&&*word.name));
        let map_type = map_types.pop();

        let mut start = colon.map_or(arguments.start, |colon| colon + 1);
        let commas = self
            .outermost(start..arguments.end)
            .filter(|at| bytes[*at] == b',');
        let mut items = Vec::new();
        for end in commas.chain([arguments.end]) {
            items.push(self.trimmed(start..end));
            start = end + 1;
        }
        let sends = match &*word.name {
            "map" => map_type
                .as_ref()
                .is_none_or(|map_type| map_type.name.starts_with("to")),
            name => name == "to",
        };
        Some(DataClause {
            modifiers: modifiers.into_iter().map(|word| word.name).collect(),
            map_type,
            colon,
            items,
            sends,
        })
    }

    /// Whether an expression may assign or call. In Fortran a call looks like an array, and is taken for one.
    fn may_have_effect(&self, expression: Range<usize>) -> bool {
        static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\+\+|--|<<=|>>=|[^=!<>]=[^=]").expect("the pattern is valid")
        });
        static CALL: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?-u)(\w+)>?\s*\(").expect("the pattern is valid"));

        let text = self.text_of(expression);
        let is_harmless =
            |name: &str| name == "sizeof" || name == "size" || name.starts_with("omp_get_");
        let calls = || CALL.captures_iter(&text).any(|call| !is_harmless(&call[1]));
        self.language == Language::C && (ASSIGNMENT.is_match(&text) || calls())
    }

    /// Whether an item's copy to the device can be taken away by changing its clause alone.
    pub fn is_editable(&self, clause: &DataClause, item: Range<usize>) -> bool {
        let is_plain = clause
            .modifiers
            .iter()
            .all(|modifier| PLAIN_MODIFIERS.contains(&&**modifier));
        // An item of an update is taken out, and its subscripts with it.
        clause.sends && is_plain && !(self.has("update") && self.may_have_effect(item))
    }

    /// Whether this is a `target update` that does nothing but copy. With `depend` it also orders tasks.
    pub fn only_copies(&self) -> bool {
        let is_idle = |word: &Word| match &*word.name {
            "target" | "update" | "to" | "from" | "nowait" => true,
            "if" | "device" => word
                .arguments
                .clone()
                .is_some_and(|arguments| !self.may_have_effect(arguments)),
            _ => false,
        };
        self.has("update") && self.words.iter().all(is_idle)
    }

    /// Whether the directive shares out the loop under it.
    pub fn shares_loop(&self) -> bool {
        ["for", "do", "loop", "distribute", "taskloop"]
            .iter()
            .any(|name| self.has(name))
    }
}
