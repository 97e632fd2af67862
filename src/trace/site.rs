//! A construct's place in the source.

use super::{Catalogue, Frame, KernelId, Named, Origin, named_enum};
use crate::symbols::kernel_name;
use serde::{Deserialize, Serialize};
use std::path::Path;

named_enum! {
    Construct {
        Target = "target",
        Data = "target data",
        EnterData = "target enter data",
        ExitData = "target exit data",
        Update = "target update",
        Alloc = "omp_target_alloc",
        Free = "omp_target_free",
        Memcpy = "omp_target_memcpy",
        MemcpyAsync = "omp_target_memcpy_async",
        MemcpyRect = "omp_target_memcpy_rect",
        MemcpyRectAsync = "omp_target_memcpy_rect_async",
        Memset = "omp_target_memset",
        MemsetAsync = "omp_target_memset_async",
        Associate = "omp_target_associate_ptr",
        Disassociate = "omp_target_disassociate_ptr",
        /// A call of a library that gives a GPU work.
        Library = "library call",
        /// Any other call, as of MPI or an allocator.
        Call = "call",
        /// Where a sample fell.
        Code = "code",
        Parallel = "parallel",
        AccParallel = "acc parallel",
        AccKernels = "acc kernels",
        AccSerial = "acc serial",
        AccData = "acc data",
        AccEnterData = "acc enter data",
        AccExitData = "acc exit data",
        AccUpdate = "acc update",
        AccWait = "acc wait",
    }
}

impl Construct {
    pub fn is_routine(self) -> bool {
        (Self::Alloc..=Self::Disassociate).contains(&self)
    }

    pub fn is_openacc(self) -> bool {
        self >= Self::AccParallel
    }

    /// Whether it is a directive or a routine for a device, so that its operations come in order.
    pub fn is_offload(self) -> bool {
        self < Self::Library || self.is_openacc()
    }

    /// It begins with one call and ends with another.
    pub fn is_region(self) -> bool {
        matches!(self, Self::Data | Self::AccData)
    }
}

#[allow(clippy::derivable_impls)]
impl Default for Construct {
    fn default() -> Self {
        Self::Target
    }
}

/// Equal sites are one, however often the compiler inlined them. Instances of a template differ in `function`. A catalogue
/// has one for each path of callers.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    pub function: Option<String>,
    /// Where there is no line: the call's place in the machine code, such as `main+0x1a4`.
    pub address: Option<String>,
    pub construct: Construct,
    pub teams: bool,
    pub nowait: bool,
    pub kernel_symbol: Option<String>,
    pub variables: Vec<String>,
    /// Of the directive's words, where the source was readable.
    pub directive_hash: Option<u64>,
    /// Of the first lines under it.
    pub body_hash: Option<u64>,
    /// It was compiled for no device, so it never calls the runtime and has no events.
    pub is_host_only: bool,
    /// The nearest first, without those in system headers.
    pub callers: Vec<Frame>,
    /// Of the Kokkos kernel that it serves.
    pub name: Option<String>,
    /// Of a library call, or of a sample that no line of the program's led to: the file's name, and the function if it is known.
    pub library: Option<String>,
    pub callee: Option<String>,
    /// Where the construct itself is, if this stands for it at a caller's line.
    pub through: Option<String>,
}

/// Such as `jacobi.c:42`, or the best that is known.
pub(super) fn place_of(
    file: &Option<String>,
    line: Option<u32>,
    function: &Option<String>,
    address: &Option<String>,
) -> String {
    let file = file
        .as_ref()
        .and_then(|file| Path::new(file).file_name()?.to_str());
    match (file.or(function.as_deref()), line) {
        (Some(owner), Some(line)) => format!("{owner}:{line}"),
        (owner, _) => address.as_deref().or(owner).unwrap_or("?").into(),
    }
}

impl Site {
    /// All that a kernel's symbol tells of its target region, if it has one.
    pub fn of_kernel(symbol: &str) -> Option<Self> {
        let kernel_name::Region { function, line } = kernel_name::region(symbol)?;
        Some(Self {
            line,
            function: Some(function),
            kernel_symbol: Some(kernel_name::without_suffix(symbol).into()),
            ..Self::default()
        })
    }

    pub fn place(&self) -> String {
        self.name
            .clone()
            .unwrap_or_else(|| place_of(&self.file, self.line, &self.function, &self.address))
    }

    /// libgomp tells of no data operations, and may launch a kernel after its construct.
    pub fn is_libgomps(&self) -> bool {
        self.construct.is_openacc()
            || self
                .kernel_symbol
                .as_ref()
                .is_some_and(|symbol| symbol.contains("._omp_fn."))
    }

    /// Such as `target teams nowait`.
    pub fn directive(&self) -> String {
        if let Some(library) = self
            .library
            .as_ref()
            .filter(|_| self.construct == Construct::Library)
        {
            return self
                .callee
                .as_ref()
                .map_or(library.clone(), |callee| format!("{callee} in {library}"));
        }
        [
            self.construct.name(),
            if self.teams { " teams" } else { "" },
            if !self.nowait {
                ""
            } else if self.construct.is_openacc() {
                " async"
            } else {
                " nowait"
            },
        ]
        .concat()
    }
}

/// Where work is, in terms that need no catalogue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "nearly every place is a site")]
pub enum Place {
    Site(Site),
    /// By its symbol.
    Kernel(String),
    Outside,
}

impl Place {
    /// A kernel outside any construct may still name one by its symbol.
    pub fn of(catalogue: &Catalogue, origin: Origin, kernel: Option<KernelId>) -> Self {
        let symbol = kernel.map(|kernel| kernel_name::without_suffix(&catalogue[kernel].symbol));
        match (origin, symbol) {
            (Origin::Site(site), _) => Self::Site(catalogue[site].clone()),
            (_, Some(symbol)) => {
                Site::of_kernel(symbol).map_or_else(|| Self::Kernel(symbol.into()), Self::Site)
            }
            (_, None) => Self::Outside,
        }
    }

    pub fn site(&self) -> Option<&Site> {
        if let Self::Site(site) = self {
            Some(site)
        } else {
            None
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Site(site) => site.place(),
            Self::Kernel(symbol) => kernel_name::truncated(symbol),
            Self::Outside => "(outside any construct)".into(),
        }
    }
}
