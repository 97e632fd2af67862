//! Builds this crate a second time, as the optimised library that is preloaded under ROCr.

use std::{env, path::PathBuf, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=src");
    if env::var_os("CARGO_FEATURE_DRIVER").is_some() {
        return;
    }
    // Like the agent, the driver is built once for clippy and for the tests.
    println!("cargo::rerun-if-env-changed=HSAPROF_AGENT_TARGET_DIR");
    let folder = env::var_os("HSAPROF_AGENT_TARGET_DIR").or(env::var_os("OUT_DIR"));
    let target = PathBuf::from(folder.expect("cargo sets OUT_DIR")).join("driver");
    let status = Command::new(env::var_os("CARGO").unwrap())
        .args([
            "rustc",
            "--quiet",
            "--lib",
            "--crate-type=cdylib",
            "--features=driver",
            "--release",
            "--target-dir",
        ])
        .arg(&target)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo can be started");
    assert!(status.success(), "the simulated driver did not build");
    println!(
        "cargo::rustc-env=KFDSIM_LIBRARY={}",
        target.join("release/libkfdsim.so").display()
    );
}
