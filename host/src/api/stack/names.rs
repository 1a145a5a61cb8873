//! The names and labels that the operator, its Jobs and the commands must agree on.

use kube::api::ObjectMeta;

use crate::api::run::STACK_LABEL;
use crate::lifecycle::digest;

/// The annotation that holds the Stack's `namespace/name`. It is used only to requeue that Stack.
pub const FOR: &str = "runwarden.io/for";
/// How the name of each state namespace begins.
pub const STATE_NAMESPACE_PREFIX: &str = "runwarden-state-";
/// The most characters that a label's value or a namespace's name may have.
pub const LONGEST_LABEL: usize = 63;

/// The namespace in which the state store keeps the states of a namespace's Stacks.
pub fn state_namespace(namespace: &str) -> String {
    format!(
        "{STATE_NAMESPACE_PREFIX}{}",
        fit(namespace, LONGEST_LABEL - STATE_NAMESPACE_PREFIX.len())
    )
}

/// The metadata of an object that outlives the Stack. A change to the object requeues the Stack.
pub fn unowned_metadata(namespace: &str, stack: &str, name: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.to_owned()),
        labels: Some([(STACK_LABEL.to_owned(), fit(stack, LONGEST_LABEL))].into()),
        annotations: Some([(FOR.to_owned(), format!("{namespace}/{stack}"))].into()),
        ..ObjectMeta::default()
    }
}

/// Unpredictable hexadecimal digits.
pub fn random(length: usize) -> String {
    let mut seed = [0; 32];
    if getrandom::fill(&mut seed).is_err() {
        fastrand::fill(&mut seed);
    }
    digest([seed]).chars().take(length).collect()
}

/// The name itself if it is shorter than `limit`. Otherwise a name of exactly that length which ends
/// in a digest, so that two names never give the same result.
pub fn fit(name: &str, limit: usize) -> String {
    const DIGEST: usize = 16;
    if name.len() < limit {
        return name.to_owned();
    }
    let kept: String = name.chars().take(limit - DIGEST - 1).collect();
    format!("{}-{}", kept.replace('.', "-"), &digest([name])[..DIGEST])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_namespace_can_be_named_so_as_to_share_the_state_namespace_of_another() {
        let long = "a".repeat(63);
        let its_own = state_namespace(&long);
        let lookalike = &its_own[STATE_NAMESPACE_PREFIX.len()..];

        assert_eq!(state_namespace("team-a"), "runwarden-state-team-a");
        assert_eq!(its_own.len(), 63);
        assert_ne!(state_namespace(lookalike), its_own);
        assert_ne!(state_namespace(&long[1..]), its_own);
    }
}
