//! What the rules are given to judge: a whole process, one of its variables, or one of its kernels.

use super::{
    clause_text::ClauseText,
    kernels::{KernelAccount, Launches},
    observer::Observer,
    variable_costs::{Account, Subject, Sum},
    wording::Advice,
};
use crate::{
    analysis::finding::{Finding, FindingKind},
    model::{Catalogue, Construct, DirectiveFacts, Kernel, KernelId, Origin, Place, Site},
    symbols::kernel_name,
    sys::libraries::{self, Owner},
    units,
};

/// Fewer copies or allocations than this are no pattern.
pub const MANY: u64 = 8;

pub struct Evidence<'a> {
    pub catalogue: &'a Catalogue,
    pub after_startup_ns: u64,
    pub observer: &'a Observer,
}

/// One variable at one site, on one GPU.
pub struct Variable<'a> {
    pub catalogue: &'a Catalogue,
    pub observer: &'a Observer,
    pub subject: Subject,
    /// The directive itself, where the subject's site may be a caller of it.
    pub construct: &'a Site,
    pub account: &'a Account,
    /// Whether any variable came back changed.
    pub kernels_write: bool,
}

/// One kernel at one place.
pub struct Launched<'a> {
    pub catalogue: &'a Catalogue,
    pub kernel: &'a Kernel,
    pub place: Place,
    /// The text of its directive, if that was read.
    pub directive: Option<&'a DirectiveFacts>,
    pub is_fortran: bool,
    pub account: &'a KernelAccount,
    /// Whether the kernel has a tenth of all kernels' time, so that a flaw in it matters however short the run was.
    pub is_prominent: bool,
    pub traces_pages: bool,
    pub fault_ns: u64,
}

impl<'a> Evidence<'a> {
    pub fn variables(&self) -> impl Iterator<Item = Variable<'a>> {
        let catalogue = self.catalogue;
        let observer = self.observer;
        let accounts = &observer.mappings.costs.accounts;
        let kernels_write = accounts.values().any(|account| account.was_written);
        accounts.iter().map(move |(subject, account)| Variable {
            catalogue,
            observer,
            subject: *subject,
            construct: &catalogue[observer.placement.constructs[subject.site.0]],
            account,
            kernels_write,
        })
    }

    fn construct(&self, origin: Origin) -> Option<&'a Site> {
        match origin {
            Origin::Site(site) => Some(&self.catalogue[self.observer.placement.constructs[site.0]]),
            _ => None,
        }
    }

    /// Whether a kernel is a library's, by its name, its file or its directive's header.
    fn is_a_librarys(&self, origin: Origin, kernel: KernelId) -> bool {
        let kernel = &self.catalogue[kernel];
        let uri = kernel.code_object.map(|id| &self.catalogue[id].uri);
        let file = uri.and_then(|uri| uri.strip_prefix("file://")?.split(['#', '?']).next());
        let header = self.construct(origin).and_then(|site| site.file.as_deref());
        libraries::is_vendors_kernel(&kernel_name::display_name(&kernel.symbol))
            || file.is_some_and(|file| {
                file.contains(".so") && Owner::of_library(file.as_ref()) == Owner::Vendor
            })
            || header.is_some_and(libraries::is_system_header)
    }

    /// The kernels that the program's author can change. Beside constructs, a kernel that is in none is a library's.
    pub fn kernels(&self) -> Vec<Launched<'a>> {
        let catalogue = self.catalogue;
        let accounts = &self.observer.kernels.accounts;
        let total_ns = accounts
            .values()
            .fold(0u64, |sum, account| sum.saturating_add(account.all.ns));
        let faults = &self.observer.kernels.fault_ns;
        let has_constructs = accounts
            .keys()
            .any(|&(origin, kernel)| Place::of(catalogue, origin, Some(kernel)).site().is_some());
        let calls_vendor = catalogue
            .sites
            .iter()
            .filter(|site| site.construct == Construct::Library)
            .filter_map(|site| site.library.as_ref())
            .any(|name| [Owner::Vendor, Owner::Mpi].contains(&Owner::of_library(name.as_ref())));
        let mut kernels = Vec::new();
        for (&(origin, kernel), account) in accounts {
            let place = Place::of(catalogue, origin, Some(kernel));
            if self.is_a_librarys(origin, kernel)
                || (place.site().is_none() && (has_constructs || calls_vendor))
            {
                continue;
            }
            let construct = self.construct(origin);
            kernels.push(Launched {
                catalogue,
                kernel: &catalogue[kernel],
                place,
                directive: construct.and_then(|site| catalogue.source.directive(site.location())),
                is_fortran: construct.is_some_and(Site::is_in_fortran),
                account,
                is_prominent: account.all.ns >= total_ns / 10,
                traces_pages: !faults.is_empty(),
                fault_ns: faults.get(&origin).copied().unwrap_or(0),
            });
        }
        kernels
    }

    pub fn launches_on(&self, gpu: u32) -> u64 {
        self.observer
            .kernels
            .launches
            .get(&gpu)
            .copied()
            .unwrap_or(0)
    }
}

impl<'a> Variable<'a> {
    /// The text of its directive, if that was read.
    pub fn directive(&self) -> Option<&'a DirectiveFacts> {
        self.catalogue.source.directive(self.construct.location())
    }

    pub fn clause(&self) -> Option<ClauseText<'a>> {
        ClauseText::new(self.account.clause()?, self.construct, self.directive())
    }

    pub fn site(&self) -> &Site {
        &self.catalogue[self.subject.site]
    }

    pub fn written(&self) -> Option<&String> {
        self.subject
            .variable
            .map(|variable| &self.catalogue[variable])
    }

    /// The variable's name or size, fit to begin a sentence.
    pub fn name(&self) -> String {
        let Some(name) = self.written() else {
            return format!("A variable of {}", units::bytes(self.account.largest));
        };
        let own_clause = self.clause().filter(|clause| clause.name == name);
        format!("`{}`", own_clause.map_or(&**name, |clause| clause.item()))
    }

    pub fn is_updated(&self) -> bool {
        matches!(
            self.site().construct,
            Construct::Update | Construct::AccUpdate
        ) || self.site().construct.is_routine()
    }

    /// The verb for making one of the variable's copies, fit to begin a sentence.
    pub fn update(&self) -> &'static str {
        if self.site().construct.is_routine() {
            "Copy"
        } else {
            "Update"
        }
    }

    /// The advice that takes away the copy to the GPU.
    pub fn without_copy_to(&self) -> String {
        match self.clause().filter(|text| text.clause.copies_to()) {
            Some(text) => text.without_copy_to(),
            None if self.site().construct.is_routine() => "Drop this copy".into(),
            None if self.is_updated() => "Take it out of this update".into(),
            None => "In its clause, change `to` to `alloc`, or `tofrom` to `from`".into(),
        }
    }

    /// The advice that takes away the copy back.
    pub fn without_copy_from(&self) -> String {
        match self.clause().filter(|text| text.clause.copies_from()) {
            Some(text) => text.without_copy_from(),
            None if self.site().construct.is_routine() => "Drop this copy".into(),
            None if self.is_updated() => "Take it out of this update".into(),
            None if self.site().construct == Construct::ExitData => {
                "In its clause, change `from` to `release`".into()
            }
            None => "In its clause, change `tofrom` to `to`, or `from` to `alloc`".into(),
        }
    }

    /// `fact` says what was seen.
    pub fn finding(&self, kind: FindingKind, sum: Sum, fact: &str, advice: Advice) -> Finding {
        let finding = advice
            .finding(kind, Place::at(self.site().clone()), sum.count, fact)
            .saving(sum.cost);
        let detail = format!("{} {}", self.subject.gpu, self.name());
        Finding {
            variable: self.written().cloned(),
            detail,
            ..finding
        }
    }
}

impl Launched<'_> {
    pub fn is_openmp(&self) -> bool {
        self.place
            .site()
            .is_some_and(|site| !site.construct.is_openacc())
    }

    /// Whether the kernel's directive, or one in its region, is known to have a word.
    pub fn has(&self, word: &str) -> bool {
        self.directive.is_some_and(|directive| directive.has(word))
    }

    /// `fact` says what was seen.
    pub fn finding(&self, kind: FindingKind, count: u64, fact: &str, advice: Advice) -> Finding {
        advice.finding(kind, self.place.clone(), count, fact)
    }

    /// A finding about how the kernel is built.
    pub fn flaw(
        &self,
        kind: FindingKind,
        launches: Launches,
        fact: &str,
        advice: Advice,
    ) -> Finding {
        Finding {
            is_certain: self.is_prominent,
            ..self
                .finding(kind, launches.count, fact, advice)
                .affecting(launches.ns)
        }
    }
}
