//! The operations that every engine offers.

use async_trait::async_trait;
use runwarden_sdk::{Operation, Plan};
use serde::{Deserialize, Serialize};

use super::plan_files::PlanFiles;
use super::{Console, Error, Location, State};
use crate::lifecycle::{MaskedPlan, Redactor, Unavailable, digest};
use crate::size::Size;

/// An engine that is ready to work on one state.
#[async_trait]
pub trait Engine: Send + Sync {
    /// Where the state is; `None` for a backend whose arguments are not understood.
    fn location(&self) -> Option<Location>;

    /// The variables whose values are stored in neither the plan nor the state.
    fn ephemeral_variables(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether instance keys may come from a Secret. Such keys stay in the state after the code
    /// that made them is gone.
    fn hides_keys(&self) -> bool {
        false
    }

    /// Plans, and changes nothing. `None` means that there is nothing to apply.
    async fn plan(&self, request: &Request) -> Result<Option<Planned>, Error>;

    /// Applies the plan that [`super::prepare`] was given.
    async fn apply(&self) -> Result<(), Error>;

    /// Reads the state; `None` if there is none. It works after an interrupt, and under a lock.
    async fn state(&self) -> Result<Option<State>, Error>;

    /// Like [`Self::state`], from the bytes that the backend holds. `None` if only the engine's own
    /// program can read them, as when they are encrypted.
    fn read(&self, _stored: &[u8]) -> Option<State> {
        None
    }

    /// The state as a file, decrypted.
    async fn pull(&self) -> Result<Vec<u8>, Error> {
        Err(Error::internal("this engine has no state file"))
    }

    /// Replaces the state with what [`Self::pull`] gave, whatever its lineage and serial.
    async fn push(&self, _json: &[u8]) -> Result<(), Error> {
        Err(Error::internal("this engine has no state file"))
    }

    /// Releases the locks with these ids and no others. A lock that is already gone is not an
    /// error.
    async fn unlock(&self, ids: &[String]) -> Result<(), Error>;
}

/// What to plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    /// An apply, a destroy, or only a refresh.
    pub operation: Operation,
    /// Whether to plan from the state alone, without reading the infrastructure first.
    pub no_refresh: bool,
    /// The addresses to limit the plan to; empty for everything.
    pub targets: Vec<String>,
    /// Whether to plan without locking the state, which needs no right to write.
    pub no_lock: bool,
}

/// A plan that changes something, even if only an output.
pub struct Planned {
    /// The plan and every file that the apply needs, compressed. It holds secrets.
    pub saved: Vec<u8>,
    /// The summary that policies review. Its digest is the digest of `saved`.
    pub summary: Plan,
    /// The plan in Terraform's JSON shape, with its secrets masked.
    pub masked: Result<MaskedPlan, Unavailable>,
    /// Every value that is known to be secret, or that the plan marks.
    pub secrets: Redactor,
    /// The text that people review, with known secrets redacted.
    pub text: String,
    /// About how large the state will be after the apply.
    pub state_size: StateSize,
}

/// The size of a state's known values. Those that are known only after the apply add to it.
#[derive(Clone, Copy, Debug, Default)]
pub struct StateSize {
    /// As JSON.
    pub plain: Size,
    /// Once gzipped.
    pub packed: Size,
}

impl Planned {
    pub(super) fn new(
        saved: &PlanFiles,
        mut summary: Plan,
        text: String,
        (masked, secrets): (Result<MaskedPlan, Unavailable>, Redactor),
        console: &Console,
    ) -> Result<Self, Error> {
        let saved = saved.seal()?;
        console.guarded(|secrets| secrets.plan(&mut summary));
        summary.digest = digest([&saved]);
        Ok(Self {
            saved,
            summary,
            masked,
            secrets,
            text,
            state_size: StateSize::default(),
        })
    }
}
