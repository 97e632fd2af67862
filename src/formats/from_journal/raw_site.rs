//! A site as the journal defines it.

use crate::{
    journal::record::{self, TextId, construct},
    model::{Construct, Named, Phase},
};

#[derive(Default)]
pub struct RawSite {
    pub site: record::Site,
    pub items: Vec<record::SiteItem>,
    pub callers: Vec<record::SiteCaller>,
    pub callee: Option<record::SiteCallee>,
    pub name: Option<TextId>,
    pub symbol: Option<TextId>,
    pub kernels: Vec<record::SiteKernel>,
}

impl RawSite {
    /// The construct, as far as the runtime's entry point tells it.
    pub fn construct(&self) -> Construct {
        construct_and_phase(self.site.construct).0
    }

    pub fn phase(&self) -> Phase {
        construct_and_phase(self.site.construct).1
    }

    /// Whether the site has any of these flags from [`construct`].
    pub fn has(&self, flags: u32) -> bool {
        self.site.construct & flags != 0
    }
}

fn construct_and_phase(bits: u32) -> (Construct, Phase) {
    let either = |openmp, openacc| {
        if bits & construct::OPENACC == 0 {
            openmp
        } else {
            openacc
        }
    };
    match bits & construct::KIND_MASK {
        construct::ENTER_DATA => (
            either(Construct::EnterData, Construct::AccEnterData),
            Phase::Enter,
        ),
        construct::EXIT_DATA => (
            either(Construct::ExitData, Construct::AccExitData),
            Phase::Exit,
        ),
        construct::UPDATE => (
            either(Construct::Update, Construct::AccUpdate),
            Phase::Update,
        ),
        construct::WAIT => (Construct::AccWait, Phase::Routine),
        // The model lists these constructs in the same order as the journal.
        number @ construct::ALLOC..=construct::PARALLEL => {
            (Construct::ALL[number as usize], Phase::Routine)
        }
        _ => (
            either(Construct::Target, Construct::AccParallel),
            Phase::Target,
        ),
    }
}
