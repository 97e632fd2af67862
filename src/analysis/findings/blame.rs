//! Where findings are placed. A catalogue has a site for each path, and the folds count in fewer.

use crate::trace::*;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Blame {
    /// What the ids below refer to.
    pub sites: Vec<Site>,
    /// For each of the catalogue's: at its true caller, for its kernel, and alone.
    ids: Vec<[SiteId; 3]>,
    /// For each of `sites`, its construct alone.
    pub constructs: Vec<SiteId>,
}

impl Blame {
    /// A catalogue may grow while it is read, and the ids that are in use then stay.
    pub fn renewed(self, sites: &[Site]) -> Self {
        let mut known: FxHashMap<_, _> =
            self.sites.iter().cloned().zip((0..).map(SiteId)).collect();
        let mut blame = self;
        let mut add = |site: Site, construct: Option<SiteId>| {
            *known.entry(site).or_insert_with_key(|site| {
                blame
                    .constructs
                    .push(construct.unwrap_or(SiteId(blame.sites.len())));
                blame.sites.push(site.clone());
                SiteId(blame.sites.len() - 1)
            })
        };
        let pair = |(site, caller): (&Site, _)| {
            let alone = add(site.alone(), None);
            (add(site.at(caller), Some(alone)), alone)
        };
        let pairs: Vec<_> = sites.iter().zip(true_callers_of(sites)).map(pair).collect();
        // A kernel is one caller's only if nobody else launches it, as with the instances of a template.
        let mut sole = FxHashMap::default();
        for &(caller, alone) in &pairs {
            sole.entry(alone)
                .and_modify(|known| *known = if *known == caller { caller } else { alone })
                .or_insert(caller);
        }
        Self {
            ids: pairs
                .into_iter()
                .map(|(caller, alone)| [caller, sole[&alone], alone])
                .collect(),
            ..blame
        }
    }

    pub fn is_for(&self, catalogue: &Catalogue) -> bool {
        self.ids.len() == catalogue.sites.len()
    }

    pub fn caller(&self, site: SiteId) -> SiteId {
        self.ids[site.0][0]
    }

    /// A library's kernel is known by its symbol.
    pub fn kernel(&self, origin: Origin) -> Origin {
        match origin {
            Origin::Site(site)
                if self.sites[self.alone(site).0].construct == Construct::Library =>
            {
                Origin::Outside
            }
            Origin::Site(site) => Origin::Site(self.ids[site.0][1]),
            other => other,
        }
    }

    pub fn alone(&self, site: SiteId) -> SiteId {
        self.ids[site.0][2]
    }
}
