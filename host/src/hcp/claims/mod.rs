//! Which objects say that something on the server is theirs. Each kind decides who wins.

mod claim;
mod index;
mod occupants;
mod owners;

pub use claim::{Basis, Claim, full_name, is_released};
pub use index::{Claiming, Index};
pub use occupants::{Occupant, Occupants, OwnRuns, Share};
pub use owners::Owners;
