//! Keeps an object's agent tokens in a Secret.
//!
//! The server shows a token's value once, in the reply to its creation. So an intent is stored
//! before the request, and the value and the id reach the Secret in one write. A token whose value
//! is lost on the way is found by the intent, and revoked. At every moment, each token that was
//! created for the object is named by the intent, the Secret or status.

mod keeper;
mod neighbours;
mod vault;

pub use keeper::{TokenKeeper, release};
pub use vault::{Place, Vault};
