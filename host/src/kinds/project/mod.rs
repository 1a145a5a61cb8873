//! The `Project` kind: a project in HCP Terraform, and its team access. It has no runs.
//!
//! | Module | Job |
//! |---|---|
//! | `reconciler` | the flags, and the order of one reconcile |
//! | `serving` | whether HashiCorp's operator may still be serving Projects |
//! | `remote` | the requests about projects |
//! | `claim`, `owners` | which of several objects has a project |
//! | `link`, `acquire` | reading the object's project, and finding, adopting or creating one |
//! | `sync`, `team_access` | making the project match the spec |
//! | `deletion` | carrying out `deletionPolicy` |

mod acquire;
mod claim;
mod deletion;
mod link;
mod owners;
mod reconciler;
mod remote;
mod serving;
mod sync;
mod team_access;

pub use reconciler::Projects;
