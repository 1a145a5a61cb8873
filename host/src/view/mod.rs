//! What there is to say about an object, as data.
//!
//! Nothing here colours, wraps or prints: the commands render it. Nothing here writes to the
//! cluster either. Text that comes from the cluster has its terminal escapes removed as it is read.
//!
//! | Module | Describes |
//! |---|---|
//! | [`Kind`], [`Object`] | Any kind of the registry, and one object's summary |
//! | [`explanation`] | Why the object has its status |
//! | [`remedy`] | What a person can do about it |
//! | [`action`] | What exactly a person would approve, cancel or unlock |
//! | [`graph`] | Which objects depend on which |
//! | [`preview`], [`markdown`] | The result of a preview |
//! | [`History`] | The decisions that were recorded for it |
//! | [`plan`], [`runs`] | Its runs, with their plans and logs |
//! | [`policies`] | The policies in a cluster |
//! | [`check`] | Whether the cluster, the tokens and the server are fit, and what a takeover would do |

pub mod action;
pub mod check;
pub mod explanation;
pub mod graph;
mod history;
mod kind;
pub mod markdown;
mod object;
pub mod plan;
pub mod policies;
pub mod preview;
pub mod remedy;
pub mod runs;
pub mod text;

pub use history::History;
pub use kind::Kind;
pub use object::{Object, OpenRun, State};
