//! A copied manifest: a second object for the same workspace or state.

use super::environment::Environment;
use super::format::Status;
use super::object::Object;
use crate::lifecycle::{self, Bounds, Condition, Context, Effect, Observation, Reason};

#[derive(Debug, Default)]
pub enum Duplicate {
    #[default]
    None,
    Waiting(Box<Object>, Status),
    Gone,
    /// The first object has been released, and the copy is the simulation's object from now on.
    TookOver,
}

impl Duplicate {
    pub fn exists(&self) -> bool {
        matches!(self, Self::Waiting(..) | Self::TookOver)
    }

    /// Whether the object that the simulation began with has gone.
    pub fn original_is_gone(&self, env: &Environment<'_>) -> bool {
        env.operator.released || matches!(self, Self::TookOver)
    }

    pub fn status(&self, env: &Environment<'_>) -> Option<Status> {
        match self {
            Self::None => None,
            Self::Waiting(_, status) => Some(*status),
            Self::TookOver if !env.operator.released => {
                let known = env.operator.health_and_reason();
                Some(known.map_or(Status::Reconciling, |(health, _)| health.into()))
            }
            _ => Some(Status::Gone),
        }
    }

    pub fn create(&mut self, env: &mut Environment<'_>) {
        let name = format!("{}-copy", env.object.subject.object.name);
        self.reconcile(env.object.again(name, env.now), env);
    }

    pub fn delete(&mut self, env: &mut Environment<'_>) {
        let Self::Waiting(copy, _) = self else {
            return env.object.delete(env.now);
        };
        let mut copy = Object::clone(copy);
        copy.delete(env.now);
        self.reconcile(copy, env);
    }

    /// Lets a waiting copy take over once the first object is released. Returns whether it has.
    pub fn take_over(&mut self, env: &mut Environment<'_>) -> bool {
        match self {
            Self::Waiting(copy, _) if env.operator.released => env.replace_object(*copy.clone()),
            _ => return false,
        }
        env.say(|_| "the copy takes over");
        *self = Self::TookOver;
        true
    }

    /// The copy's executor finds the first object's claim, and looks no further.
    fn reconcile(&mut self, mut copy: Object, env: &mut Environment<'_>) {
        let message = format!("{} already manages it.", env.object.subject.object.name);
        let seen =
            Observation::foreign(Condition::stalled(Reason::AlreadyOwned, message).with_exit());
        let context = Context {
            now: env.now,
            nonce: "nonce-of-the-copy".into(),
            bounds: Bounds::default(),
        };
        (env.policies).bind(&copy.subject.object, env.policy_removed);
        let outcome = lifecycle::decide(&copy.subject, &seen, copy.memory, env.policies, &context);
        copy.memory = outcome.memory.clone();
        env.audit.copy_decided(&outcome, &copy);
        let released = matches!(outcome.effect, Some(Effect::Release { .. }));
        env.object.successor = (!released).then(|| copy.subject.object.name.clone());
        *self = if released {
            Self::Gone
        } else {
            Self::Waiting(Box::new(copy), outcome.condition.health.into())
        };
        env.say(|env| format!("the copy is {}", self.status(env).unwrap_or(Status::Gone)));
    }
}
