//! The kinds that the operator serves: a folder for each, and the registry.

pub mod project;
mod registry;
pub mod stack;
pub mod workspace;

registry::register! {
    workspace: workspace::Workspaces,
    stack: stack::Stacks,
    project: project::Projects,
}
