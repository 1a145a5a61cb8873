//! The names and labels of the objects that are created for a Stack.

use kube::api::ObjectMeta;

use crate::api::names::stem;
use crate::api::stack::names::{FOR, random, state_namespace, unowned_metadata};
use crate::api::stack::{ActiveJob, JobStep, Stack};
use crate::cluster::{Handle, Key, labels_for};
use crate::lifecycle::digest;

/// The label that holds the name of the Job that an object was created for.
pub const JOB: &str = "runwarden.io/job";
/// The label of a Secret that holds a Job's input.
pub const JOB_INPUT: &str = "runwarden.io/order";
/// The label of a Secret that holds a part of a report's attachment.
pub const JOB_ATTACHMENT: &str = "runwarden.io/attachment";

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

/// The metadata of an object created for this Stack. The Stack's own labels are not copied: a GitOps
/// tool would take the copy for something to prune.
pub fn metadata(handle: &Handle<Stack>, name: &str) -> ObjectMeta {
    let mut metadata = unowned_metadata(&handle.key.namespace, &handle.key.name, name);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_stack_name_gives_pod_names_that_are_whole_host_names() {
        let stack = "a.".repeat(126) + "a";
        let pod = format!("{}-abcde", job(&stack, JobStep::Unlock));

        assert!(pod.len() <= 63 && !pod.contains('.'), "{pod}");
    }
}
