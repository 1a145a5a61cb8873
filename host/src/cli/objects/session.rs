//! Connects to the cluster, and finds objects in it.

use std::convert::identity;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::api::{DynamicObject, ListParams, Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use serde_json::json;

use super::selection::{Name, Selection};
use crate::api::names::is_name;
use crate::cli::format::Format;
use crate::cli::io;
use crate::cli::terminal::{program, warn};
use crate::cluster::{Error, status_code};
use crate::files::yaml::suggest;
use crate::view::remedy::{Command, Remedy};
use crate::view::text::{alternatives, quoted};
use crate::view::{History, Kind, Object};

const PAGE: u32 = 500;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The arguments of every command that is about one object.
#[derive(clap::Args)]
pub struct Target {
    /// NAME or KIND/NAME, such as workspace/demo
    object: Name,

    #[command(flatten)]
    pub format: Format,

    #[command(flatten)]
    scope: Scope,
}

/// The flags that choose the cluster and the namespace, as in kubectl.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Cluster")]
pub struct Scope {
    /// The namespace; by default, the context's
    #[arg(short, long)]
    namespace: Option<String>,

    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,

    /// The kubeconfig's context; by default, its current one
    #[arg(long)]
    context: Option<String>,

    /// The kubeconfig; by default KUBECONFIG, or else ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

/// The kinds that a command works on.
#[derive(Clone, Copy, PartialEq)]
pub enum Kinds {
    All,
    WithRuns,
}

/// A connection to the cluster.
#[derive(Clone)]
pub struct Session {
    pub client: Client,
    /// `None` is every namespace.
    pub namespace: Option<String>,
    kinds: Kinds,
    scope: Scope,
}

/// The objects of the kinds that could be read.
#[derive(Default)]
pub struct Found {
    pub objects: Vec<Object>,
    pub kinds: Vec<&'static Kind>,
    forbidden: Option<Error>,
}

impl Target {
    /// Connects, and finds the object.
    pub async fn find(&self, kinds: Kinds) -> Result<(Session, Object)> {
        let session = self.scope.connect(kinds).await?;
        let object = session.find(&self.object).await?;
        Ok((session, object))
    }
}

impl Scope {
    pub async fn connect(&self, kinds: Kinds) -> Result<Session> {
        let mut config = self.config().await.map_err(|error| {
            anyhow!("cannot find a cluster: {error}; check KUBECONFIG, --kubeconfig and --context")
        })?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let namespace = self.namespace.as_ref().unwrap_or(&config.default_namespace);
        ensure!(
            is_name(namespace),
            "`{namespace}` is not a namespace's name"
        );
        Ok(Session {
            namespace: Some(namespace.clone()).filter(|_| !self.all_namespaces),
            client: crate::cluster::client(config).context("cannot use the kubeconfig")?,
            kinds,
            scope: self.clone(),
        })
    }

    async fn config(&self) -> Result<Config> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        Ok(match (&self.kubeconfig, &self.context) {
            (Some(file), _) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await?,
        })
    }
}

impl Session {
    /// The one object with this name.
    pub async fn find(&self, name: &Name) -> Result<Object> {
        let mut found = Found::default();
        for kind in name.kind.map_or(Kind::all(), std::slice::from_ref) {
            let objects = match &self.namespace {
                Some(namespace) => {
                    let object = self.api(kind, Some(namespace)).get_opt(&name.name).await;
                    object.map(Vec::from_iter)
                }
                None => {
                    let named = format!("metadata.name={}", name.name);
                    self.pages(kind, ListParams::default().fields(&named)).await
                }
            };
            found.add(kind, objects, name.kind.is_some())?;
        }
        // Another operator's object, or one that the command cannot work on, makes no name ambiguous.
        let is_preferred = |object: &Object| self.covers(object.kind) && !object.is_foreign();
        if found.objects.iter().any(is_preferred) {
            found.objects.retain(is_preferred);
        }
        match (found.objects.as_slice(), found.forbidden) {
            ([], Some(forbidden)) => Err(forbidden.into()),
            ([], None) => Err(self.not_found(name).await),
            ([object, ..], _) if !self.covers(object.kind) => bail!(
                "{object} has no runs: this command works only on a {}; see `{}`",
                self.kind_names(),
                self.command(object, &format!("explain {object}"))
            ),
            ([object], _) => Ok(object.clone()),
            (several, _) => {
                let choices = several.iter().map(|it| format!("{it} -n {}", it.namespace));
                let choices = Vec::from_iter(choices).join(", or ");
                bail!("`{}` is ambiguous; say {choices}", name.name)
            }
        }
    }

    /// The objects that the names or labels select. The caller applies [`Selection::admits`].
    pub async fn select(&self, selection: &Selection) -> Result<Found> {
        if selection.names.is_empty() {
            return self.list(selection.selector.as_deref()).await;
        }
        let mut found = Found::default();
        for name in &selection.names {
            let object = self.find(name).await?;
            if found.objects.iter().all(|other| other.uid != object.uid) {
                found.objects.push(object);
            }
        }
        Ok(found)
    }

    /// Reads the object again. Returns `None` if it is gone or has been replaced.
    pub async fn refresh(&self, object: &Object) -> Result<Option<Object>> {
        let api = self.api(object.kind, Some(&object.namespace));
        let failed = Error::attempting(format!("read {object}"));
        let fresh = api.get_opt(&object.name).await.map_err(failed)?;
        let fresh = fresh.map(|fresh| Object::new(object.kind, fresh));
        Ok(fresh.filter(|fresh| fresh.uid == object.uid))
    }

    /// Sets or removes one annotation, unless another object has taken this one's name.
    pub async fn annotate(
        &self,
        object: &Object,
        key: &str,
        value: Option<&str>,
    ) -> Result<Object> {
        let patch = json!({"metadata": {"uid": object.uid, "annotations": {key: value}}});
        let params = PatchParams {
            field_manager: Some("runwarden-cli".into()),
            ..PatchParams::default()
        };
        let api = self.api(object.kind, Some(&object.namespace));
        let patched = api.patch(&object.name, &params, &Patch::Merge(patch)).await;
        let patched = patched.map_err(Error::attempting(format!("annotate {object}")))?;
        Ok(Object::new(object.kind, patched))
    }

    /// Like [`History::read`], but if the decisions cannot be read, this warns and returns none.
    pub async fn history(&self, object: &Object, whole: Option<&str>) -> History {
        let history = History::read(&self.client, object, whole).await;
        history.inspect_err(|error| warn(error)).unwrap_or_default()
    }

    pub fn api(&self, kind: &Kind, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &kind.resource),
            None => Api::all_with(self.client.clone(), &kind.resource),
        }
    }

    /// A `runwarden` command in the object's namespace, ready to paste.
    pub fn command(&self, object: &Object, arguments: &str) -> String {
        self.command_line(&Command::Runwarden(arguments.into()), &object.namespace)
    }

    /// A `runwarden` command in the session's namespace, ready to paste.
    pub fn command_here(&self, arguments: &str) -> String {
        let namespace = self.namespace.as_deref().unwrap_or_default();
        self.command_line(&Command::Runwarden(arguments.into()), namespace)
    }

    /// A remedy's command, ready to paste.
    pub fn remedy_command(&self, object: &Object, remedy: &Remedy) -> Option<String> {
        Some(self.command_line(remedy.command.as_ref()?, &object.namespace))
    }

    /// What to say when a selection is empty.
    pub fn nothing_matches(&self) -> String {
        format!("No {} {} matches.", self.kind_names(), self.place())
    }

    /// The object's name, with its namespace when there may be several.
    pub fn label(&self, object: &Object) -> String {
        match self.namespace {
            Some(_) => object.to_string(),
            None => format!("{object} in {}", object.namespace),
        }
    }

    fn covers(&self, kind: &Kind) -> bool {
        self.kinds == Kinds::All || kind.has_runs()
    }

    /// Such as `Workspace, Stack or Module`.
    fn kind_names(&self) -> String {
        let kinds = Kind::all().iter().filter(|kind| self.covers(kind));
        alternatives(kinds.map(Kind::name))
    }

    /// `in namespace x`, or `in any namespace`.
    pub fn place(&self) -> String {
        let named = |namespace| format!("in namespace {namespace}");
        (self.namespace.as_ref()).map_or("in any namespace".to_owned(), named)
    }

    fn command_line(&self, command: &Command, namespace: &str) -> String {
        let mut command = command.line(program(), namespace);
        if let Some(context) = &self.scope.context {
            command += &format!(" --context {}", quoted(context));
        }
        if let Some(file) = &self.scope.kubeconfig {
            command += &format!(" --kubeconfig {}", quoted(&file.to_string_lossy()));
        }
        command
    }

    /// The objects of the session's kinds that have these labels.
    pub async fn list(&self, labels: Option<&str>) -> Result<Found> {
        let mut found = Found::default();
        let params = ListParams {
            label_selector: labels.map(str::to_owned),
            ..ListParams::default()
        };
        for kind in Kind::all().iter().filter(|kind| self.covers(kind)) {
            found.add(kind, self.pages(kind, params.clone()).await, false)?;
        }
        let is_blind = found.objects.is_empty() && !found.kinds.iter().any(|kind| kind.has_runs());
        match (is_blind, found.forbidden.take()) {
            (true, Some(forbidden)) => return Err(forbidden.into()),
            (true, None) => bail!(
                "this cluster has neither Workspaces nor Stacks: install Runwarden, or choose another with --context"
            ),
            (false, Some(forbidden)) => warn(forbidden),
            (false, None) => {}
        }
        Ok(found)
    }

    /// The objects of every kind that is installed, which may be none, and the kinds that are forbidden.
    pub async fn list_installed(&self) -> Result<(Vec<Object>, Vec<&'static Kind>)> {
        let (mut found, mut forbidden) = (Found::default(), Vec::new());
        for kind in Kind::all() {
            found.add(kind, self.pages(kind, ListParams::default()).await, true)?;
            forbidden.extend(found.forbidden.take().map(|_| kind));
        }
        Ok((found.objects, forbidden))
    }

    async fn pages(&self, kind: &Kind, params: ListParams) -> kube::Result<Vec<DynamicObject>> {
        let api = self.api(kind, self.namespace.as_deref());
        io::list(&api, params.limit(PAGE), identity).await
    }

    async fn not_found(&self, name: &Name) -> anyhow::Error {
        let kinds = name
            .kind
            .map_or_else(|| self.kind_names(), |kind| kind.name().to_owned());
        let missing = format!("there is no {kinds} `{}` {}", name.name, self.place());
        let others = self.list(None).await.unwrap_or_default().objects;
        let mut names: Vec<_> = others.iter().map(|other| other.name.as_str()).collect();
        names.sort_by_key(|other| strsim::levenshtein(other, &name.name));
        let more = if names.len() > 5 {
            " (`runwarden status` lists them all)"
        } else {
            ""
        };
        names.truncate(5);
        match others.iter().find(|other| other.name == name.name) {
            Some(other) => anyhow!("{missing}; did you mean {other}?"),
            None if !names.is_empty() => anyhow!("{missing}; {}{more}", suggest(&name.name, names)),
            None if self.namespace.is_some() => anyhow!("{missing}; -A looks in every namespace"),
            None => anyhow!(missing),
        }
    }
}

impl Found {
    /// Skips a kind that is not installed or that the caller may not read. The refusal is
    /// remembered if every installation serves the kind, or the caller named it.
    fn add(
        &mut self,
        kind: &'static Kind,
        objects: kube::Result<Vec<DynamicObject>>,
        is_named: bool,
    ) -> Result<()> {
        let failure = Error::attempting(format!("read {}s", kind.name()));
        match objects.map_err(|error| (status_code(&error), error)) {
            Ok(objects) => {
                self.kinds.push(kind);
                let objects = objects.into_iter().map(|object| Object::new(kind, object));
                self.objects.extend(objects);
            }
            Err((Some(403), error)) if kind.is_always_served() || is_named => {
                self.forbidden = Some(failure(error))
            }
            Err((Some(403 | 404), _)) => {}
            Err((Some(_), error)) if !kind.is_always_served() && !is_named => warn(failure(error)),
            Err((Some(_), error)) => return Err(failure(error).into()),
            Err((None, error)) => {
                bail!("cannot reach the cluster: {}", anyhow!(error).root_cause())
            }
        }
        Ok(())
    }
}
