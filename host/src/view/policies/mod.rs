//! The policies in a cluster: whether each loaded, what it binds to, and how it has answered.

mod answers;
pub mod describe;
mod stored;
mod summary;
#[cfg(test)]
mod tests;

pub use answers::{Answers, Disagreement, Fault, Place};
pub use stored::Stored;
pub use summary::{Inventory, Second, Summary, Type};
