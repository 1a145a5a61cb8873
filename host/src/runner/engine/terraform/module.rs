//! Reads what a module's folder declares. Validating it is left to the engine.

use std::collections::BTreeMap;
use std::path::Path;

use hcl_edit::expr::Expression;
use hcl_edit::structure::{Attribute, Block, Body};
use hcl_edit::{Ident, parser};
use runwarden_sdk::Engine;
use serde_json::Value;

use crate::files;
use crate::runner::engine::{configuration, without_templates};
use crate::runner::folder::{self, cannot};

/// The outline of one module.
#[derive(Default)]
pub struct Module {
    /// The names of all files in the folder.
    pub files: Vec<String>,
    /// The text of the files that the engine reads as configuration.
    pub text: String,
    /// The top-level blocks, each with the name of its file. Blocks of override files come last.
    blocks: Vec<(String, Block)>,
    /// Whether a file could not be parsed, so that it may declare more than is listed.
    pub is_partial: bool,
}

impl Module {
    pub fn read(folder: &Path, engine: Engine) -> Result<Self, folder::Error> {
        let mut module = Self::default();
        for entry in std::fs::read_dir(folder).map_err(cannot("list", folder))? {
            let entry = entry.map_err(cannot("list", folder))?;
            if !entry.path().is_dir() {
                module.files.extend(entry.file_name().into_string());
            }
        }
        module
            .files
            .sort_by_cached_key(|name| (name.contains("override."), name.clone()));
        for name in configuration::read_by(engine, &module.files) {
            let content = folder::read(&folder.join(name))?;
            let text = &*files::text(&content).unwrap_or_else(|lossy| lossy);
            let body = if name.ends_with(".json") {
                serde_json::from_str(text).ok().map(|json| from_json(&json))
            } else {
                parser::parse_body(text).ok()
            };
            module.is_partial |= body.is_none();
            let blocks = body.into_iter().flat_map(Body::into_blocks);
            module
                .blocks
                .extend(blocks.map(|block| (name.to_owned(), block)));
            module.text.push_str(text);
        }
        Ok(module)
    }

    /// Whether it is known to have only `terraform`, `provider`, `variable` and `locals` blocks.
    pub fn declares_nothing(&self) -> bool {
        let is_setting =
            |kind: &str| matches!(kind, "terraform" | "provider" | "variable" | "locals");
        !self.is_partial && self.blocks.iter().all(|(_, it)| is_setting(&it.ident))
    }

    /// The names that blocks of one type declare, each with its file.
    pub fn declared(&self, kind: &str) -> BTreeMap<&str, &str> {
        self.blocks_of(kind)
            .filter_map(|(file, block)| Some((block.labels.first()?.as_str(), file.as_str())))
            .collect()
    }

    /// Whether a variable's value is kept in neither plan nor state.
    pub fn is_ephemeral(&self, variable: &str) -> bool {
        self.argument(variable, "ephemeral")
            .and_then(Expression::as_bool)
            == Some(true)
    }

    /// Whether a variable takes only text.
    pub fn is_string(&self, variable: &str) -> bool {
        self.argument(variable, "type").is_some_and(|kind| {
            kind.as_variable()
                .map(|name| name.as_str())
                .or(kind.as_str())
                == Some("string")
        })
    }

    /// The arguments of its backend, if that is of this type.
    pub fn backend(&self, kind: &str) -> Option<&Body> {
        let settings = self.blocks_of("terraform");
        let backends = settings.flat_map(|(_, block)| block.body.get_blocks("backend"));
        let backend = backends.last().filter(|it| it.has_exact_labels(&[kind]))?;
        Some(&backend.body)
    }

    /// An argument of a variable. The last block that sets it wins.
    fn argument(&self, variable: &str, name: &str) -> Option<&Expression> {
        let blocks = self.blocks_of("variable");
        let declaring = blocks.filter(|(_, block)| block.has_exact_labels(&[variable]));
        let arguments = declaring.filter_map(|(_, block)| block.body.get_attribute(name));
        Some(&arguments.last()?.value)
    }

    fn blocks_of(&self, kind: &str) -> impl Iterator<Item = &(String, Block)> {
        self.blocks.iter().filter(move |(_, it)| it.has_ident(kind))
    }
}

/// Converts a file in JSON syntax to blocks, only as deep as [`Module`] reads them.
fn from_json(file: &Value) -> Body {
    let mut body = Body::new();
    for (kind, content) in members(file) {
        if kind == "terraform" {
            let backends = members(content).filter(|(name, _)| *name == "backend");
            let backends = backends.flat_map(|(_, backend)| labelled("backend", backend));
            let settings = Block::builder(Ident::new("terraform")).blocks(backends);
            body.push(settings.build());
        } else {
            body.extend(labelled(kind, content));
        }
    }
    body
}

fn labelled(kind: &str, content: &Value) -> Vec<Block> {
    let block = |(label, arguments): (&String, &Value)| {
        let attributes = members(arguments).filter_map(|(name, value)| {
            let value = parser::parse_expr(&without_templates(&value.to_string())).ok()?;
            Some(Attribute::new(Ident::try_new(name.as_str()).ok()?, value))
        });
        let block = Block::builder(Ident::try_new(kind).ok()?).label(label.as_str());
        Some(block.attributes(attributes).build())
    };
    members(content).filter_map(block).collect()
}

/// JSON syntax allows a list of objects wherever it allows one, and `//` as a comment.
fn members(json: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let objects = json
        .as_array()
        .map_or(std::slice::from_ref(json), Vec::as_slice);
    let members = objects.iter().filter_map(Value::as_object).flatten();
    members.filter(|(name, _)| *name != "//")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_syntaxes_declare_the_same_and_an_override_wins() {
        let native = "\u{feff}variable token {\r\n  ephemeral = true\r\n  type = string\r\n}\r\n\
            terraform {\n  backend \"s3\" { encrypt = true }\n}\n# variable \"no\" {}";
        let json = r#"{"variable": [{"token": {"ephemeral": true, "type": "string"}}],
            "terraform": {"backend": {"s3": {"encrypt": true}}}}"#;
        for file in [("main.tf", native), ("main.tf.json", json)] {
            let folder = tempfile::tempdir().unwrap();
            folder::write(folder.path(), [file]).unwrap();
            let module = Module::read(folder.path(), Engine::Terraform).unwrap();
            assert_eq!(module.declared("variable"), [("token", file.0)].into());
            assert!(module.is_ephemeral("token") && module.is_string("token"));
            assert!(module.backend("s3").unwrap().has_attribute("encrypt"));

            let other = "terraform {\n backend \"gcs\" {}\n}";
            folder::write(folder.path(), [("a_override.tf", other)]).unwrap();
            let module = Module::read(folder.path(), Engine::Terraform).unwrap();
            assert!(module.backend("s3").is_none() && module.backend("gcs").is_some());
        }
    }
}
