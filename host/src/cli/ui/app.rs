//! What every page reads from: the connection, and the fleet as it was last seen.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use crate::api::names::is_name;
use crate::cli::objects::Session;
use crate::cli::objects::selection::Name;
use crate::cli::objects::watch::Watch;
use crate::cli::terminal::warn;
use crate::cluster::approvals;
use crate::policy::{Limits, Sandbox};
use crate::view::Object;

pub struct App {
    pub session: Session,
    /// The caller's name, if the API server tells it.
    pub user: Option<String>,
    fleet: Mutex<Fleet>,
    limits: Limits,
    sandbox: OnceLock<Sandbox>,
}

#[derive(Clone)]
struct Fleet {
    objects: Vec<Arc<Object>>,
    /// Why they may be out of date.
    error: Option<String>,
}

impl App {
    pub async fn new(session: Session, watch: &Watch, limits: Limits) -> Self {
        let caller = approvals::caller(&session.client).await;
        let objects = watch.snapshot();
        Self {
            user: caller.ok().and_then(|it| it.username),
            fleet: Mutex::new(Fleet {
                objects,
                error: None,
            }),
            sandbox: OnceLock::new(),
            session,
            limits,
        }
    }

    /// Keeps the fleet up to date. Never returns.
    pub async fn follow(&self, mut watch: Watch) {
        loop {
            if let Err(refusal) = watch.update().await {
                watch.error = Some(refusal.to_string());
            }
            let (objects, error) = (watch.snapshot(), watch.error.clone());
            *self.fleet.lock() = Fleet { objects, error };
        }
    }

    /// The objects that this operator serves, the most urgent first.
    pub fn fleet(&self) -> Vec<Arc<Object>> {
        let Fleet { mut objects, error } = self.fleet.lock().clone();
        error
            .iter()
            .for_each(|why| warn(format_args!("This may be out of date: {why}")));
        objects.retain(|it| !it.is_foreign());
        objects.sort_by_cached_key(|it| {
            (
                !it.needs_a_person(),
                it.state(),
                it.namespace.clone(),
                it.name.clone(),
            )
        });
        objects
    }

    /// The session, in one namespace.
    pub fn within(&self, namespace: &str) -> Result<Session> {
        ensure!(
            is_name(namespace),
            "`{namespace}` is not a namespace's name"
        );
        let mut session = self.session.clone();
        session.namespace = Some(namespace.to_owned());
        Ok(session)
    }

    /// Reads an object afresh.
    pub async fn find(&self, namespace: &str, kind: &str, name: &str) -> Result<(Session, Object)> {
        let name: Name = format!("{kind}/{name}")
            .parse()
            .map_err(anyhow::Error::msg)?;
        let session = self.within(namespace)?;
        let object = session.find(&name).await?;
        Ok((session, object))
    }

    pub fn sandbox(&self) -> Result<&Sandbox> {
        if self.sandbox.get().is_none() {
            let _ = self.sandbox.set(Sandbox::new(self.limits.clone())?);
        }
        self.sandbox.get().context("there is no sandbox")
    }
}
