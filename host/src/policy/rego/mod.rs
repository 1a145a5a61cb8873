//! Policies in Rego: our own `package runwarden`, and conftest's `package main`.

mod conftest;
mod files;
mod program;
#[cfg(test)]
mod tests;

pub use self::files::{
    Dialect, Files, REGO_KEY, is_data, is_document, is_rego, parse_data, parse_value,
};
pub use self::program::Rego;
