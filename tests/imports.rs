//! No two modules under src/ import from each other, directly or by way of others.
//!
//! An import counts against the module that defines the item, and not one that only passes it on with `pub use`. Tests
//! may import what they like.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};
use syn::{ItemMod, ItemUse, UseTree, Visibility, visit::Visit};

/// The names that lead from the crate's root to a module or an item.
type ItemPath = Vec<String>;

#[derive(Default)]
struct Module {
    /// The modules that have files of their own.
    children: Vec<String>,
    /// What each `use` brings in, as written, by the name that it has here.
    imports: BTreeMap<String, ItemPath>,
    /// Every path that the module itself uses, as written.
    uses: Vec<ItemPath>,
}

fn leaves(tree: &UseTree, mut path: ItemPath, found: &mut Vec<(String, ItemPath)>) {
    let (item, name) = match tree {
        UseTree::Path(step) => {
            path.push(step.ident.to_string());
            return leaves(&step.tree, path, found);
        }
        UseTree::Group(group) => {
            for tree in &group.items {
                leaves(tree, path.clone(), found);
            }
            return;
        }
        UseTree::Glob(_) => return found.push(("*".into(), path)),
        UseTree::Name(name) => (&name.ident, &name.ident),
        UseTree::Rename(rename) => (&rename.ident, &rename.rename),
    };
    if item != "self" {
        path.push(item.to_string());
    }
    let name = if name == "self" {
        path.last().unwrap().clone()
    } else {
        name.to_string()
    };
    found.push((name, path));
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, module: &ItemMod) {
        let name = module.ident.to_string();
        let is_for_tests = module.attrs.iter().any(|attribute| {
            let list = attribute.meta.require_list();
            list.is_ok_and(|list| list.tokens.to_string() == "test")
        });
        if module.content.is_none() && !is_for_tests {
            self.children.push(name);
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        let mut found = Vec::new();
        leaves(&item.tree, Vec::new(), &mut found);
        for (name, path) in found {
            if matches!(item.vis, Visibility::Inherited) {
                self.uses.push(path.clone());
            }
            self.imports.insert(name, path);
        }
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            let names = path
                .segments
                .iter()
                .map(|segment| segment.ident.to_string());
            self.uses.push(names.collect());
        }
        syn::visit::visit_path(self, path);
    }
}

#[derive(Default)]
struct Crate(BTreeMap<ItemPath, Module>);

impl Crate {
    fn load(&mut self, source: &Path, path: ItemPath) {
        let stem = source.join(path.join("/"));
        let candidates = [
            stem.join("lib.rs"),
            stem.join("mod.rs"),
            stem.with_extension("rs"),
        ];
        let text = candidates
            .iter()
            .find_map(|file| fs::read_to_string(file).ok());
        let mut module = Module::default();
        module.visit_file(&syn::parse_file(&text.unwrap()).unwrap());
        for child in &module.children {
            self.load(source, [path.clone(), vec![child.clone()]].concat());
        }
        self.0.insert(path, module);
    }

    /// The module that defines what `path` means within `module`. For another crate's item, that is `module` itself.
    fn definer(&self, mut module: ItemPath, path: &[String]) -> ItemPath {
        for (index, name) in path.iter().enumerate() {
            let here = &self.0[&module];
            if name == "crate" {
                module.clear();
            } else if name == "super" {
                module.pop();
            } else if here.children.contains(name) {
                module.push(name.clone());
            } else if let Some(import) = here.imports.get(name).filter(|import| import[0] != *name)
            {
                return self.definer(module, &[import, &path[index + 1..]].concat());
            } else if name != "self" {
                break;
            }
        }
        module
    }

    /// What each module imports from, among its siblings and its parent's own file. A folder stands for all in it.
    fn dependencies(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut dependencies = BTreeMap::<_, BTreeSet<_>>::new();
        for (user, module) in &self.0 {
            for path in &module.uses {
                let definer = self.definer(user.clone(), path);
                let shared = user
                    .iter()
                    .zip(&definer)
                    .take_while(|(one, other)| one == other)
                    .count();
                let sibling = |path: &ItemPath| match path.get(..=shared) {
                    Some(names) => names.join("/"),
                    None => path.join("/") + "/mod.rs",
                };
                if definer != *user {
                    dependencies
                        .entry(sibling(user))
                        .or_default()
                        .insert(sibling(&definer));
                }
            }
        }
        dependencies
    }
}

/// The modules that are in a cycle or lead from one to another, with what each imports from.
fn cycles(source: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let mut modules = Crate::default();
    modules.load(source, Vec::new());
    let mut left = modules.dependencies();
    loop {
        let before = left.clone();
        left.retain(|module, imported| {
            imported.retain(|other| before.contains_key(other));
            !imported.is_empty() && before.values().any(|others| others.contains(module))
        });
        if left == before {
            return left;
        }
    }
}

#[test]
fn the_source_has_no_import_cycle() {
    let cycles = cycles(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    assert!(cycles.is_empty(), "{cycles:#?}");
}

#[test]
fn a_cycle_is_found_through_a_folder_and_a_re_export() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("b")).unwrap();
    for (file, text) in [
        ("lib.rs", "mod a; mod b; mod c; pub use a::A;"),
        ("a.rs", "pub struct A(crate::b::B);"),
        ("b/mod.rs", "mod inner; pub struct B;"),
        ("b/inner.rs", "use crate::A;"),
        ("c.rs", "use crate::{a::A, b::B};"),
    ] {
        fs::write(folder.path().join(file), text).unwrap();
    }
    assert_eq!(
        Vec::from_iter(cycles(folder.path()).into_keys()),
        ["a", "b"]
    );
}
