//! What people do to an object, and what the manual promises will come of it.

use fastrand::Rng;
use runwarden_tests::prelude::*;

use super::audit::{Life, PASSING};
use super::patience::{annotate, apply, delete, edit, wait, wait_gone, wait_stalled};
use super::stage::{Act, STACK, Soak};
use super::subject::{LABEL, Subject, service_account};
use crate::common::{assert_says, eager_retry};
use crate::stack_common::home_of;
use crate::state::steps::as_restored;

const LINK: &str = "runwarden.io/workspace";
const POLICIES: &str = "runwarden.io/policies";

/// One life: a mistake that the object must survive, and then one that comes with its deletion.
pub struct Story {
    middle: fn(&mut Subject, &mut Rng),
    ending: Ending,
    seed: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    PlatformPolicyPruned,
    AllPruned,
    NamespaceDeleted,
}

/// Stories that together hold every act, paired at random.
pub fn round(rng: &mut Rng) -> impl Iterator<Item = Story> {
    let mut middles: [fn(&mut Subject, &mut Rng); 3] = [copy, rename, restore];
    let mut endings = [
        Ending::PlatformPolicyPruned,
        Ending::AllPruned,
        Ending::NamespaceDeleted,
    ];
    rng.shuffle(&mut middles);
    rng.shuffle(&mut endings);
    let pairs = middles.into_iter().zip(endings);
    pairs.map(|(middle, ending)| Story {
        middle,
        ending,
        seed: rng.u64(..),
    })
}

impl Story {
    pub fn live(&self, soak: &Soak, kind: &'static str, name: &str) -> Life {
        let (world, rng) = (&soak.world, &mut Rng::with_seed(self.seed));
        let mut namespace = world.tenant.clone();
        if self.ending == Ending::NamespaceDeleted {
            let name = format!("{PASSING}{name}");
            let manifest =
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            namespace = world.cluster.namespace(&name);
            apply(&namespace, manifest);
            apply(&namespace, eager_retry());
        }
        let with_account = kind == STACK && self.ending == Ending::AllPruned;
        let mut subject = Subject::create(soak, kind, namespace, name, with_account);
        (self.middle)(&mut subject, rng);
        match self.ending {
            Ending::PlatformPolicyPruned => prune_platform_policy(&subject, rng),
            Ending::AllPruned => prune_all(&subject),
            Ending::NamespaceDeleted => delete_namespace(&subject),
        }
        for manifest in [subject.token(), subject.variables(), service_account(name)] {
            delete(&subject.handle_on(&manifest));
        }
        Life::applied_and_destroyed(kind, name)
    }
}

/// The live object is saved and applied under another name. The copy stalls, and goes without a trace.
fn copy(subject: &mut Subject, rng: &mut Rng) {
    let live = as_restored(&subject.assert_carries_on());
    let mut manifest = renamed(subject, live, "copy");
    let mut reason = refusal_of_a_second(subject);
    if subject.kind != STACK && rng.bool() {
        // As when the name is replaced throughout the file. The link ends with it.
        let link = format!("{}-copy", manifest.annotation(LINK));
        (manifest, reason) = (manifest.with_annotation(LINK, &link), "AlreadyOwned");
    }
    let copy = apply(&subject.namespace, manifest);
    subject.assert_held(&copy, reason);
    delete(&copy);
    wait_gone(&copy);
    subject.assert_carries_on();
    subject.count(Act::Copy);
}

/// A GitOps tool creates the new name and prunes the old one, which is still under `destroy`.
fn rename(subject: &mut Subject, _: &mut Rng) {
    let old = subject.object();
    subject.manifest = renamed(subject, subject.manifest.clone(), "new");
    let new = apply(&subject.namespace, subject.manifest.clone());
    delete(&old);
    let held = subject.assert_held(&old, "SuccessorWaiting");
    assert_says(&held.message("Stalled"), new.name());
    wait_stalled(&new, refusal_of_a_second(subject));
    if subject.kind != STACK {
        annotate(&new, "runwarden.io/adopt", &subject.identity);
    }
    retain(&old);
    wait_gone(&old);
    subject.assert_carries_on();
    subject.count(Act::Rename);
}

/// The object comes back from a backup with no status, and before the Secret of its variables does.
fn restore(subject: &mut Subject, _: &mut Rng) {
    let (object, backup) = (subject.object(), as_restored(&subject.assert_carries_on()));
    retain(&object);
    delete(&object);
    wait_gone(&object);
    delete(&subject.handle_on(&subject.variables()));

    apply(&subject.namespace, backup);
    subject.assert_held(&object, "VariableMissing");
    apply(&subject.namespace, subject.variables());
    subject.assert_carries_on();
    subject.count(Act::RestoreWithoutStatus);
}

/// The protection outlasts its policy, until that is retired or its loss is acknowledged.
fn prune_platform_policy(subject: &Subject, rng: &mut Rng) {
    let (platform, object) = (&subject.soak.world.platform, subject.object());
    let name = format!("{}-guard", subject.name);
    let selector = json!({"selector": {"matchLabels": {LABEL: subject.name}}});
    let policy = apply(platform, holding(&name).with(selector));
    wait(&object, "has heard of the policy", |seen| {
        seen["status"]["lifecycle"].to_string().contains(&name)
    });
    delete(&policy);
    delete(&object);

    let held = subject.assert_held(&object, "PolicyMissing");
    if rng.bool() {
        annotate(
            &object,
            "runwarden.io/acknowledge",
            held.text("/status/consent"),
        );
    } else {
        let retired = config_map(&name, &[]).with_label("runwarden.io/policy", "retired");
        apply(platform, retired);
    }
    wait_gone(&object);
    delete(&policy);
    subject.count(Act::PrunePlatformPolicy);
}

/// All that the object refers to is pruned just before it. The policy's copy holds the deletion
/// until it is unbound, and the destroy then runs from the copies of the Secrets.
fn prune_all(subject: &Subject) {
    let (object, name) = (subject.object(), format!("{}-keep", subject.name));
    let (policy, account) = (Json::from(holding(&name)), service_account(subject.name));
    apply(&subject.namespace, policy.clone());
    annotate(&object, POLICIES, &format!("eager,{name}"));
    wait(&object, "has a copy of the policy", |seen| {
        seen["status"]["kept"][format!("policy/{name}")].is_string()
    });
    for manifest in [&policy, &subject.token(), &subject.variables(), &account] {
        delete(&subject.handle_on(manifest));
    }
    delete(&object);

    subject.assert_held(&object, "PolicyHold");
    annotate(&object, POLICIES, "eager");
    subject.count(Act::PruneNamedPolicy);
    if subject.kind == STACK {
        subject.assert_held(&object, "ServiceAccountMissing");
        apply(&subject.namespace, account);
        // Service accounts are not watched, so this saves up to a minute.
        annotate(&object, "example.com/look", "now");
        subject.count(Act::PruneServiceAccount);
    }
    wait_gone(&object);
    subject.count(Act::PruneSecrets);
}

/// A Workspace is destroyed from its copies. A Stack waits, and gives the command that lets it be.
fn delete_namespace(subject: &Subject) {
    let (namespace, object) = (&subject.namespace, subject.object());
    delete(&namespace.itself());
    if subject.kind == STACK {
        let (home, account) = (home_of(namespace), "runwarden-teardown");
        let held = subject.assert_held(&object, "NamespaceTerminating");
        let command = format!("kubectl -n {} create serviceaccount {account}", home.name());
        assert_says(&held.message("Stalled"), &command);
        apply(&home, service_account(account));
    }
    wait_gone(&object);
    wait_gone(&namespace.itself());
    subject.count(Act::DeleteNamespace);
}

/// The manifest under a longer name. It still names the subject's workspace or state.
fn renamed(subject: &Subject, manifest: Json, suffix: &str) -> Json {
    let name = format!("{}-{suffix}", subject.name);
    let manifest = manifest.with(json!({"metadata": {"name": name}}));
    match subject.kind {
        STACK => manifest.with_spec(json!({"stateName": subject.name})),
        _ => manifest,
    }
}

/// The reason that such a second object shows.
fn refusal_of_a_second(subject: &Subject) -> &'static str {
    match subject.kind {
        STACK => "AlreadyOwned",
        _ => "NameTaken",
    }
}

fn retain(object: &Object) {
    edit(object, json!({"spec": {"deletionPolicy": "retain"}}));
}

fn holding(name: &str) -> Policy {
    Policy::answering(name, json!({"action": "hold"})).steps(&["delete"])
}
