//! Where a program runs: the GPUs, and the version of ROCr.

use kfdsim::Simulator;
use std::{ffi::OsStr, fs::File, path::PathBuf, process::Command, sync::LazyLock};

#[derive(Clone, Debug)]
pub struct Rocr {
    pub version: &'static str,
    /// The folder with lib/ and include/. Nothing for the system's own.
    pub prefix: Option<PathBuf>,
}

impl Rocr {
    pub const DEBIAN: Self = Self { version: "5.2.3", prefix: None };

    /// Debian's, and those that scripts/setup.sh has installed.
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Rocr>> = LazyLock::new(|| {
            let installed = |version| {
                let prefix = Some(crate::installed(&format!("rocr-{version}")));
                let prefix = prefix.filter(|prefix| prefix.join("lib/libhsa-runtime64.so").exists());
                if prefix.is_none() {
                    crate::skipped(
                        &format!("ROCr {version}"),
                        "scripts/setup.sh installs it only where micromamba is present",
                    );
                }
                Some(Rocr { version, prefix: Some(prefix?) })
            };
            [Rocr::DEBIAN].into_iter().chain(["6.0.2", "6.1.0", "6.3.3"].into_iter().filter_map(installed)).collect()
        });
        &ALL
    }

    pub fn newest() -> &'static Self {
        Self::all().last().expect("Debian's is always there")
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
    pub const PLAIN: Self = Self { simulator: None, rocr: Rocr::DEBIAN };

    pub fn simulated(gpus: u32, rocr: &Rocr) -> Self {
        Self { simulator: Some(Simulator { gpus, ..Simulator::default() }), rocr: rocr.clone() }
    }

    /// One for each installed version of ROCr.
    pub fn each_runtime(gpus: u32) -> impl Iterator<Item = Self> {
        Rocr::all()
            .iter()
            .inspect(|rocr| println!("on ROCr {}", rocr.version))
            .map(move |rocr| Self::simulated(gpus, rocr))
    }

    pub fn rough(self, seed: u64) -> Self {
        Self { simulator: self.simulator.map(|simulator| Simulator { rough: Some(seed), ..simulator }), ..self }
    }

    pub fn with_arch(self, arch: &str) -> Self {
        let arch = arch.parse().expect("the simulator knows it");
        Self { simulator: self.simulator.map(|simulator| Simulator { arch, ..simulator }), ..self }
    }

    /// The real GPUs if there are any, and else simulated ones.
    pub fn any(simulated_gpus: u32) -> Self {
        if File::options().read(true).write(true).open("/dev/kfd").is_ok() {
            Self { simulator: None, rocr: Rocr { version: "of this node", prefix: None } }
        } else {
            Self::simulated(simulated_gpus, Rocr::newest())
        }
    }

    pub fn command(&self, program: impl AsRef<OsStr>, ledger: Option<PathBuf>) -> Command {
        match &self.simulator {
            Some(simulator) => {
                Simulator { ledger, ..simulator.clone() }.command(program).expect("the simulator is set up")
            }
            None => Command::new(program),
        }
    }
}
