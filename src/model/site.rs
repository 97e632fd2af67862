//! A construct's place in the source.

use super::{Frame, HostLoop, Location, Named, named_enum};
use crate::symbols::{compiler_strings::is_fortran_file, kernel_name};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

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

    /// Whether this is a directive or a routine for a device, so that its operations come in order.
    pub fn is_offload(self) -> bool {
        self < Self::Library || self.is_openacc()
    }

    /// Whether the construct begins with one call and ends with another.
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
    /// A hash of the directive's words, where the source was readable.
    pub directive_hash: Option<u64>,
    /// A hash of the first lines under the directive.
    pub body_hash: Option<u64>,
    /// The construct was compiled for no device, so it never calls the runtime and has no events.
    pub is_host_only: bool,
    /// The nearest caller first, without those in system headers.
    pub callers: Vec<Frame>,
    /// The name of the Kokkos kernel that the construct serves.
    pub name: Option<String>,
    /// The library's file name, for a library call, or for a sample that no line of the program's led to.
    pub library: Option<String>,
    /// The function that is called in that library, if it is known.
    pub callee: Option<String>,
    /// Where the construct itself is, if this site stands for it at a caller's line.
    pub through: Option<String>,
    /// For a sample: the loop that it fell in, if that does arithmetic. A line has a site for each of its loops.
    pub host_loop: Option<Box<HostLoop>>,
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

    /// A line of code, with no construct.
    pub fn of_line(frame: &Frame) -> Self {
        Self {
            file: frame.file.clone(),
            line: frame.line,
            function: frame.function.clone(),
            address: frame.address.clone(),
            construct: Construct::Code,
            directive_hash: frame.text_hash,
            ..Self::default()
        }
    }

    pub fn location(&self) -> Location<'_> {
        Location {
            file: self.file.as_deref(),
            line: self.line,
            address: self.address.as_deref(),
            function: self.function.as_deref(),
        }
    }

    /// What the site is called in reports: its Kokkos kernel's name, or its location.
    pub fn place(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.location().label())
    }

    pub fn without_callers(&self) -> Self {
        Self {
            callers: Vec::new(),
            ..self.clone()
        }
    }

    /// The site as if its construct stood at a caller's line.
    pub fn at_caller(&self, caller: Option<&Frame>) -> Self {
        let Some(caller) = caller.cloned() else {
            return self.without_callers();
        };
        // The hash is hashed again, so that the site never matches the construct itself in a comparison.
        let directive_hash = self
            .directive_hash
            .map(|hash| XxHash3_64::oneshot(&hash.to_le_bytes()));
        Self {
            file: caller.file,
            line: caller.line,
            column: None,
            function: caller.function,
            address: caller.address,
            directive_hash,
            body_hash: caller.text_hash,
            through: Some(self.place()),
            name: None,
            ..self.without_callers()
        }
    }

    pub fn is_in_fortran(&self) -> bool {
        self.file.as_deref().is_some_and(is_fortran_file)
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
        if let Some(library) = &self.library
            && self.construct == Construct::Library
        {
            return match &self.callee {
                Some(callee) => format!("{callee} in {library}"),
                None => library.clone(),
            };
        }
        let mut directive = self.construct.name().to_owned();
        if self.teams {
            directive += " teams";
        }
        if self.nowait {
            directive += if self.construct.is_openacc() {
                " async"
            } else {
                " nowait"
            };
        }
        directive
    }
}
