//! Makes the agent Kokkos's tool.

use crate::{symbols::linkage::Linkage, sys::os};
use std::{env, ffi::OsString, path::Path};

/// The variable that names a tool from Kokkos 3.7 on, and the one before that. Newer versions print a warning if they
/// find the older variable.
const VARIABLES: [&str; 2] = ["KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"];

/// The variable in which the user has named a tool. Kokkos takes only one.
pub fn users_tool() -> Option<&'static str> {
    VARIABLES
        .into_iter()
        .find(|name| env::var_os(name).is_some_and(|tool| !tool.is_empty()))
}

fn is_newer(program: &Path) -> bool {
    let names_it = |path: &Path| {
        os::map_file(path)
            .is_ok_and(|bytes| memchr::memmem::find(&bytes, VARIABLES[0].as_bytes()).is_some())
    };
    let libraries = || {
        Linkage::libraries(program)
            .unwrap_or_default()
            .into_iter()
            .filter(|(name, _)| name.contains("kokkos"))
    };
    let is_elf =
        program.is_file() && os::map_file(program).is_ok_and(|bytes| bytes.starts_with(b"\x7fELF"));
    is_elf
        && (names_it(program)
            || libraries()
                .filter_map(|(_, path)| path)
                .any(|library| names_it(&library)))
}

/// The variables that must name the agent as a Kokkos tool, for this command.
pub fn variables(words: &[OsString]) -> &'static [&'static str] {
    match users_tool() {
        Some(_) => &[],
        None if words.iter().any(|word| is_newer(word.as_ref())) => &VARIABLES[..1],
        None => &VARIABLES,
    }
}
