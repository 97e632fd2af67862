//! C++ and Fortran names as their authors wrote them. A name that is not mangled comes back as it is.

use cpp_demangle::{DemangleOptions, Symbol};

fn cpp(symbol: &str, options: DemangleOptions) -> Option<String> {
    // Without the prefix, a C function called `f` would be read as the type `float`.
    symbol
        .starts_with("_Z")
        .then(|| Symbol::new(symbol).ok()?.demangle(&options).ok())?
}

/// Flang's names are lower case, so each capital letter starts a part: a module, a submodule, a host or a procedure.
fn flang(symbol: &str) -> Option<String> {
    let tagged = symbol.strip_prefix("_Q")?;
    if tagged == "Qmain" {
        return Some("main".into());
    }
    let is_procedure = tagged.starts_with(['M', 'F', 'P'])
        && tagged.chars().rfind(char::is_ascii_uppercase) == Some('P');
    let parts: Vec<_> = tagged
        .split(|c: char| c.is_ascii_uppercase())
        .filter(|part| !part.is_empty())
        .collect();
    is_procedure.then(|| parts.join("::"))
}

/// The name of a module variable or a saved variable, such as the `cells` of `_QMgridEcells`.
pub fn fortran_variable(symbol: &str) -> Option<&str> {
    let (_, name) = symbol.strip_prefix("_Q")?.rsplit_once('E')?;
    let is_name = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    is_name.then_some(name)
}

fn gfortran(symbol: &str) -> Option<String> {
    if symbol == "MAIN__" {
        return Some("main".into());
    }
    let (module, procedure) = symbol.strip_prefix("__")?.split_once("_MOD_")?;
    Some(format!("{module}::{procedure}"))
}

/// A demangled name with its return type and its parameters, as rocprofv3 shows a kernel.
pub fn signature(symbol: &str) -> String {
    cpp(symbol, DemangleOptions::new()).unwrap_or_else(|| symbol.into())
}

/// The qualified name alone. A part that the compiler split off, such as `f.omp_outlined`, is named after its owner.
pub fn function(symbol: &str) -> String {
    let owner = symbol
        .split('.')
        .next()
        .filter(|owner| !owner.is_empty())
        .unwrap_or(symbol);
    cpp(owner, DemangleOptions::new().no_params().no_return_type())
        .or_else(|| flang(owner))
        .or_else(|| gfortran(owner))
        .unwrap_or_else(|| owner.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_read_as_in_their_source() {
        for (symbol, name) in [
            ("f", "f"),
            ("_ZN6solver4axpyIdEEvPT_i", "solver::axpy<double>"),
            ("_Z5sweepPd.omp_outlined", "sweep"),
            ("_QQmain", "main"),
            ("_QPrelax", "relax"),
            ("_QMnorm_modPnorm", "norm_mod::norm"),
            ("_QMgridShaloFexchangePpack", "grid::halo::exchange::pack"),
            ("_QMgridEcells", "_QMgridEcells"),
            ("__grid_MOD_relax", "grid::relax"),
            (".omp_task_entry.", ".omp_task_entry."),
            ("_Znot_a_symbol", "_Znot_a_symbol"),
        ] {
            assert_eq!(function(symbol), name);
        }
        assert_eq!(signature("_Z5scalePfi"), "scale(float*, int)");
    }
}
