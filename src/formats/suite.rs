//! The TOML file of `hsaprof bench --suite`, which docs/suites.md describes.

use super::text_file;
use crate::units;
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Deserializer, de::Error};
use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU32,
    path::{Path, PathBuf},
    time::Duration,
};
use toml::{Spanned, Value};

const FORMAT: u64 = 1;
const LARGEST_FILE: u64 = 16 << 20;
const MOST_CASES: usize = 10_000;

/// A number, a word or a truth value, as text.
#[derive(Clone)]
struct Scalar(String);

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match Value::deserialize(from)? {
            Value::String(text) if text.contains('\0') => {
                Err(D::Error::custom("a value cannot hold a zero byte"))
            }
            Value::String(text) => Ok(Self(text)),
            Value::Array(_) | Value::Table(_) => {
                Err(D::Error::custom("expected one number or one text"))
            }
            other => Ok(Self(other.to_string())),
        }
    }
}

/// A command: a line for a shell, or its words.
#[derive(Clone, Deserialize)]
#[serde(
    untagged,
    expecting = "expected a command, as a text or as a list of words"
)]
enum Words {
    Line(String),
    List(Vec<Scalar>),
}

fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    units::parse_duration(&Scalar::deserialize(from)?.0)
        .map(Some)
        .map_err(D::Error::custom)
}

fn percentage<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    units::parse_percentage(&Scalar::deserialize(from)?.0)
        .map(Some)
        .map_err(D::Error::custom)
}

/// A `[[case]]`, or the `[defaults]` of them all.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    name: Option<String>,
    command: Option<Spanned<Words>>,
    against: Option<Spanned<Words>>,
    launcher: Option<Spanned<Words>>,
    directory: Option<String>,
    #[serde(alias = "environment")]
    env: BTreeMap<Spanned<String>, Scalar>,
    sweep: BTreeMap<Spanned<String>, Vec<Scalar>>,
    runs: Option<NonZeroU32>,
    warmup: Option<u32>,
    range: Option<String>,
    skip: Option<u64>,
    #[serde(deserialize_with = "percentage")]
    threshold: Option<f64>,
    #[serde(deserialize_with = "duration")]
    min_change: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    timeout: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    budget: Option<Duration>,
    expect_status: Option<Vec<u8>>,
    gate_energy: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SuiteFile {
    format: Option<u64>,
    #[serde(default)]
    defaults: Table,
    #[serde(default)]
    case: Vec<Spanned<Table>>,
}

/// One case, with one value of each sweep. What the file leaves open is `None`.
pub struct SuiteCase {
    /// The name with the swept values, as in `solver size=64`.
    pub name: String,
    /// The name that the file gives.
    pub family: String,
    /// The commands begin with the launcher.
    pub command: Vec<String>,
    pub against: Option<Vec<String>>,
    pub directory: Option<PathBuf>,
    pub environment: BTreeMap<String, String>,
    pub runs: Option<u32>,
    pub warmup: Option<u32>,
    pub range: Option<String>,
    pub skip: Option<u64>,
    pub threshold: Option<f64>,
    pub min_change: Option<Duration>,
    pub timeout: Option<Duration>,
    pub budget: Option<Duration>,
    pub expect_status: Option<Vec<u8>>,
    pub gate_energy: Option<bool>,
}

/// Splits a command line. A shell would add its own start to the time, so there is one only where the text needs it.
pub fn split_command(line: &str) -> Option<Vec<String>> {
    let words = shlex::split(line).filter(|words| !words.is_empty())?;
    let needs_shell = line.contains(['|', '&', ';', '<', '>', '$', '`', '*', '?', '~', '(', '\n'])
        || words[0].contains('=');
    Some(if needs_shell {
        vec!["sh".into(), "-c".into(), line.into()]
    } else {
        words
    })
}

/// A mistake, and the byte of the file at which it is.
struct Mistake {
    offset: usize,
    message: String,
}

fn mistake<Item>(item: &Spanned<Item>, message: String) -> Mistake {
    Mistake {
        offset: item.span().start,
        message,
    }
}

/// One value of each sweep, by its name.
type Point<'a> = BTreeMap<&'a str, &'a str>;

fn fill(text: &str, point: &Point) -> String {
    point.iter().fold(text.into(), |text, (name, value)| {
        text.replace(&format!("{{{name}}}"), value)
    })
}

/// The first `{name}` that is left in a text. `${name}` is the shell's.
fn unfilled(text: &str) -> Option<&str> {
    text.match_indices('{').find_map(|(start, _)| {
        let (name, _) = text[start + 1..].split_once('}')?;
        let is_name = name.starts_with(char::is_alphabetic)
            && name
                .chars()
                .all(|letter| letter.is_alphanumeric() || letter == '_');
        (is_name && !text[..start].ends_with(['$', '%'])).then_some(name)
    })
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|letter: char| letter.is_ascii_uppercase())
        && !name.contains(|letter: char| letter.is_lowercase() || letter == '=')
}

impl Words {
    fn texts(&self) -> Vec<&str> {
        match self {
            Self::Line(line) => vec![line],
            Self::List(words) => words.iter().map(|word| &*word.0).collect(),
        }
    }
}

fn words(command: &Spanned<Words>, point: &Point) -> Result<Vec<String>, Mistake> {
    let filled: Vec<_> = command
        .get_ref()
        .texts()
        .into_iter()
        .map(|text| fill(text, point))
        .collect();
    if let Some(name) = filled.iter().find_map(|text| unfilled(text)) {
        return Err(mistake(
            command,
            format!("the case has no sweep named {name}"),
        ));
    }
    let words = match command.get_ref() {
        Words::Line(_) => split_command(&filled[0]),
        Words::List(_) => Some(filled).filter(|words| !words.is_empty()),
    };
    words.ok_or_else(|| {
        mistake(
            command,
            "the command is empty, or has a quote that is not closed".into(),
        )
    })
}

impl Table {
    fn over(mut self, defaults: &Self) -> Self {
        let defaults = defaults.clone();
        for (name, value) in defaults.env {
            self.env.entry(name).or_insert(value);
        }
        for (name, values) in defaults.sweep {
            self.sweep.entry(name).or_insert(values);
        }
        Self {
            command: self.command.or(defaults.command),
            against: self.against.or(defaults.against),
            launcher: self.launcher.or(defaults.launcher),
            directory: self.directory.or(defaults.directory),
            runs: self.runs.or(defaults.runs),
            warmup: self.warmup.or(defaults.warmup),
            range: self.range.or(defaults.range),
            skip: self.skip.or(defaults.skip),
            threshold: self.threshold.or(defaults.threshold),
            min_change: self.min_change.or(defaults.min_change),
            timeout: self.timeout.or(defaults.timeout),
            budget: self.budget.or(defaults.budget),
            expect_status: self.expect_status.or(defaults.expect_status),
            gate_energy: self.gate_energy.or(defaults.gate_energy),
            ..self
        }
    }

    fn mentions(&self, sweep_name: &str) -> bool {
        let commands = [&self.command, &self.against, &self.launcher]
            .into_iter()
            .flatten();
        let mut texts = commands
            .flat_map(|command| command.get_ref().texts())
            .chain(self.env.values().map(|value| &*value.0))
            .chain(
                [&self.directory, &self.range]
                    .into_iter()
                    .flatten()
                    .map(String::as_str),
            );
        texts.any(|text| text.contains(&format!("{{{sweep_name}}}")))
    }

    /// Every combination of the sweeps' values.
    fn points(&self) -> Result<Vec<Point<'_>>, Mistake> {
        let mut points = vec![Point::new()];
        for (key, values) in &self.sweep {
            let name = key.get_ref();
            let problem = match () {
                _ if values.is_empty() => "has no values".into(),
                _ if points.len() * values.len() > MOST_CASES => {
                    format!("makes more than {MOST_CASES} cases")
                }
                _ if !is_variable_name(name) && !self.mentions(name) => {
                    format!(
                        "changes nothing. Write {{{name}}} where its value belongs, or name a variable in capitals"
                    )
                }
                _ => String::new(),
            };
            if !problem.is_empty() {
                return Err(mistake(key, format!("the sweep {name} {problem}")));
            }
            let mut wider = Vec::new();
            for point in &points {
                for value in values {
                    let mut point = point.clone();
                    point.insert(name, &value.0);
                    wider.push(point);
                }
            }
            points = wider;
        }
        Ok(points)
    }

    fn case_at(
        &self,
        family: &str,
        command: &Spanned<Words>,
        point: &Point,
    ) -> Result<SuiteCase, Mistake> {
        let launcher = self
            .launcher
            .as_ref()
            .map(|launcher| words(launcher, point))
            .transpose()?
            .unwrap_or_default();
        if let Some(written) = self
            .launcher
            .as_ref()
            .filter(|_| launcher.starts_with(&["sh".into(), "-c".into()]))
        {
            return Err(mistake(
                written,
                "a launcher is plain words, with nothing that needs a shell".into(),
            ));
        }
        let launched = |command| Ok([launcher.clone(), words(command, point)?].concat());
        let mut environment = BTreeMap::new();
        for (name, value) in &self.env {
            if name.get_ref().is_empty() || name.get_ref().contains(['=', '\0']) {
                return Err(mistake(
                    name,
                    format!("{:?} is no name for a variable", name.get_ref()),
                ));
            }
            environment.insert(name.get_ref().clone(), fill(&value.0, point));
        }
        let swept_variables = point.iter().filter(|(name, _)| is_variable_name(name));
        environment
            .extend(swept_variables.map(|(name, value)| (name.to_string(), value.to_string())));
        Ok(SuiteCase {
            name: point.iter().fold(family.into(), |name, (sweep, value)| {
                format!("{name} {sweep}={value}")
            }),
            family: family.into(),
            command: launched(command)?,
            against: self.against.as_ref().map(launched).transpose()?,
            directory: self
                .directory
                .as_ref()
                .map(|directory| fill(directory, point).into()),
            environment,
            runs: self.runs.map(NonZeroU32::get),
            warmup: self.warmup,
            range: self.range.as_ref().map(|range| fill(range, point)),
            skip: self.skip,
            threshold: self.threshold,
            min_change: self.min_change,
            timeout: self.timeout,
            budget: self.budget,
            expect_status: self.expect_status.clone(),
            gate_energy: self.gate_energy,
        })
    }
}

fn cases_of(file: &SuiteFile) -> Result<Vec<SuiteCase>, Mistake> {
    let mut cases = Vec::new();
    let mut names = BTreeSet::new();
    for written in &file.case {
        let table = written.get_ref().clone().over(&file.defaults);
        let lacks = |key: &str| mistake(written, format!("the case has no {key}"));
        let family = table
            .name
            .as_deref()
            .filter(|name| !name.is_empty())
            .ok_or_else(|| lacks("name"))?;
        let command = table.command.as_ref().ok_or_else(|| lacks("command"))?;
        for point in table.points()? {
            let case = table.case_at(family, command, &point)?;
            if !names.insert(case.name.clone()) {
                return Err(mistake(
                    written,
                    format!("there is a case {:?} already", case.name),
                ));
            }
            cases.push(case);
        }
        if cases.len() > MOST_CASES {
            return Err(mistake(
                written,
                format!("there are more than {MOST_CASES} cases"),
            ));
        }
    }
    Ok(cases)
}

fn parse(text: &str) -> Result<Vec<SuiteCase>> {
    let file: SuiteFile = text_file::parse_toml(text)?;
    if let Some(format) = file.format.filter(|format| *format > FORMAT) {
        bail!("it has format {format}, which needs a newer hsaprof");
    }
    ensure!(!file.case.is_empty(), "it has no [[case]]");
    cases_of(&file).map_err(|Mistake { offset, message }| {
        anyhow!("line {}: {message}", text_file::line_at(text, offset))
    })
}

pub fn read(path: &Path) -> Result<Vec<SuiteCase>> {
    let read = || {
        ensure!(
            path.metadata()?.len() <= LARGEST_FILE,
            "it is larger than 16 MiB"
        );
        parse(&text_file::read(path, LARGEST_FILE)?)
    };
    read().with_context(|| format!("cannot read the suite {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn sweeps_multiply_and_defaults_fill_in() {
        let cases = parse(
            r#"
            defaults = { launcher = "srun -n {ranks}", timeout = "2m", env = { A = 1, B = "x" }, sweep.ranks = [1, 2] }
            [[case]]
            name = "solver"
            command = ["./solver", "{size} wide"]
            env.B = "{size}"
            threshold = 5
            sweep = { size = [64], ROCR_VISIBLE_DEVICES = ["0", "0,1"] }
            "#,
        )
        .unwrap();
        let last = cases.last().unwrap();
        assert_eq!(
            (cases.len(), &*last.name),
            (4, "solver ROCR_VISIBLE_DEVICES=0,1 ranks=2 size=64")
        );
        assert_eq!(last.command, ["srun", "-n", "2", "./solver", "64 wide"]);
        assert_eq!(
            Vec::from_iter(last.environment.values()),
            ["1", "64", "0,1"]
        );
        assert_eq!(
            (last.timeout.unwrap().as_secs(), last.threshold),
            (120, Some(0.05))
        );
    }

    #[test]
    fn each_mistake_is_named_by_its_line() {
        for (rest, expected) in [
            (
                "command = 'a'\nthreshhold = 2",
                "line 5: unknown field `threshhold`",
            ),
            ("command = 'a'\nruns = 0", "line 5: invalid value"),
            (
                "command = 'a'\ntimeout = 'soon'",
                "line 5: it must be a time",
            ),
            (
                "command = 'a'\nthreshold = -1",
                "line 5: it must be a percentage",
            ),
            ("command = 'a {n}'", "line 4: the case has no sweep named n"),
            (
                "command = 'a \"b'",
                "line 4: the command is empty, or has a quote",
            ),
            ("command = 7", "line 4: expected a command"),
            (
                "command = 'a'\nlauncher = 'srun -n $N'",
                "line 5: a launcher is plain words",
            ),
            (
                "command = 'a'\nsweep.n = [1]",
                "line 5: the sweep n changes nothing",
            ),
            (
                "command = 'a'\nsweep.N = []",
                "line 5: the sweep N has no values",
            ),
            ("runs = 3", "line 2: the case has no command"),
            (
                "command = 'a'\n[[case]]\nname = 'one'\ncommand = 'b'",
                "line 5: there is a case \"one\" already",
            ),
        ] {
            let error = parse(&format!("\n[[case]]\nname = 'one'\n{rest}"))
                .err()
                .unwrap()
                .to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
