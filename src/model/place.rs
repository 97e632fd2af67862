//! Where work is: at a site, in a kernel that has none, or nowhere that is known.

use super::{Catalogue, KernelId, Origin, SharedSite, Site};
use crate::symbols::kernel_name;
use serde::{Deserialize, Serialize};

/// Unlike an [`Origin`], a place needs no catalogue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Place {
    Site(SharedSite),
    /// A kernel, by its symbol.
    Kernel(String),
    Outside,
}

impl Place {
    pub fn at(site: Site) -> Self {
        Self::Site(site.into())
    }

    /// A kernel outside any construct may still name one by its symbol.
    pub fn of(catalogue: &Catalogue, origin: Origin, kernel: Option<KernelId>) -> Self {
        let symbol = kernel.map(|kernel| kernel_name::without_suffix(&catalogue[kernel].symbol));
        match (origin, symbol) {
            (Origin::Site(site), _) => Self::at(catalogue[site].clone()),
            (_, Some(symbol)) => {
                Site::of_kernel(symbol).map_or_else(|| Self::Kernel(symbol.into()), Self::at)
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

    pub fn kernel_symbol(&self) -> Option<&str> {
        match self {
            Self::Site(site) => site.kernel_symbol.as_deref(),
            Self::Kernel(symbol) => Some(symbol),
            Self::Outside => None,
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
