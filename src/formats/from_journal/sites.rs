//! Works out each site's place in the source. The compiler's own strings come first, then the kernel's symbol, then
//! the debug information and the symbol table at the return address.

use super::{
    frames::{self, Frames, tidy},
    lookups::{Lookups, Texts},
    modules::{Module, Modules},
    reduction_calls::{self, Neighbour},
    site_items::{NamedItem, SiteItems},
    variables::{self, Item},
};
use crate::{
    journal::{
        map_type::ATTACH,
        record::{self, SiteDefinition, TextId, construct},
    },
    model::{Catalogue, Construct, Frame, KernelId, Named, Phase, Site, SiteId, true_callers_of},
    symbols::{compiler_strings, debug_info, demangle, device_code::Mode, kernel_name, source},
    sys::libraries::Owner,
};
use rustc_hash::FxHashMap;
use std::{collections::BTreeMap, path::Path, time::SystemTime};
use twox_hash::XxHash3_64;

#[derive(Default)]
struct RawSite {
    site: record::Site,
    items: Vec<record::SiteItem>,
    callers: Vec<record::SiteCaller>,
    callee: Option<record::SiteCallee>,
    name: Option<TextId>,
    symbol: Option<TextId>,
    kernels: Vec<record::SiteKernel>,
}

#[derive(Default)]
pub struct RawSites {
    sites: BTreeMap<u32, RawSite>,
    pairs: Vec<record::SitePair>,
}

impl RawSites {
    pub fn define(&mut self, definition: SiteDefinition) {
        let mut add_to = |id: u32, add: &dyn Fn(&mut RawSite)| {
            if let Some(site) = self.sites.get_mut(&id) {
                add(site);
            }
        };
        match definition {
            SiteDefinition::SiteItem(item) => add_to(item.site, &|site| site.items.push(item)),
            SiteDefinition::SiteCaller(caller) => {
                add_to(caller.site, &|site| site.callers.push(caller))
            }
            SiteDefinition::SiteCallee(callee) => {
                add_to(callee.site, &|site| site.callee = Some(callee))
            }
            SiteDefinition::SiteName(named) => {
                add_to(named.site, &|site| site.name = Some(named.name))
            }
            SiteDefinition::SiteSymbol(named) => {
                add_to(named.site, &|site| site.symbol = Some(named.name))
            }
            SiteDefinition::SiteKernel(kernel) => {
                add_to(kernel.site, &|site| site.kernels.push(kernel))
            }
            SiteDefinition::SitePair(pair) => self.pairs.push(pair),
            SiteDefinition::Site(site) => {
                let raw = RawSite {
                    site,
                    ..RawSite::default()
                };
                self.sites.insert(site.id, raw);
            }
        }
    }

    pub fn has_construct_in(&self, module: u32) -> bool {
        self.sites
            .values()
            .any(|raw| raw.site.module == module && kind(raw.site.construct).0 <= Construct::Update)
    }

    pub fn resolve(
        &self,
        texts: &Texts,
        modules: &Modules,
        catalogue: &mut Catalogue,
        lookups: &mut Lookups,
    ) {
        let mut resolver = Resolver {
            texts,
            frames: Frames::new(modules),
        };
        let mut sites: BTreeMap<_, _> = self
            .sites
            .iter()
            .map(|(id, raw)| {
                (
                    *id,
                    Site {
                        name: raw.name.map(|name| texts.get(name)),
                        ..resolver.site(raw, catalogue, lookups)
                    },
                )
            })
            .collect();
        for &record::SitePair { enter, exit } in &self.pairs {
            // Two functions may happen to have their arguments at one stack address. One region is in one function.
            let [Some(entering), Some(exiting)] = [enter, exit].map(|id| sites.get(&id)) else {
                continue;
            };
            if entering.function == exiting.function
                || self.sites[&enter].site.construct & (construct::GCC | construct::OPENACC) != 0
            {
                let region = Site {
                    construct: if entering.construct.is_openacc() {
                        Construct::AccData
                    } else {
                        Construct::Data
                    },
                    ..entering.clone()
                };
                sites.extend([(enter, region.clone()), (exit, region)]);
            }
        }
        for (call, target) in self.reduction_calls(&sites, catalogue) {
            sites.insert(call, sites[&target].clone());
            lookups.runtime_sites.insert(call);
        }
        let fortran_sites = self
            .sites
            .iter()
            .filter(|(_, raw)| resolver.site_items(raw).is_fortran());
        lookups.fortran_sites = fortran_sites.map(|(id, _)| *id).collect();
        let attachments = self
            .sites
            .values()
            .flat_map(|raw| &raw.items)
            .filter(|item| item.map_type & ATTACH != 0);
        lookups.attachments = attachments.map(|item| (item.site, item.position)).collect();
        if sites
            .values()
            .any(|site| site.file.is_none() && site.construct.is_offload())
        {
            catalogue
                .note("Some constructs have no file or line. Build with -g to get those, and the names of variables.");
        }
        let mut known = FxHashMap::default();
        for (id, site) in sites {
            let merged = *known
                .entry(site)
                .or_insert_with_key(|site| catalogue.add_site(site.clone()));
            lookups
                .sites
                .insert(id, (merged, kind(self.sites[&id].site.construct).1));
        }
        let callers = true_callers_of(&catalogue.sites);
        let sites = self
            .sites
            .iter()
            .map(|(id, raw)| (raw, lookups.sites[id].0));
        let items: Vec<_> = sites
            .flat_map(|(raw, site)| resolver.items(raw, site, callers[site.0], catalogue))
            .collect();
        variables::name(&items, catalogue, lookups);
        for module in modules.values() {
            resolver.add_host_only(module, catalogue);
        }
        resolver.place_gcc_kernels(catalogue, lookups);
    }

    /// The sites of the routines that a compiler calls for a team reduction, each with the site of that reduction.
    fn reduction_calls(
        &self,
        sites: &BTreeMap<u32, Site>,
        catalogue: &Catalogue,
    ) -> Vec<(u32, u32)> {
        /// How many sites of other threads may be first called between those of one reduction.
        const NEARBY_SITES: usize = 256;

        let compiled = catalogue.kernels.iter().filter_map(|kernel| {
            Some((
                kernel_name::without_suffix(&kernel.symbol),
                kernel.compiled?,
            ))
        });
        let reductions: FxHashMap<_, _> = compiled
            .filter(|(_, compiled)| compiled.is_reduction())
            .collect();
        let mut calls = Vec::new();
        for (&target, site) in sites {
            let Some(compiled) = site
                .kernel_symbol
                .as_deref()
                .and_then(|symbol| reductions.get(symbol))
            else {
                continue;
            };
            let launch = &self.sites[&target];
            let path = |raw: &'_ RawSite| {
                raw.callers
                    .iter()
                    .map(|caller| caller.address)
                    .collect::<Vec<_>>()
            };
            let neighbour = |(&id, raw): (&u32, &RawSite)| {
                let is_at_directive = sites[&id].line.is_none_or(|line| Some(line) == site.line);
                (raw.site.module == launch.site.module && path(raw) == path(launch)).then(|| {
                    Neighbour {
                        id,
                        construct: raw.site.construct,
                        bytes: raw.items.first().map(|item| item.bytes),
                        may_be_compilers: is_at_directive
                            || compiled.mode == Some(Mode::TeamReduction),
                    }
                })
            };
            let mut before: Vec<_> = self
                .sites
                .range(..target)
                .rev()
                .take(NEARBY_SITES)
                .filter_map(neighbour)
                .collect();
            before.reverse();
            let after: Vec<_> = self
                .sites
                .range(target..)
                .skip(1)
                .take(NEARBY_SITES)
                .filter_map(neighbour)
                .collect();
            calls.extend(
                reduction_calls::find(&before, &after)
                    .into_iter()
                    .map(|call| (call, target)),
            );
        }
        calls
    }
}

fn kind(bits: u32) -> (Construct, Phase) {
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

struct Resolver<'a> {
    texts: &'a Texts,
    frames: Frames<'a>,
}

impl Resolver<'_> {
    fn add_host_only(&mut self, module: &Module, catalogue: &mut Catalogue) {
        for (symbol, address) in module.code.iter().flat_map(|code| &code.host_only) {
            let Some(site) = Site::of_kernel(symbol) else {
                continue;
            };
            let frame = module
                .debug_info()
                .and_then(|info| info.frames(*address).pop());
            let file = frame.and_then(|frame| frame.file).map(tidy);
            let lines = file
                .as_ref()
                .zip(site.line)
                .and_then(|(file, line)| self.frames.sources.lines_from(file, line, module.built));
            // A condition that is always false leaves no device code either.
            if !lines
                .and_then(source::directive)
                .is_some_and(|directive| source::is_never_offloaded(&directive))
            {
                catalogue.add_site(Site {
                    file,
                    is_host_only: true,
                    ..site
                });
            }
        }
    }

    /// Each is at the construct that names it, else at its host version's first line.
    fn place_gcc_kernels(&mut self, catalogue: &mut Catalogue, lookups: &mut Lookups) {
        for kernel in (0..catalogue.kernels.len()).map(KernelId) {
            let Some(bare) = Site::of_kernel(&catalogue[kernel].symbol).filter(Site::is_libgomps)
            else {
                continue;
            };
            let mut naming = catalogue
                .sites
                .iter()
                .filter(|site| site.kernel_symbol == bare.kernel_symbol)
                .map(Site::without_callers);
            let named = naming
                .next()
                .filter(|first| naming.all(|other| other == *first));
            let by_symbol = || {
                let (id, addresses) = self.frames.modules.iter().find_map(|(id, module)| {
                    Some((
                        *id,
                        module
                            .code
                            .as_ref()?
                            .outlined
                            .get(bare.kernel_symbol.as_ref()?)?,
                    ))
                })?;
                let [address] = addresses[..] else {
                    return None;
                };
                let Frame { file, line, .. } = self
                    .frames
                    .at(id, address + 1)
                    .pop()
                    .filter(|frame| frame.line.is_some())?;
                Some(Site {
                    file,
                    line,
                    ..bare.clone()
                })
            };
            lookups.kernel_sites.extend(
                named
                    .or_else(by_symbol)
                    .map(|site| (kernel, catalogue.add_site(site))),
            );
        }
    }

    fn items(
        &mut self,
        raw: &RawSite,
        site: SiteId,
        caller: Option<&Frame>,
        catalogue: &Catalogue,
    ) -> Vec<Item> {
        if catalogue[site].construct == Construct::Alloc {
            let assigned = self
                .frames
                .assigned_at(raw.site.module, &catalogue[site], caller);
            return vec![Item {
                key: (raw.site.id, variables::ROUTINES_BUFFER),
                site,
                is_unnamed: assigned.is_none(),
                name: assigned.unwrap_or(variables::UNNAMED.into()),
                extent: (0, 0),
            }];
        }
        let item = |NamedItem {
                        key,
                        name,
                        is_unnamed,
                        extent,
                    }| Item {
            key: (raw.site.id, key),
            site,
            name,
            is_unnamed,
            extent,
        };
        self.site_items(raw)
            .named(catalogue[site].kernel_symbol.as_deref())
            .into_iter()
            .map(item)
            .collect()
    }

    fn site_items<'a>(&'a self, raw: &'a RawSite) -> SiteItems<'a> {
        SiteItems {
            site: &raw.site,
            items: &raw.items,
            texts: self.texts,
            modules: self.frames.modules,
        }
    }

    /// Flang's string about a construct has no file, but those about its items do.
    fn file_of_items(
        &mut self,
        raw: &RawSite,
        line: Option<u32>,
        built: SystemTime,
    ) -> Option<String> {
        let items = self.site_items(raw);
        if let Some(file) = items.file_of_implicit() {
            return Some(file);
        }
        let files = items.files();
        let has_directive = |file: &String| {
            line.and_then(|line| self.frames.sources.lines_from(file, line, built))
                .and_then(source::directive)
                .is_some()
        };
        files.into_iter().find(has_directive)
    }

    /// The frames from the site's own function outwards, without the first `skipped` functions that were inlined there.
    fn path(&mut self, raw: &RawSite, return_address: u64, skipped: usize) -> Vec<Frame> {
        let own = self
            .frames
            .at(raw.site.module, return_address)
            .into_iter()
            .skip(skipped);
        let mut path: Vec<_> = own
            .chain(
                raw.callers
                    .iter()
                    .flat_map(|caller| self.frames.at(caller.module, caller.address)),
            )
            .collect();
        // A sample in a function that was not inlined has no other frame.
        let last = path.last().filter(|_| skipped == 0).cloned();
        path.retain(|frame| !frames::is_in_system_header(frame));
        path.extend(last.filter(|_| path.is_empty()));
        path
    }

    /// Makes the site of a call to a routine or a library, of which only the return address is known.
    fn call(&mut self, raw: &RawSite) -> Site {
        let mut path = self.path(raw, raw.site.return_address, 0);
        let Frame {
            file,
            line,
            function,
            address,
            text_hash,
        } = if path.is_empty() {
            Frame::default()
        } else {
            path.remove(0)
        };
        let library = raw
            .callee
            .and_then(|callee| Some((self.frames.modules.get(&callee.module)?, callee.address)));
        let callee = library.and_then(|(module, address)| {
            Some(demangle::function(module.debug_info()?.symbol(address)?.0))
        });
        let site = Site {
            file,
            line,
            function,
            address,
            construct: kind(raw.site.construct).0,
            directive_hash: text_hash,
            callee,
            ..Site::default()
        };
        let is_foreign = |module: &&Module| {
            site.construct == Construct::Code
                && raw.site.module != 1
                && Owner::of_library(&module.path) != Owner::Library
        };
        let library = library
            .map(|(module, _)| module)
            .or(self.frames.modules.get(&raw.site.module).filter(is_foreign))
            .map(Module::name);
        // A function with no lines is one hotspot.
        let address = site.address.clone().map(|address| {
            if site.construct == Construct::Code {
                address
                    .rsplit_once('+')
                    .map_or(&*address, |(owner, _)| owner)
                    .into()
            } else {
                address
            }
        });
        Site {
            library,
            address,
            ..with_callers(site, path)
        }
    }

    fn site(&mut self, raw: &RawSite, catalogue: &Catalogue, lookups: &Lookups) -> Site {
        if kind(raw.site.construct).1 == Phase::Routine && raw.site.location == TextId(0) {
            return self.call(raw);
        }
        let module = self.frames.modules.get(&raw.site.module);
        let debug_info = module.and_then(Module::debug_info);
        let built = module.map_or(SystemTime::UNIX_EPOCH, |module| module.built);
        let call = raw.site.return_address.saturating_sub(1);
        let location = self.texts.get(raw.site.location);
        let told = compiler_strings::construct(&location);

        let launched = raw
            .kernels
            .iter()
            .filter_map(|kernel| lookups.kernel(kernel.object, kernel.time));
        let mut symbols =
            launched.map(|kernel| kernel_name::without_suffix(&catalogue[kernel].symbol));
        // A region that never reached a GPU is still named by the symbol that stands for it on the host.
        let on_host = || {
            let symbol = debug_info?
                .symbol(raw.site.region)
                .filter(|_| raw.site.region != 0)?
                .0;
            if raw.site.construct & construct::GCC != 0 {
                Some(symbol)
            } else {
                symbol.strip_prefix('.')?.strip_suffix(".region_id")
            }
        };
        let kernel_symbol = symbols
            .find(|symbol| kernel_name::region(symbol).is_some())
            .or_else(on_host)
            .map(String::from)
            .or(raw.symbol.map(|name| self.texts.get(name)));
        let region = kernel_symbol.as_deref().and_then(kernel_name::region);

        let frames = debug_info.map(|info| info.frames(call)).unwrap_or_default();
        let function_of =
            |frame: &debug_info::Frame| frame.function.as_deref().map(demangle::function);
        let is_fortran = self.site_items(raw).is_fortran();
        // From version 22, flang's string has a main program's name in capitals.
        let is_main_program = |name: &str| is_fortran && !name.contains(char::is_lowercase);
        let named = told.function.map(|name| {
            if is_main_program(name) {
                "main".into()
            } else {
                demangle::function(name)
            }
        });
        // The compiler's string leaves out a template's arguments and a procedure's module, which the debug
        // information has.
        let is_instance = |function: &String| {
            let is_in_module =
                |name: &String| is_fortran && function.rsplit("::").next() == Some(name);
            named.as_ref().is_none_or(|name| {
                without_arguments(function) == without_arguments(name) || is_in_module(name)
            })
        };
        let symbol = debug_info
            .and_then(|info| info.symbol(call))
            .map(|(name, offset)| (demangle::function(name), offset + 1));
        let function = (region.as_ref().map(|region| region.function.clone()))
            .or_else(|| frames.iter().filter_map(function_of).find(is_instance))
            // Flang 21's string has a main program's name as that of any procedure.
            .or_else(|| frames.first().filter(|_| is_fortran).and_then(function_of))
            .or(named)
            .or_else(|| symbol.as_ref().map(|(name, _)| name.clone()));
        let depth = frames
            .iter()
            .position(|frame| function_of(frame) == function)
            .unwrap_or(0);
        let is_own = |frame: &debug_info::Frame| {
            function_of(frame).as_deref().map(without_arguments)
                == function.as_deref().map(without_arguments)
        };
        let inside = debug_info
            .filter(|_| raw.site.region != 0 && raw.site.construct & construct::GCC == 0)
            .and_then(|info| {
                info.in_host_version(call + 1, is_own)
                    .map(|at| (at, info.frames(at).iter().position(is_own).unwrap_or(0)))
            });
        let (at, inlined) = inside.unwrap_or((call, depth));
        let frame = frames.get(depth);
        let path = self.path(raw, at + 1, inlined + 1);

        let resolved = |file: &str| {
            let whole = debug_info
                .filter(|_| Path::new(file).is_relative())
                .and_then(|info| info.resolve(file, call));
            tidy(whole.unwrap_or_else(|| file.into()))
        };
        let line = told
            .line
            .or(region.and_then(|region| region.line))
            .or(frame.and_then(|frame| frame.line));
        let file = (told.file.map(resolved))
            .or_else(|| frame?.file.clone().map(tidy))
            .or_else(|| {
                self.file_of_items(raw, line, built)
                    .as_deref()
                    .map(resolved)
            });
        let address = line.is_none().then(|| {
            let in_module = || {
                (
                    module
                        .and_then(|module| module.path.file_name())
                        .unwrap_or_default()
                        .display()
                        .to_string(),
                    call + 1,
                )
            };
            let (owner, offset) = symbol.unwrap_or_else(in_module);
            format!("{owner}+{offset:#x}")
        });

        let lines = file
            .as_ref()
            .zip(line)
            .and_then(|(file, line)| self.frames.sources.lines_from(file, line, built));
        let directive = lines.and_then(source::directive);
        let body = lines.filter(|_| directive.is_some()).map(source::body);
        let says = |start: &str| {
            directive
                .as_ref()
                .is_some_and(|directive| directive.starts_with(start))
        };
        let construct = match kind(raw.site.construct).0 {
            Construct::EnterData | Construct::ExitData if says("target data") => Construct::Data,
            Construct::AccParallel if says("acc kernels") => Construct::AccKernels,
            Construct::AccParallel if says("acc serial") => Construct::AccSerial,
            construct => construct,
        };
        let mut variables = Vec::new();
        for item in self.site_items(raw).named(kernel_symbol.as_deref()) {
            if !item.is_unnamed && !variables.contains(&item.name) {
                variables.push(item.name);
            }
        }
        let site = Site {
            file,
            line,
            column: told.column,
            function,
            address,
            construct,
            teams: raw.site.construct & construct::TEAMS != 0 || says("target teams"),
            nowait: raw.site.construct & construct::NOWAIT != 0
                || (construct.is_openacc()
                    && directive
                        .as_ref()
                        .is_some_and(|words| words.contains(" async"))),
            kernel_symbol,
            variables,
            directive_hash: directive.as_deref().map(source::directive_hash),
            body_hash: body.map(|body| XxHash3_64::oneshot(body.as_bytes())),
            ..Site::default()
        };
        with_callers(site, path)
    }
}

/// Beside lines, a frame that has none is a language's start-up code.
fn with_callers(site: Site, mut callers: Vec<Frame>) -> Site {
    callers.retain(|frame| frame.line.is_some() || site.file.is_none());
    callers.truncate(frames::MOST_CALLERS);
    Site { callers, ..site }
}

/// `a<int>::f<b<c>>` becomes `a::f`.
fn without_arguments(function: &str) -> String {
    let mut depth = 0;
    let outside = |&c: &char| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        depth == 0 && c != '>'
    };
    function.chars().filter(outside).collect()
}
