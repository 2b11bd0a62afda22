//! Imports point one way. Two modules in one folder never import each other, directly or by way of
//! others, and a model imports nothing that knows Kubernetes or does I/O. A name that is re-exported
//! counts for the module that defines it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use rstest::rstest;
use syn::{
    Item, UseTree,
    visit::{self, Visit},
};

type Name = Vec<String>;

/// The paths that each module of a crate imports or spells out.
#[derive(Default)]
struct Modules(BTreeMap<Name, Paths>);

#[derive(Default)]
struct Paths {
    /// Each with the name that it gets.
    imported: Vec<(String, Name)>,
    spelt: Vec<Name>,
}

impl Paths {
    fn import(&mut self, mut path: Name, tree: &UseTree) {
        let (ident, alias) = match tree {
            UseTree::Path(it) => {
                path.push(it.ident.to_string());
                return self.import(path, &it.tree);
            }
            UseTree::Group(it) => {
                return it.items.iter().for_each(|it| self.import(path.clone(), it));
            }
            UseTree::Glob(_) => return self.spelt.push(path),
            UseTree::Name(it) => (&it.ident, &it.ident),
            UseTree::Rename(it) => (&it.ident, &it.rename),
        };
        path.push(ident.to_string());
        self.imported.push((alias.to_string(), path));
    }

    fn all(&self) -> impl Iterator<Item = &Name> {
        self.imported.iter().map(|(_, path)| path).chain(&self.spelt)
    }
}

impl Visit<'_> for Paths {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Use(it) => self.import(Vec::new(), &it.tree),
            Item::Mod(it) if it.ident == "tests" => {}
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.spelt.push(path.segments.iter().map(|it| it.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }
}

impl Modules {
    fn of(package: &str) -> Self {
        let mut modules = Self::default();
        modules.read(&Path::new("..").join(package).join("src"), &[]);
        modules
    }

    fn read(&mut self, folder: &Path, parent: &[String]) {
        for path in fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()) {
            let stem = path.file_stem().unwrap().to_str().unwrap();
            let own = (!["lib", "main", "mod"].contains(&stem)).then(|| stem.to_owned());
            let name: Name = parent.iter().cloned().chain(own).collect();
            match path.extension() {
                _ if stem == "tests" => {}
                None if path.is_dir() => self.read(&path, &name),
                Some(end) if end == "rs" => self.add(name, &fs::read_to_string(&path).unwrap()),
                _ => {}
            }
        }
    }

    fn add(&mut self, name: Name, source: &str) {
        self.0.entry(name).or_default().visit_file(&syn::parse_file(source).unwrap());
    }

    /// The module that defines what a path names; `None` if that is in another crate.
    fn resolve(&self, from: &Name, path: &[String]) -> Option<Name> {
        let mut module = from.clone();
        for (index, word) in path.iter().enumerate() {
            let child = [&module[..], std::slice::from_ref(word)].concat();
            match word.as_str() {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => module = child,
                _ if index == 0 => return None,
                _ => {
                    let source = self.0[&module].imported.iter().find(|(name, _)| name == word);
                    return source
                        .map_or(Some(module.clone()), |(_, it)| self.resolve(&module, it));
                }
            }
        }
        Some(module)
    }

    /// The imports that are part of a circle, each between two modules of one folder.
    fn circles(&self) -> BTreeSet<(String, String)> {
        let mut edges = BTreeSet::new();
        for (from, paths) in &self.0 {
            for to in paths.all().filter_map(|path| self.resolve(from, path)) {
                let fork = from.iter().zip(&to).position(|(ours, theirs)| ours != theirs);
                edges.extend(fork.map(|at| (from[..=at].join("/"), to[..=at].join("/"))));
            }
        }
        loop {
            let all = edges.clone();
            edges.retain(|(from, to)| {
                all.iter().any(|it| it.1 == *from) && all.iter().any(|it| it.0 == *to)
            });
            if edges == all {
                return edges;
            }
        }
    }
}

#[rstest]
fn no_crate_has_a_circle(
    #[values(
        "framework",
        "reconcilers",
        "simulator",
        "scenarios",
        "cli",
        "examples",
        "tests",
        "model-check",
        "benchmarks",
        "upgrade-tests"
    )]
    package: &str,
) {
    let circles = Modules::of(package).circles();
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn a_circle_is_found_through_folders_and_re_exports() {
    let mut modules = Modules::default();
    for (name, source) in [
        ("", "pub use self::a::A;"),
        ("a", "use crate::b::{inner::B as Other};"),
        ("b", ""),
        ("b inner", "fn make() -> crate::A {}"),
        ("c", "use super::A;"),
    ] {
        modules.add(name.split_whitespace().map(String::from).collect(), source);
    }
    assert_eq!(modules.circles(), [("a".into(), "b".into()), ("b".into(), "a".into())].into());
}

#[test]
fn models_are_pure() {
    let modules = Modules::of("reconcilers");
    for (name, paths) in modules.0.iter().filter(|(name, _)| name.contains(&"model".into())) {
        for path in paths.all() {
            let is_foreign = ["kube", "k8s_openapi", "tokio", "reconvoy"].contains(&&*path[0]);
            let does_io =
                path.iter().any(|it| ["fs", "io", "env", "net", "now", "elapsed"].contains(&&**it))
                    && path.last().is_none_or(|it| it != "IpAddr");
            let leaves = modules
                .resolve(name, path)
                .is_some_and(|it| !it.contains(&"model".into()) && it[0] != "support");
            assert!(
                !(is_foreign || does_io || leaves),
                "{} uses {}",
                name.join("/"),
                path.join("::")
            );
        }
    }
}
