//! The cases of a suite, as one report.

use super::{
    conclusion::{conclusion, notes, outcome_words},
    html, json,
    junit::{self, TestCase, TestResult, TestSuite},
    markdown,
    sheet::Sheet,
    style::{Format, Style},
    text,
    wording::Cells,
};
use crate::{
    analysis::compare::{Comparison, Outcome},
    model::{Named, named_enum},
    report::{
        html::document,
        markdown::escaped,
        plain_text::{printable, table},
    },
    units,
};
use serde_json::{Value, json};

named_enum! {
    /// What became of a case. An earlier variant is worse than a later one.
    CaseStatus {
        Crashed = "crashed",
        TimedOut = "timed out",
        Regression = "regression",
        Unjudged = "unjudged",
        NoBaseline = "no baseline",
        Passed = "passed",
    }
}

pub enum CaseOutcome {
    Compared(Box<Comparison>),
    /// The case had no baseline.
    Measured {
        wall_ns: u64,
    },
    Failed {
        is_timeout: bool,
        cause: String,
        /// The end of what the run printed.
        output: String,
    },
}

pub struct CaseReport {
    pub name: String,
    pub outcome: CaseOutcome,
}

impl CaseReport {
    pub fn status(&self) -> CaseStatus {
        match &self.outcome {
            CaseOutcome::Failed {
                is_timeout: true, ..
            } => CaseStatus::TimedOut,
            CaseOutcome::Failed { .. } => CaseStatus::Crashed,
            CaseOutcome::Measured { .. } => CaseStatus::NoBaseline,
            CaseOutcome::Compared(found) if found.is_regression() => CaseStatus::Regression,
            CaseOutcome::Compared(found) if found.outcome() == Outcome::Unjudged => {
                CaseStatus::Unjudged
            }
            CaseOutcome::Compared(_) => CaseStatus::Passed,
        }
    }

    fn comparison(&self) -> Option<&Comparison> {
        match &self.outcome {
            CaseOutcome::Compared(found) => Some(found),
            _ => None,
        }
    }

    fn output(&self) -> Option<&str> {
        match &self.outcome {
            CaseOutcome::Failed { output, .. } => Some(output),
            _ => None,
        }
    }

    fn message(&self) -> String {
        match &self.outcome {
            CaseOutcome::Compared(found) => conclusion(found),
            CaseOutcome::Measured { .. } => "There is no baseline yet.".into(),
            CaseOutcome::Failed { cause, .. } => format!("It could not be measured: {cause}."),
        }
    }

    fn row(&self) -> Vec<String> {
        let mut what = "";
        let mut cells = Cells::default();
        let mut verdict = self.status().name().to_owned();
        match &self.outcome {
            CaseOutcome::Compared(found) => {
                if let Some((total, change)) = found.deciding_total().or(found.totals().next()) {
                    what = total.name();
                    cells = Cells::of_total(total, change);
                }
                verdict = outcome_words(found.outcome()).to_lowercase();
                if found.is_regression() {
                    verdict = format!("REGRESSION; {verdict}");
                }
                if !found.state_changes.is_empty() {
                    verdict = format!("the GPU's state differs; {verdict}");
                }
            }
            CaseOutcome::Measured { wall_ns } => {
                what = "wall time";
                cells.new = units::time(*wall_ns);
            }
            CaseOutcome::Failed { .. } => verdict = verdict.to_uppercase(),
        }
        vec![
            self.name.clone(),
            what.into(),
            cells.base,
            cells.new,
            cells.ratio,
            verdict,
        ]
    }

    /// The whole comparison of a case that failed.
    fn sheet(&self, style: Style) -> Option<Sheet> {
        let found = self.comparison().filter(|found| found.is_regression())?;
        Some(Sheet::of(found, style.top))
    }

    /// What must be said of a case beyond its row, where it has no sheet.
    fn remarks(&self) -> Vec<String> {
        match &self.outcome {
            CaseOutcome::Compared(found) if found.runs != [1, 1] => notes(found),
            CaseOutcome::Failed { .. } => vec![self.message()],
            _ => Vec::new(),
        }
    }

    fn test_suite(&self, style: Style) -> TestSuite {
        let result = match &self.outcome {
            CaseOutcome::Compared(found) => {
                let mut suite = TestSuite::of(&self.name, found, style.fails_unjudged);
                // Some viewers tell tests apart by class and name alone.
                for case in &mut suite.cases {
                    case.class = format!("{}.{}", self.name, case.class);
                }
                return suite;
            }
            CaseOutcome::Measured { .. } => TestResult::Skipped,
            CaseOutcome::Failed { .. } => TestResult::Error,
        };
        let case = TestCase {
            class: self.name.clone(),
            output: self.output().unwrap_or_default().into(),
            ..TestCase::of_whole("run", result, self.message())
        };
        TestSuite {
            name: self.name.clone(),
            cases: vec![case],
            remarks: Vec::new(),
        }
    }

    fn json(&self, comparison: fn(&Comparison) -> Value) -> Value {
        json!({
            "name": self.name,
            "status": self.status().name(),
            "message": self.message(),
            "output": self.output(),
            "comparison": self.comparison().map(comparison),
        })
    }
}

fn tally(cases: &[CaseReport]) -> String {
    let counted = |status: &CaseStatus| {
        let count = cases.iter().filter(|case| case.status() == *status).count();
        let words = match status {
            CaseStatus::Regression => "had a regression",
            CaseStatus::Unjudged => "could not be judged",
            CaseStatus::NoBaseline => "had no baseline",
            other => other.name(),
        };
        (count > 0).then(|| format!("{count} {words}"))
    };
    let counts: Vec<_> = CaseStatus::ALL.iter().filter_map(counted).collect();
    format!(
        "Of {}, {}.",
        units::counted(cases.len() as u64, "case"),
        units::listed(&counts)
    )
}

fn rows(cases: &[CaseReport]) -> Vec<Vec<String>> {
    let headings = ["<Case", "<Time", "Base", "New", "Ratio", "<Verdict"].map(String::from);
    [headings.into()]
        .into_iter()
        .chain(cases.iter().map(CaseReport::row))
        .collect()
}

/// The remarks on a case, and then its output as an indented block.
fn remarks_and_output(case: &CaseReport, escape: fn(&str) -> String) -> String {
    let remarks = case
        .remarks()
        .into_iter()
        .map(|remark| escape(&remark) + "\n");
    let output = case
        .output()
        .unwrap_or_default()
        .lines()
        .map(|line| format!("    {}\n", printable(line)));
    let blocks = [remarks.collect::<String>(), output.collect()];
    Vec::from_iter(blocks.into_iter().filter(|block| !block.is_empty())).join("\n")
}

fn as_text(cases: &[CaseReport], style: Style) -> String {
    let mut report = format!("{}\n\n{}", tally(cases), table(&rows(cases)));
    for case in cases {
        let body = case.sheet(style).map_or_else(
            || remarks_and_output(case, printable),
            |sheet| text::render(&sheet),
        );
        if !body.is_empty() {
            report += &format!("\n== {}\n{body}", printable(&case.name));
        }
    }
    report
}

fn as_markdown(cases: &[CaseReport], style: Style) -> String {
    let mut report = format!("**{}**\n\n{}", tally(cases), markdown::table(&rows(cases)));
    for case in cases {
        let body = case.sheet(style).map_or_else(
            || remarks_and_output(case, escaped),
            |sheet| markdown::render(&sheet),
        );
        if !body.is_empty() {
            report += &format!("\n### {}\n\n{body}", escaped(&case.name));
        }
    }
    report
}

pub fn render(cases: &[CaseReport], style: Style) -> String {
    let has = |status| cases.iter().any(|case| case.status() == status);
    let listed = |comparison| {
        cases
            .iter()
            .map(|case| case.json(comparison))
            .collect::<Value>()
    };
    match style.format {
        Format::Text => as_text(cases, style),
        Format::Markdown => as_markdown(cases, style),
        Format::Junit => junit::document(&Vec::from_iter(
            cases.iter().map(|case| case.test_suite(style)),
        )),
        Format::Json => {
            let report = json!({
                "format": 1,
                "regression": has(CaseStatus::Regression),
                "conclusion": tally(cases),
                "cases": listed(json::report),
            });
            format!("{report:#}\n")
        }
        Format::Html => {
            let data = json!({
                "page": "suite",
                "conclusion": tally(cases),
                "is_bad": cases.iter().any(|case| case.status() <= CaseStatus::Regression),
                "rows": rows(cases)[1..],
                "cases": listed(html::data),
            });
            document("Suite", &data, &[])
        }
    }
}
