//! The rig that the end-to-end suite runs on.

pub mod hcp;
