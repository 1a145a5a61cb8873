//! Write Runwarden policies in Rust.
