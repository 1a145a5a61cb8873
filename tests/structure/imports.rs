//! Reads which source file imports which, following re-exports to the file that defines each name.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree, Visibility};

/// A path in Rust, such as `["cluster", "queue"]`.
type Segments = Vec<String>;

/// The modules of a crate, without their tests.
#[derive(Default)]
pub struct Crate(BTreeMap<Segments, Module>);

#[derive(Default)]
struct Module {
    /// Relative to `src`.
    file: String,
    /// What each `use` binds its name to.
    bindings: BTreeMap<String, Segments>,
    /// Every path that its code or a private `use` mentions. A re-export is not an import.
    mentions: BTreeSet<Segments>,
    /// The types that it has an inherent `impl` of.
    extends: BTreeSet<Segments>,
}

/// One file's use of a name that another defines.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Import<'a> {
    pub from: &'a str,
    pub to: &'a str,
    pub name: &'a str,
}

impl Crate {
    pub fn read(src: &Path) -> Self {
        let mut read = Self::default();
        read.add(src, Vec::new(), "lib.rs".into());
        read
    }

    pub fn imports(&self) -> BTreeSet<Import<'_>> {
        self.resolve_all(|module| &module.mentions)
    }

    /// The inherent `impl` blocks that are not in their type's file.
    pub fn foreign_impls(&self) -> BTreeSet<Import<'_>> {
        self.resolve_all(|module| &module.extends)
    }

    fn add(&mut self, src: &Path, path: Segments, file: String) {
        let text = fs::read_to_string(src.join(&file)).expect(&file);
        let mut module = Module::default();
        for item in syn::parse_file(&text).expect(&file).items {
            let tokens = item.to_token_stream();
            match item {
                Item::Mod(item) if item.attrs.iter().any(is_cfg_test) => {}
                Item::Mod(item) if item.content.is_none() => {
                    let child = [&path[..], &[item.ident.to_string()]].concat();
                    let candidates = [".rs", "/mod.rs"].map(|end| child.join("/") + end);
                    let found = candidates.into_iter().find(|it| src.join(it).exists());
                    self.add(src, child, found.expect("a module's file"));
                }
                Item::Use(item) => {
                    for (name, target) in flatten(&item.tree, &[]) {
                        if matches!(item.vis, Visibility::Inherited) {
                            module.mentions.insert(target.clone());
                        }
                        module.bindings.insert(name, target);
                    }
                }
                Item::Impl(item) if item.trait_.is_none() => {
                    let extended = paths(item.self_ty.to_token_stream()).into_iter().next();
                    module.extends.extend(extended);
                    module.mentions.extend(paths(tokens));
                }
                _ => module.mentions.extend(paths(tokens)),
            }
        }
        self.0.insert(path, Module { file, ..module });
    }

    fn resolve_all(&self, of: fn(&Module) -> &BTreeSet<Segments>) -> BTreeSet<Import<'_>> {
        let mut all = BTreeSet::new();
        for (at, module) in &self.0 {
            for path in of(module) {
                // A lone word may be a variable that is called like a module.
                if let Some((to, Some(name))) = self.resolve(at, path, 0)
                    && to != *at
                {
                    let (from, to) = (&module.file, &self.0[&to].file);
                    all.insert(Import { from, to, name });
                }
            }
        }
        all
    }

    /// The module that a path leads to, with the name in it unless the path ends at the module.
    /// `None` if it leads out of the crate.
    fn resolve<'a>(
        &'a self,
        from: &[String],
        path: &'a [String],
        depth: usize,
    ) -> Option<(Segments, Option<&'a str>)> {
        let mut at = from.to_vec();
        for (index, segment) in path.iter().enumerate() {
            let child = [&at[..], std::slice::from_ref(segment)].concat();
            match segment.as_str() {
                "crate" => at.clear(),
                "super" => _ = at.pop(),
                "self" => {}
                // A function may be re-exported under the name of its module.
                _ if self.0.contains_key(&child) && index + 1 < path.len() => at = child,
                name => match self.0[&at].bindings.get(name) {
                    Some(target) if depth < 16 => match self.resolve(&at, target, depth + 1)? {
                        (module, None) => at = module,
                        found => return Some(found),
                    },
                    _ if self.0.contains_key(&child) => at = child,
                    _ => return (index > 0).then_some((at, Some(name))),
                },
            }
        }
        Some((at, None))
    }
}

fn is_cfg_test(attribute: &syn::Attribute) -> bool {
    attribute.meta.to_token_stream().to_string() == "cfg (test)"
}

/// Each name that a `use` binds, with its path.
fn flatten(tree: &UseTree, prefix: &[String]) -> Vec<(String, Segments)> {
    let with = |ident: &syn::Ident| [prefix, &[ident.to_string()]].concat();
    match tree {
        UseTree::Path(path) => flatten(&path.tree, &with(&path.ident)),
        UseTree::Name(it) if it.ident == "self" => {
            vec![(prefix[prefix.len() - 1].clone(), prefix.to_vec())]
        }
        UseTree::Name(it) => vec![(it.ident.to_string(), with(&it.ident))],
        UseTree::Rename(it) => vec![(it.rename.to_string(), with(&it.ident))],
        UseTree::Glob(_) => vec![("*".into(), [prefix, &["*".into()]].concat())],
        UseTree::Group(group) => (group.items.iter())
            .flat_map(|tree| flatten(tree, prefix))
            .collect(),
    }
}

/// The paths among some tokens. Reading tokens finds those inside macros too.
fn paths(tokens: TokenStream) -> Vec<Segments> {
    let (mut found, mut colons) = (Vec::<Segments>::new(), 0);
    for token in tokens {
        match token {
            TokenTree::Punct(mark) if mark.as_char() == ':' => {
                colons += 1;
                continue;
            }
            TokenTree::Ident(word) => match found.last_mut().filter(|_| colons >= 2) {
                Some(path) => path.push(word.to_string()),
                None => found.push(vec![word.to_string()]),
            },
            TokenTree::Group(group) => found.extend(paths(group.stream())),
            _ => found.push(Vec::new()),
        }
        colons = 0;
    }
    // A lone word in lower case is a variable or a field, or a function that a `use` has named.
    found.retain(|path| path.len() > 1 || path.concat().starts_with(char::is_uppercase));
    found
}
