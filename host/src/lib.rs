//! The Runwarden host.
