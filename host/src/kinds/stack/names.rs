//! The names and labels of what is made for a Stack.

use kube::api::ObjectMeta;

use crate::api::run::STACK_LABEL;
use crate::api::stack::{JobStep, Stack};
use crate::cluster::{Handle, Key, labels_for};
use crate::lifecycle::digest;

/// The label that holds the name of the Job that something was made for.
pub const JOB: &str = "runwarden.io/job";
/// The label of a Secret that holds a Job's order.
pub const ORDER: &str = "runwarden.io/order";
/// The annotation that holds the Stack's `namespace/name`. It only ever wakes that Stack.
pub const FOR: &str = "runwarden.io/for";
/// How the name of each state namespace begins.
pub const HOME_PREFIX: &str = "runwarden-state-";

const LONGEST_LABEL: usize = 63;

/// The namespace that keeps the default state of a namespace's Stacks.
pub fn home(namespace: &str) -> String {
    format!(
        "{HOME_PREFIX}{}",
        fit(namespace, LONGEST_LABEL - HOME_PREFIX.len())
    )
}

/// The backend's `secret_suffix`. Terraform takes a number at the end for that of a chunk.
pub fn state_suffix(stack: &str) -> String {
    format!("{}-state", fit(stack, 57))
}

/// The service account of a Stack that names none. A later Stack of the same name has another.
pub fn service_account(stack: &str, uid: &str) -> String {
    format!("runwarden-stack-{}-{:.8}", stem(stack, 38), digest([uid]))
}

/// The name of the Run that answers an intent.
pub fn run(stack: &str, nonce: &str) -> String {
    let nonce: String = nonce.chars().take(10).collect();
    format!("{}-{nonce}", stem(stack, 40))
}

/// A name that no Job has had. A Pod's is six longer, and must be whole as a lock holder's host.
pub fn job(stack: &str, step: JobStep) -> String {
    format!("{}-{step}-{}", stem(stack, 39), random(10))
}

/// Lower-case letters and digits that nobody can foresee.
pub fn random(length: usize) -> String {
    let mut seed = [0; 32];
    if getrandom::fill(&mut seed).is_err() {
        fastrand::fill(&mut seed);
    }
    digest([seed]).chars().take(length).collect()
}

/// The metadata of something made for this Stack. The Stack's own labels are not copied: a GitOps
/// tool would take the copy for something to prune.
pub fn metadata(handle: &Handle<Stack>, name: &str) -> ObjectMeta {
    let mut metadata = waking(&handle.key, name);
    let labels = metadata.labels.get_or_insert_default();
    labels.extend(labels_for(handle.uid()));
    metadata
}

/// The metadata of something made for one of this Stack's Jobs.
pub fn job_metadata(handle: &Handle<Stack>, job: &str, name: &str) -> ObjectMeta {
    let mut metadata = metadata(handle, name);
    let labels = metadata.labels.get_or_insert_default();
    labels.insert(JOB.to_owned(), job.to_owned());
    metadata
}

/// The metadata of a Secret that holds a Job's order.
pub fn order_metadata(handle: &Handle<Stack>, job: &str, name: &str) -> ObjectMeta {
    let mut metadata = job_metadata(handle, job, name);
    let labels = metadata.labels.get_or_insert_default();
    labels.insert(ORDER.to_owned(), "true".to_owned());
    metadata
}

/// The metadata of something whose changes wake the Stack, and that outlives it.
pub fn waking(stack: &Key, name: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.to_owned()),
        labels: Some([(STACK_LABEL.to_owned(), fit(&stack.name, LONGEST_LABEL))].into()),
        annotations: Some(
            [(
                FOR.to_owned(),
                format!("{}/{}", stack.namespace, stack.name),
            )]
            .into(),
        ),
        ..ObjectMeta::default()
    }
}

/// The Stack that something was made for.
pub fn stack_of(metadata: &ObjectMeta) -> Option<Key> {
    let (namespace, name) = metadata.annotations.as_ref()?.get(FOR)?.split_once('/')?;
    let site = metadata.namespace.as_deref()?;
    (site == namespace || site == home(namespace)).then(|| Key::new("Stack", namespace, name))
}

/// The name itself if it is shorter than `limit`, or else one of just that length which ends in
/// a digest. So two names never give the same.
fn fit(name: &str, limit: usize) -> String {
    const DIGEST: usize = 16;
    if name.len() < limit {
        return name.to_owned();
    }
    let kept: String = name.chars().take(limit - DIGEST - 1).collect();
    format!("{}-{}", kept.replace('.', "-"), &digest([name])[..DIGEST])
}

/// The beginning of a name, for one that something else makes unique.
fn stem(name: &str, limit: usize) -> String {
    name.replace('.', "-").chars().take(limit).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_namespace_can_be_named_so_as_to_share_the_state_namespace_of_another() {
        let long = "a".repeat(63);
        let its_home = home(&long);
        let lookalike = &its_home[HOME_PREFIX.len()..];

        assert_eq!(home("team-a"), "runwarden-state-team-a");
        assert_eq!(its_home.len(), 63);
        assert_ne!(home(lookalike), its_home);
        assert_ne!(home(&long[1..]), its_home);
    }

    #[test]
    fn the_longest_stack_name_gives_pod_names_that_are_whole_host_names() {
        let stack = "a.".repeat(126) + "a";
        let pod = format!("{}-abcde", job(&stack, JobStep::Unlock));

        assert!(pod.len() <= 63 && !pod.contains('.'), "{pod}");
        assert!(state_suffix(&stack).len() <= 63);
    }
}
