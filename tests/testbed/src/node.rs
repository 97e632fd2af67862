//! Where a program runs: the GPUs, and the version of ROCr.

use kfdsim::Simulator;
use std::{ffi::OsStr, fs::File, path::PathBuf, process::Command, sync::LazyLock};

/// The versions that scripts/setup.sh installs beside the system's.
const CONDA_VERSIONS: [&str; 3] = ["6.0.2", "6.1.0", "6.3.3"];

#[derive(Clone, Debug)]
pub struct Rocr {
    pub version: &'static str,
    /// The folder with lib/ and include/. Nothing for the system's own.
    pub prefix: Option<PathBuf>,
}

impl Rocr {
    /// Debian's package.
    pub fn system() -> &'static Self {
        static SYSTEM: LazyLock<Rocr> = LazyLock::new(|| {
            let query = Command::new("dpkg-query")
                .args(["-W", "-f", "${Version}", "libhsa-runtime-dev"])
                .output();
            let package_version = String::from_utf8(query.expect("this is Debian").stdout)
                .expect("it is UTF-8")
                .leak();
            let version = package_version
                .split(['-', '+', '~'])
                .next()
                .unwrap_or_default();
            Rocr {
                version,
                prefix: None,
            }
        });
        &SYSTEM
    }

    /// Every installed version that can load the chosen LLVM's code, oldest first.
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Rocr>> = LazyLock::new(|| {
            // Code object version 6 is the default after LLVM 19.
            let oldest_usable = if crate::llvm().version > 19 {
                "6.3"
            } else {
                ""
            };
            let from_conda = CONDA_VERSIONS
                .into_iter()
                .filter(|version| *version >= oldest_usable);
            let mut all: Vec<_> = from_conda.filter_map(Rocr::from_conda).collect();
            all.extend(
                Some(Rocr::system().clone()).filter(|system| system.version >= oldest_usable),
            );
            all.sort_by_key(|rocr| rocr.version);
            assert!(
                !all.is_empty(),
                "this LLVM needs ROCr {oldest_usable}, which scripts/setup.sh installs"
            );
            all
        });
        &ALL
    }

    fn from_conda(version: &'static str) -> Option<Self> {
        let prefix = crate::installed(&format!("rocr-{version}"));
        if !prefix.join("lib/libhsa-runtime64.so").exists() {
            crate::skipped(
                &format!("ROCr {version}"),
                "scripts/setup.sh installs it only where micromamba is present",
            );
            return None;
        }
        Some(Self {
            version,
            prefix: Some(prefix),
        })
    }

    /// Whether this version takes its system clock from the driver. Later ones read `CLOCK_BOOTTIME` themselves.
    pub fn has_the_drivers_clock(&self) -> bool {
        self.version.starts_with("5.2")
    }

    pub fn oldest() -> &'static Self {
        &Self::all()[0]
    }

    /// The version for tests that need only one. ROCr 7 polls so hard that on the simulator it takes the cores from
    /// the program, so this is the newest before it.
    pub fn usual() -> &'static Self {
        Self::all()
            .iter()
            .rfind(|rocr| rocr.version < "7")
            .unwrap_or(Self::oldest())
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    /// Nothing for this machine's real GPUs.
    pub simulator: Option<Simulator>,
    pub rocr: Rocr,
}

impl Node {
    /// This machine as it is, for programs that use no GPU.
    pub const PLAIN: Self = Self {
        simulator: None,
        rocr: Rocr {
            version: "of this node",
            prefix: None,
        },
    };

    pub fn simulated(gpus: u32, rocr: &Rocr) -> Self {
        Self {
            simulator: Some(Simulator {
                gpus,
                ..Simulator::default()
            }),
            rocr: rocr.clone(),
        }
    }

    /// One for each installed version of ROCr.
    pub fn each_runtime(gpus: u32) -> impl Iterator<Item = Self> {
        Rocr::all()
            .iter()
            .inspect(|rocr| println!("on ROCr {}", rocr.version))
            .map(move |rocr| Self::simulated(gpus, rocr))
    }

    pub fn rough(self, seed: u64) -> Self {
        Self {
            simulator: self.simulator.map(|simulator| Simulator {
                rough: Some(seed),
                ..simulator
            }),
            ..self
        }
    }

    pub fn with_arch(self, arch: &str) -> Self {
        let arch = arch.parse().expect("the simulator knows it");
        Self {
            simulator: self
                .simulator
                .map(|simulator| Simulator { arch, ..simulator }),
            ..self
        }
    }

    /// The real GPUs if there are any, and else simulated ones.
    pub fn any(simulated_gpus: u32) -> Self {
        if File::options()
            .read(true)
            .write(true)
            .open("/dev/kfd")
            .is_ok()
        {
            Self::PLAIN
        } else {
            Self::simulated(simulated_gpus, Rocr::usual())
        }
    }

    /// A command whose programs get this node's ROCr.
    pub fn command_with_rocr(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.command(program, None);
        command.envs(
            self.rocr
                .prefix
                .iter()
                .map(|prefix| ("LD_LIBRARY_PATH", prefix.join("lib"))),
        );
        command
    }

    pub fn command(&self, program: impl AsRef<OsStr>, ledger: Option<PathBuf>) -> Command {
        match &self.simulator {
            Some(simulator) => Simulator {
                ledger,
                ..simulator.clone()
            }
            .command(program)
            .expect("the simulator is set up"),
            None => Command::new(program),
        }
    }
}
