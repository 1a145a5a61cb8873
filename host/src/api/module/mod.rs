//! The `Module` kind: a superset of the one that HashiCorp's operator defines.

mod spec;
mod status;

pub use spec::{Module, ModuleSpec, crd};
pub use status::{ConfigurationVersion, ModuleStatus, OutputStatus};
