//! Which files of a folder an engine reads as configuration, going by their names.
//!
//! OpenTofu and Terraform treat resources in a file that they do not read as removed, and destroy
//! them.

use std::collections::BTreeSet;

use runwarden_sdk::Engine;

/// The extensions that both engines read, each with the extension that OpenTofu prefers to it.
const EXTENSIONS: [(&str, &str); 2] = [(".tf", ".tofu"), (".tf.json", ".tofu.json")];

/// The files that the engine reads.
pub fn read_by(engine: Engine, names: &[String]) -> impl Iterator<Item = &str> {
    let all = BTreeSet::from_iter(names);
    visible(names).filter(move |name| {
        EXTENSIONS.iter().any(|(common, own)| match engine {
            Engine::OpenTofu => name.ends_with(own) || lacks_twin(&all, name, common, own),
            _ => name.ends_with(common),
        })
    })
}

/// Fails, with the reason, if the engine would read none or only part of a folder with these files.
pub fn check(engine: Engine, folder: &str, names: &[String]) -> Result<(), String> {
    let all = BTreeSet::from_iter(names);
    let only_for_opentofu =
        |name: &&str| (EXTENSIONS.iter()).any(|(common, own)| lacks_twin(&all, name, own, common));
    match visible(names).find(only_for_opentofu) {
        Some(name) if engine == Engine::Terraform => Err(format!(
            "Terraform does not read {name} in {}, and would destroy what it declares: \
             rename the file to end in .tf, or set engine to opentofu",
            place(folder)
        )),
        _ if read_by(engine, names).next().is_none() => Err(nothing_in(folder)),
        _ => Ok(()),
    }
}

/// The message that refuses a folder with no configuration.
pub fn nothing_in(folder: &str) -> String {
    format!(
        "{} holds no configuration, so a plan would destroy everything: \
         correct spec.source, or restore the files",
        place(folder)
    )
}

/// How messages name a folder of the source.
pub fn place(folder: &str) -> String {
    match folder.trim_matches('/') {
        "" | "." => "the source's top folder".to_owned(),
        folder => format!("the folder {folder}"),
    }
}

fn visible(names: &[String]) -> impl Iterator<Item = &str> {
    let names = names.iter().map(String::as_str);
    names.filter(|name| !name.starts_with('.'))
}

/// Whether `name` ends in `ending`, and no file has the same stem and ends in `other`.
fn lacks_twin(names: &BTreeSet<&String>, name: &str, ending: &str, other: &str) -> bool {
    let stem = name.strip_suffix(ending);
    stem.is_some_and(|stem| !names.contains(&format!("{stem}{other}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(engine: Engine, names: &str) -> Result<(), String> {
        super::check(
            engine,
            "envs",
            &Vec::from_iter(names.split(' ').map(String::from)),
        )
    }

    #[test]
    fn a_folder_is_refused_if_the_engine_would_read_none_or_only_part_of_it() {
        for names in ["README.md prod.tfvars", "main.tf.txt .main.tf Main.TF"] {
            assert!(
                check(Engine::OpenTofu, names)
                    .unwrap_err()
                    .contains("the folder envs")
            );
        }
        assert!(
            check(Engine::Terraform, "main.tf db.tofu.json")
                .unwrap_err()
                .contains("db.tofu.json")
        );
        assert_eq!(check(Engine::Terraform, "main.tf main.tofu"), Ok(()));
        assert_eq!(check(Engine::OpenTofu, "db.tofu"), Ok(()));
    }
}
