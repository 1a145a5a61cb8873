//! The end-to-end suite: the real binary on a real control plane. One module for each topic.

mod agents;
mod api_rules;
#[cfg(target_os = "linux")]
mod approvals;
#[cfg(target_os = "linux")]
mod artifacts;
mod at_most_once;
mod attachments;
mod authoring;
#[cfg(target_os = "linux")]
mod aws;
mod bad_policies;
#[cfg(target_os = "linux")]
mod both_ways;
#[cfg(target_os = "linux")]
mod breaks;
mod channels;
mod check;
mod commands;
mod common;
mod counts;
mod deleted_decisions;
mod deletion;
mod deploy;
mod dev;
mod drift;
#[cfg(target_os = "linux")]
mod errors;
mod fleet;
#[cfg(target_os = "linux")]
mod image;
#[cfg(target_os = "linux")]
mod import;
mod invalid_specs;
#[cfg(target_os = "linux")]
mod jobs;
mod languages;
#[cfg(target_os = "linux")]
mod limits;
mod link;
mod modules;
#[cfg(target_os = "linux")]
mod node;
mod observability;
mod offline;
#[cfg(target_os = "linux")]
mod one_policy;
mod operator;
mod outages;
mod outputs;
#[cfg(target_os = "linux")]
mod page;
#[cfg(target_os = "linux")]
mod plan_details;
#[cfg(target_os = "linux")]
mod policy_budget;
#[cfg(target_os = "linux")]
mod previews;
mod projects;
mod protections;
#[cfg(target_os = "linux")]
mod provider_cache;
#[cfg(target_os = "linux")]
mod pulumi;
#[cfg(target_os = "linux")]
mod pulumi_languages;
mod reattach;
mod rego;
mod release;
mod replicas;
#[cfg(target_os = "linux")]
mod reports;
mod request_budget;
mod retry;
mod rig;
mod rollout;
mod runs;
mod servers;
mod settings;
mod shutdown;
#[cfg(target_os = "linux")]
mod soak;
mod sparse;
#[cfg(target_os = "linux")]
mod stack;
#[cfg(target_os = "linux")]
mod stack_common;
#[cfg(target_os = "linux")]
mod stack_deletion;
#[cfg(target_os = "linux")]
mod stack_interruptions;
#[cfg(target_os = "linux")]
mod stack_limits;
#[cfg(target_os = "linux")]
mod stack_runs;
mod stand_in;
#[cfg(target_os = "linux")]
mod state;
mod stock;
mod takeover;
mod tutorial;
#[cfg(target_os = "linux")]
mod upgrade;
mod upstream_common;
mod upstream_kinds;
#[cfg(target_os = "linux")]
mod webhooks;
#[cfg(target_os = "linux")]
mod website;
mod workspace_faults;
