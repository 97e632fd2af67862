//! The LLVM that builds the test programs. `HSAPROF_TEST_LLVM` chooses its version.

use std::{env, path::PathBuf, sync::LazyLock};

/// The version that Debian 12 installs as a system package. scripts/install-llvm.sh unpacks the others.
const PACKAGED_VERSION: u32 = 19;

pub struct Llvm {
    pub version: u32,
    /// The folder with bin/ and lib/.
    prefix: PathBuf,
}

pub fn llvm() -> &'static Llvm {
    static CHOSEN: LazyLock<Llvm> = LazyLock::new(|| {
        let version = match env::var("HSAPROF_TEST_LLVM") {
            Ok(text) => text
                .parse()
                .expect("HSAPROF_TEST_LLVM is a major version, such as 22"),
            Err(_) => PACKAGED_VERSION,
        };
        let prefix = match version {
            PACKAGED_VERSION => format!("/usr/lib/llvm-{version}").into(),
            _ => crate::installed(&format!("llvm-{version}/usr/lib/llvm-{version}")),
        };
        Llvm { version, prefix }
    });
    &CHOSEN
}

impl Llvm {
    pub fn tool(&self, name: &str) -> String {
        self.prefix.join("bin").join(name).display().to_string()
    }

    pub fn clang(&self) -> String {
        self.tool("clang")
    }

    pub fn clangxx(&self) -> String {
        self.tool("clang++")
    }

    pub fn flang(&self) -> String {
        self.tool(if self.version == PACKAGED_VERSION {
            "flang-new"
        } else {
            "flang"
        })
    }

    /// Flags that find libomp and libomptarget, both when linking and when running.
    pub fn library_flags(&self) -> [String; 2] {
        let folder = self.prefix.join("lib");
        [
            format!("-L{}", folder.display()),
            format!("-Wl,-rpath,{}", folder.display()),
        ]
    }

    /// The agent patches the tables that a linker lays out, so the tiers use both linkers between them.
    fn linker_flag(&self) -> &'static str {
        if self.version == PACKAGED_VERSION {
            // Without this, GNU ld spends half of a build on the symbols of libLLVM, which libomptarget needs.
            "-Wl,--allow-shlib-undefined"
        } else {
            "-fuse-ld=lld"
        }
    }

    /// Flags for linking with this LLVM's own compilers.
    pub fn link_flags(&self) -> Vec<String> {
        let mut flags = self.library_flags().to_vec();
        flags.push(self.linker_flag().into());
        flags
    }

    /// Flags for an offload program, beside `--offload-arch`. They leave out ROCm's device libraries, which Debian has
    /// only for another LLVM.
    pub fn offload_flags(&self) -> Vec<String> {
        let mut flags = ["-fopenmp", "-nogpulib", "-lomptarget"]
            .map(String::from)
            .to_vec();
        flags.extend(self.link_flags());
        if self.version == PACKAGED_VERSION {
            flags.push("-lomptarget.devicertl".into());
        } else {
            let search = format!("-L{}", self.prefix.join("lib/amdgcn-amd-amdhsa").display());
            flags.extend(
                [
                    "-Xoffload-linker",
                    &search,
                    "-Xoffload-linker",
                    "-lompdevice",
                ]
                .map(String::from),
            );
        }
        flags
    }

    /// The place of a kernel's nth variable among its arguments, where the first is 1. The runtime's own argument comes
    /// before them until version 22.
    pub fn argument(&self, variable: u32) -> u32 {
        if self.version < 23 {
            variable
        } else {
            variable - 1
        }
    }

    /// Whether it is at least `version`. If not, says that the running test is skipped, and why.
    pub fn is_at_least(&self, version: u32, reason: &str) -> bool {
        if self.version < version {
            let test = std::thread::current().name().unwrap_or("a test").to_owned();
            crate::skipped(&format!("{test} with LLVM {}", self.version), reason);
        }
        self.version >= version
    }
}
