//! What Runwarden would do to an object if it took it over now, with no policy but `standard`.

use std::collections::BTreeMap;

use runwarden_sdk::Phase;

use super::finding::Finding;
use super::finding::Section::Objects;
use super::finding::Verdict::{self, Fail, Pass, Skip, Warn};
use super::remote::{self, Remote};
use crate::api::Runnable;
use crate::api::agent_pool::AgentPool;
use crate::api::agent_token::AgentToken;
use crate::api::hcp::{HcpObject, PAUSED, TAKE_OVER};
use crate::api::module::Module;
use crate::api::project::Project;
use crate::api::runs_collector::RunsCollector;
use crate::api::workspace::Workspace;
use crate::hcp::resources::Snapshot;
use crate::kinds::workspace::differences;
use crate::lifecycle::annotations::ABANDON;
use crate::view::text::count;
use crate::view::{Object, State};

type Effect = (Verdict, String);

/// The objects whose status names each workspace, project or agent pool as their own.
pub struct Claims<'a>(BTreeMap<(&'a str, &'a str), Vec<&'a Object>>);

impl<'a> Claims<'a> {
    pub fn new(objects: &'a [Object]) -> Self {
        let mut claims = BTreeMap::<_, Vec<_>>::new();
        let owns = |it: &&Object| !matches!(it.kind.name(), "AgentToken" | "RunsCollector");
        for object in objects.iter().filter(owns) {
            if let Some(id) = remote::id(object) {
                claims
                    .entry((object.kind.name(), id))
                    .or_default()
                    .push(object);
            }
        }
        Self(claims)
    }

    fn rival(&self, object: &'a Object) -> Option<&'a Object> {
        let all = self.0.get(&(object.kind.name(), remote::id(object)?))?;
        all.iter().copied().find(|other| other.uid != object.uid)
    }
}

pub fn forecast<'a>(object: &'a Object, remote: &Remote, claims: &Claims<'a>) -> Finding {
    let effects = match object.condition() {
        Some(it) => {
            let verdict = if object.state() == State::Stalled {
                Warn
            } else {
                Pass
            };
            vec![(
                verdict,
                format!("Runwarden serves it. {}: {}", it.reason, it.message),
            )]
        }
        None if object.kind.is_stack() => vec![(Warn, object.message().to_owned())],
        None => effects(object, remote, claims.rival(object)),
    };
    let verdict = effects.iter().map(|it| it.0).min().unwrap_or(Pass);
    let message = match Vec::from_iter(effects.into_iter().map(|it| it.1)).join(" ") {
        none if none.is_empty() => "A takeover starts no run and creates no token.".to_owned(),
        message => message,
    };
    Objects.finds(
        format!("{object} in {}", object.namespace),
        verdict,
        message,
    )
}

fn effects(object: &Object, remote: &Remote, rival: Option<&Object>) -> Vec<Effect> {
    let mut effects = Vec::new();
    if let Some(other) = rival {
        let rival = format!("{other} in {}", other.namespace);
        effects.push((
            Warn,
            format!("{rival} manages the same thing, so one of them stalls with AlreadyOwned."),
        ));
    }
    let problems = problems(object).join("; ");
    match remote::id(object) {
        _ if object.deleting_since.is_some() => effects.push(deletion(object, remote)),
        _ if !problems.is_empty() => {
            effects.push((Fail, format!("It stalls with InvalidSpec: {problems}.")))
        }
        None => effects.push((
            Warn,
            "It has nothing on the server yet, so it is set up as a new object is.".to_owned(),
        )),
        Some(id) => effects.extend(upkeep(object, id, remote)),
    }
    if object.annotation(PAUSED) == Some("true") && object.annotation(TAKE_OVER) != Some("true") {
        effects.push((
            Pass,
            format!("It is paused, so it is taken over only once it has {TAKE_OVER}=true."),
        ));
    }
    effects
}

fn deletion(object: &Object, remote: &Remote) -> Effect {
    let policy = match object.typed::<Module>() {
        Ok(module) => module.deletion_policy().as_str(),
        Err(_) => object.field("/spec/deletionPolicy").unwrap_or("retain"),
    };
    let resources = match remote {
        Remote::Workspace(it) => it.resources(jiff::Timestamp::now()),
        _ => None,
    };
    let held = resources.map_or("all its resources".to_owned(), |it| count(it, "resource"));
    let has_nothing = remote::id(object).is_none()
        || object.kind.name() == "Module" && object.raw_status()["configurationVersion"].is_null();
    let is_abandoned = object.annotation(ABANDON) == Some("true");
    let then = match (object.kind.name(), policy, remote) {
        _ if has_nothing => "It has made nothing on the server, so it goes at once.".to_owned(),
        _ if policy == "retain" || is_abandoned => {
            "It goes at once, and leaves what it has on the server.".to_owned()
        }
        (_, _, Remote::Unread) => {
            return (
                Warn,
                format!(
                    "Its deletion resumes under `{policy}` once its token works. The server was not read."
                ),
            );
        }
        (_, _, Remote::Missing) => {
            "The server answers 404 for it, so it goes once the token shows that nothing is left."
                .to_owned()
        }
        ("Workspace", "force", _) => format!("The workspace is deleted, which abandons {held}."),
        ("Workspace", _, _) if resources == Some(0) => {
            "The workspace is empty, and is deleted.".to_owned()
        }
        ("Workspace", "soft", _) => {
            return (
                Warn,
                format!("Its deletion goes on waiting for someone to destroy {held}."),
            );
        }
        ("Workspace", _, _) => format!("A run destroys {held}, and the workspace is deleted."),
        ("Module", _, _) if resources == Some(0) => {
            "The workspace is empty, so it goes without a run.".to_owned()
        }
        ("Module", _, _) => format!("A run destroys {held}. The workspace stays."),
        ("AgentToken", _, _) => "Its tokens are revoked.".to_owned(),
        (_, _, _) => "What it has on the server is deleted once no workspace uses it.".to_owned(),
    };
    (Warn, format!("Its deletion will now finish. {then}"))
}

fn upkeep(object: &Object, id: &str, remote: &Remote) -> Vec<Effect> {
    let mut effects = Vec::new();
    if object.outdated {
        let then = match object.kind.name() {
            "Module" => "which takes a run",
            "AgentPool" => "which may restart its agents",
            _ => "which HashiCorp's operator has not done",
        };
        effects.push((Warn, format!("Its latest spec is carried out, {then}.")));
    }
    match remote {
        Remote::Unread => effects.push((Skip, format!("{id} was not read from the server."))),
        Remote::Missing => effects.push((
            Fail,
            format!("The server answers 404 for {id}: it is deleted, or hidden from this token."),
        )),
        Remote::Workspace(snapshot) => effects.extend(runs_and_settings(object, snapshot)),
        Remote::Pool { unusable } if !unusable.is_empty() => {
            let names = unusable.join(", ");
            effects.push((Warn, format!("These tokens are revoked or missing from its Secret, and are replaced: {names}.")));
        }
        Remote::Pool { .. } | Remote::Project => {}
    }
    effects
}

fn runs_and_settings(object: &Object, snapshot: &Snapshot) -> Vec<Effect> {
    let mut effects = Vec::new();
    let workspace = (object.typed::<Workspace>())
        .ok()
        .filter(|_| object.kind.name() == "Workspace");
    let changed = workspace.map(|it| differences(&it.spec, snapshot).join(", "));
    if let Some(changed) = changed.filter(|it| !it.is_empty()) {
        effects.push((
            Warn,
            format!("These settings differ from the spec, and are changed: {changed}."),
        ));
    }
    let Some(run) = &snapshot.current_run else {
        return effects;
    };
    if !run.phase.has_ended() {
        effects.push((
            Warn,
            format!(
                "{} is {}, and is followed, not repeated.",
                run.id, run.status
            ),
        ));
    } else if run.phase == Phase::Failed
        && object.field("/status/run/id") == Some(&run.id)
        && object.kind.name() == "Module"
    {
        effects.push((
            Warn,
            format!(
                "{} has failed, and stays so until you request a run or change the spec.",
                run.id
            ),
        ));
    }
    effects
}

fn problems(object: &Object) -> Vec<String> {
    fn of<K: HcpObject>(object: &Object) -> Vec<String> {
        (object.typed::<K>()).map_or_else(|error| vec![error.to_string()], |it| it.problems())
    }
    match object.kind.name() {
        "Workspace" => of::<Workspace>(object),
        "Module" => of::<Module>(object),
        "Project" => of::<Project>(object),
        "AgentPool" => of::<AgentPool>(object),
        "AgentToken" => of::<AgentToken>(object),
        _ => of::<RunsCollector>(object),
    }
}
