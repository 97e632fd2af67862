//! The names of result files, with rocprofv3's placeholders.

use crate::{model::Process, sys::job};
use anyhow::{Result, bail};
use regex::{Captures, Regex};
use std::{
    env,
    path::{Path, PathBuf},
    sync::LazyLock,
};

const DEFAULT_NAME: &str = "%hostname%/%pid%";

/// The placeholders whose values differ between the processes of one command.
const OF_PROCESS: &[&str] = &["hostname", "pid", "ppid", "rank", "nid", "tag"];

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let variable = r"%env\{(?<env>\w+)\}%|%q\{(?<q>\w+)\}";
    let keys = "hostname|pid|ppid|job|rank|size|nid|tag|cwd|launch_date|launch_time";
    let forms = format!(
        r"{variable}|%(?<key>{keys})%|\{{(?<braced>{keys})\}}|%(?<unknown>[a-z]{{2}}\w*)%|%(?<letter>[hpjrs])"
    );
    Regex::new(&forms).expect("the pattern is valid")
});

/// `DIR/NAME`, to which each file adds its own ending.
pub struct OutputName {
    template: String,
    launched: libc::tm,
}

fn key<'a>(found: &Captures<'a>) -> Option<&'a str> {
    let letters = [
        ("h", "hostname"),
        ("p", "pid"),
        ("j", "job"),
        ("r", "rank"),
        ("s", "size"),
    ];
    let letter = found
        .name("letter")
        .and_then(|found| letters.iter().find(|(letter, _)| *letter == found.as_str()));
    found
        .name("key")
        .or(found.name("braced"))
        .map(|key| key.as_str())
        .or(letter.map(|(_, key)| *key))
}

fn uses(template: &str, keys: &[&str]) -> bool {
    PLACEHOLDER
        .captures_iter(template)
        .any(|found| key(&found).is_some_and(|key| keys.contains(&key)))
}

impl OutputName {
    pub fn new(folder: Option<&str>, name: Option<&str>) -> Result<Self> {
        let template = Path::new(folder.unwrap_or(""))
            .join(name.unwrap_or(DEFAULT_NAME))
            .display()
            .to_string();
        if let Some(unknown) = PLACEHOLDER
            .captures_iter(&template)
            .find_map(|found| found.name("unknown"))
        {
            bail!(
                "%{}% in the output name is not a placeholder. `hsaprof record --help` lists them",
                unknown.as_str()
            );
        }
        // SAFETY: all zeros is a valid `tm`, and both pointers are valid.
        let launched = unsafe {
            let mut local: libc::tm = std::mem::zeroed();
            libc::localtime_r(&libc::time(std::ptr::null_mut()), &mut local);
            local
        };
        Ok(Self { template, launched })
    }

    /// With one hsaprof for each rank, a fixed name would have them all write the same file.
    pub fn for_each_rank(mut self) -> Self {
        if job::rank().is_some_and(|rank| rank.size != Some(1))
            && !uses(&self.template, &["pid", "rank", "nid"])
        {
            self.template += "_rank%rank%";
        }
        self
    }

    pub fn depends_on_process(&self) -> bool {
        uses(&self.template, OF_PROCESS)
    }

    /// The deepest folder that is the same for every process.
    pub fn common_folder(&self) -> PathBuf {
        let folders = Path::new(&self.template)
            .parent()
            .into_iter()
            .flat_map(Path::iter)
            .filter_map(|part| part.to_str());
        let common: PathBuf = folders.take_while(|part| !uses(part, OF_PROCESS)).collect();
        Path::new(".").join(self.expand(&common.display().to_string(), &Process::default()))
    }

    pub fn for_process(&self, process: &Process) -> String {
        self.expand(&self.template, process)
    }

    fn expand(&self, template: &str, process: &Process) -> String {
        let replace = |found: &Captures| match (key(found), found.name("env").or(found.name("q"))) {
            (Some(key), _) => self.value(key, process),
            (_, Some(variable)) => env::var(variable.as_str()).unwrap_or_default(),
            _ => found[0].into(),
        };
        PLACEHOLDER.replace_all(template, replace).into_owned()
    }

    fn value(&self, key: &str, process: &Process) -> String {
        let libc::tm {
            tm_year,
            tm_mon,
            tm_mday,
            tm_hour,
            tm_min,
            ..
        } = self.launched;
        let date = format!("{}-{:02}-{tm_mday:02}", tm_year + 1900, tm_mon + 1);
        match key {
            "hostname" => process.host.replace('/', "_"),
            "pid" => process.pid.to_string(),
            "ppid" => process.parent_pid.to_string(),
            "job" => env::var("SLURM_JOB_ID").unwrap_or("0".into()),
            "rank" | "nid" => process.rank.unwrap_or(0).to_string(),
            "size" => job::rank()
                .and_then(|rank| rank.size)
                .unwrap_or(1)
                .to_string(),
            "tag" => process
                .command
                .split(' ')
                .next()
                .and_then(|path| path.rsplit('/').next())
                .unwrap_or_default()
                .into(),
            "cwd" => env::current_dir().unwrap_or_default().display().to_string(),
            "launch_date" => date,
            _ => format!("{date}_{tm_hour:02}.{tm_min:02}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_in_each_spelling() {
        let host = "n1".into();
        let command = "./bin/app -n 5".into();
        let process = Process {
            pid: 42,
            parent_pid: 7,
            rank: Some(3),
            host,
            command,
            ..Process::default()
        };
        let expanded = |folder, name| OutputName::new(folder, name).unwrap().for_process(&process);
        assert_eq!(expanded(None, None), "n1/42");
        assert_eq!(
            expanded(Some("out/%tag%"), Some("%h_%p-{ppid}-%r%nid%-100%")),
            "out/app/n1_42-7-33-100%"
        );
        assert_eq!(
            expanded(
                Some("ignored"),
                Some("/%q{CARGO_PKG_NAME}/%env{CARGO_PKG_NAME}%%pid%")
            ),
            "/hsaprof/hsaprof42"
        );
        assert!(
            OutputName::new(None, Some("%hostnme%"))
                .err()
                .unwrap()
                .to_string()
                .contains("%hostnme%")
        );
    }

    #[test]
    fn the_common_folder_stops_at_what_differs_between_processes() {
        let common = |folder, name| OutputName::new(folder, name).unwrap().common_folder();
        assert_eq!(common(None, None), Path::new("."));
        assert_eq!(
            common(Some("/runs/%q{CARGO_PKG_NAME}"), Some("a/%rank%/b/c")),
            Path::new("/runs/hsaprof/a")
        );
    }
}
