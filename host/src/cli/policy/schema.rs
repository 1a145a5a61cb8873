//! `runwarden policy schema`: prints JSON Schemas, generated from the types that read the documents.

use anyhow::Result;
use clap::ValueEnum;
use runwarden_sdk::{Answer, Input};
use schemars::generate::SchemaSettings;

use crate::cli::terminal::print;
use crate::policy::Config;
use crate::sim::format::TestFile;

#[derive(clap::Args)]
pub struct Args {
    /// The document to describe
    #[arg(value_name = "NAME")]
    schema: Schema,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Schema {
    /// What a policy reads
    Input,
    /// What a policy answers
    Answer,
    /// policy.yaml
    Policy,
    /// A file of cases and scenarios
    Test,
}

impl Args {
    pub fn run(self) -> Result<()> {
        print(self.schema.render())
    }
}

impl Schema {
    /// The schema's path in a project, and in this repository.
    pub fn path(self) -> String {
        format!("schemas/{self:?}.json").to_lowercase()
    }

    pub fn render(self) -> String {
        // The newest draft that every editor's YAML support reads.
        let settings = SchemaSettings::draft07();
        let reading = settings.clone().into_generator();
        let writing = settings.for_serialize().into_generator();
        let schema = match self {
            // Describes the input as the operator writes it, so generated code knows every fact is present.
            Self::Input => writing.into_root_schema_for::<Input>(),
            Self::Answer => reading.into_root_schema_for::<Answer>(),
            Self::Policy => reading.into_root_schema_for::<Config>(),
            Self::Test => reading.into_root_schema_for::<TestFile>(),
        };
        format!("{:#}\n", schema.as_value())
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::{env, fs};

    use super::*;

    #[test]
    fn the_committed_schemas_are_current() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        for schema in Schema::value_variants() {
            let path = root.join(schema.path());
            if env::var_os("UPDATE_SCHEMAS").is_some() {
                fs::write(&path, schema.render()).unwrap();
            }
            assert!(
                fs::read_to_string(&path).is_ok_and(|text| text == schema.render()),
                "{} is out of date; run this test with UPDATE_SCHEMAS=1",
                schema.path()
            );
        }
    }
}
