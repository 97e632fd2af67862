//! Works out each site's place in the source. The compiler's own strings come first, then the kernel's symbol, then
//! the debug information and the symbol table at the return address.

use super::{
    frames::{self, Frames},
    lookups::{Lookups, Texts},
    modules::Module,
    raw_site::RawSite,
    site_items::{NamedItem, SiteItems},
    variables::{self, Item},
};
use crate::{
    journal::record::{TextId, construct},
    model::{Catalogue, Construct, Frame, HostLoop, KernelId, Phase, Site, SiteId},
    symbols::{
        compiler_strings,
        debug_info::{DebugInfo, InlinedFrame},
        demangle, kernel_name,
        source::{self, tidy},
    },
    sys::libraries::Owner,
};
use std::{path::Path, time::SystemTime};

pub struct Resolver<'a> {
    pub texts: &'a Texts,
    pub frames: Frames<'a>,
}

impl Resolver<'_> {
    /// Adds a site for each target region that the module has no device code for.
    pub fn add_host_only(&mut self, module: &Module, catalogue: &mut Catalogue) {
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

    /// Places each of GCC's kernels at the construct that names it, else at the first line of its host version.
    pub fn place_gcc_kernels(&mut self, catalogue: &mut Catalogue, lookups: &mut Lookups) {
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

    pub fn items(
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

    pub fn site_items<'a>(&'a self, raw: &'a RawSite) -> SiteItems<'a> {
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
            construct: raw.construct(),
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
        let is_sample = site.construct == Construct::Code;
        Site {
            library,
            address,
            host_loop: is_sample
                .then(|| self.loop_around(raw))
                .flatten()
                .map(Box::new),
            ..with_callers(site, path)
        }
    }

    /// The loop that a sample fell in. A sample's address is one past its instruction's start, and that of a sample in a
    /// library is its call's return address, which so has no loop.
    fn loop_around(&mut self, raw: &RawSite) -> Option<HostLoop> {
        let id = raw.site.module;
        let module = self.frames.modules.get(&id)?;
        let line_at = |address: u64| {
            let mut frames = self.frames.at(id, address + 1);
            let own = frames
                .iter()
                .position(|frame| !frames::is_in_system_header(frame));
            frames.swap_remove(own.unwrap_or(0))
        };
        let address = raw.site.return_address.checked_sub(1)?;
        module
            .host_loops
            .borrow_mut()
            .around(module.debug_info()?, address, line_at)
    }

    /// The symbol of a target region's kernel.
    fn kernel_symbol(
        &self,
        raw: &RawSite,
        debug_info: Option<&DebugInfo>,
        catalogue: &Catalogue,
        lookups: &Lookups,
    ) -> Option<String> {
        let launched = raw
            .kernels
            .iter()
            .filter_map(|kernel| lookups.kernel(kernel.object, kernel.time));
        let mut symbols =
            launched.map(|kernel| kernel_name::without_suffix(&catalogue[kernel].symbol));
        // A region that never reached a GPU is still named by the symbol that stands for it on the host.
        let on_host = || {
            let (symbol, _) = debug_info?
                .symbol(raw.site.region)
                .filter(|_| raw.site.region != 0)?;
            if raw.has(construct::GCC) {
                Some(symbol)
            } else {
                symbol.strip_prefix('.')?.strip_suffix(".region_id")
            }
        };
        symbols
            .find(|symbol| kernel_name::region(symbol).is_some())
            .or_else(on_host)
            .map(String::from)
            .or(raw.symbol.map(|name| self.texts.get(name)))
    }

    /// The names of the variables in a construct's clauses, each once.
    fn variable_names(&self, raw: &RawSite, kernel_symbol: Option<&str>) -> Vec<String> {
        let mut names = Vec::new();
        for item in self.site_items(raw).named(kernel_symbol) {
            if !item.is_unnamed && !names.contains(&item.name) {
                names.push(item.name);
            }
        }
        names
    }

    /// The callers of a construct in `function`. `depth` is that function's place among those inlined at the call.
    fn construct_callers(
        &mut self,
        raw: &RawSite,
        debug_info: Option<&DebugInfo>,
        function: Option<&str>,
        depth: usize,
    ) -> Vec<Frame> {
        let call = raw.site.return_address.saturating_sub(1);
        let is_own = |frame: &InlinedFrame| {
            function_of(frame).as_deref().map(without_arguments) == function.map(without_arguments)
        };
        // Clang gives a launch no line and no function, so only the region's host version tells where it was inlined.
        if let Some(info) = debug_info
            && raw.site.region != 0
            && !raw.has(construct::GCC)
            && let Some(inside) = info.in_host_version(call + 1, is_own)
        {
            let depth = info.frames(inside).iter().position(is_own).unwrap_or(0);
            return self.path(raw, inside + 1, depth + 1);
        }
        self.path(raw, call + 1, depth + 1)
    }

    pub fn site(&mut self, raw: &RawSite, catalogue: &Catalogue, lookups: &Lookups) -> Site {
        if raw.phase() == Phase::Routine && raw.site.location == TextId(0) {
            return self.call(raw);
        }
        let module = self.frames.modules.get(&raw.site.module);
        let debug_info = module.and_then(Module::debug_info);
        let built = module.map_or(SystemTime::UNIX_EPOCH, |module| module.built);
        let call = raw.site.return_address.saturating_sub(1);
        let location = self.texts.get(raw.site.location);
        let told = compiler_strings::construct(&location);
        let kernel_symbol = self.kernel_symbol(raw, debug_info, catalogue, lookups);
        let region = kernel_symbol.as_deref().and_then(kernel_name::region);
        let frames = debug_info.map(|info| info.frames(call)).unwrap_or_default();
        let host_symbol = debug_info.and_then(|info| info.symbol(call));

        let is_fortran = self.site_items(raw).is_fortran();
        let function = match &region {
            Some(region) => Some(region.function.clone()),
            None => enclosing_function(told.function, &frames, is_fortran)
                .or_else(|| host_symbol.map(|(name, _)| demangle::function(name))),
        };
        let depth = frames
            .iter()
            .position(|frame| function_of(frame) == function)
            .unwrap_or(0);
        let frame = frames.get(depth);
        let callers = self.construct_callers(raw, debug_info, function.as_deref(), depth);

        let line = told
            .line
            .or(region.and_then(|region| region.line))
            .or(frame.and_then(|frame| frame.line));
        let resolved = |file: &str| {
            let whole = debug_info
                .filter(|_| Path::new(file).is_relative())
                .and_then(|info| info.resolve(file, call));
            tidy(whole.unwrap_or_else(|| file.into()))
        };
        let file = (told.file.map(resolved))
            .or_else(|| frame?.file.clone().map(tidy))
            .or_else(|| {
                self.file_of_items(raw, line, built)
                    .as_deref()
                    .map(resolved)
            });
        let address = line.is_none().then(|| match host_symbol {
            Some((name, offset)) => format!("{}+{:#x}", demangle::function(name), offset + 1),
            None => {
                let file_name = module.and_then(|module| module.path.file_name());
                format!(
                    "{}+{:#x}",
                    file_name.unwrap_or_default().display(),
                    call + 1
                )
            }
        });

        let mut site = Site {
            line,
            column: told.column,
            function,
            address,
            construct: raw.construct(),
            teams: raw.has(construct::TEAMS),
            nowait: raw.has(construct::NOWAIT),
            variables: self.variable_names(raw, kernel_symbol.as_deref()),
            kernel_symbol,
            ..Site::default()
        };
        if let Some((file, line)) = file.as_ref().zip(line)
            && let Some(lines) = self.frames.sources.lines_from(file, line, built)
        {
            read_directive(&mut site, lines);
        }
        with_callers(Site { file, ..site }, callers)
    }
}

fn function_of(frame: &InlinedFrame) -> Option<String> {
    frame.function.as_deref().map(demangle::function)
}

/// The function that has a construct, from the name in the compiler's string and the frames at the runtime's call.
fn enclosing_function(
    told: Option<&str>,
    frames: &[InlinedFrame],
    is_fortran: bool,
) -> Option<String> {
    // From version 22, flang's string has a main program's name in capitals.
    let is_main_program = |name: &str| is_fortran && !name.contains(char::is_lowercase);
    let told = told.map(|name| {
        if is_main_program(name) {
            "main".into()
        } else {
            demangle::function(name)
        }
    });
    // The compiler's string leaves out a template's arguments and a procedure's module, which the debug information has.
    let is_instance = |function: &String| {
        told.as_ref().is_none_or(|name| {
            let is_in_module = is_fortran && function.rsplit("::").next() == Some(name);
            is_in_module || without_arguments(function) == without_arguments(name)
        })
    };
    let instance = frames.iter().filter_map(function_of).find(is_instance);
    // Flang 21's string has a main program's name as that of any procedure.
    let innermost = frames.first().filter(|_| is_fortran).and_then(function_of);
    instance.or(innermost).or(told)
}

/// Adds what only the source's text tells of a construct. `lines` start at the construct's line.
fn read_directive(site: &mut Site, lines: &[String]) {
    let Some(directive) = source::directive(lines) else {
        return;
    };
    let says = |start: &str| directive.starts_with(start);
    site.construct = match site.construct {
        Construct::EnterData | Construct::ExitData if says("target data") => Construct::Data,
        Construct::AccParallel if says("acc kernels") => Construct::AccKernels,
        Construct::AccParallel if says("acc serial") => Construct::AccSerial,
        construct => construct,
    };
    site.teams |= says("target teams");
    site.nowait |= site.construct.is_openacc() && directive.contains(" async");
    site.directive_hash = Some(source::directive_hash(&directive));
    site.body_hash = Some(source::body_hash(lines));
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
