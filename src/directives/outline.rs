//! Where a file's loops and OpenMP regions begin and end.

use super::text::Language;
use regex::bytes::Regex;
use std::{collections::BTreeMap, iter::Peekable, sync::LazyLock, vec};

/// No real program nests its statements this deeply.
const MOST_DEPTH: usize = 200;

/// Each map has the last line, by the first.
#[derive(Default, Debug, PartialEq)]
pub struct Outline {
    pub loops: BTreeMap<u32, u32>,
    /// A directive with the statement under it.
    pub regions: BTreeMap<u32, u32>,
}

impl Outline {
    /// The outline is empty if the file's blocks do not pair up, as where `#if` and `#else` each open one.
    pub fn of(language: Language, lines: &[String]) -> Self {
        let outline = match language {
            Language::C => Parser::outline(lines),
            Language::Fortran => of_fortran(lines),
        };
        outline.unwrap_or_default()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Directive,
    /// `for` or `while`.
    Loop,
    Do,
    If,
    Else,
    Punctuation(u8),
    Other,
}

/// The tokens of C or C++ that matter for its outline, each with its line.
fn tokens(lines: &[String]) -> Vec<(Token, u32)> {
    static PIECE: LazyLock<Regex> = LazyLock::new(|| {
        let pieces = [
            r"^[ \t]*#(?:\\\n|.)*",
            r"//(?:\\\n|.)*",
            r"/\*(?s:.*?)\*/",
            r#""(?:\\(?s:.)|[^"\\\n])*""#,
            r"'(?:\\.|[^'\\\n])*'",
            r"[0-9][\w.']*",
            r"\w+",
            r"[{}();\n]",
        ];
        Regex::new(&format!("(?m-u){}", pieces.join("|"))).expect("the pattern is valid")
    });

    let text = lines.join("\n");
    let mut tokens = Vec::new();
    let mut line = 1;
    for piece in PIECE.find_iter(text.as_bytes()) {
        let piece = piece.as_bytes();
        let token = match piece.trim_ascii_start() {
            [] | [b'/', ..] => None,
            [b'#', rest @ ..] => {
                let pragma = rest.trim_ascii_start().strip_prefix(b"pragma");
                pragma
                    .filter(|pragma| pragma.trim_ascii_start().starts_with(b"omp"))
                    .map(|_| Token::Directive)
            }
            b"for" | b"while" => Some(Token::Loop),
            b"do" => Some(Token::Do),
            b"if" => Some(Token::If),
            b"else" => Some(Token::Else),
            b"constexpr" => None,
            [mark @ (b'{' | b'}' | b'(' | b')' | b';')] => Some(Token::Punctuation(*mark)),
            _ => Some(Token::Other),
        };
        tokens.extend(token.map(|token| (token, line)));
        line += piece.iter().filter(|byte| **byte == b'\n').count() as u32;
    }
    tokens
}

/// Follows the statements of C or C++. Each method returns `None` if the text cannot be followed.
struct Parser {
    tokens: Peekable<vec::IntoIter<(Token, u32)>>,
    /// The line of the token that was taken last.
    line: u32,
    outline: Outline,
}

impl Parser {
    fn outline(lines: &[String]) -> Option<Outline> {
        let mut parser = Self {
            tokens: tokens(lines).into_iter().peekable(),
            line: 0,
            outline: Outline::default(),
        };
        while parser.peek().is_some() {
            parser.statement(0)?;
        }
        Some(parser.outline)
    }

    fn peek(&mut self) -> Option<Token> {
        self.tokens.peek().map(|(token, _)| *token)
    }

    fn take(&mut self) -> Option<Token> {
        let (token, line) = self.tokens.next()?;
        self.line = line;
        Some(token)
    }

    fn take_if(&mut self, wanted: Token) -> bool {
        self.peek() == Some(wanted) && self.take().is_some()
    }

    /// Takes a block, whose `{` has been taken.
    fn block(&mut self, depth: usize) -> Option<()> {
        while !self.take_if(Token::Punctuation(b'}')) {
            self.statement(depth + 1)?;
        }
        Some(())
    }

    /// Takes a pair of parentheses if one comes next. A lambda in them has statements.
    fn parentheses(&mut self, depth: usize) -> Option<()> {
        let mut open = usize::from(self.take_if(Token::Punctuation(b'(')));
        while open > 0 {
            match self.take()? {
                Token::Punctuation(b'(') => open += 1,
                Token::Punctuation(b')') => open -= 1,
                Token::Punctuation(b'{') => self.block(depth)?,
                _ => {}
            }
        }
        Some(())
    }

    /// Takes the rest of an expression or a declaration. After a label or a macro, a keyword ends it too.
    fn plain_statement(&mut self, depth: usize) -> Option<()> {
        loop {
            match self.peek() {
                Some(Token::Punctuation(b'(')) => self.parentheses(depth)?,
                Some(Token::Other) => _ = self.take(),
                Some(Token::Punctuation(b';' | b'{')) => return self.statement(depth + 1),
                _ => return Some(()),
            }
        }
    }

    fn conditional(&mut self, depth: usize) -> Option<()> {
        loop {
            self.parentheses(depth)?;
            self.statement(depth + 1)?;
            if !self.take_if(Token::Else) {
                return Some(());
            }
            if !self.take_if(Token::If) {
                return self.statement(depth + 1);
            }
        }
    }

    /// Takes the directives that follow the one at `first`, and the statement under them all.
    fn region(&mut self, first: u32, depth: usize) -> Option<()> {
        let mut directives = vec![first];
        while self.take_if(Token::Directive) {
            directives.push(self.line);
        }
        if !matches!(self.peek(), None | Some(Token::Punctuation(b'}'))) {
            self.statement(depth + 1)?;
        }
        let last = self.line;
        self.outline
            .regions
            .extend(directives.into_iter().map(|line| (line, last)));
        Some(())
    }

    fn statement(&mut self, depth: usize) -> Option<()> {
        if self.peek().filter(|_| depth < MOST_DEPTH)? == Token::Punctuation(b'(') {
            return self.plain_statement(depth);
        }
        let token = self.take()?;
        let first = self.line;
        match token {
            Token::Loop => {
                self.parentheses(depth)?;
                self.statement(depth + 1)?;
            }
            Token::Do => {
                self.statement(depth + 1)?;
                self.take_if(Token::Loop);
                self.plain_statement(depth)?;
            }
            Token::Directive => return self.region(first, depth),
            Token::If => return self.conditional(depth),
            Token::Other => return self.plain_statement(depth),
            Token::Punctuation(b'{') => return self.block(depth),
            Token::Punctuation(b';') | Token::Else => return Some(()),
            Token::Punctuation(_) => return None,
        }
        self.outline.loops.insert(first, self.line);
        Some(())
    }
}

fn of_fortran(lines: &[String]) -> Option<Outline> {
    static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
        let kinds = [
            r"(?<end_target>!\$omp\s+end\s*target\b(?<of_data>\s*data)?)",
            r"(?<directive>!\$omp\s+(?:target|teams|distribute|parallel|do|loop)\b)",
            r"(?<end_do>end\s*do\b)",
            r"(?<do>(?:\w+\s*:\s*)?do(?:\s+(?<end_label>\d+)|\s+[a-z]|\s*$|\s*!))",
        ];
        Regex::new(&format!(
            r"(?i-u)^\s*(?<label>\d+\s+)?(?:{})?",
            kinds.join("|")
        ))
        .expect("the pattern is valid")
    });

    let mut outline = Outline::default();
    // Each open loop's first line, and the label of the statement that ends it.
    let mut open_loops = Vec::<(u32, Option<&[u8]>)>::new();
    let mut latest_target = None;
    let mut was_continued = false;
    for (line, text) in (1..).zip(lines) {
        let code = text
            .trim_start()
            .strip_prefix('!')
            .unwrap_or(text)
            .split('!')
            .next()?;
        if std::mem::replace(&mut was_continued, code.trim_end().ends_with('&')) {
            continue;
        }
        let statement = STATEMENT.captures(text.as_bytes())?;
        let part = |name| {
            statement
                .name(name)
                .map(|part| part.as_bytes().trim_ascii())
        };
        let label = part("label");
        let ends_by_label =
            |(_, end_label): &mut (u32, Option<&[u8]>)| label.is_some() && *end_label == label;
        let open_count = open_loops.len();
        while let Some((first, _)) = open_loops.pop_if(ends_by_label) {
            outline.loops.insert(first, line);
        }
        if part("do").is_some() {
            open_loops.push((line, part("end_label")));
        } else if part("end_do").is_some() && open_loops.len() == open_count {
            outline.loops.insert(open_loops.pop()?.0, line);
        } else if let Some(directive) = part("directive") {
            outline.regions.insert(line, line);
            if directive.to_ascii_lowercase().ends_with(b"target") {
                latest_target = Some(line);
            }
        } else if part("end_target").is_some() && part("of_data").is_none() {
            outline
                .regions
                .extend(latest_target.take().map(|first| (first, line)));
        }
    }
    // A directive with no `end target` has the next loop for its region.
    for (first, last) in outline
        .regions
        .iter_mut()
        .filter(|(first, last)| **first == **last)
    {
        *last = outline
            .loops
            .range(first..)
            .next()
            .map_or(*last, |(_, end)| *end);
    }
    open_loops.is_empty().then_some(outline)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(language: Language, text: &str) -> Outline {
        Outline::of(language, &Vec::from_iter(text.lines().map(String::from)))
    }

    #[test]
    fn loops_and_regions_of_c() {
        let text = r#"void f(void) { /* for (;;) {
  */ puts("while (1) {"); char c = '{'; int n = 1'000;
  for (int step = 0; step < n; step++)
    if (step) g();
    else if (c) {
#pragma omp target \
  map(to: a)
      for (;;) h([&] {
        do {
        } while (0);
      });
    } else
      g();
  switch (n) { case 1: while (n--) g(); }
#pragma omp taskwait
}"#;
        let found = outline(Language::C, text);
        assert_eq!(found.loops, [(3, 13), (8, 11), (9, 10), (14, 14)].into());
        assert_eq!(found.regions, [(6, 11), (15, 15)].into());
    }

    #[test]
    fn blocks_that_do_not_pair_up_give_no_loops() {
        let text = "void f() {\n#if A\nfor (;;) {\n#else\nwhile (1) {\n#endif\n}\n}";
        assert_eq!(outline(Language::C, text), Outline::default());
        assert_eq!(
            outline(Language::C, &"{".repeat(100_000)),
            Outline::default()
        );
    }

    #[test]
    fn loops_and_regions_of_fortran() {
        let text = "steps: DO step = 1, n
  do_it = 1
  double precision :: x
  !$omp target teams distribute &
  !$omp parallel do
  do 10 i = 1, n
  do 10 j = 1, n
10 continue
  !$omp target
  do while (x > 0)
  enddo
  x = 1
  !$omp end target
END DO steps";
        let found = outline(Language::Fortran, text);
        assert_eq!(found.loops, [(1, 14), (6, 8), (7, 8), (10, 11)].into());
        assert_eq!(found.regions, [(4, 8), (9, 13)].into());
    }
}
