//! The shape of the source: no circle of imports, layers in order, and one name for one type.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};

/// A module's path below its crate's root.
type ModulePath = Vec<String>;

/// What one file declares and mentions, without its tests.
#[derive(Default)]
struct Module {
    children: Vec<String>,
    types: Vec<String>,
    /// The path behind each name that a `use` brings in.
    bindings: BTreeMap<String, Vec<String>>,
    /// Paths in its code and its private imports. A re-export alone is no use of a name.
    paths: Vec<Vec<String>>,
    /// Whether a match on journal events has an arm for anything else.
    has_wildcard: bool,
}

fn is_test(attributes: &[syn::Attribute]) -> bool {
    let condition = |attribute: &syn::Attribute| Some(attribute.meta.require_list().ok()?.tokens.to_string());
    let mut conditions = attributes.iter().filter(|attribute| attribute.path().is_ident("cfg")).filter_map(condition);
    conditions.any(|condition| condition.split(|c: char| !c.is_alphanumeric()).any(|word| word.ends_with("test")))
}

impl Module {
    fn bind(&mut self, tree: &syn::UseTree, mut path: Vec<String>, is_private: bool) {
        let (target, name) = match tree {
            syn::UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.bind(&step.tree, path, is_private);
            }
            syn::UseTree::Group(group) => {
                return group.items.iter().for_each(|item| self.bind(item, path.clone(), is_private));
            }
            syn::UseTree::Glob(_) => return self.paths.push(path),
            syn::UseTree::Name(item) => (&item.ident, None),
            syn::UseTree::Rename(item) => (&item.ident, Some(item.rename.to_string())),
        };
        path.extend((target != "self").then(|| target.to_string()));
        self.paths.extend(is_private.then(|| path.clone()));
        self.bindings.extend(name.or(path.last().cloned()).map(|name| (name, path)));
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &syn::Item) {
        match item {
            syn::Item::Mod(item) if is_test(&item.attrs) => return,
            syn::Item::Mod(item) if item.content.is_none() => self.children.push(item.ident.to_string()),
            syn::Item::Use(item) => self.bind(&item.tree, Vec::new(), matches!(item.vis, syn::Visibility::Inherited)),
            syn::Item::Struct(syn::ItemStruct { ident, .. })
            | syn::Item::Enum(syn::ItemEnum { ident, .. })
            | syn::Item::Trait(syn::ItemTrait { ident, .. }) => self.types.push(ident.to_string()),
            _ => {}
        }
        visit::visit_item(self, item);
    }

    fn visit_expr_match(&mut self, found: &syn::ExprMatch) {
        let mut patterns = Self::default();
        found.arms.iter().for_each(|arm| patterns.visit_pat(&arm.pat));
        self.has_wildcard |= self.bindings.get("Event").is_some_and(|path| path[0] == "crate")
            && patterns.paths.iter().any(|path| path.len() == 2 && path[0] == "Event")
            && found.arms.iter().any(|arm| matches!(arm.pat, syn::Pat::Wild(_)) && arm.guard.is_none());
        visit::visit_expr_match(self, found);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_attribute(&mut self, _: &syn::Attribute) {}

    fn visit_macro(&mut self, call: &syn::Macro) {
        let arguments = call.parse_body_with(Punctuated::<syn::Expr, syn::Token![,]>::parse_terminated);
        arguments.iter().flatten().for_each(|argument| self.visit_expr(argument));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let names: Vec<_> = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        // A lone name that is also a module's is a variable.
        if !matches!(names.as_slice(), [name] if name == "self" || self.children.contains(name)) {
            self.paths.push(names);
        }
        visit::visit_path(self, path);
    }
}

struct Crate(BTreeMap<ModulePath, Module>);

impl Crate {
    fn read(root: &Path) -> Self {
        let mut modules = BTreeMap::new();
        let mut unread = vec![(ModulePath::new(), root.to_owned())];
        while let Some((path, file)) = unread.pop() {
            let mut module = Module::default();
            module.visit_file(&syn::parse_file(&fs::read_to_string(&file).unwrap()).unwrap());
            for child in &module.children {
                let path = [path.as_slice(), std::slice::from_ref(child)].concat();
                let base = root.with_file_name(path.join("/"));
                let file = Some(base.with_extension("rs")).filter(|file| file.exists());
                unread.push((path, file.unwrap_or(base.join("mod.rs"))));
            }
            modules.insert(path, module);
        }
        Self(modules)
    }

    /// The module that defines what `path` means in `from`, through any re-exports. `None` for other crates.
    fn resolve(&self, from: &ModulePath, path: &[String]) -> Option<ModulePath> {
        let mut at = from.clone();
        for (index, name) in path.iter().enumerate() {
            let module = self.0.get(&at)?;
            match name.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ if module.children.contains(name) => at.push(name.clone()),
                _ => match module.bindings.get(name).filter(|target| target[0] != *name) {
                    Some(target) => return self.resolve(&at, &[target, &path[index + 1..]].concat()),
                    None => return (index > 0).then_some(at),
                },
            }
        }
        Some(at)
    }

    /// Each pair of files of which the first uses something that the second defines.
    fn imports(&self) -> BTreeSet<(ModulePath, ModulePath)> {
        let targets = self.0.iter().flat_map(|(from, module)| {
            let resolved = module.paths.iter().filter_map(|path| self.resolve(from, path).zip(path.last()));
            // Naming a module is no use of its own file.
            resolved.filter(|(to, name)| to.last() != Some(name)).map(|(to, _)| (from.clone(), to))
        });
        // The root only holds aliases.
        targets.filter(|(from, to)| from != to && !to.is_empty()).collect()
    }

    /// Circles among the files and folders that share a folder, at every depth.
    fn circles(&self) -> BTreeSet<String> {
        let mut graph = BTreeMap::<String, BTreeSet<String>>::new();
        for (from, to) in self.imports() {
            let depth = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
            let sibling = |path: &ModulePath| match path.get(..=depth) {
                Some(part) => part.join("/"),
                None => format!("{}/mod", path.join("/")),
            };
            graph.entry(sibling(&from)).or_default().insert(sibling(&to));
        }
        let reach = |start| {
            let (mut seen, mut next): (_, Vec<&String>) = (BTreeSet::new(), vec![start]);
            while let Some(node) = next.pop() {
                next.extend(graph.get(node).into_iter().flatten().filter(|target| seen.insert(*target)));
            }
            seen
        };
        let circle =
            |node| Vec::from_iter(reach(node).into_iter().filter(|other| reach(other).contains(node)).cloned());
        graph.keys().map(|node| circle(node).join(" ")).filter(|circle| !circle.is_empty()).collect()
    }

    /// Imports from a later layer, and modules that are in none.
    fn breaches(&self, layers: &[Vec<&str>]) -> BTreeSet<String> {
        let layer = |path: &ModulePath| layers.iter().position(|layer| layer.contains(&path[0].as_str()));
        let unlisted = self.0.keys().filter(|path| path.len() == 1 && layer(path).is_none());
        let upward = self.imports().into_iter().filter(|(from, to)| !from.is_empty() && layer(from) < layer(to));
        (unlisted.map(|path| format!("{} is in no layer", path[0])))
            .chain(upward.map(|(from, to)| format!("{} imports {}", from.join("/"), to.join("/"))))
            .collect()
    }
}

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn crates() -> [Crate; 2] {
    ["src/lib.rs", "src/bin/greenroom/main.rs"].map(|root| Crate::read(&project(root)))
}

#[test]
fn no_file_imports_in_a_circle() {
    assert_eq!(Vec::from_iter(crates().iter().flat_map(Crate::circles)), [""; 0]);
}

#[test]
fn imports_follow_the_layers_of_the_manual() {
    let page = fs::read_to_string(project("docs/architecture.md")).unwrap();
    let table = page.split("\n## ").find(|section| section.starts_with("Layers")).unwrap();
    let cells = table.lines().filter_map(|row| row.split('|').nth(1));
    let layers: Vec<Vec<_>> = cells.map(|cell| cell.split('`').skip(1).step_by(2).collect()).collect();
    assert_eq!(Crate::read(&project("src/lib.rs")).breaches(&layers), BTreeSet::new());

    let names = fs::read_dir(project("src")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let listed = layers.concat().into_iter().chain(["lib.rs", "manual.rs", "tour.md"]).map(String::from);
    assert_eq!(BTreeSet::from_iter(names), BTreeSet::from_iter(listed));
}

#[test]
fn one_name_is_one_type() {
    for modules in crates() {
        let mut places = BTreeMap::<_, Vec<_>>::new();
        for (path, module) in &modules.0 {
            module.types.iter().for_each(|name| places.entry(name.as_str()).or_default().push(path.join("/")));
        }
        // Users write these two with their module, as in `tool::Context`.
        places.retain(|name, places| places.len() > 1 && !["Context", "Error"].contains(name));
        assert_eq!(places, BTreeMap::new());
    }
}

#[test]
fn a_new_kind_of_event_cannot_slip_past_a_reader() {
    let library = Crate::read(&project("src/lib.rs"));
    let lenient = library.0.iter().filter(|(_, module)| module.has_wildcard).map(|(path, _)| path.join("/"));
    assert_eq!(Vec::from_iter(lenient), [""; 0]);
}

#[test]
fn a_planted_circle_and_a_planted_breach_are_found() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("low")).unwrap();
    for (file, code) in [
        ("lib.rs", "mod high; mod low; pub use high::High;"),
        ("high.rs", "pub struct High;"),
        ("low/mod.rs", "mod a; mod b; pub use a::A; pub use b::B;"),
        ("low/a.rs", "use super::B; pub struct A(B);"),
        ("low/b.rs", "pub struct B; fn f() { drop(vec![super::A::new(crate::High)]) }"),
    ] {
        fs::write(folder.path().join(file), code).unwrap();
    }
    let planted = Crate::read(&folder.path().join("lib.rs"));
    assert_eq!(Vec::from_iter(planted.circles()), ["low/a low/b"]);
    assert_eq!(Vec::from_iter(planted.breaches(&[vec!["low"], vec!["high"]])), ["low/b imports high"]);
}
