//! A profiler for OpenMP offload programs on AMD GPUs. This library serves the `hsaprof` executable alone: the
//! command line and the files are the interface, and docs/architecture.md is the map of the code.

#![deny(unsafe_code)]

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("hsaprof runs on x86-64 Linux only");

// Each build uses its own half of these two. Unit tests build both halves, and so find what is dead.
#[allow(unsafe_code)]
#[cfg_attr(not(test), allow(dead_code))]
mod journal;
#[allow(unsafe_code)]
#[cfg_attr(not(test), allow(dead_code))]
mod sys;

#[allow(unsafe_code)]
#[cfg(any(feature = "agent", test))]
mod agent;

#[cfg(feature = "cli")]
mod analysis;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
mod counters;
#[cfg(feature = "cli")]
mod directives;
#[cfg(feature = "cli")]
mod doctor;
#[cfg(feature = "cli")]
mod formats;
#[allow(unsafe_code)]
#[cfg(feature = "cli")]
mod launch;
#[cfg(feature = "cli")]
mod machine_code;
#[cfg(feature = "cli")]
mod model;
#[cfg(feature = "cli")]
mod pipeline;
#[allow(unsafe_code)]
#[cfg(feature = "cli")]
mod remote;
#[cfg(feature = "cli")]
mod report;
#[cfg(feature = "cli")]
mod symbols;
#[cfg(feature = "cli")]
mod threads;
#[cfg(feature = "cli")]
mod units;

#[cfg(feature = "cli")]
pub use cli::main;

/// Makes a property test try the same cases in every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
