//! Gathers what a file's text says about some of its lines.

use super::{clauses::Directive, outline::Outline, text::Language};
use crate::{
    model::{Acceptance, DirectiveFacts, FileFacts, LineFacts, Location, SourceFacts, WrittenItem},
    symbols::source::Sources,
};
use regex::Regex;
use rustc_hash::FxHashMap;
use std::{collections::BTreeMap, hash::Hasher, sync::LazyLock};
use twox_hash::XxHash3_64;

/// What a trace has at a line.
#[derive(Clone, Copy, PartialEq)]
pub enum LineUse {
    /// A loop that starts at this line is the construct's own.
    Construct,
    /// A loop that starts at this line is around the call.
    Call,
}

pub fn hash_of_lines<'a>(lines: impl IntoIterator<Item = &'a str>) -> u64 {
    let mut hasher = XxHash3_64::new();
    for line in lines {
        hasher.write(line.as_bytes());
        hasher.write(b"\n");
    }
    hasher.finish()
}

struct File<'a> {
    language: Language,
    lines: &'a [String],
    outline: Outline,
}

/// What the source says at these lines, each with its file. A file that has changed since the build is left out.
pub fn source_facts<'a>(
    sources: &Sources,
    lines: impl IntoIterator<Item = (Location<'a>, LineUse)>,
) -> SourceFacts {
    let mut wanted = FxHashMap::<&str, BTreeMap<u32, LineUse>>::default();
    for (location, line_use) in lines {
        if let Some((file, line)) = location.file.zip(location.line) {
            wanted.entry(file).or_default().insert(line, line_use);
        }
    }
    let files = sources.unchanged().filter_map(|(path, lines)| {
        Some((path.into(), read_facts(path, lines, wanted.get(path)?)?))
    });
    SourceFacts(files.collect())
}

/// `None` for a file in a form that is not read.
fn read_facts(path: &str, lines: &[String], wanted: &BTreeMap<u32, LineUse>) -> Option<FileFacts> {
    let language = Language::of_file(path)?;
    let file = File {
        language,
        lines,
        outline: Outline::of(language, lines),
    };
    let in_file = wanted
        .iter()
        .filter(|(line, _)| (1..=lines.len()).contains(&(**line as usize)));
    Some(FileFacts {
        hash: hash_of_lines(lines.iter().map(String::as_str)),
        lines: in_file
            .map(|(&line, &line_use)| (line, file.line(line, line_use)))
            .collect(),
    })
}

impl File<'_> {
    fn directive_at(&self, line: u32) -> Option<Directive> {
        Directive::read(self.language, &self.lines[line as usize - 1..])
    }

    fn line(&self, line: u32, line_use: LineUse) -> LineFacts {
        let earlier = self
            .outline
            .loops
            .range(..line + u32::from(line_use == LineUse::Call));
        let around = earlier.rev().filter(|(_, last)| **last >= line);
        let directive = self.directive_at(line);
        let line_count = directive
            .as_ref()
            .map_or(1, |directive| directive.text.line_count);
        LineFacts {
            loops: around.map(|(first, _)| *first).collect(),
            directive: directive.map(|directive| self.directive(line, &directive)),
            acceptances: self.acceptances(line, line_count),
        }
    }

    /// The comments on a directive's own lines, and on the lines of comments directly above it.
    fn acceptances(&self, line: u32, line_count: usize) -> Vec<Acceptance> {
        const ENTRY: &str = r"([\w-]+)(?:\(([^)]*)\))?";
        static COMMENT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(&format!(
                r"hsaprof:\s*accept\s+({ENTRY}(?:\s*,\s*{ENTRY})*)"
            ))
            .expect("the pattern is valid")
        });
        static ENTRIES: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(ENTRY).expect("the pattern is valid"));

        let is_comment = |text: &&String| {
            let text = text.trim_start();
            match self.language {
                Language::C => ["//", "/*", "* "]
                    .iter()
                    .any(|start| text.starts_with(start)),
                Language::Fortran => text.starts_with('!') && !text.starts_with("!$"),
            }
        };
        let (before, own) = self.lines.split_at(line as usize - 1);
        // An atomic statement's directive stands between it and its comments.
        let is_comment =
            |text: &&String| is_comment(text) || text.to_lowercase().contains("omp atomic");
        let texts = before
            .iter()
            .rev()
            .take_while(is_comment)
            .chain(&own[..line_count]);
        let mut acceptances = Vec::new();
        for comment in texts
            .filter(|text| text.contains("hsaprof:"))
            .filter_map(|text| COMMENT.captures(text))
        {
            acceptances.extend(ENTRIES.captures_iter(&comment[1]).map(|entry| Acceptance {
                kind: entry[1].into(),
                variable: entry.get(2).map(|variable| variable.as_str().trim().into()),
            }));
        }
        acceptances
    }

    fn directive(&self, line: u32, directive: &Directive) -> DirectiveFacts {
        let mut facts = DirectiveFacts {
            only_copies: directive.only_copies(),
            ..DirectiveFacts::default()
        };
        for clause in directive
            .words
            .iter()
            .filter_map(|word| directive.data_clause(word))
        {
            facts
                .items
                .extend(clause.items.iter().map(|item| WrittenItem {
                    text: directive.item_text(item.clone()),
                    is_sent: clause.sends,
                    is_editable: directive.is_editable(&clause, item.clone()),
                }));
        }
        facts
            .words
            .extend(directive.words.iter().map(|word| word.name.clone()));
        if !(directive.has("data") || directive.has("update")) {
            self.add_region(line, &mut facts);
        }
        facts
    }

    /// Adds what the loops and the directives in a directive's region say.
    fn add_region(&self, line: u32, facts: &mut DirectiveFacts) {
        let Outline { loops, regions } = &self.outline;
        let last = regions.get(&line).copied().unwrap_or(line);
        let next_loop = |after: u32| {
            loops
                .range(after..=last)
                .next()
                .map(|(first, last)| *first..=*last)
        };
        for (&inner_line, _) in regions.range(line..=last) {
            let Some(inner) = self.directive_at(inner_line) else {
                continue;
            };
            facts
                .words
                .extend(inner.words.iter().map(|word| word.name.clone()));
            if facts.shared_loop.is_none()
                && inner.shares_loop()
                && let Some(shared) = next_loop(inner_line)
            {
                facts.shared_loop = Some(*shared.start());
                let collapsed = match inner
                    .word("collapse")
                    .and_then(|word| word.arguments.clone())
                {
                    Some(arguments) => inner
                        .text_of(arguments)
                        .trim()
                        .parse()
                        .unwrap_or(usize::MAX),
                    None => 1,
                };
                facts.has_uncollapsed_loop = loops.range(shared).count() > collapsed;
            }
        }
        let holds_shared = |(first, last): &(&u32, &u32)| {
            facts
                .shared_loop
                .is_none_or(|shared| **first < shared && shared <= **last)
        };
        facts.serial_loop = loops
            .range(line..=last)
            .find(holds_shared)
            .map(|(first, _)| *first);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts(text: &str, line: u32, line_use: LineUse) -> LineFacts {
        let lines = Vec::from_iter(text.lines().map(String::from));
        read_facts("a.c", &lines, &[(line, line_use)].into())
            .unwrap()
            .lines[&line]
            .clone()
    }

    #[test]
    fn a_loop_over_steps_is_told_from_the_one_that_is_shared() {
        let text = "for (;;) while (1) {\nfor (;;) {\n#pragma omp target\nfor (;;) {\n#pragma omp parallel for\nfor (;;)\nfor (;;) f();\n}}}";
        let found = facts(text, 3, LineUse::Construct);
        assert_eq!(found.loops, [2, 1]);
        let directive = found.directive.unwrap();
        assert_eq!(
            (directive.serial_loop, directive.shared_loop),
            (Some(4), Some(6))
        );
        assert!(directive.has("parallel") && directive.has_uncollapsed_loop);
        let collapsed = facts(
            &text.replace("parallel for", "parallel for collapse(2)"),
            3,
            LineUse::Construct,
        );
        assert!(!collapsed.directive.unwrap().has_uncollapsed_loop);
        assert_eq!(facts(text, 7, LineUse::Call).loops, [7, 6, 4, 2, 1]);
    }

    #[test]
    fn a_comment_counts_only_at_its_directive() {
        let text = "// hsaprof: accept gpu-idle\nf();\n// hsaprof: accept round-trip, zero-transfer(a) since a is small\n// more\n#pragma omp target /* hsaprof: accept launch-bound */\nf();";
        let found = facts(text, 5, LineUse::Construct).acceptances;
        let found: Vec<_> = found
            .iter()
            .map(|entry| (&*entry.kind, entry.variable.as_deref()))
            .collect();
        assert_eq!(
            found,
            [
                ("round-trip", None),
                ("zero-transfer", Some("a")),
                ("launch-bound", None)
            ]
        );
    }
}
