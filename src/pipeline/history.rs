//! A folder of results, which may be of several cases, and the new levels that were accepted in it.

use super::inputs;
use crate::{
    analysis::{
        compare::{self, Comparison, Design, Settings},
        measurement::{About, Measurement, Standing},
    },
    formats::{
        baseline,
        new_level::{self, NewLevel},
    },
    sys::os,
};
use anyhow::Result;
use std::{
    collections::{BTreeMap, VecDeque},
    path::{Path, PathBuf},
};

#[derive(Clone)]
pub struct ResultFile {
    pub path: PathBuf,
    pub about: About,
}

#[derive(Default)]
pub struct History {
    /// The oldest first.
    results: Vec<ResultFile>,
    new_levels: Vec<NewLevel>,
}

/// The results of one case, with the oldest first.
#[derive(Default)]
pub struct Nights<'a> {
    pub results: Vec<&'a ResultFile>,
    /// Each accepted level, with the index of its first result.
    pub new_levels: Vec<(usize, &'a NewLevel)>,
}

/// How a case's results are chosen as a baseline.
#[derive(Clone, Copy)]
pub struct Rules {
    pub most_results: usize,
    /// Whether results that failed are left out until someone accepts them.
    pub until_accepted: bool,
    pub settings: Settings,
}

/// A case's results, sorted by whether they count as usual.
#[derive(Default)]
pub struct Sifted<'a> {
    pub usual: Vec<&'a ResultFile>,
    /// The latest results, as far back as each of them was held.
    pub held: Vec<&'a ResultFile>,
}

/// A path for a new file of a history. No two get the same name, with no lock.
pub fn new_file(folder: &Path, now: jiff::Timestamp, ending: &str) -> PathBuf {
    let mut host = os::uname().host;
    host.retain(|letter| letter.is_ascii_alphanumeric() || letter == '-');
    let date = now.strftime("%Y%m%dT%H%M%SZ");
    folder.join(format!(
        "{date}-{host}-{}-{:09}{ending}",
        std::process::id(),
        now.subsec_nanosecond()
    ))
}

/// The results as one measurement, with a run for each.
pub fn read_as_runs(results: &[&ResultFile]) -> Result<Measurement> {
    let mut measurement = Measurement::default();
    for result in results {
        measurement.append(baseline::read(&result.path)?.into_median());
    }
    Ok(measurement)
}

/// A result that follows a held one and is too noisy to clear itself is held too, or it would raise the usual level.
pub fn standing_of(comparison: &Comparison, follows_held: bool) -> Standing {
    if comparison.is_regression() || (follows_held && comparison.is_suspect()) {
        Standing::Held
    } else {
        Standing::Passed
    }
}

impl History {
    pub fn open(folder: &Path) -> Result<Self> {
        let mut history = Self::default();
        for path in inputs::files_under(folder)? {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            // A result that is cut short or empty must be reported and not passed over, so one is also known by its name.
            let is_dated = name.ends_with(".json") && name.get(15..17) == Some("Z-");
            if name.ends_with(new_level::ENDING) {
                history.new_levels.push(NewLevel::read(&path)?);
            } else if is_dated || baseline::is_baseline(&path) {
                history.results.push(ResultFile {
                    about: baseline::read_about(&path)?,
                    path,
                });
            }
        }
        // A file's own date is lost in a checkout, and its name may have been changed.
        history
            .results
            .sort_by(|one, other| one.about.created.cmp(&other.about.created));
        Ok(history)
    }

    pub fn is_empty(&self) -> bool {
        self.results.is_empty()
    }

    fn nights<'a>(&'a self, results: Vec<&'a ResultFile>) -> Nights<'a> {
        let place = |level: &'a NewLevel| {
            let is_first = |result: &&ResultFile| {
                result.about.name == level.name
                    && result.about.created.as_ref() == Some(&level.first_result)
            };
            Some((results.iter().position(is_first)?, level))
        };
        let mut new_levels: Vec<_> = self.new_levels.iter().filter_map(place).collect();
        new_levels.sort_by_key(|(first, _)| *first);
        Nights {
            results,
            new_levels,
        }
    }

    fn nights_where(&self, is_wanted: impl Fn(&About) -> bool) -> Option<Nights<'_>> {
        let results: Vec<_> = self
            .results
            .iter()
            .filter(|result| is_wanted(&result.about))
            .collect();
        (!results.is_empty()).then(|| self.nights(results))
    }

    pub fn named(&self, name: &str) -> Option<Nights<'_>> {
        self.nights_where(|about| about.name.as_deref() == Some(name))
    }

    /// The results that a run is held against: those of its name, or else of its arguments where there are some.
    pub fn before(&self, run: &About) -> Option<Nights<'_>> {
        if let Some(name) = &run.name {
            return self.named(name);
        }
        let has_arguments = |about: &About| about.arguments() == run.arguments();
        let of_its_arguments =
            self.nights_where(|about| about.name.is_none() && has_arguments(about));
        let named_alike = || {
            self.named(
                self.results
                    .iter()
                    .rfind(|result| has_arguments(&result.about))?
                    .about
                    .name
                    .as_ref()?,
            )
        };
        of_its_arguments
            .or_else(named_alike)
            .or_else(|| self.nights_where(|about| about.name.is_none()))
    }

    /// Each case, with the one that ran last at the end. Results with no name are apart if their arguments recur.
    pub fn cases(&self) -> Vec<Nights<'_>> {
        let mut uses = BTreeMap::<&str, usize>::new();
        for result in self
            .results
            .iter()
            .filter(|result| result.about.name.is_none())
        {
            *uses.entry(result.about.arguments()).or_default() += 1;
        }
        let mut cases = BTreeMap::<_, Vec<_>>::new();
        for result in &self.results {
            let About { name, .. } = &result.about;
            let arguments = Some(result.about.arguments())
                .filter(|arguments| name.is_none() && uses[arguments] > 1);
            cases.entry((name, arguments)).or_default().push(result);
        }
        let mut cases: Vec<_> = cases
            .into_values()
            .map(|results| self.nights(results))
            .collect();
        cases.sort_by_key(|case| case.results.last().map(|result| &result.about.created));
        cases
    }
}

impl<'a> Nights<'a> {
    /// The case's name, or else its command.
    pub fn title(&self) -> &'a str {
        let last = self.results.last().map(|result| &result.about);
        last.map_or("", |about| about.name.as_ref().unwrap_or(&about.command))
    }

    /// Leaves only the latest results.
    pub fn keep_last(&mut self, most: usize) {
        let dropped = self.results.len().saturating_sub(most);
        self.results.drain(..dropped);
        self.new_levels.retain(|(first, _)| *first >= dropped);
        for (first, _) in &mut self.new_levels {
            *first -= dropped;
        }
    }

    /// Goes through the results since the last accepted level. One that was not judged in its night is judged now.
    pub fn sift(&self, rules: Rules) -> Result<Sifted<'a>> {
        let accepted = self.new_levels.last();
        let first = accepted.map_or(0, |(first, _)| *first);
        let mut usual = VecDeque::new();
        let mut held = Vec::new();
        for &result in &self.results[first..] {
            let is_accepted = accepted.is_some_and(|(_, level)| {
                result.about.created.as_ref() <= Some(&level.last_result)
            });
            let standing = match result.about.standing {
                _ if is_accepted || !rules.until_accepted || usual.is_empty() => Standing::Passed,
                Some(standing) => standing,
                None => {
                    let settings = Settings {
                        design: Design::History,
                        ..rules.settings
                    };
                    let base = read_as_runs(usual.make_contiguous())?;
                    let found = compare::compare(&base, &read_as_runs(&[result])?, settings);
                    standing_of(&found, !held.is_empty())
                }
            };
            if standing == Standing::Held {
                held.push(result);
                continue;
            }
            held.clear();
            usual.push_back(result);
            if usual.len() > rules.most_results {
                usual.pop_front();
            }
        }
        Ok(Sifted {
            usual: usual.into(),
            held,
        })
    }
}
