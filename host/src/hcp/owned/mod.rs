//! Creates, adopts, finds again and deletes the one named thing that an object owns, such as a project.
//!
//! | Module | Job |
//! |---|---|
//! | `remote` | the requests |
//! | `claim` | which of several objects has it |
//! | [`link`], [`acquire`] | reading the object's own, and finding, adopting or creating one |
//! | [`deletion`] | carrying out `deletionPolicy` |

pub mod acquire;
mod claim;
pub mod deletion;
pub mod link;
mod remote;

pub use claim::check_owner;
pub use remote::Remote;
