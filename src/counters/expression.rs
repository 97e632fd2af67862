//! Turns a counter's name into a formula over hardware counters, through the expressions of derived ones.

use super::definitions::{Definitions, Meaning};
use crate::sys::counting::{Formula, HardwareCounter, Operator, Reduction};
use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use std::{cell::Cell, iter::Peekable, sync::LazyLock, vec::IntoIter};

/// The properties of a GPU that an expression may name.
const PROPERTIES: &str = "array_count cu_count cu_per_engine cu_per_simd_array lds_size_in_kb max_engine_clk_fcompute \
    max_waves_per_cu max_waves_per_simd num_shader_banks num_xcc simd_arrays_per_engine simd_count simd_per_cu wave_front_size";
const MOST_TERMS: u32 = 400;
/// How deep terms may lie within each other. This ends a definition that refers to itself.
const DEEPEST_TERM: u32 = 40;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[A-Za-z_]\w*|[0-9.]+(?:[eE][+-]?[0-9]+)?|\S").expect("the pattern is valid")
});

pub struct Resolver<'a> {
    definitions: &'a Definitions,
    term_count: Cell<u32>,
    depth: Cell<u32>,
}

type Tokens<'a> = Peekable<IntoIter<&'a str>>;

fn expect(tokens: &mut Tokens, wanted: &str) -> Result<()> {
    match tokens.next() {
        Some(found) if found == wanted => Ok(()),
        Some(found) => bail!("it has `{found}` where `{wanted}` belongs"),
        None => bail!("it ends where `{wanted}` belongs"),
    }
}

fn operation(operator: Operator, left: Formula, right: Formula) -> Formula {
    Formula::Operation(operator, Box::new([left, right]))
}

/// Reads `,WORD)`, and returns what the word stands for.
fn last_argument<T: Copy>(tokens: &mut Tokens, meanings: &[(&str, T)]) -> Result<T> {
    expect(tokens, ",")?;
    let word = tokens.next().unwrap_or_default();
    let (_, meaning) = meanings
        .iter()
        .find(|(known, _)| *known == word)
        .with_context(|| format!("it has the unknown word `{word}`"))?;
    ensure!(
        tokens.peek() != Some(&","),
        "it reduces over some dimensions only, and hsaprof keeps none apart"
    );
    expect(tokens, ")")?;
    Ok(*meaning)
}

impl<'a> Resolver<'a> {
    /// A hardware counter that is not reduced stands for its sum over all units.
    pub fn formula_of(definitions: &'a Definitions, name: &str) -> Result<Formula> {
        Self {
            definitions,
            term_count: Cell::new(0),
            depth: Cell::new(0),
        }
        .named(name)
    }

    fn named(&self, name: &str) -> Result<Formula> {
        let Some(definition) = self.definitions.get(name) else {
            ensure!(
                PROPERTIES.split_whitespace().any(|known| known == name),
                "it needs {name}, which is not defined for this GPU"
            );
            return Ok(Formula::Property(name.into()));
        };
        match &definition.meaning {
            Meaning::Hardware { block, event } => {
                let counter = HardwareCounter {
                    name: name.into(),
                    block: block.clone(),
                    event: *event,
                    accumulation: 0,
                };
                Ok(Formula::Counter(counter, Reduction::Sum))
            }
            Meaning::Derived { expression } => {
                let tokens: Vec<_> = TOKEN
                    .find_iter(expression)
                    .map(|token| token.as_str())
                    .collect();
                let mut tokens = tokens.into_iter().peekable();
                let formula = self.sum(&mut tokens)?;
                match tokens.next() {
                    Some(rest) => {
                        bail!("the expression of {name} has `{rest}` where it should end")
                    }
                    None => Ok(formula),
                }
            }
        }
    }

    /// Operands with these two operators between them, from the left.
    fn chain(
        &self,
        tokens: &mut Tokens,
        operators: [(&str, Operator); 2],
        operand: fn(&Self, &mut Tokens) -> Result<Formula>,
    ) -> Result<Formula> {
        let mut formula = operand(self, tokens)?;
        while let Some((_, operator)) = operators
            .iter()
            .find(|(sign, _)| tokens.next_if_eq(sign).is_some())
        {
            formula = operation(*operator, formula, operand(self, tokens)?);
        }
        Ok(formula)
    }

    fn sum(&self, tokens: &mut Tokens) -> Result<Formula> {
        self.chain(
            tokens,
            [("+", Operator::Add), ("-", Operator::Subtract)],
            Self::product,
        )
    }

    fn product(&self, tokens: &mut Tokens) -> Result<Formula> {
        self.chain(
            tokens,
            [("*", Operator::Multiply), ("/", Operator::Divide)],
            Self::term,
        )
    }

    /// Reads `(COUNTER`.
    fn first_argument(&self, tokens: &mut Tokens, function: &str) -> Result<HardwareCounter> {
        expect(tokens, "(")?;
        let is_reduced = |name: &&str| {
            *name == "reduce"
                || self
                    .definitions
                    .get(*name)
                    .is_some_and(|known| matches!(known.meaning, Meaning::Derived { .. }))
        };
        let is_plain = !tokens.peek().is_some_and(is_reduced);
        match self.sum(tokens)? {
            Formula::Counter(counter, _) if is_plain => Ok(counter),
            _ => bail!("hsaprof can apply `{function}` only to a single hardware counter"),
        }
    }

    fn term(&self, tokens: &mut Tokens) -> Result<Formula> {
        self.term_count.set(self.term_count.get() + 1);
        ensure!(
            self.term_count.get() <= MOST_TERMS,
            "it has more than {MOST_TERMS} terms"
        );
        let depth = self.depth.get();
        ensure!(
            depth < DEEPEST_TERM,
            "it is nested over {DEEPEST_TERM} deep, or refers to itself"
        );
        self.depth.set(depth + 1);
        let term = self.read_term(tokens);
        self.depth.set(depth);
        term
    }

    fn read_term(&self, tokens: &mut Tokens) -> Result<Formula> {
        match tokens.next().context("it ends too early")? {
            "(" => {
                let inner = self.sum(tokens)?;
                expect(tokens, ")").map(|()| inner)
            }
            "-" => Ok(operation(
                Operator::Subtract,
                Formula::Number(0.0),
                self.term(tokens)?,
            )),
            "reduce" => {
                let counter = self.first_argument(tokens, "reduce")?;
                let reductions = [
                    ("sum", Reduction::Sum),
                    ("min", Reduction::Least),
                    ("max", Reduction::Greatest),
                    ("avr", Reduction::Mean),
                ];
                Ok(Formula::Counter(
                    counter,
                    last_argument(tokens, &reductions)?,
                ))
            }
            "accumulate" => {
                let counter = self.first_argument(tokens, "accumulate")?;
                let accumulation =
                    last_argument(tokens, &[("NONE", 0), ("LOW_RES", 1), ("HIGH_RES", 2)])?;
                Ok(Formula::Counter(
                    HardwareCounter {
                        accumulation,
                        ..counter
                    },
                    Reduction::Sum,
                ))
            }
            "select" => bail!("it selects among a counter's units, and hsaprof keeps none apart"),
            name if name
                .starts_with(|letter: char| letter.is_ascii_alphabetic() || letter == '_') =>
            {
                self.named(name)
            }
            number => Ok(Formula::Number(number.parse().ok().with_context(|| {
                format!("it has `{number}` where a value belongs")
            })?)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Definitions, Formula, Meaning, Resolver};
    use crate::counters::definitions::Definition;

    fn written(formula: &Formula) -> String {
        match formula {
            Formula::Number(number) => number.to_string(),
            Formula::Property(name) => name.clone(),
            Formula::Counter(counter, reduction) => {
                format!("{reduction:?}:{}:{}", counter.event, counter.accumulation)
            }
            Formula::Operation(operator, operands) => format!(
                "{operator:?}({}, {})",
                written(&operands[0]),
                written(&operands[1])
            ),
        }
    }

    fn resolved(expression: &str) -> String {
        let derived = |expression: &str| Meaning::Derived {
            expression: expression.into(),
        };
        let meanings = [
            (
                "A",
                Meaning::Hardware {
                    block: "SQ".into(),
                    event: 7,
                },
            ),
            ("UNITS", derived("simd_count/simd_per_cu")),
            ("A_max", derived("reduce(A,max)")),
            ("X", derived(expression)),
        ];
        let definitions = Definitions::from(meanings.map(|(name, meaning)| {
            (
                name.into(),
                Definition {
                    description: String::new(),
                    meaning,
                },
            )
        }));
        Resolver::formula_of(&definitions, "X")
            .map_or_else(|error| error.to_string(), |formula| written(&formula))
    }

    #[test]
    fn operators_bind_as_usual_and_derived_counters_are_written_out() {
        assert_eq!(
            resolved("1 - 2 - 3*A/4.5"),
            "Subtract(Subtract(1, 2), Divide(Multiply(3, Sum:7:0), 4.5))"
        );
        assert_eq!(
            resolved("A_max/UNITS"),
            "Divide(Greatest:7:0, Divide(simd_count, simd_per_cu))"
        );
        assert_eq!(
            resolved("reduce(accumulate(A, HIGH_RES),avr)*(1+2)"),
            "Multiply(Mean:7:2, Add(1, 2))"
        );
    }

    #[test]
    fn what_cannot_be_worked_out_is_refused_with_its_cause() {
        for (expression, cause) in [
            ("X+1", "refers to itself"),
            ("B", "needs B"),
            ("(A", "where `)` belongs"),
            ("A A", "where it should end"),
            ("reduce(A*A,sum)", "single hardware counter"),
            ("reduce(A_max,sum)", "single hardware counter"),
            ("reduce(A,sum,[DIMENSION_XCC])", "dimensions"),
            ("select(A,[DIMENSION_XCC=[0]])", "selects"),
        ] {
            assert!(
                resolved(expression).contains(cause),
                "{}",
                resolved(expression)
            );
        }
    }
}
