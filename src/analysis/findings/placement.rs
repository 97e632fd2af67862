//! Where findings are placed. A catalogue has a site for each call path, and findings are counted at fewer.

use crate::model::{
    Catalogue, Construct, Frame, Location, Origin, Site, SiteId, SourceFacts, true_callers_of,
};
use rustc_hash::FxHashMap;

/// Where the findings of one of the catalogue's sites go.
#[derive(Clone, Copy)]
struct Placed {
    /// Data and idle time are placed at the site's true caller.
    caller: SiteId,
    kernel: SiteId,
    /// The site without its callers.
    construct: SiteId,
}

/// A loop in the source.
#[derive(Clone, PartialEq)]
pub struct Loop {
    pub file: String,
    pub line: u32,
    /// Whether the loop is in the construct's own function, where its variables have the same names.
    pub is_near: bool,
}

impl Loop {
    pub fn label(&self) -> String {
        Location::of_line(&self.file, self.line).label()
    }
}

/// The loops that a site's calls are made in, the innermost first, as far out as the source is known.
fn loops_around(site: &Site, source: &SourceFacts) -> Vec<Loop> {
    let callers = site.callers.iter().map(Frame::location);
    let mut loops = Vec::new();
    for (depth, location) in [site.location()].into_iter().chain(callers).enumerate() {
        let Some((facts, file)) = source.line(location).zip(location.file) else {
            break;
        };
        loops.extend(facts.loops.iter().map(|&line| Loop {
            file: file.into(),
            line,
            is_near: depth == 0,
        }));
    }
    loops
}

#[derive(Default)]
pub struct Placement {
    /// The sites that the returned ids refer to.
    pub sites: Vec<Site>,
    /// For each of `sites`, its construct.
    pub constructs: Vec<SiteId>,
    /// For each of `sites` that has calls, the loops that all of those are made in.
    pub loops: FxHashMap<SiteId, Vec<Loop>>,
    ids: FxHashMap<Site, SiteId>,
    /// For each of the catalogue's sites.
    placed: Vec<Placed>,
}

impl Placement {
    /// A catalogue may grow while it is read. The ids that are in use then stay.
    #[inline]
    pub fn follow(&mut self, catalogue: &Catalogue) {
        if self.placed.len() != catalogue.sites.len() {
            self.place(&catalogue.sites);
        }
    }

    fn id_of(&mut self, site: Site, construct: Option<SiteId>) -> SiteId {
        *self.ids.entry(site).or_insert_with_key(|site| {
            let id = SiteId(self.sites.len());
            self.sites.push(site.clone());
            self.constructs.push(construct.unwrap_or(id));
            id
        })
    }

    fn place(&mut self, sites: &[Site]) {
        self.placed.clear();
        // A kernel is one caller's only if nobody else launches it, as with the instances of a template.
        let mut kernel_places = FxHashMap::default();
        for (site, true_caller) in sites.iter().zip(true_callers_of(sites)) {
            let construct = self.id_of(site.without_callers(), None);
            let caller = self.id_of(site.at_caller(true_caller), Some(construct));
            let kernel = kernel_places.entry(construct).or_insert(caller);
            if *kernel != caller {
                *kernel = construct;
            }
            self.placed.push(Placed {
                caller,
                kernel: caller,
                construct,
            });
        }
        for placed in &mut self.placed {
            placed.kernel = kernel_places[&placed.construct];
        }
    }

    pub fn find_loops(&mut self, catalogue: &Catalogue) {
        for (site, placed) in catalogue.sites.iter().zip(&self.placed) {
            let loops = loops_around(site, &catalogue.source);
            for id in [placed.caller, placed.construct] {
                let shared = self.loops.entry(id).or_insert_with(|| loops.clone());
                let count = shared
                    .iter()
                    .zip(&loops)
                    .take_while(|(one, other)| one == other)
                    .count();
                shared.truncate(count);
            }
        }
    }

    pub fn caller(&self, site: SiteId) -> SiteId {
        self.placed[site.0].caller
    }

    pub fn construct(&self, site: SiteId) -> SiteId {
        self.placed[site.0].construct
    }

    /// A library's kernel has no site, and is known by its symbol.
    pub fn kernel(&self, origin: Origin) -> Origin {
        let Origin::Site(site) = origin else {
            return origin;
        };
        if self.sites[self.construct(site).0].construct == Construct::Library {
            Origin::Outside
        } else {
            Origin::Site(self.placed[site.0].kernel)
        }
    }
}
