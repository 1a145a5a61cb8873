//! Policies in Rego: our own `package runwarden`, and conftest's `package main`.

mod conftest;
mod files;
#[cfg(test)]
mod fuzz;
mod program;
#[cfg(test)]
mod tests;

pub use self::files::{
    DATA_FOLDER, Dialect, Files, POLICY_FOLDER, REGO_KEY, is_data, is_document, is_rego,
    parse_data, parse_value,
};
pub use self::program::Rego;
