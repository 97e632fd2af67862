//! `hsaprof doctor --self-test`: builds programs whose figures are known, and runs them plain and under this executable.

use super::{
    Check,
    Verdict::{self, Bad, Good, Skipped},
    attaching,
    compiler::Compiler,
    process,
    programs::{COUNTED, ENDLESS, NODE, Program, STEPS, TIMED},
    verdicts::{self, Interval, TimedKernel},
};
use crate::{
    counters::{Node, Wanted},
    launch::probe::VisibleGpu,
    report::plain_text::printable,
    sys::{os, settings},
};
use anyhow::{Context, Result};
use serde_json::Value;
use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

/// How much of a failed command's output goes into the bug report.
const MOST_LINES: usize = 60;

pub struct Compilers {
    cxx: Option<Compiler>,
    fortran: Option<Compiler>,
}

impl Compilers {
    pub fn choose(cxx: Option<&str>, fortran: Option<&str>) -> Result<Self> {
        let cxx = cxx
            .map(|command| Compiler::given(command, "--cxx"))
            .transpose()?;
        let fortran = fortran
            .map(|command| Compiler::given(command, "--fc"))
            .transpose()?;
        Ok(Self {
            cxx: cxx.or_else(|| Compiler::find("amdclang++", &["clang++"])),
            fortran: fortran.or_else(|| Compiler::find("amdflang", &["flang", "flang-new"])),
        })
    }
}

struct SelfTest<'a> {
    folder: &'a Path,
    hsaprof: PathBuf,
    tell: &'a mut dyn FnMut(Check) -> Result<()>,
    /// What failed commands printed, and the notes of the traces.
    details: Vec<String>,
}

/// Gives each check to `tell` as soon as it is made, and returns further details for a bug report.
pub fn run(
    compilers: &Compilers,
    gpus: &[VisibleGpu],
    tell: &mut dyn FnMut(Check) -> Result<()>,
) -> Result<Vec<String>> {
    if gpus.is_empty() {
        tell(Check::new(
            "self-test",
            Bad("it cannot run without a GPU".into()),
        ))?;
        return Ok(Vec::new());
    }
    let folder = tempfile::Builder::new()
        .prefix("hsaprof-self-test-")
        .tempdir();
    let folder = folder.context("cannot make a temporary folder. Set TMPDIR")?;
    let hsaprof = env::current_exe().context("cannot find hsaprof's own executable")?;
    let mut test = SelfTest {
        folder: folder.path(),
        hsaprof,
        tell,
        details: Vec::new(),
    };
    let archs = gpus.iter().map(|gpu| &*gpu.arch).collect();

    if test.build(compilers.cxx.as_ref(), &[TIMED, NODE, ENDLESS], &archs)? {
        (0..gpus.len()).try_for_each(|gpu| test.try_program(&TIMED, Some(gpu)))?;
        test.try_program(&NODE, None)?;
        test.try_attaching()?;
        if let Some(compiler) = &compilers.cxx {
            test.try_counters(compiler, &archs, gpus.len())?;
        }
    }
    if test.build(compilers.fortran.as_ref(), &[STEPS], &archs)? {
        (0..gpus.len()).try_for_each(|gpu| test.try_program(&STEPS, Some(gpu)))?;
    }
    Ok(test.details)
}

/// Fortran is optional, so what keeps it from running without hsaprof is no failure.
fn unusable(program: &Program, reason: String) -> Verdict {
    if program.is_fortran() {
        Skipped(reason)
    } else {
        Bad(reason)
    }
}

impl SelfTest<'_> {
    /// Keeps what a command printed for the bug report, and returns the line that says how it failed.
    fn keep(&mut self, failure: &str) -> String {
        self.details.push(
            failure
                .lines()
                .take(MOST_LINES)
                .collect::<Vec<_>>()
                .join("\n"),
        );
        failure.lines().next().unwrap_or_default().into()
    }

    /// Returns whether the programs, which are of one language, were built.
    fn build(
        &mut self,
        compiler: Option<&Compiler>,
        programs: &[Program],
        archs: &BTreeSet<&str>,
    ) -> Result<bool> {
        let (language, advice) = match programs[0].is_fortran() {
            true => (
                "Fortran",
                "there is no amdflang or flang. --fc names another",
            ),
            false => (
                "C++",
                "there is no amdclang++ or clang++. Load ROCm's module, or name one with --cxx",
            ),
        };
        let Some(compiler) = compiler else {
            (self.tell)(Check::new(language, unusable(&programs[0], advice.into())))?;
            return Ok(false);
        };
        let described = compiler.describe(self.folder);
        for program in programs {
            fs::write(self.folder.join(program.file), program.text)
                .context("cannot write to the temporary folder")?;
            if let Err(failure) =
                compiler.build(self.folder, program.file, program.executable(), archs)
            {
                let reason = format!(
                    "{described}, cannot build {}: {}",
                    program.file,
                    self.keep(&failure)
                );
                (self.tell)(Check::new(language, unusable(program, reason)))?;
                return Ok(false);
            }
        }
        (self.tell)(Check::new(
            language,
            Good(format!("built with {described}")),
        ))?;
        Ok(true)
    }

    /// Runs one program plain and profiled, and checks its trace. With no `gpu`, the program uses every GPU.
    fn try_program(&mut self, program: &Program, gpu: Option<usize>) -> Result<()> {
        let place = gpu.map_or("all GPUs".into(), |gpu| format!("GPU {gpu}"));
        for Check { subject, verdict } in self.judge(program, gpu) {
            let verdict = verdict.map(|text| format!("{} on {place}: {text}", program.file));
            (self.tell)(Check { subject, verdict })?;
        }
        Ok(())
    }

    fn try_attaching(&mut self) -> Result<()> {
        let verdict = attaching::try_window(self.hsaprof(), self.folder)
            .unwrap_or_else(|failure| Bad(self.keep(&failure)));
        let verdict = verdict.map(|text| format!("{} on GPU 0: {text}", ENDLESS.file));
        (self.tell)(Check::new("attaching", verdict))
    }

    /// Counters are optional, so a node that cannot collect them has not failed.
    fn try_counters(
        &mut self,
        compiler: &Compiler,
        archs: &BTreeSet<&str>,
        gpu_count: usize,
    ) -> Result<()> {
        if let Err(reason) = Node::find(None, false).and_then(|node| node.plan(&Wanted::Roofline)) {
            return (self.tell)(Check::new("counters", Skipped(format!("{reason:#}"))));
        }
        fs::write(self.folder.join(COUNTED.file), COUNTED.text)
            .context("cannot write to the temporary folder")?;
        if let Err(failure) = compiler.build(self.folder, COUNTED.file, COUNTED.executable(), archs)
        {
            let reason = format!("cannot build {}: {}", COUNTED.file, self.keep(&failure));
            return (self.tell)(Check::new("counters", Bad(reason)));
        }
        for gpu in 0..gpu_count {
            let name = format!("counted-{gpu}");
            let mut profiler = self.hsaprof();
            profiler.args(["--roofline", "-d", &name, "-o", "run", "--"]);
            profiler
                .arg(self.folder.join(COUNTED.executable()))
                .arg(gpu.to_string());
            let ran = process::run(profiler.env("OMP_TARGET_OFFLOAD", "mandatory"), self.folder);
            let verdict = match ran.and_then(|_| self.report(&name)) {
                Ok(report) => {
                    self.keep_notes(&name, &report);
                    verdicts::counters(&report)
                }
                Err(failure) => Bad(format!("it fails with --roofline: {}", self.keep(&failure))),
            };
            (self.tell)(Check::new(
                "counters",
                verdict.map(|text| format!("{} on GPU {gpu}: {text}", COUNTED.file)),
            ))?;
        }
        Ok(())
    }

    fn keep_notes(&mut self, name: &str, report: &Value) {
        let notes = report["notes"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        self.details
            .extend(notes.map(|note| format!("Note of {name}: {note}")));
    }

    fn judge(&mut self, program: &Program, gpu: Option<usize>) -> Vec<Check> {
        let name = format!("{}-{}", program.executable(), gpu.unwrap_or(0));
        let [plain_times, profiled_times] =
            ["plain", "profiled"].map(|how| self.folder.join(format!("{name}.{how}")));
        let start = |mut command: Command, times: &Path| {
            command
                .args(gpu.map(|gpu| gpu.to_string()))
                .arg(times)
                .env("OMP_TARGET_OFFLOAD", "mandatory");
            command.env("OMP_DEFAULT_DEVICE", gpu.unwrap_or(0).to_string());
            process::run(&mut command, self.folder)
        };
        let executable = self.folder.join(program.executable());
        let plain = match start(Command::new(&executable), &plain_times) {
            Ok(plain) => plain,
            Err(failure) => {
                let reason = format!("it fails without hsaprof: {}", self.keep(&failure));
                return vec![Check::new("run", unusable(program, reason))];
            }
        };
        let mut profiler = self.hsaprof();
        profiler
            .args(["-d", &name, "-o", "run", "--"])
            .arg(&executable);
        let profiled = start(profiler, &profiled_times)
            .and_then(|profiled| Ok((profiled, self.report(&name)?)));
        let (profiled, report) = match profiled {
            Ok(both) => both,
            Err(failure) => {
                return vec![Check::new(
                    "run",
                    Bad(format!("it fails under hsaprof: {}", self.keep(&failure))),
                )];
            }
        };
        self.keep_notes(&name, &report);

        let output = if plain.stdout == profiled.stdout {
            Good("it is the same plain and profiled".into())
        } else {
            Bad(format!(
                "it is {:?} plain, and {:?} profiled",
                plain.stdout.trim(),
                profiled.stdout.trim()
            ))
        };
        let mut checks = vec![
            Check::new("output", output),
            Check::new("trace", verdicts::wholeness(&report)),
            Check::new("kernels", verdicts::kernels(&report, program, gpu)),
            Check::new("copies", verdicts::copies(&report, program)),
        ];
        if program.file == TIMED.file {
            let launches = read_times(&profiled_times);
            let clock = match timed_kernels(&self.folder.join(&name).join("run_results.db")) {
                Ok(kernels) => verdicts::clock(&report, &kernels, &launches),
                Err(error) => Bad(format!("the database cannot be read: {error}")),
            };
            checks.push(Check::new("times", clock));
            checks.push(Check::new(
                "overhead",
                verdicts::overhead(&read_times(&plain_times), &launches),
            ));
        }
        checks
    }

    /// The test is of hsaprof's defaults, whatever options the user's environment sets.
    fn hsaprof(&self) -> Command {
        let mut command = Command::new(&self.hsaprof);
        for (name, _) in
            env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ROCPROF_"))
        {
            command.env_remove(name);
        }
        command
    }

    fn report(&self, results: &str) -> Result<Value, String> {
        let reported = process::run(
            self.hsaprof().args(["report", results, "--format", "json"]),
            self.folder,
        )?;
        serde_json::from_str(&reported.stdout)
            .map_err(|error| format!("the report is not JSON: {error}"))
    }
}

fn read_times(path: &Path) -> Vec<Interval> {
    let interval = |line: &str| {
        let (start, end) = line.split_once(' ')?;
        Some(Interval {
            start: start.parse().ok()?,
            end: end.parse().ok()?,
        })
    };
    fs::read_to_string(path)
        .unwrap_or_default()
        .lines()
        .filter_map(interval)
        .collect()
}

fn timed_kernels(database: &Path) -> rusqlite::Result<Vec<TimedKernel>> {
    let connection = rusqlite::Connection::open_with_flags(
        database,
        rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY,
    )?;
    let mut query = connection
        .prepare("SELECT submitted, start, end FROM hsaprof_kernels WHERE line IS NOT NULL")?;
    let kernel = |row: &rusqlite::Row| {
        Ok(TimedKernel {
            submitted: row.get(0)?,
            ran: Interval {
                start: row.get(1)?,
                end: row.get(2)?,
            },
        })
    };
    query.query_map([], kernel)?.collect()
}

/// The text for a bug report. It has only the environment variables that a trace would keep, and neither the host's
/// name nor the user's folder.
pub fn bug_report(checks: &[Check], details: &[String]) -> String {
    let system = os::uname();
    let mut text = format!(
        "hsaprof {} on Linux {}\n\n",
        env!("CARGO_PKG_VERSION"),
        system.release
    );
    text.extend(checks.iter().map(Check::line));
    text += "\nEnvironment:\n";
    text.extend(settings::kept_variables().map(|(name, value)| {
        format!(
            "{}={}\n",
            name.display(),
            printable(&value.to_string_lossy())
        )
    }));
    text.extend(details.iter().map(|detail| format!("\n{detail}\n")));
    let home = env::home_dir()
        .map(|home| home.display().to_string())
        .filter(|home| home.len() > 1);
    home.map_or(text.clone(), |home| text.replace(&format!("{home}/"), "~/"))
}
