//! This crate's own source, which `runwarden policy new` copies into a project.

macro_rules! files {
    ($($name:literal),+ $(,)?) => { &[$(($name, include_str!($name))),+] };
}

/// The name and text of each file in `src`.
pub const FILES: &[(&str, &str)] = files![
    "answer.rs",
    "approval.rs",
    "arena.rs",
    "facts.rs",
    "failures.rs",
    "fields.rs",
    "finding.rs",
    "fleet.rs",
    "guest.rs",
    "idleness.rs",
    "included.rs",
    "input.rs",
    "lazy.rs",
    "lib.rs",
    "plan.rs",
    "policy.rs",
    "run.rs",
    "sources.rs",
    "steps.rs",
    "testing.rs",
    "time.rs",
    "values.rs",
    "vocabulary.rs",
    "zone.rs",
];

/// A `Cargo.toml` for those files that needs no workspace around it.
pub const MANIFEST: &str = concat!(
    r#"# A copy of the Runwarden SDK, written by `runwarden policy new`.
[package]
name = "runwarden-sdk"
version = ""#,
    env!("CARGO_PKG_VERSION"),
    r#""
edition = "2024"
license = "Apache-2.0"
publish = false

[dependencies]
humantime = "2"
serde = { version = "1", features = ["derive"] }
serde_json = { version = "1", features = ["raw_value"] }

[lints.rust]
unexpected_cfgs = { level = "warn", check-cfg = ['cfg(feature, values("schema", "sources"))'] }
"#
);

#[cfg(test)]
mod tests {
    #[test]
    fn every_source_file_is_listed() {
        let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap();
        let mut found: Vec<_> = folder.map(|entry| entry.unwrap().file_name()).collect();
        found.sort();
        let listed: Vec<_> = super::FILES.iter().map(|(name, _)| *name).collect();
        assert_eq!(found, listed);
    }
}
