//! A construct's place in the source.

use super::{Catalogue, KernelId, Named, Origin, named_enum};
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
    }
}

/// Equal sites are one, however often the compiler inlined them. Instances of a template differ in `function`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
}

impl Site {
    /// All that a kernel's symbol tells of its target region, if it has one.
    pub fn of_kernel(symbol: &str) -> Option<Self> {
        let kernel_name::Region { function, line } = kernel_name::region(symbol)?;
        let (file, column, address, teams, nowait, variables, directive_hash, body_hash, is_host_only) =
            Default::default();
        let (function, construct, kernel_symbol) =
            (Some(function), Construct::Target, Some(kernel_name::without_suffix(symbol).into()));
        Some(Self {
            file,
            line,
            column,
            function,
            address,
            construct,
            teams,
            nowait,
            kernel_symbol,
            variables,
            directive_hash,
            body_hash,
            is_host_only,
        })
    }
    /// Such as `jacobi.c:42`, or the best that is known.
    pub fn place(&self) -> String {
        let file = self.file.as_ref().and_then(|file| Path::new(file).file_name()?.to_str());
        match (file.or(self.function.as_deref()), self.line) {
            (Some(owner), Some(line)) => format!("{owner}:{line}"),
            (owner, _) => self.address.as_deref().or(owner).unwrap_or("?").into(),
        }
    }

    /// Such as `target teams nowait`.
    pub fn directive(&self) -> String {
        [self.construct.name(), if self.teams { " teams" } else { "" }, if self.nowait { " nowait" } else { "" }]
            .concat()
    }
}

/// Where work is, in terms that need no catalogue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
            (_, Some(symbol)) => Site::of_kernel(symbol).map_or_else(|| Self::Kernel(symbol.into()), Self::Site),
            (_, None) => Self::Outside,
        }
    }

    pub fn site(&self) -> Option<&Site> {
        if let Self::Site(site) = self { Some(site) } else { None }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Site(site) => site.place(),
            Self::Kernel(symbol) => kernel_name::truncated(symbol),
            Self::Outside => "(outside any construct)".into(),
        }
    }
}
