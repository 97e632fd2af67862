//! Names and lines: from symbols, the compiler's strings, debug information and source text.

pub mod compiler_strings;
pub mod debug_file;
pub mod debug_info;
pub mod demangle;
pub mod descriptor;
pub mod device_code;
pub mod embedded;
pub mod kernel_name;
pub mod kernel_parameters;
pub mod linkage;
pub mod offload;
pub mod source;
