//! Holds hsa-headers/ and the table of slots against the real headers of each installed runtime.
//!
//! One probe is generated from the bindings, so that no declaration escapes it. It is compiled once against our
//! headers and once against the runtime's, and both must print the same.

#[allow(dead_code)]
#[path = "../src/sys/slots.rs"]
mod slots;

use regex::Regex;
use std::{fmt::Write, fs, path::Path, process::Command};
use testbed::*;

const PRELUDE: &str = r#"
#include <cstddef>
#include <cstdio>
#include <type_traits>
template <class T> void shape(T *) { std::printf(" %zu%s", sizeof(T), std::is_floating_point_v<T> ? "f" : ""); }
void shape(void *) { std::printf(" void"); }
template <class T> void describe(T *type) { shape(type); }
template <class R, class... A> void describe(R (**)(A...)) { shape((R *)nullptr), (shape((A *)nullptr), ...); }
#define TYPE(name, type) std::printf("%s", name), describe((type *)nullptr), std::puts("");
#define FIELD(type, field) std::printf("%zu ", offsetof(type, field)), TYPE(#type "." #field, std::remove_cv_t<decltype(type::field)>)
#define VALUE(name, value) std::printf("%s %lld\n", name, (long long)(value));
"#;
const REAL_HEADERS: &str = "#include <hsa_api_trace.h>\n#include <amd_hsa_queue.h>\n#include <amd_hsa_signal.h>\n#include <hsa_ven_amd_loader.h>\n#include <omp-tools.h>\n";

fn run_probe(includes: &str, body: &str, folder: &Path) -> String {
    let scratch = tempfile::tempdir().unwrap();
    let source = scratch.path().join("probe.cpp");
    let program = scratch.path().join("probe");
    fs::write(
        &source,
        format!("#define AMD_INTERNAL_BUILD\n{includes}{PRELUDE}int main() {{\n{body}}}\n"),
    )
    .unwrap();
    let built = Command::new(llvm().clangxx())
        .args(["-std=c++17", "-w", "-I"])
        .args([folder, &source])
        .arg("-o")
        .arg(&program)
        .output()
        .unwrap();
    assert!(
        built.status.success(),
        "{}",
        String::from_utf8_lossy(&built.stderr)
    );
    String::from_utf8(Command::new(program).output().unwrap().stdout).unwrap()
}

fn headers_of(rocr: &Rocr) -> std::path::PathBuf {
    rocr.prefix
        .as_deref()
        .unwrap_or(Path::new("/usr"))
        .join("include/hsa")
}

/// The functions of a table, by slot, as the runtime's header lists them.
fn real_table(rocr: &Rocr, table: &str) -> Vec<String> {
    let header = fs::read_to_string(headers_of(rocr).join("hsa_api_trace.h")).unwrap();
    let body = header
        .split(&format!("struct {table} {{"))
        .nth(1)
        .unwrap()
        .split("};")
        .next()
        .unwrap();
    Regex::new(r"(\w+)_fn;")
        .unwrap()
        .captures_iter(body)
        .map(|found| found[1].into())
        .collect()
}

#[test]
fn every_declaration_matches_each_runtimes_headers() {
    let bindings = fs::read_to_string(repository("src/sys/bindings.rs")).unwrap();
    let all = |pattern: &str, text: &str| -> Vec<Vec<String>> {
        Regex::new(pattern)
            .unwrap()
            .captures_iter(text)
            .map(|found| {
                found
                    .iter()
                    .flatten()
                    .skip(1)
                    .map(|part| part.as_str().into())
                    .collect()
            })
            .collect()
    };
    for rocr in Rocr::all() {
        let functions = [
            real_table(rocr, "CoreApiTable"),
            real_table(rocr, "AmdExtTable"),
        ]
        .concat();
        let has_tools = headers_of(rocr).join("hsa_amd_tool.h").exists();
        let is_absent = |name: &str| {
            (name.contains("vmem") && rocr.version == "5.2.3")
                || (!has_tools && (name.contains("scratch") || name == "tools_"))
        };
        let mut common = String::new();
        for constant in all(r"pub const (\w+):", &bindings) {
            writeln!(common, "VALUE(\"{0}\", {0})", constant[0]).unwrap();
        }
        for structure in all(r"pub struct (\w+) \{([^}]*)\}", &bindings)
            .iter()
            .filter(|found| !is_absent(&found[0]))
        {
            // We declare only the start of the root table.
            if structure[0] != "HsaApiTable" {
                writeln!(common, "TYPE(\"{0}\", {0})", structure[0]).unwrap();
            }
            for field in all(r"pub (\w+):", &structure[1])
                .iter()
                .filter(|field| !field[0].starts_with("unused") && !is_absent(&field[0]))
            {
                writeln!(
                    common,
                    "FIELD({}, {})",
                    structure[0],
                    field[0].replace("type_", "type")
                )
                .unwrap();
            }
        }
        let mut ours = common.clone();
        let mut real = common;
        for alias in all(r"pub type (\w+) =", &bindings) {
            let function = alias[0].strip_suffix("_fn");
            if function.is_none_or(|function| functions.iter().any(|known| known == function)) {
                writeln!(ours, "TYPE(\"{0}\", {0})", alias[0]).unwrap();
                writeln!(
                    real,
                    "TYPE(\"{}\", {})",
                    alias[0],
                    function.map_or(alias[0].clone(), |name| format!("decltype(&{name})"))
                )
                .unwrap();
            } else {
                assert_eq!(rocr.version, "5.2.3", "{} is missing", alias[0]);
            }
        }
        let ours = run_probe(
            "#include <hsa_abi.h>\n#include <ompt_abi.h>\n",
            &ours,
            &repository("hsa-headers"),
        );
        let real = run_probe(REAL_HEADERS, &real, &headers_of(rocr));
        assert!(ours.lines().count() > 150 && ours.lines().count() == real.lines().count());
        let differences: Vec<_> = ours
            .lines()
            .zip(real.lines())
            .filter(|(ours, real)| ours != real)
            .collect();
        assert!(
            differences.is_empty(),
            "ROCr {}: {differences:#?}",
            rocr.version
        );
    }
}

#[test]
fn every_slot_matches_each_runtimes_tables() {
    for rocr in Rocr::all() {
        let body = "VALUE(\"\", HSA_CORE_API_TABLE_MAJOR_VERSION) VALUE(\"\", sizeof(CoreApiTable))
            VALUE(\"\", HSA_AMD_EXT_API_TABLE_MAJOR_VERSION) VALUE(\"\", sizeof(AmdExtTable))";
        let numbers: Vec<u32> = run_probe(REAL_HEADERS, body, &headers_of(rocr))
            .split_whitespace()
            .map(|n| n.parse().unwrap())
            .collect();
        assert_eq!(
            slots::core(numbers[0], numbers[1]).unwrap(),
            real_table(rocr, "CoreApiTable"),
            "{}",
            rocr.version
        );
        assert_eq!(
            slots::amd(numbers[2], numbers[3]).unwrap(),
            real_table(rocr, "AmdExtTable"),
            "{}",
            rocr.version
        );
    }
}

#[test]
fn every_slot_matches_the_reference_for_runtimes_that_are_not_installed() {
    let Some(reference) = shared("reference/hsa-table-slots.csv") else {
        return;
    };
    let reference = fs::read_to_string(reference).unwrap();
    let rows: Vec<Vec<&str>> = reference
        .lines()
        .map(|line| line.split(',').collect())
        .collect();
    for (column, version) in rows[0].iter().enumerate().skip(2) {
        let amd = rows.iter().filter(|row| row[0] == "AmdExtTable");
        let mut expected: Vec<(u32, &str)> = amd
            .filter_map(|row| Some((row[column].parse().ok()?, row[1])))
            .collect();
        expected.sort();
        let found = slots::amd(
            if version.starts_with('5') { 1 } else { 2 },
            16 + 8 * expected.len() as u32,
        )
        .unwrap();
        assert_eq!((0..).zip(found).collect::<Vec<_>>(), expected, "{version}");
    }
}

#[test]
fn a_longer_table_is_served_and_an_unknown_one_is_not() {
    let newer = slots::amd(2, 4096).unwrap();
    let expected = [
        "hsa_amd_counted_queue_acquire",
        "hsa_amd_memory_async_batch_copy",
        "hsa_amd_queue_create",
    ];
    assert_eq!([newer[76], newer[78], newer[86]], expected);
    assert_eq!(
        slots::amd(1, 424).unwrap()[47..],
        [
            "hsa_amd_spm_acquire",
            "hsa_amd_spm_release",
            "hsa_amd_spm_set_dest_buffer",
            "hsa_amd_queue_cu_get_mask"
        ]
    );
    assert_eq!(
        [
            slots::amd(1, 392),
            slots::amd(1, 440),
            slots::amd(2, 400),
            slots::amd(3, 608),
            slots::core(3, 1016)
        ],
        [None, None, None, None, None]
    );
}
