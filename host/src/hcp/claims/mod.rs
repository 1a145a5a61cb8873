//! Which objects say that something on the server is theirs. Each kind decides who wins.

mod claim;
mod index;

pub use claim::{Basis, Claim, full_name};
pub use index::{Claiming, Index};
