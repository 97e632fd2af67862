//! Works out each site's place in the source. The compiler's own strings come first, then the kernel's symbol, then
//! the debug information and the symbol table at the return address.

use super::{
    definitions::{Lookups, Texts},
    modules::{Module, Modules},
};
use crate::{
    journal::{
        reader::RawRecord,
        record::{self, Record, TextId, construct},
    },
    symbols::{
        compiler_strings,
        debug_info::Frame,
        demangle, kernel_name,
        source::{self, Sources},
    },
    trace::*,
};
use rustc_hash::FxHashMap;
use std::{collections::BTreeMap, fs, path::Path, time::SystemTime};

#[derive(Default)]
struct RawSite {
    site: record::Site,
    items: Vec<TextId>,
    kernels: Vec<record::SiteKernel>,
}

#[derive(Default)]
pub struct RawSites {
    sites: BTreeMap<u32, RawSite>,
    pairs: Vec<record::SitePair>,
}

impl RawSites {
    pub fn define(&mut self, raw: RawRecord) {
        match raw.kind {
            record::Site::KIND => {
                let site: record::Site = raw.read();
                self.sites.insert(site.id, RawSite { site, ..RawSite::default() });
            }
            record::SiteItem::KIND => {
                let item: record::SiteItem = raw.read();
                self.sites.entry(item.site).and_modify(|site| site.items.push(item.name));
            }
            record::SiteKernel::KIND => {
                let kernel: record::SiteKernel = raw.read();
                self.sites.entry(kernel.site).and_modify(|site| site.kernels.push(kernel));
            }
            record::SitePair::KIND => self.pairs.push(raw.read()),
            _ => {}
        }
    }

    pub fn resolve(self, texts: &Texts, modules: &Modules, catalogue: &mut Catalogue, lookups: &mut Lookups) {
        let mut resolver = Resolver { texts, modules, sources: Sources::default(), names: FxHashMap::default() };
        let mut sites: BTreeMap<_, _> =
            self.sites.iter().map(|(id, raw)| (*id, resolver.site(raw, catalogue, lookups))).collect();
        for record::SitePair { enter, exit } in self.pairs {
            // Two functions may happen to have their arguments at one stack address. One region is in one function.
            let [Some(entering), Some(exiting)] = [enter, exit].map(|id| sites.get(&id)) else { continue };
            if entering.function == exiting.function {
                let region = Site { construct: Construct::Data, ..entering.clone() };
                sites.extend([(enter, region.clone()), (exit, region)]);
            }
        }
        if sites.values().any(|site| site.file.is_none()) {
            catalogue
                .note("Some constructs have no file or line. Build with -g to get those, and the names of variables.");
        }
        let mut known = FxHashMap::default();
        for (id, site) in sites {
            let merged = *known.entry(site).or_insert_with_key(|site| catalogue.add_site(site.clone()));
            lookups.sites.insert(id, (merged, kind(self.sites[&id].site.construct).1));
        }
        modules.values().for_each(|module| resolver.add_host_only(module, catalogue));
    }
}

fn kind(bits: u32) -> (Construct, Phase) {
    match bits & construct::KIND_MASK {
        construct::ENTER_DATA => (Construct::EnterData, Phase::Enter),
        construct::EXIT_DATA => (Construct::ExitData, Phase::Exit),
        construct::UPDATE => (Construct::Update, Phase::Update),
        _ => (Construct::Target, Phase::Target),
    }
}

struct Resolver<'a> {
    texts: &'a Texts,
    modules: &'a Modules,
    sources: Sources,
    names: FxHashMap<String, VariableId>,
}

/// Takes `.` and `..` out of a path, so that a file has one name.
fn tidy(file: String) -> String {
    let real = Path::new(&file).is_absolute().then(|| fs::canonicalize(&file).ok()).flatten();
    real.filter(|_| file.contains("/./") || file.contains("/../")).map_or(file, |real| real.display().to_string())
}

impl Resolver<'_> {
    fn add_host_only(&mut self, module: &Module, catalogue: &mut Catalogue) {
        for (symbol, address) in module.code.iter().flat_map(|code| &code.host_only) {
            let Some(site) = Site::of_kernel(symbol) else { continue };
            let frame = module.debug_info.as_ref().and_then(|info| info.frames(*address).pop());
            let file = frame.and_then(|frame| frame.file).map(tidy);
            let lines =
                file.as_ref().zip(site.line).and_then(|(file, line)| self.sources.lines_from(file, line, module.built));
            // A condition that is always false leaves no device code either.
            if !lines.and_then(source::directive).is_some_and(|directive| source::is_never_offloaded(&directive)) {
                catalogue.add_site(Site { file, is_host_only: true, ..site });
            }
        }
    }

    fn site(&mut self, raw: &RawSite, catalogue: &mut Catalogue, lookups: &mut Lookups) -> Site {
        let module = self.modules.get(&raw.site.module);
        let debug_info = module.and_then(|module| module.debug_info.as_ref());
        let built = module.map_or(SystemTime::UNIX_EPOCH, |module| module.built);
        let call = raw.site.return_address.saturating_sub(1);
        let location = self.texts.get(raw.site.location);
        let told = compiler_strings::construct(&location);

        let launched = raw.kernels.iter().filter_map(|kernel| lookups.kernel(kernel.object, kernel.time));
        let mut symbols = launched.map(|kernel| kernel_name::without_suffix(&catalogue[kernel].symbol));
        // A region that never reached a GPU is still named by the symbol that stands for it on the host.
        let on_host = || debug_info?.symbol(raw.site.region)?.0.strip_prefix('.')?.strip_suffix(".region_id");
        let kernel_symbol =
            symbols.find(|symbol| kernel_name::region(symbol).is_some()).or_else(on_host).map(String::from);
        let region = kernel_symbol.as_deref().and_then(kernel_name::region);

        let frames = debug_info.map(|info| info.frames(call)).unwrap_or_default();
        let function_of = |frame: &Frame| frame.function.as_deref().map(demangle::function);
        let named = told.function.map(demangle::function);
        // The compiler's string leaves out a template's arguments, which the debug information has.
        let is_instance = |function: &String| {
            named.as_ref().is_none_or(|name| without_arguments(function) == without_arguments(name))
        };
        let symbol =
            debug_info.and_then(|info| info.symbol(call)).map(|(name, offset)| (demangle::function(name), offset + 1));
        let function = (region.as_ref().map(|region| region.function.clone()))
            .or_else(|| frames.iter().filter_map(function_of).find(is_instance))
            .or(named)
            .or_else(|| symbol.as_ref().map(|(name, _)| name.clone()));
        let frame = frames.iter().find(|frame| function_of(frame) == function).or(frames.first());

        let resolved = |file: &str| {
            let whole = debug_info.filter(|_| Path::new(file).is_relative()).and_then(|info| info.resolve(file, call));
            tidy(whole.unwrap_or_else(|| file.into()))
        };
        let file = told.file.map(resolved).or_else(|| frame?.file.clone().map(tidy));
        let line = told.line.or(region.and_then(|region| region.line)).or(frame.and_then(|frame| frame.line));
        let address = line.is_none().then(|| {
            let in_module = || {
                (module.and_then(|module| module.path.file_name()).unwrap_or_default().display().to_string(), call + 1)
            };
            let (owner, offset) = symbol.unwrap_or_else(in_module);
            format!("{owner}+{offset:#x}")
        });

        let lines = file.as_ref().zip(line).and_then(|(file, line)| self.sources.lines_from(file, line, built));
        let directive = lines.and_then(source::directive);
        let body = lines.filter(|_| directive.is_some()).map(source::body);
        let says = |start: &str| directive.as_ref().is_some_and(|directive| directive.starts_with(start));
        let construct = match kind(raw.site.construct).0 {
            Construct::EnterData | Construct::ExitData if says("target data") => Construct::Data,
            construct => construct,
        };
        let mut variables = Vec::new();
        for &item in &raw.items {
            let Some(name) = compiler_strings::item_name(&self.texts.get(item)).map(String::from) else { continue };
            let id = *self.names.entry(name.clone()).or_insert_with(|| catalogue.add_variable(name.clone()));
            lookups.variables.insert(item, id);
            if !variables.contains(&name) {
                variables.push(name);
            }
        }
        Site {
            file,
            line,
            column: told.column,
            function,
            address,
            construct,
            teams: raw.site.construct & construct::TEAMS != 0 || says("target teams"),
            nowait: raw.site.construct & construct::NOWAIT != 0,
            kernel_symbol,
            variables,
            directive_hash: directive.as_ref().map(|directive| xxhash_rust::xxh3::xxh3_64(directive.as_bytes())),
            body_hash: body.map(|body| xxhash_rust::xxh3::xxh3_64(body.as_bytes())),
            is_host_only: false,
        }
    }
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
