//! Builds the agent for the executable to embed, since `cargo install` installs nothing but executables.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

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
        println!("cargo::rerun-if-changed=src");
        println!("cargo::rustc-env=SOURCE_HASH={:016x}", hash_of_source());
    }
}

/// A database's cached summary is read only by a build of the same source.
fn hash_of_source() -> u64 {
    let paths = glob::glob("src/**/*.rs").expect("the pattern is valid");
    let mut source = Vec::new();
    for path in paths {
        source.extend(fs::read(path.expect("src can be listed")).expect("src can be read"));
    }
    twox_hash::XxHash3_64::oneshot(&source)
}

fn cargo_variable(name: &str) -> String {
    env::var(name).expect("cargo sets this variable")
}

fn build_agent() {
    let out_dir = PathBuf::from(cargo_variable("OUT_DIR"));
    let target = cargo_variable("TARGET");
    println!("cargo::rerun-if-env-changed=HSAPROF_AGENT_TARGET_DIR");
    let target_dir = match env::var_os("HSAPROF_AGENT_TARGET_DIR") {
        Some(shared) => PathBuf::from(shared),
        None => out_dir.join("agent"),
    };

    let mut cargo = Command::new(cargo_variable("CARGO"));
    cargo
        .args(["rustc", "--quiet", "--lib", "--crate-type=staticlib"])
        .args(["--no-default-features", "--features=agent"])
        .args(["--profile=agent", "--target", &target, "--target-dir"])
        .arg(&target_dir)
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"CARGO_FEATURE_") {
            cargo.env_remove(name);
        }
    }
    let status = cargo.status().expect("cargo can be started");
    assert!(status.success(), "the agent did not build");

    let built = target_dir.join(target).join("agent");
    let library = out_dir.join("libhsaprof.so");
    link_agent(&built.join("libhsaprof.a"), &library);
    let bytes = fs::read(&library).expect("the linker wrote the agent");
    // scripts/release.sh checks this copy.
    fs::write(built.join("libhsaprof.so"), &bytes).expect("the build folder is writable");
    let hash = twox_hash::XxHash3_64::oneshot(&bytes);
    println!("cargo::rustc-env=AGENT_LIBRARY={}", library.display());
    println!("cargo::rustc-env=AGENT_HASH={hash:016x}");
}

/// rustc cannot make a shared library that has symbol versions, so this does the last step.
fn link_agent(archive: &Path, library: &Path) {
    let linker = env::var_os("RUSTC_LINKER").unwrap_or("cc".into());
    let status = Command::new(linker)
        .args(["-shared", "-o"])
        .arg(library)
        .arg("-Wl,--whole-archive")
        .arg(archive)
        .arg("-Wl,--no-whole-archive,--version-script=src/agent/exports.map")
        .arg("-Wl,--gc-sections,--strip-debug,--as-needed,-z,defs,-z,now,-z,relro,-z,noexecstack")
        // ROCr closes its tools at each shutdown, while the agent's thread and callbacks live on.
        .arg("-Wl,-z,nodelete")
        .args(["-lgcc_s", "-lpthread", "-lm", "-ldl"])
        .status();
    assert!(
        status.expect("the linker can be started").success(),
        "the agent did not link"
    );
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
