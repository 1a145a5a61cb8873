//! Asks before a write, and holds a state's lock during it.

use anyhow::{Result, anyhow};

use super::target::State;
use crate::api::stack::names::random;
use crate::cli::terminal::{confirm, warn};
use crate::operator::stop_signal;
use crate::state::{Error, History, Lock};

/// The flags of the commands that write.
#[derive(clap::Args, Default)]
pub struct Consent {
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,

    /// Take over the lock with this id, which an interrupted command or Job has left
    #[arg(long, value_name = "ID")]
    unlock: Option<String>,
}

impl Consent {
    /// Fails if someone holds the lock.
    pub fn check(&self, history: &History) -> Result<()> {
        history.check_lock(self.unlock.as_deref()).map_err(|locked| {
            anyhow!("{locked} If you are sure that its holder has stopped, add --unlock with that id.")
        })
    }

    pub fn ask(&self, question: &str) -> Result<()> {
        if self.yes {
            Ok(())
        } else {
            confirm(question, "add --yes")
        }
    }

    /// Takes the lock, unless the state has changed since `seen`, and does the work. That releases
    /// the lock with its last write. If it fails or is interrupted, the lock is released here.
    pub async fn locked(
        &self,
        state: &State,
        seen: &History,
        work: impl AsyncFnOnce(&str) -> Result<()>,
    ) -> Result<()> {
        let user = std::env::var("USER").unwrap_or("someone".to_owned());
        let lock = Lock {
            id: random(16),
            who: format!("{user} (runwarden state)"),
            created: Some(jiff::Timestamp::now()),
        };
        let take = |history: &mut History| {
            if history.current() != seen.current() {
                return Err(Error::Refused(
                    "The state has changed meanwhile, so nothing was done. Run the command again."
                        .to_owned(),
                ));
            }
            history.release_lock(self.unlock.as_deref().unwrap_or_default());
            history.take_lock(&lock)
        };
        let attempt = async {
            state.store.initialize(seen).await?;
            state.store.update(take).await?;
            work(&lock.id).await
        };
        let stop = stop_signal()?;
        let result = tokio::select! {
            result = attempt => result,
            () = stop => Err(anyhow!("interrupted")),
        };
        if result.is_err()
            && let Err(error) = state.store.unlock(&lock.id).await
        {
            warn(format!("the lock {} may still be held: {error}", lock.id));
        }
        result
    }
}

/// Makes a change and releases the lock, in one write. Once the lock is lost, the operator may have
/// deleted the new chunks as strays, so nothing is changed then.
pub async fn commit(
    state: &State,
    lock: &str,
    change: impl Fn(&mut History),
    is_done: impl Fn(&History) -> bool,
) -> Result<()> {
    let commit = |history: &mut History| {
        if history.lock.take_if(|held| held.id == lock).is_some() {
            change(history);
        }
        let lost = || {
            Error::Refused(
                "Someone has released this command's lock, so nothing was done.".to_owned(),
            )
        };
        is_done(history).then_some(()).ok_or_else(lost)
    };
    state.store.update(commit).await?;
    Ok(())
}
