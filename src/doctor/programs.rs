//! The self-test's programs, and the figures that their sources imply. gpu-tests/ runs the same files.

pub struct Program {
    pub file: &'static str,
    pub text: &'static str,
    /// Each site that launches kernels, and how many.
    pub kernels: &'static [(&'static str, u64)],
    pub copies: &'static [ExpectedCopies],
}

/// What one variable moves in one direction at one site.
pub struct ExpectedCopies {
    pub site: &'static str,
    pub variable: &'static str,
    /// The direction, as the JSON report names it.
    pub direction: &'static str,
    pub times: u64,
    pub bytes_each: u64,
}

const fn copies(
    site: &'static str,
    variable: &'static str,
    direction: &'static str,
    times: u64,
    bytes_each: u64,
) -> ExpectedCopies {
    ExpectedCopies {
        site,
        variable,
        direction,
        times,
        bytes_each,
    }
}

/// This program takes a GPU's number, and a file for the host's times.
pub const TIMED: Program = Program {
    file: "timed.cpp",
    text: include_str!("../../gpu-tests/programs/timed.cpp"),
    kernels: &[("long", LONG_LAUNCHES as u64), ("short", 2000)],
    copies: &[
        copies("region", "field[0:CELLS]", "to_device", 1, 1 << 20),
        copies("region", "field[0:CELLS]", "from_device", 1, 1 << 20),
    ],
};
pub const LONG_LAUNCHES: usize = 20;

/// This program uses all GPUs, from several threads.
pub const NODE: Program = Program {
    file: "node.cpp",
    text: include_str!("../../gpu-tests/programs/node.cpp"),
    kernels: &[("later", 32), ("blocking", 32), ("scratch", 32)],
    copies: &[
        copies("later", "later[0:SMALL / 2]", "to_device", 32, 400),
        copies("later", "later[0:SMALL / 2]", "from_device", 32, 400),
        copies("region", "large[0:LARGE]", "to_device", 32, 2_400_000),
        copies("update", "small[0:SMALL]", "to_device", 32, 800),
        copies("scratch", "large[0:LARGE]", "from_device", 32, 2_400_000),
    ],
};

/// This program takes a GPU's number, and steps until it is told to stop.
pub const ENDLESS: Program = Program {
    file: "endless.cpp",
    text: include_str!("../../gpu-tests/programs/endless.cpp"),
    kernels: &[],
    copies: &[],
};

/// This program takes a GPU's number, and is run with counters.
pub const COUNTED: Program = Program {
    file: "counted.cpp",
    text: include_str!("../../gpu-tests/programs/counted.cpp"),
    kernels: &[("copy", 3), ("fma", 3)],
    copies: &[],
};
/// What a launch of its copy reads and also writes, and the FP64 operations of a launch of its other kernel.
pub const COPIED_BYTES: u64 = 8 << 26;
pub const FMA_OPERATIONS: u64 = 2000 << 20;

/// This program uses the default device, since flang 21 has no `device` clause.
pub const STEPS: Program = Program {
    file: "steps.f90",
    text: include_str!("../../gpu-tests/programs/steps.f90"),
    kernels: &[("step", 10)],
    copies: &[
        copies("region", "field", "to_device", 1, 1 << 20),
        copies("region", "field", "from_device", 1, 1 << 20),
        copies("step", "source", "to_device", 10, 1 << 20),
    ],
};

impl Program {
    pub fn executable(&self) -> &'static str {
        self.file.split('.').next().unwrap_or_default()
    }

    pub fn is_fortran(&self) -> bool {
        self.file.ends_with(".f90")
    }

    /// The number of the line after the comment `site: NAME`.
    pub fn line(&self, site: &str) -> u64 {
        let comment = format!("site: {site}");
        self.text
            .lines()
            .position(|line| line.ends_with(&comment))
            .map_or(0, |index| index as u64 + 2)
    }
}
