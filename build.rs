//! Builds the agent for the executable to embed, since `cargo install` installs nothing but executables.

use std::{env, fs, path::PathBuf, process::Command};

fn main() {
    for input in [
        "hsa-headers",
        "src/lib.rs",
        "src/sys",
        "src/journal",
        "src/agent",
        "Cargo.toml",
    ] {
        println!("cargo::rerun-if-changed={input}");
    }
    #[cfg(feature = "regenerate-bindings")]
    regenerate_bindings();
    if env::var_os("CARGO_FEATURE_CLI").is_some() {
        build_agent();
    }
}

fn build_agent() {
    let variable = |name: &str| env::var(name).expect("cargo sets this variable");
    let (target_dir, target) = (
        PathBuf::from(variable("OUT_DIR")).join("agent"),
        variable("TARGET"),
    );
    let mut cargo = Command::new(variable("CARGO"));
    cargo
        .args([
            "rustc",
            "--quiet",
            "--lib",
            "--crate-type=cdylib",
            "--no-default-features",
            "--features=agent",
        ])
        .args(["--profile=agent", "--target", &target, "--target-dir"])
        .arg(&target_dir)
        // ROCr closes its tools at each shutdown, while the agent's thread and callbacks live on.
        .args(["--", "-Clink-arg=-Wl,-z,nodelete"])
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    for (name, _) in
        env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"CARGO_FEATURE_"))
    {
        cargo.env_remove(name);
    }
    assert!(
        cargo.status().expect("cargo can be started").success(),
        "the agent did not build"
    );

    let library = target_dir.join(target).join("agent/libhsaprof.so");
    let hash = xxhash_rust::xxh3::xxh3_64(&fs::read(&library).expect("cargo wrote the agent"));
    println!("cargo::rustc-env=AGENT_LIBRARY={}", library.display());
    println!("cargo::rustc-env=AGENT_HASH={hash:016x}");
}

#[cfg(feature = "regenerate-bindings")]
fn regenerate_bindings() {
    let bindings = bindgen::builder()
        .headers(["hsa-headers/hsa_abi.h", "hsa-headers/ompt_abi.h"])
        .allowlist_file(".*hsa-headers/.*")
        .derive_default(true)
        .layout_tests(false)
        .generate_comments(false)
        .use_core()
        .disable_header_comment()
        .raw_line("// Generated from hsa-headers/ by `cargo check --features regenerate-bindings`.")
        .generate()
        .expect("the headers parse")
        .to_string();
    let path = "src/sys/bindings.rs";
    if fs::read_to_string(path).ok().as_ref() != Some(&bindings) {
        fs::write(path, bindings).expect("the bindings can be written");
    }
}
