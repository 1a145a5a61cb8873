//! HCP Terraform and Terraform Enterprise, for any kind.
//!
//! A kind gets [`Sessions`] from [`Hcp`] when it starts, and opens an object's [`Session`] in each
//! reconcile. All objects with one token share its request budget, whatever their kind.
//!
//! | Module | Job |
//! |---|---|
//! | `options`, `ignored_flags` | the flags that choose the server, and the flags of HashiCorp's operator |
//! | `session` | an object's token, and what the objects with that token share |
//! | [`client`] | JSON:API requests within a token's budget |
//! | [`resources`] | workspaces, runs and logs, as the API describes them |
//! | [`poller`] | one poller for each token and organization |
//! | [`link`] | the annotation that links an object to what it manages |
//! | [`claims`] | which objects claim each workspace or project |
//! | [`owned`] | creating, adopting and deleting a project or an agent pool |
//! | [`runs`] | following, diagnosing and acting on a workspace's runs, with its state and outputs |
//! | [`backlog`] | one listing of an organization's unfinished runs |
//! | [`agent_tokens`] | keeping agent tokens in a Secret |
//! | [`upstream`] | whether HashiCorp's operator may be running |
//! | [`names`] | the ids of teams, projects and the like, by name |
//! | [`attachments`] | one diff for variables, team access and whatever else is attached to something |

pub mod agent_tokens;
pub mod attachments;
pub mod backlog;
pub mod claims;
pub mod client;
mod error;
mod ignored_flags;
pub mod link;
pub mod names;
mod options;
pub mod owned;
pub mod poller;
pub mod resources;
pub mod runs;
mod session;
pub mod upstream;

pub use error::Error;
pub use ignored_flags::IgnoredFlags;
pub use options::{Endpoint, Options, period};
pub use session::{Hcp, Session, Sessions};
