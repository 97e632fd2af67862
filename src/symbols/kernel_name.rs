//! What a kernel's symbol tells about the target region that it was made from.

use super::demangle;
use regex::Regex;
use std::sync::LazyLock;

#[derive(Debug, PartialEq)]
pub struct Region {
    /// The demangled name of the function that has the region.
    pub function: String,
    pub line: Option<u32>,
}

static FORMS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        // Clang, flang and Cray's C. The two numbers identify the source file on the machine that built it.
        r"^__omp_offloading_[0-9a-f]+_[0-9a-f]+_(?<function>.+)_l(?<line>[0-9]+)(?:_[0-9]+)?(?:_cce\$.*)?$",
        // Classic Flang, Cray Fortran and GCC.
        r"^__nv_(?<function>.+?)_+F[0-9]+L(?<line>[0-9]+)_[0-9]+_?$",
        r"^(?<function>.+?)_?\$ck_L(?<line>[0-9]+)_[0-9]+(?:_cce\$.*)?$",
        r"^(?<function>.+)\._omp_fn\.[0-9]+$",
    ]
    .map(|form| Regex::new(form).expect("the pattern is valid"))
});

/// The runtime knows a kernel by its descriptor, whose symbol has a suffix.
pub fn without_suffix(symbol: &str) -> &str {
    symbol.strip_suffix(".kd").unwrap_or(symbol)
}

pub fn region(symbol: &str) -> Option<Region> {
    let parts = FORMS
        .iter()
        .find_map(|form| form.captures(without_suffix(symbol)))?;
    let line = parts
        .name("line")
        .and_then(|line| line.as_str().parse().ok());
    // Cray Fortran puts a procedure's module behind it.
    let function = parts["function"]
        .split_once('$')
        .filter(|_| symbol.contains("$ck_L"))
        .map(|(procedure, module)| format!("{module}::{procedure}"));
    Some(Region {
        function: function.unwrap_or_else(|| demangle::function(&parts["function"])),
        line,
    })
}

/// Whether a kernel is from a compiler whose runtime calls none of LLVM's entry points, or passes them no source.
pub fn is_crays_or_classic_flangs(symbol: &str) -> bool {
    FORMS[1..3]
        .iter()
        .any(|form| form.is_match(without_suffix(symbol)))
        || symbol.contains("_cce$")
}

/// A kernel's name as rocprofv3 shows it.
pub fn display_name(symbol: &str) -> String {
    demangle::signature(without_suffix(symbol))
}

/// The bare name of the function, with no namespace, template arguments or parameters.
pub fn truncated(symbol: &str) -> String {
    let mut depth = 0;
    let is_outside = |&c: &char| {
        depth += i32::from("<(".contains(c)) - i32::from(">)".contains(c));
        depth == 0 && !">)".contains(c)
    };
    let bare: String = display_name(symbol).chars().filter(is_outside).collect();
    bare.trim_end()
        .rsplit([' ', ':'])
        .next()
        .unwrap_or_default()
        .into()
}

/// A kernel's name for people. A target region's kernel is `function:line`.
pub fn readable(symbol: &str) -> String {
    match region(symbol) {
        Some(Region {
            function,
            line: Some(line),
        }) => format!("{function}:{line}"),
        _ => display_name(symbol),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compilers_kernels_become_function_and_line() {
        for (symbol, name) in [
            ("__omp_offloading_fe00_98c5e7_main_l12.kd", "main:12"),
            (
                "__omp_offloading_fe00_98c5e7_solve_l2_norm_l40_1",
                "solve_l2_norm:40",
            ),
            (
                "__omp_offloading_fe00_98c5e7__Z1fIdEvPT_i_l5",
                "f<double>:5",
            ),
            (
                "__omp_offloading_32_2f3c6__QMnorm_modPnorm_l26",
                "norm_mod::norm:26",
            ),
            (
                "__omp_offloading_73ac72ce_2c01a2_main_l31_cce$noloop$form.kd",
                "main:31",
            ),
            ("__nv_relax__F1L88_2_", "relax:88"),
            ("relax_$ck_L17_1.kd", "relax:17"),
            ("relax$grid_$ck_L17_1_cce$noloop$form.kd", "grid::relax:17"),
            ("main._omp_fn.0.kd", "main._omp_fn.0"),
            ("_Z5scalePfi.kd", "scale(float*, int)"),
            ("amdgcn.device.init.kd", "amdgcn.device.init"),
        ] {
            assert_eq!(readable(symbol), name);
        }
        assert_eq!(
            truncated("void (anonymous namespace)::blas::add<float, 3u>(float*, a::b<int>)"),
            "add"
        );
        assert_eq!(
            region("main._omp_fn.0.kd"),
            Some(Region {
                function: "main".into(),
                line: None
            })
        );
    }
}
