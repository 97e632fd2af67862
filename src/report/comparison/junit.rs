//! A comparison as test results, with a case for each total and each construct.

use super::{
    conclusion::{conclusion, notes},
    wording::{Cells, details, labeller},
};
use crate::{
    analysis::compare::{Comparison, Entry, Outcome, Status, Total},
    model::Named,
    report::plain_text::printable,
};

/// The report of a run that has nothing to be compared with.
pub const NO_JUNIT_CASES: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites><testsuite name=\"hsaprof\" tests=\"0\"/></testsuites>\n";

#[derive(Clone, Copy, PartialEq)]
pub enum TestResult {
    Passed,
    Failed,
    /// Noise, or a lack of runs, left the case without a verdict.
    Skipped,
    /// The program could not be measured.
    Error,
}

pub struct TestCase {
    pub class: String,
    pub name: String,
    pub ns: f64,
    pub result: TestResult,
    pub message: String,
    /// What the program printed, for an error.
    pub output: String,
}

pub struct TestSuite {
    pub name: String,
    pub cases: Vec<TestCase>,
    pub remarks: Vec<String>,
}

/// Escapes a text for XML, which has no way to write a control character, U+FFFE or U+FFFF.
fn escaped(text: &str) -> String {
    quick_xml::escape::escape(printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).into()
}

fn described(what: &str, cells: Cells) -> String {
    let Cells {
        base,
        new,
        ratio,
        interval,
        verdict,
    } = cells;
    let interval = if interval.is_empty() {
        interval
    } else {
        format!(" ({interval})")
    };
    format!("{what} {base} -> {new}, ratio {ratio}{interval}: {verdict}")
}

fn result(fails: bool, is_settled: bool) -> TestResult {
    match (fails, is_settled) {
        (true, _) => TestResult::Failed,
        (false, true) => TestResult::Passed,
        (false, false) => TestResult::Skipped,
    }
}

impl TestCase {
    pub fn of_whole(name: &str, result: TestResult, message: String) -> Self {
        Self {
            class: "total".into(),
            name: name.into(),
            ns: 0.0,
            result,
            message,
            output: String::new(),
        }
    }

    fn of_entry(entry: &Entry, name: String) -> Self {
        let status = (entry.status != Status::Matched).then(|| entry.status.name().to_owned());
        let times = entry
            .times
            .iter()
            .map(|time| described(time.clock.name(), Cells::of_time(time)));
        let function = entry.place.site().and_then(|site| site.function.clone());
        Self {
            class: function.unwrap_or("other".into()),
            name,
            ns: entry.cost_ns[1],
            result: result(
                entry.is_regression(),
                entry
                    .headline()
                    .is_none_or(|time| time.change.verdict.is_settled()),
            ),
            message: Vec::from_iter(status.into_iter().chain(times).chain(details(entry)))
                .join("; "),
            output: String::new(),
        }
    }

    fn xml(&self) -> String {
        let [class, name, message] =
            [&self.class, &self.name, &self.message].map(|text| escaped(text));
        let output: String = self
            .output
            .lines()
            .map(|line| escaped(line) + "\n")
            .collect();
        let outcome = match self.result {
            TestResult::Passed => format!("<system-out>{message}</system-out>"),
            TestResult::Failed => format!("<failure message=\"{message}\">{message}</failure>"),
            TestResult::Skipped => format!("<skipped message=\"{message}\"/>"),
            TestResult::Error => format!("<error message=\"{message}\">{output}</error>"),
        };
        let seconds = self.ns / 1e9;
        format!(
            "    <testcase classname=\"{class}\" name=\"{name}\" time=\"{seconds:.6}\">{outcome}</testcase>\n"
        )
    }
}

impl TestSuite {
    pub fn of(name: &str, comparison: &Comparison, fails_unjudged: bool) -> Self {
        let mut cases = Vec::new();
        if comparison.lost_all_kernels {
            cases.push(TestCase::of_whole(
                "offload",
                TestResult::Failed,
                conclusion(comparison),
            ));
        }
        if fails_unjudged && comparison.outcome() == Outcome::Unjudged {
            cases.push(TestCase::of_whole(
                "verdict",
                TestResult::Failed,
                conclusion(comparison),
            ));
        }
        for (total, change) in comparison.totals() {
            let message = described(total.name(), Cells::of_total(total, change));
            let case = TestCase::of_whole(
                total.name(),
                result(change.is_regression(), change.verdict.is_settled()),
                message,
            );
            let ns = if total == Total::Energy {
                0.0
            } else {
                change.medians[1]
            };
            cases.push(TestCase { ns, ..case });
        }
        let label = labeller(comparison);
        cases.extend(
            comparison
                .entries
                .iter()
                .map(|entry| TestCase::of_entry(entry, label(entry))),
        );
        let remarks = [vec![conclusion(comparison)], notes(comparison)].concat();
        Self {
            name: name.into(),
            cases,
            remarks,
        }
    }

    fn xml(&self) -> String {
        let count = |result| {
            self.cases
                .iter()
                .filter(|case| case.result == result)
                .count()
        };
        let [failures, errors, skipped] =
            [TestResult::Failed, TestResult::Error, TestResult::Skipped].map(count);
        let name = escaped(&self.name);
        let tests = self.cases.len();
        let cases: String = self.cases.iter().map(TestCase::xml).collect();
        let remarks = Vec::from_iter(self.remarks.iter().map(|line| escaped(line))).join("\n");
        format!(
            "  <testsuite name=\"{name}\" tests=\"{tests}\" failures=\"{failures}\" errors=\"{errors}\" skipped=\"{skipped}\">\n\
             {cases}    <system-out>{remarks}</system-out>\n  </testsuite>\n"
        )
    }
}

pub fn document(suites: &[TestSuite]) -> String {
    let suites: String = suites.iter().map(TestSuite::xml).collect();
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n{suites}</testsuites>\n")
}
