//! The Runwarden host.

pub mod lifecycle;
