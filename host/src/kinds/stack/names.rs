//! The names and labels of the objects that are created for a Stack.

use kube::api::ObjectMeta;

use crate::api::run::STACK_LABEL;
use crate::api::stack::{ActiveJob, JobStep, Stack};
use crate::cluster::{Handle, Key, labels_for};
use crate::lifecycle::digest;

/// The label that holds the name of the Job that an object was created for.
pub const JOB: &str = "runwarden.io/job";
/// The label of a Secret that holds a Job's input.
pub const JOB_INPUT: &str = "runwarden.io/order";
/// The annotation that holds the Stack's `namespace/name`. It is used only to requeue that Stack.
const FOR: &str = "runwarden.io/for";
/// How the name of each state namespace begins.
pub const STATE_NAMESPACE_PREFIX: &str = "runwarden-state-";

const LONGEST_LABEL: usize = 63;

/// The namespace that keeps the default state of a namespace's Stacks.
pub fn state_namespace(namespace: &str) -> String {
    format!(
        "{STATE_NAMESPACE_PREFIX}{}",
        fit(namespace, LONGEST_LABEL - STATE_NAMESPACE_PREFIX.len())
    )
}

/// The namespace of a Job, its Pod and its Secrets.
pub fn job_namespace(stack: &Key, job: &ActiveJob) -> String {
    if job.teardown {
        state_namespace(&stack.namespace)
    } else {
        stack.namespace.to_string()
    }
}

/// The service account of a Stack that names none. A later Stack of the same name has another.
pub fn service_account(stack: &str, uid: &str) -> String {
    format!("runwarden-stack-{}-{:.8}", stem(stack, 38), digest([uid]))
}

/// The name of the Run that is created for an intent.
pub fn run(stack: &str, nonce: &str) -> String {
    let nonce: String = nonce.chars().take(10).collect();
    format!("{}-{nonce}", stem(stack, 40))
}

/// A name that no Job has had. Its Pod's name is six characters longer and must fit a host name,
/// because the host name identifies the holder of a lock.
pub fn job(stack: &str, step: JobStep) -> String {
    format!("{}-{step}-{}", stem(stack, 39), random(10))
}

/// Unpredictable lower-case letters and digits.
pub fn random(length: usize) -> String {
    let mut seed = [0; 32];
    if getrandom::fill(&mut seed).is_err() {
        fastrand::fill(&mut seed);
    }
    digest([seed]).chars().take(length).collect()
}

/// The metadata of an object created for this Stack. The Stack's own labels are not copied: a GitOps
/// tool would take the copy for something to prune.
pub fn metadata(handle: &Handle<Stack>, name: &str) -> ObjectMeta {
    let mut metadata = unowned_metadata(&handle.key, name);
    let labels = metadata.labels.get_or_insert_default();
    labels.extend(labels_for(handle.uid()));
    metadata
}

/// The metadata of an object created for one of this Stack's Jobs.
pub fn job_metadata(handle: &Handle<Stack>, job: &str, name: &str) -> ObjectMeta {
    let mut metadata = metadata(handle, name);
    let labels = metadata.labels.get_or_insert_default();
    labels.insert(JOB.to_owned(), job.to_owned());
    metadata
}

/// The metadata of an object that outlives the Stack. A change to the object requeues the Stack.
pub fn unowned_metadata(stack: &Key, name: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.to_owned()),
        labels: Some([(STACK_LABEL.to_owned(), fit(&stack.name, LONGEST_LABEL))].into()),
        annotations: Some([(FOR.to_owned(), qualified(stack))].into()),
        ..ObjectMeta::default()
    }
}

/// A Stack's `namespace/name`, as annotations, status and messages give it.
pub fn qualified(stack: &Key) -> String {
    format!("{}/{}", stack.namespace, stack.name)
}

/// The Stack that an object was created for.
pub fn stack_of(metadata: &ObjectMeta) -> Option<Key> {
    let (namespace, name) = metadata.annotations.as_ref()?.get(FOR)?.split_once('/')?;
    let found_in = metadata.namespace.as_deref()?;
    (found_in == namespace || found_in == state_namespace(namespace))
        .then(|| Key::new("Stack", namespace, name))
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

/// The beginning of a name. The caller adds a suffix that makes it unique.
fn stem(name: &str, limit: usize) -> String {
    name.replace('.', "-").chars().take(limit).collect()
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

    #[test]
    fn the_longest_stack_name_gives_pod_names_that_are_whole_host_names() {
        let stack = "a.".repeat(126) + "a";
        let pod = format!("{}-abcde", job(&stack, JobStep::Unlock));

        assert!(pod.len() <= 63 && !pod.contains('.'), "{pod}");
    }
}
