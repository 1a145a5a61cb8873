//! Checks the shape of the host's source, as docs/architecture.md describes it.

mod cycles;
mod imports;

use std::collections::BTreeSet;

use runwarden_tests::tools::repo_path;

use self::imports::{Crate, Import};

/// A module may import from its own row and from those above it.
const LAYERS: [&[&str]; 8] = [
    &["lifecycle"],
    &[
        "api",
        "cluster",
        "files",
        "hosts",
        "http",
        "metrics",
        "oci",
        "policy",
        "provider_cache",
        "runner",
        "sim",
        "size",
        "state",
    ],
    &["hcp"],
    &["controller"],
    &["kinds"],
    &["view"],
    &["channels", "pull_requests", "webhooks"],
    &["cli", "import", "operator"],
];

#[test]
fn no_imports_form_a_cycle() {
    let cycles = cycles::find(&host().imports());
    assert!(
        cycles.is_empty(),
        "move what both need into a file below them:\n{}",
        cycles.join("\n")
    );
}

#[test]
fn each_layer_imports_only_from_those_above_it() {
    let layer = |file: &str| {
        let module = file.split(['/', '.']).next().unwrap();
        let found = LAYERS.iter().position(|row| row.contains(&module));
        found.unwrap_or_else(|| panic!("add {module} to LAYERS and to docs/architecture.md"))
    };
    forbid(host().imports(), |it| layer(it.to) > layer(it.from));
}

#[test]
fn no_kind_imports_another_and_shared_code_knows_none() {
    let kind = |file: &str| {
        let in_folder = file.strip_prefix("kinds/").or(file.strip_prefix("api/"))?;
        Some(in_folder.split_once('/')?.0.to_owned())
    };
    forbid(host().imports(), |it| {
        let is_shared = ["cluster/", "controller/", "hcp/"]
            .iter()
            .any(|folder| it.from.starts_with(folder));
        let (from, to) = (kind(it.from), kind(it.to));
        to.is_some() && (is_shared || from.is_some() && from != to)
    });
}

#[test]
fn a_types_methods_are_in_its_own_file() {
    forbid(host().foreign_impls(), |_| true);
}

#[test]
fn a_cycle_is_found_through_re_exports_macros_and_folders() {
    let src = tempfile::tempdir().unwrap();
    std::fs::create_dir(src.path().join("a")).unwrap();
    for (file, text) in [
        ("lib.rs", "mod a; mod b; mod c;"),
        ("a/mod.rs", "mod x; mod y; pub use x::X; pub use y::Y;"),
        ("a/x.rs", "use crate::b; pub struct X(b::B);"),
        ("a/y.rs", "pub struct Y;"),
        ("b.rs", "pub struct B; fn f() { vec![crate::a::Y]; }"),
        ("c.rs", "use crate::a::X; impl X {}"),
    ] {
        std::fs::write(src.path().join(file), text).unwrap();
    }
    let read = Crate::read(src.path());
    assert_eq!(
        cycles::find(&read.imports()),
        ["a/x.rs -> b.rs: B", "b.rs -> a/y.rs: Y"]
    );
    let impls = Vec::from_iter(read.foreign_impls().iter().map(|it| (it.from, it.to)));
    assert_eq!(impls, [("c.rs", "a/x.rs")]);
}

fn host() -> Crate {
    Crate::read(&repo_path("host/src"))
}

fn forbid(imports: BTreeSet<Import<'_>>, is_wrong: impl Fn(&Import<'_>) -> bool) {
    let wrong: Vec<_> = (imports.iter().filter(|it| is_wrong(it)))
        .map(|it| format!("{} uses {} of {}", it.from, it.name, it.to))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
