//! The names of result files, with rocprofv3's placeholders.

use crate::{model::Process, sys::job};
use anyhow::{Result, bail, ensure};
use regex::bytes::{Captures, Regex};
use std::{
    env,
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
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
    template: PathBuf,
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
    let letter = found.name("letter").and_then(|found| {
        letters
            .iter()
            .find(|(letter, _)| letter.as_bytes() == found.as_bytes())
    });
    found
        .name("key")
        .or(found.name("braced"))
        .and_then(|key| str::from_utf8(key.as_bytes()).ok())
        .or(letter.map(|(_, key)| *key))
}

fn placeholders(template: &Path) -> impl Iterator<Item = Captures<'_>> {
    PLACEHOLDER.captures_iter(template.as_os_str().as_bytes())
}

/// The name of the environment variable that a placeholder stands for.
fn variable<'a>(found: &Captures<'a>) -> Option<&'a OsStr> {
    let name = found.name("env").or(found.name("q"))?;
    Some(OsStr::from_bytes(name.as_bytes()))
}

/// A path that starts with an empty variable would start at the root.
fn check_start(template: &Path) -> Result<()> {
    let Some(first) = placeholders(template).next() else {
        return Ok(());
    };
    let whole = first.get(0).expect("a match has a range");
    let is_first_folder =
        whole.start() == 0 && template.as_os_str().as_bytes()[whole.end()..].starts_with(b"/");
    if let Some(name) = variable(&first).filter(|_| is_first_folder) {
        ensure!(
            env::var_os(name).is_some_and(|value| !value.is_empty()),
            "the output folder starts with the variable {}, which is empty or not set",
            name.display()
        );
    }
    Ok(())
}

fn uses(template: &Path, keys: &[&str]) -> bool {
    placeholders(template).any(|found| key(&found).is_some_and(|key| keys.contains(&key)))
}

impl OutputName {
    pub fn new(folder: Option<&OsStr>, name: Option<&OsStr>) -> Result<Self> {
        let template =
            Path::new(folder.unwrap_or_default()).join(name.unwrap_or(DEFAULT_NAME.as_ref()));
        check_start(&template)?;
        if let Some(unknown) = placeholders(&template).find_map(|found| found.name("unknown")) {
            bail!(
                "%{}% in the output name is not a placeholder. `hsaprof record --help` lists them",
                OsStr::from_bytes(unknown.as_bytes()).display()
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
            self.template.as_mut_os_string().push("_rank%rank%");
        }
        self
    }

    /// The same name in a subfolder of `folder`, which is the folder that this name was made with.
    pub fn within(&self, folder: Option<&OsStr>, subfolder: Option<&str>) -> Self {
        let folder = Path::new(folder.unwrap_or_default());
        let template = match (subfolder, self.template.strip_prefix(folder)) {
            (None, _) => self.template.clone(),
            (Some(subfolder), Ok(name)) if name.is_relative() => folder.join(subfolder).join(name),
            // The name is an absolute path.
            (Some(subfolder), _) => self
                .template
                .with_file_name(subfolder)
                .join(self.template.file_name().unwrap_or_default()),
        };
        Self { template, ..*self }
    }

    pub fn depends_on_process(&self) -> bool {
        uses(&self.template, OF_PROCESS)
    }

    /// The deepest folder that is the same for every process.
    pub fn common_folder(&self) -> PathBuf {
        let folders = self.template.parent().into_iter().flat_map(Path::iter);
        let common: PathBuf = folders
            .take_while(|part| !uses(part.as_ref(), OF_PROCESS))
            .collect();
        Path::new(".").join(self.expand(&common, &Process::default()))
    }

    pub fn for_process(&self, process: &Process) -> PathBuf {
        self.expand(&self.template, process)
    }

    fn expand(&self, template: &Path, process: &Process) -> PathBuf {
        let replace = |found: &Captures| match (key(found), variable(found)) {
            (Some(key), _) => self.value(key, process).into_vec(),
            (_, Some(name)) => env::var_os(name).unwrap_or_default().into_vec(),
            _ => found[0].into(),
        };
        let expanded = PLACEHOLDER.replace_all(template.as_os_str().as_bytes(), replace);
        OsString::from_vec(expanded.into_owned()).into()
    }

    fn value(&self, key: &str, process: &Process) -> OsString {
        match key {
            "cwd" => env::current_dir().unwrap_or_default().into(),
            "job" => env::var_os("SLURM_JOB_ID").unwrap_or("0".into()),
            "tag" => {
                let first_word = process.command.split(' ').next().unwrap_or_default();
                let program = process.program.as_deref().unwrap_or(first_word.as_ref());
                Path::new(program).file_name().unwrap_or_default().into()
            }
            _ => self.text(key, process).into(),
        }
    }

    /// The value of a placeholder that is always text.
    fn text(&self, key: &str, process: &Process) -> String {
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
            "rank" | "nid" => process.rank.unwrap_or(0).to_string(),
            "size" => job::rank()
                .and_then(|rank| rank.size)
                .unwrap_or(1)
                .to_string(),
            "launch_date" => date,
            _ => format!("{date}_{tm_hour:02}.{tm_min:02}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(folder: Option<&str>, name: Option<&str>) -> Result<OutputName> {
        OutputName::new(folder.map(OsStr::new), name.map(OsStr::new))
    }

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
        let expanded = |folder, name| {
            named(folder, name)
                .unwrap()
                .for_process(&process)
                .into_os_string()
        };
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
            named(None, Some("%hostnme%"))
                .err()
                .unwrap()
                .to_string()
                .contains("%hostnme%")
        );
    }

    #[test]
    fn the_common_folder_stops_at_what_differs_between_processes() {
        let common = |folder, name| named(folder, name).unwrap().common_folder();
        assert_eq!(common(None, None), Path::new("."));
        assert_eq!(
            common(Some("/runs/%q{CARGO_PKG_NAME}"), Some("a/%rank%/b/c")),
            Path::new("/runs/hsaprof/a")
        );
    }
}
