//! Checks whether a node, and a program on it, can be profiled.

mod attaching;
mod compiler;
mod process;
mod programs;
pub mod self_test;
mod verdicts;

use crate::{
    launch::{
        agent_file,
        probe::{Runtime, VisibleGpu},
    },
    report::plain_text::printable,
    symbols::{device_code::arch_of, linkage::Linkage},
    sys::visible,
    units,
};
use Verdict::{Bad, Good, Weak};
use anyhow::Result;
use std::{
    collections::BTreeSet,
    env,
    fs::{self, File},
    io::ErrorKind,
    path::{self, Path, PathBuf},
};

/// The largest healthy difference between the runtime's clock rate and the host's. NTP may slew the host's by 500 ppm.
const MOST_DRIFT_PPM: f64 = 1000.0;

pub enum Verdict {
    Good(String),
    /// Profiling works, and tells less.
    Weak(String),
    Bad(String),
    /// The check could not be made, for this reason.
    Skipped(String),
    /// A measurement that is not judged.
    Figure(String),
}

impl Verdict {
    fn map(mut self, change: impl FnOnce(&str) -> String) -> Self {
        let (Good(text) | Weak(text) | Bad(text) | Self::Skipped(text) | Self::Figure(text)) =
            &mut self;
        *text = change(text);
        self
    }
}

pub struct Check {
    subject: &'static str,
    verdict: Verdict,
}

impl Check {
    fn new(subject: &'static str, verdict: Verdict) -> Self {
        Self { subject, verdict }
    }

    pub fn is_problem(&self) -> bool {
        matches!(self.verdict, Bad(_))
    }

    pub fn line(&self) -> String {
        let (state, text) = match &self.verdict {
            Good(text) => ("ok", text),
            Weak(text) => ("warning", text),
            Bad(text) => ("PROBLEM", text),
            Verdict::Skipped(text) => ("skipped", text),
            Verdict::Figure(text) => ("measured", text),
        };
        format!("{state:9}{:13}{}\n", self.subject, printable(text))
    }
}

/// The file that a shell would run for this name.
pub fn in_path(name: &Path) -> Option<PathBuf> {
    let path = if name.components().count() > 1 {
        Some(name.to_owned()).filter(|path| path.is_file())
    } else {
        env::split_paths(&env::var_os("PATH")?)
            .map(|folder| folder.join(name))
            .find(|path| path.is_file())
    };
    path::absolute(path?).ok()
}

pub fn node(runtime: &Result<Runtime>) -> Vec<Check> {
    let driver = match File::options().read(true).write(true).open("/dev/kfd").map_err(|error| (error.kind(), error)) {
        Ok(_) => Good("/dev/kfd is open to you".into()),
        Err((ErrorKind::NotFound, _)) => {
            Bad("there is no /dev/kfd. Run this on a GPU node, or give the container /dev/kfd and /dev/dri".into())
        }
        Err((_, error)) => {
            Bad(format!("cannot open /dev/kfd: {error}. Ask for a GPU in your job, or to join the group that owns it"))
        }
    };
    let agent = agent_file::unpack().map_or_else(
        |error| Bad(error.to_string()),
        |path| Good(format!("unpacked as {}", path.display())),
    );
    let mut checks = vec![Check::new("driver", driver), Check::new("agent", agent)];
    let Runtime {
        path,
        gpus,
        offset_ns,
        drift_ppm,
    } = match runtime {
        Ok(runtime) => runtime,
        Err(error) => {
            return checks
                .into_iter()
                .chain([Check::new("runtime", Bad(error.to_string()))])
                .collect();
        }
    };
    checks.push(Check::new("runtime", Good(path.display().to_string())));
    checks.extend(gpus.iter().enumerate().map(|(number, gpu)| {
        Check::new(
            "GPU",
            Good(format!(
                "device {number} is {} {}, {}",
                gpu.arch, gpu.model, gpu.uuid
            )),
        )
    }));
    let filter = env::var(visible::VARIABLE).ok();
    checks.extend(
        filter
            .as_ref()
            .and_then(|value| visible::ignored(value, gpus.len()))
            .map(|warning| Check::new("visibility", Bad(warning))),
    );
    if gpus.is_empty() {
        let cause = filter.map_or("Under Slurm, ask for one with --gpus".into(), |value| {
            format!("Unset {}={value}", visible::VARIABLE)
        });
        checks.push(Check::new(
            "GPU",
            Bad(format!("the runtime shows none. {cause}")),
        ));
    }
    if env::var("OMP_TARGET_OFFLOAD").is_ok_and(|policy| policy.eq_ignore_ascii_case("disabled")) {
        checks.push(Check::new(
            "offload",
            Bad("OMP_TARGET_OFFLOAD disables it. Unset that".into()),
        ));
    }
    let clock = format!(
        "the runtime's is {} from CLOCK_BOOTTIME, and its rate differs by {:.0} ppm",
        units::time(offset_ns.unsigned_abs()),
        drift_ppm.abs()
    );
    checks.push(Check::new(
        "clock",
        if drift_ppm.abs() > MOST_DRIFT_PPM {
            Weak(clock + ". Long operations may have wrong times")
        } else {
            Good(clock)
        },
    ));
    checks
}

fn device_code(program: &Linkage, gpus: &BTreeSet<&str>) -> Verdict {
    let targets: BTreeSet<_> = program
        .code
        .iter()
        .flat_map(|(code, _)| &code.images)
        .map(|image| &*image.target)
        .collect();
    let lacking: Vec<_> = gpus
        .iter()
        .copied()
        .filter(|gpu| !targets.iter().any(|target| arch_of(target) == *gpu))
        .collect();
    let built = units::listed(&Vec::from_iter(targets.iter().copied()));
    let build = format!(
        "Build with --offload-arch={}",
        lacking.first().or(gpus.first()).unwrap_or(&"native")
    );
    let host_only: usize = program
        .code
        .iter()
        .map(|(code, _)| code.host_only.len())
        .sum();
    let has_unread_images = program.code.iter().any(|(code, _)| code.has_unread_images);
    let other_xnack = if env::var("HSA_XNACK").is_ok_and(|on| on == "1") {
        "xnack-"
    } else {
        "xnack+"
    };
    match () {
        _ if host_only > 0 => {
            Bad(format!("{} can run only on the host. {build}", units::counted(host_only as u64, "target region")))
        }
        _ if has_unread_images && (targets.is_empty() || !lacking.is_empty()) => Weak(
            "some cannot be read, as when it is in kpack files or is compiled at run time. It may suit these GPUs"
                .into(),
        ),
        _ if targets.is_empty() => Bad(format!("none for an AMD GPU was found, in it or its libraries. {build}")),
        _ if targets.iter().any(|target| target.contains("generic")) => Good(format!("for {built}")),
        _ if !lacking.is_empty() => {
            Bad(format!("it is for {built}, and there is a {}. {build}", units::listed(&lacking)))
        }
        _ if targets.iter().all(|target| target.contains(other_xnack)) => {
            Weak(format!("it is for {built}, which HSA_XNACK may not match. Set that, or build for plain gfx names"))
        }
        _ => Good(format!("for {built}")),
    }
}

fn ompt(program: &Linkage) -> Verdict {
    // A libomptarget with OMPT looks up a function of libomp whose name has this ending.
    let connects = |path| {
        fs::read(path).is_ok_and(|library| memchr::memmem::find(&library, b"_connect\0").is_some())
    };
    match program.library("libomptarget") {
        _ if env::var("OMP_TOOL").is_ok_and(|tool| tool.eq_ignore_ascii_case("disabled")) => {
            Weak("OMP_TOOL disables it, so copies have no variables. Unset that".into())
        }
        None if program.library("libgomp").is_some() => {
            Weak("GCC's libgomp has none, so kernels and copies have no lines or variables".into())
        }
        None => Weak("it is not linked with libomptarget, so only a library that it opens can have constructs".into()),
        Some(path) if !connects(path) => {
            Weak(format!("{} lacks it, so copies have no variables. Use a newer compiler", path.display()))
        }
        Some(path) => Good(format!("{} has it", path.display())),
    }
}

pub fn program(program: &Linkage, gpus: &[VisibleGpu]) -> Vec<Check> {
    let missing: Vec<_> = program
        .libraries
        .iter()
        .filter(|(_, path)| path.is_none())
        .map(|(name, _)| &**name)
        .collect();
    let linking = match () {
        _ if !program.is_dynamic => {
            Bad("it is linked statically, so hsaprof cannot enter it. Link it dynamically".into())
        }
        _ if !missing.is_empty() => Bad(format!(
            "the loader does not find {}. Add the folder to LD_LIBRARY_PATH",
            units::listed(&missing)
        )),
        _ => Good("all its libraries are found".into()),
    };
    let has_regions = program.code.iter().any(|(code, _)| code.has_regions());
    let lines = if program
        .code
        .iter()
        .all(|(code, has_lines)| *has_lines || (has_regions && !code.has_regions()))
    {
        Good("it has debug information".into())
    } else {
        Weak("it has no debug information. Build with -g or -gline-tables-only to get files and variables".into())
    };
    let archs = gpus.iter().map(|gpu| &*gpu.arch).collect();
    vec![
        Check::new("linking", linking),
        Check::new("device code", device_code(program, &archs)),
        Check::new("OMPT", ompt(program)),
        Check::new("lines", lines),
    ]
}
