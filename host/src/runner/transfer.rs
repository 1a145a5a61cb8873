//! Copies a state from a Stack's previous backend to its present one. It is safe to repeat.

use runwarden_sdk::ErrorClass;

use super::engine::{Engine, Error};
use super::input::{Pin, StateFacts};
use crate::state::file::differences;

/// Copies the state, unless it has arrived already. `pin` is the state that the Stack had.
pub async fn transfer(from: &dyn Engine, to: &dyn Engine, pin: Option<&Pin>) -> Result<(), Error> {
    let (old, new) = (facts(from).await?, facts(to).await?);
    if old.lineage.is_none() {
        return Err(refused(
            "previousBackend holds no state. Correct it, or remove it if there is nothing to move.",
        ));
    }
    if old.lineage == new.lineage && old.serial <= new.serial {
        return Ok(());
    }
    if let Some(Err(why)) = pin.map(|pin| pin.check(&old)) {
        return Err(refused(&format!(
            "previousBackend does not hold this Stack's state. {why}"
        )));
    }
    let json = from.pull().await?;
    // An earlier attempt may have ended between the two pushes below.
    if new.resources > 0
        && new.lineage != old.lineage
        && differences(Some(&to.pull().await?), &json) != Some(Vec::new())
    {
        return Err(refused(
            "The new backend holds another state with resources, which is left as it is. Correct backend.",
        ));
    }
    to.push(&json).await?;
    // The engines give a new lineage to the first state that they write to an empty backend.
    if facts(to).await?.lineage != old.lineage {
        to.push(&json).await?;
    }
    Ok(())
}

async fn facts(engine: &dyn Engine) -> Result<StateFacts, Error> {
    Ok(StateFacts::from(&engine.state().await?.unwrap_or_default()))
}

fn refused(why: &str) -> Error {
    Error::new(ErrorClass::Denied, why)
}
