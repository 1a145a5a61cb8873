//! A policy's ConfigMap, without its code.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;

use crate::lifecycle::errors::printable;
use crate::policy::report::{Load, Report, State};
use crate::policy::{Config, LABEL, RETIRED, Role, Source, partial_config, short};

/// A ConfigMap that is labelled as a policy, a candidate or a retired policy.
#[derive(Clone, Debug)]
pub struct Stored {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The [version](Source::version) that it holds.
    pub version: String,
    /// The keys of its `policy.yaml` that can be read.
    pub config: Config,
    /// Whether it is a candidate, or has a rollout.
    pub role: Role,
    /// Why the operator ignores its label or its rollout.
    pub mistake: Option<String>,
    /// Whether its label makes it a policy or a candidate.
    pub is_labelled: bool,
    /// Whether its label says that it is retired.
    pub is_retired: bool,
    /// What each shard has said of this version.
    pub reports: Vec<Report>,
    /// Whether the operator has said of any version that it is in the platform's namespace.
    pub is_platform: bool,
}

impl Stored {
    /// Reads a ConfigMap.
    pub fn new(config_map: &ConfigMap) -> Self {
        let (labels, annotations) = (config_map.labels(), config_map.annotations());
        let (source, label) = (Source::from(config_map), labels.get(LABEL));
        let mut config = source.config().unwrap_or_else(|_| partial_config(&source));
        config.settings.take();
        let (role, version) = (Role::of(labels, annotations), source.version());
        let mistyped = crate::policy::near_miss(labels, annotations);
        let mistake = (mistyped.map(|miss| format!("it is not a policy, because {miss}")))
            .or(role.as_ref().err().map(ToString::to_string));
        let role = role.unwrap_or_default();
        let uid = config_map.uid().unwrap_or_default();
        let mut reports = Report::all(annotations, &uid);
        let is_platform = reports.iter().any(|report| report.platform);
        reports.retain(|report| report.load.version == short(&version));
        Self {
            namespace: source.namespace,
            name: source.name,
            version,
            config,
            is_labelled: role == Role::Candidate || label.is_some_and(|it| it == "true"),
            is_retired: label.is_some_and(|it| it == RETIRED),
            role,
            mistake: mistake.map(|text| printable(&text, usize::MAX)),
            reports,
            is_platform,
        }
    }

    /// What the operator says of this version. Of several shards, the worst off speaks.
    pub fn load(&self) -> Load {
        let loads = self.reports.iter().map(|report| &report.load);
        let load = loads.min_by_key(|load| load.state);
        let state = load.map_or(State::Unknown, |load| load.state);
        let reason = match state {
            State::Unknown => Some("the operator has not reported on this version".to_owned()),
            State::Unused => Some("it is loaded once an object names it".to_owned()),
            _ => load.and_then(|load| Some(printable(load.reason.as_ref()?, usize::MAX))),
        };
        Load {
            version: short(&self.version).to_owned(),
            state,
            reason,
        }
    }

    /// The reports of the operators that have taken up this version with its present rollout.
    pub fn confirmations(&self) -> impl Iterator<Item = &Report> {
        let id = self.role.rollout().map(|rollout| rollout.id());
        self.reports.iter().filter(move |it| it.rollout == id)
    }

    /// Why `other` would not count even if it were loaded and chosen, as this policy's second
    /// version.
    pub fn objection(&self, other: &Self) -> Option<String> {
        if other.role != Role::Candidate {
            return Some(format!("it is not labelled {LABEL}=candidate"));
        }
        let rollout = self.role.rollout()?;
        let is_silent = other.config.mode.would_silence(self.config.mode);
        rollout.objection(&other.version, is_silent && rollout.candidate.is_some())
    }
}
