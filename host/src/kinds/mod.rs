//! The kinds that the operator serves: a folder for each, and the registry.

pub mod agent_pool;
pub mod agent_token;
pub mod module;
pub mod project;
mod registry;
pub mod runs_collector;
pub mod stack;
pub mod workspace;

registry::register! {
    workspace: workspace::Workspaces,
    stack: stack::Stacks,
    module: module::Modules,
    project: project::Projects,
    agentpool: agent_pool::AgentPools,
    agenttoken: agent_token::AgentTokens,
    runscollector: runs_collector::RunsCollectors,
}
