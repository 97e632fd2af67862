//! Builds this crate a second time, as the optimised library that is preloaded under ROCr.

use std::{env, path::PathBuf, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=src");
    if env::var_os("CARGO_FEATURE_DRIVER").is_some() {
        return;
    }
    let target = PathBuf::from(env::var_os("OUT_DIR").unwrap()).join("driver");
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
