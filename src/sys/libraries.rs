//! Where ROCm is, and whose code a loaded file is, by its name.

use std::{
    env,
    path::{Path, PathBuf},
};

/// The kernel with which AMD's OpenMP runtime prepares the heap for `malloc` on a device.
pub const HEAP_KERNEL: &str = "__omp_dm_init_kernel";
/// The kernels with which HIP copies from one buffer to another.
pub const COPY_KERNEL: &str = "__amd_rocclr_copyBuffer";
pub const ALIGNED_COPY_KERNEL: &str = "__amd_rocclr_copyBufferAligned";
/// How the names of the kernels start that run an image's global constructors, or prepare its heap.
pub const CONSTRUCTOR_KERNELS: [&str; 3] = ["amdgcn.device.init", "_init_array", HEAP_KERNEL];

/// The folders in which ROCm may be, the likeliest first.
pub fn rocm_folders() -> impl Iterator<Item = PathBuf> {
    let named = env::var_os("ROCM_PATH").filter(|folder| !folder.is_empty());
    named
        .map(PathBuf::from)
        .into_iter()
        .chain(["/opt/rocm".into()])
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    /// The executable, or a library with target regions.
    Program,
    /// Any other library that is not known.
    Library,
    /// A library of ROCm, or one that is installed with the system.
    Vendor,
    Mpi,
    /// OpenMP, HSA, HIP, or the agent: where threads wait, and through which all GPU work passes.
    Runtime,
    /// libc and the like, which serve whoever calls them.
    System,
}

// How the names of each owner's files start.
const RUNTIMES: &str = "libhsaprof libomp libiomp libgomp libhsa-runtime libhsakmt libamdhip libamd_comgr libLLVM libkfdsim libdrm";
const SYSTEM: &str =
    "libc.so libc-2 libpthread libdl librt ld-linux ld-2 linux-vdso libstdc++ libc++ libgcc_s";
const VENDORS: &str = "libroc libhip librccl libMIOpen libm.so libm-2 libmvec libgfortran";
const MPI: &str = "libmpi libopen-pal libopen-rte mca_ libucp libuct libucs libfabric";

impl Owner {
    /// The result is never `Program`, which no name tells.
    pub fn of_library(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_among = |names: &str| names.split(' ').any(|start| name.starts_with(start));
        let is_installed = ["/usr/lib", "/usr/lib64", "/lib", "/lib64"]
            .iter()
            .any(|folder| path.starts_with(folder));
        if is_among(RUNTIMES) {
            Self::Runtime
        } else if is_among(SYSTEM) {
            Self::System
        } else if is_among(MPI) {
            Self::Mpi
        } else if is_among(VENDORS) || is_installed {
            Self::Vendor
        } else {
            Self::Library
        }
    }

    /// Whether the code only serves its caller, so that nothing is attributed to it.
    pub fn is_plumbing(self) -> bool {
        matches!(self, Self::Runtime | Self::System)
    }
}

/// Whether a source file is a header of the system, of ROCm or of Kokkos.
pub fn is_system_header(file: &str) -> bool {
    let is_installed = ["/usr/include/", "/usr/lib/", "/opt/rocm"]
        .iter()
        .any(|start| file.starts_with(start));
    is_installed
        || ["/include/c++/", "/Kokkos_", "/KokkosExp_"]
            .iter()
            .any(|part| file.contains(part))
}

/// Whether a kernel's demangled name is one of RCCL's. Those wait for kernels on other GPUs.
pub fn is_collective_kernel(name: &str) -> bool {
    let name = name.trim_start_matches("void ");
    ["nccl", "rccl", "msccl"]
        .iter()
        .any(|start| name.starts_with(start))
}

/// Whether a kernel's demangled name is one that ROCm's libraries give theirs.
pub fn is_vendors_kernel(name: &str) -> bool {
    const STARTS: &str = "__amd_rocclr_ Cijk_ rocblas rocsparse rocsolver rocprim rocrand rocfft fft_rtc_ hipcub nccl rccl miopen MIOpen";
    let name = name
        .trim_start_matches("void ")
        .trim_start_matches("(anonymous namespace)::");
    STARTS.split(' ').any(|start| name.starts_with(start))
}
