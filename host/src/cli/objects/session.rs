//! The connection to the cluster, and finding objects through it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use runwarden_sdk::Kind;
use serde_json::json;

use super::item::Item;
use super::selection::{Name, Selection, is_name};
use super::words::quoted;
use crate::api::stack::Stack;
use crate::api::workspace::Workspace;
use crate::cli::program;
use crate::cli::terminal::warn;
use crate::cluster::{Error, status_code};
use crate::files::yaml::suggest;

const PAGE: u32 = 500;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Where to look, in kubectl's words.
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

pub struct Session {
    pub client: Client,
    /// `None` is every namespace.
    pub namespace: Option<String>,
    scope: Scope,
}

/// The objects of the kinds that could be read.
#[derive(Default)]
pub struct Found {
    pub items: Vec<Item>,
    pub kinds: Vec<Kind>,
    forbidden: Option<Error>,
}

impl Scope {
    pub async fn connect(self) -> Result<Session> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        let config: Result<Config> = async {
            Ok(match (&self.kubeconfig, &self.context) {
                (Some(file), _) => {
                    Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?
                }
                (None, Some(_)) => Config::from_kubeconfig(&options).await?,
                (None, None) => Config::infer().await?,
            })
        }
        .await;
        let mut config = config.map_err(|error| {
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
            client: Client::try_from(config).context("cannot use the kubeconfig")?,
            scope: self,
        })
    }
}

impl Session {
    /// The one object of this name.
    pub async fn find(&self, name: &Name) -> Result<Item> {
        let mut found = Found::default();
        for &kind in name.kind.as_ref().map_or(Kind::ALL, std::slice::from_ref) {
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
            found.add(kind, objects)?;
        }
        if found.items.len() > 1 {
            let choices = found
                .items
                .iter()
                .map(|it| format!("{it} -n {}", it.namespace));
            let choices = choices.collect::<Vec<_>>().join(", or ");
            bail!("`{}` is ambiguous; say {choices}", name.name);
        }
        match (found.items.pop(), found.forbidden) {
            (Some(item), _) => Ok(item),
            (None, Some(forbidden)) => Err(forbidden.into()),
            (None, None) => Err(self.not_found(name).await),
        }
    }

    /// The objects that names or labels select, before [`Selection::admits`].
    pub async fn select(&self, selection: &Selection) -> Result<Found> {
        if selection.names.is_empty() {
            return self.list(selection.selector.as_deref()).await;
        }
        let mut found = Found::default();
        for name in &selection.names {
            let item = self.find(name).await?;
            if found.items.iter().all(|other| other.uid != item.uid) {
                found.items.push(item);
            }
        }
        Ok(found)
    }

    /// The object as it is now, unless it is gone.
    pub async fn refresh(&self, item: &Item) -> Result<Option<Item>> {
        let api = self.api(item.kind, Some(&item.namespace));
        let object = api.get_opt(&item.name).await;
        let object = object.map_err(Error::attempting(format!("read {item}")))?;
        let fresh = object.map(|object| Item::new(item.kind, object));
        Ok(fresh.filter(|fresh| fresh.uid == item.uid))
    }

    /// Sets or removes one annotation, unless another object has taken this one's name.
    pub async fn annotate(&self, item: &Item, key: &str, value: Option<&str>) -> Result<Item> {
        let patch = json!({"metadata": {"uid": item.uid, "annotations": {key: value}}});
        let params = PatchParams {
            field_manager: Some("runwarden-cli".into()),
            ..PatchParams::default()
        };
        let api = self.api(item.kind, Some(&item.namespace));
        let patched = api.patch(&item.name, &params, &Patch::Merge(patch)).await;
        let patched = patched.map_err(Error::attempting(format!("annotate {item}")))?;
        Ok(Item::new(item.kind, patched))
    }

    pub fn api(&self, kind: Kind, namespace: Option<&str>) -> Api<DynamicObject> {
        let resource = match kind {
            Kind::Stack => ApiResource::erase::<Stack>(&()),
            _ => ApiResource::erase::<Workspace>(&()),
        };
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        }
    }

    /// One of our commands for this object, ready to paste.
    pub fn command(&self, verb: &str, item: &Item, rest: &str) -> String {
        self.aimed(
            format!("{} {verb} {item} {rest}", program()),
            &item.namespace,
        )
    }

    /// A kubectl command in this object's namespace, ready to paste.
    pub fn kubectl(&self, item: &Item, arguments: &str) -> String {
        self.kubectl_in(&item.namespace, arguments)
    }

    /// A kubectl command in any namespace, ready to paste.
    pub fn kubectl_in(&self, namespace: &str, arguments: &str) -> String {
        self.aimed(format!("kubectl {arguments}"), namespace)
    }

    /// `in namespace x`, or `in any namespace`.
    pub fn place(&self) -> String {
        let named = |namespace| format!("in namespace {namespace}");
        (self.namespace.as_ref()).map_or("in any namespace".to_owned(), named)
    }

    /// The object's name, with its namespace when there may be several.
    pub fn label(&self, item: &Item) -> String {
        match self.namespace {
            Some(_) => item.to_string(),
            None => format!("{item} in {}", item.namespace),
        }
    }

    fn aimed(&self, command: String, namespace: &str) -> String {
        let mut command = format!("{} -n {namespace}", command.trim_end());
        if let Some(context) = &self.scope.context {
            command += &format!(" --context {}", quoted(context));
        }
        if let Some(file) = &self.scope.kubeconfig {
            command += &format!(" --kubeconfig {}", quoted(&file.to_string_lossy()));
        }
        command
    }

    async fn list(&self, labels: Option<&str>) -> Result<Found> {
        let mut found = Found::default();
        let params = ListParams {
            label_selector: labels.map(str::to_owned),
            ..ListParams::default()
        };
        for &kind in Kind::ALL {
            found.add(kind, self.pages(kind, params.clone()).await)?;
        }
        match (found.kinds.is_empty(), found.forbidden.take()) {
            (true, Some(forbidden)) => return Err(forbidden.into()),
            (true, None) => bail!(
                "this cluster has neither Workspaces nor Stacks: install Runwarden, or choose another with --context"
            ),
            (false, Some(forbidden)) => warn(forbidden),
            (false, None) => {}
        }
        Ok(found)
    }

    async fn pages(&self, kind: Kind, params: ListParams) -> kube::Result<Vec<DynamicObject>> {
        let api = self.api(kind, self.namespace.as_deref());
        let (mut params, mut objects) = (params.limit(PAGE), Vec::new());
        loop {
            let page = api.list(&params).await?;
            objects.extend(page.items);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(objects);
            }
        }
    }

    async fn not_found(&self, name: &Name) -> anyhow::Error {
        let kinds = name.kind.map_or("Workspace or Stack", Kind::as_str);
        let missing = format!("there is no {kinds} `{}` {}", name.name, self.place());
        let others = self.list(None).await.unwrap_or_default().items;
        let mut names: Vec<_> = others.iter().map(|other| other.name.as_str()).collect();
        names.sort_by_key(|other| strsim::levenshtein(other, &name.name));
        names.truncate(5);
        match others.iter().find(|other| other.name == name.name) {
            Some(other) => anyhow!("{missing}; did you mean {other}?"),
            None if !names.is_empty() => anyhow!("{missing}; {}", suggest(&name.name, names)),
            None if self.namespace.is_some() => anyhow!("{missing}; -A looks in every namespace"),
            None => anyhow!(missing),
        }
    }
}

impl Found {
    /// A cluster may have only one of the kinds, and a person may have rights to only one.
    fn add(&mut self, kind: Kind, objects: kube::Result<Vec<DynamicObject>>) -> Result<()> {
        let failure = Error::attempting(format!("read {kind}s"));
        match objects.map_err(|error| (status_code(&error), error)) {
            Ok(objects) => {
                self.kinds.push(kind);
                let items = objects.into_iter().map(|object| Item::new(kind, object));
                self.items.extend(items);
            }
            Err((Some(404), _)) => {}
            Err((Some(403), error)) => self.forbidden = Some(failure(error)),
            Err((Some(_), error)) => return Err(failure(error).into()),
            Err((None, error)) => {
                let error = anyhow!(error);
                bail!("cannot reach the cluster: {}", error.root_cause())
            }
        }
        Ok(())
    }
}
