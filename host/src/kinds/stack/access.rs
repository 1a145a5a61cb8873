//! Who a Job's Pod is, and what it may do. The Stack's own code holds the same token, so this is
//! the least that works, and it is taken away when the Job ends.

use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject};
use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::home::Site;
use super::requests::{create, get};
use super::{Pass, Snag, names};
use crate::api::stack::ActiveJob;
use crate::cluster::{Error, MANAGED_BY, MANAGER};
use crate::lifecycle::{Condition, Reason};
use crate::runner::store::{self, MAX_PARTS};

impl Pass<'_> {
    /// The service account of the next Job, which is created if it is ours to create.
    pub(super) async fn identity(&mut self, site: Site) -> Result<String, Snag> {
        if site == Site::Home {
            return self.teardown_identity().await;
        }
        let api = self.api::<ServiceAccount>(Site::Own);
        if let Some(name) = self.spec().service_account_name.clone() {
            let message = format!("serviceAccountName names {name}, which does not exist.");
            let missing = Condition::stalled(Reason::ServiceAccountMissing, message);
            return Ok(get(&api, &name).await?.map(|_| name).ok_or(missing)?);
        }
        let name = names::service_account(&self.handle.key.name, self.handle.uid());
        match get(&api, &name).await? {
            None => create(&api, &account(names::metadata(self.handle, &name))).await?,
            Some(found)
                if found
                    .labels()
                    .get(MANAGED_BY)
                    .is_some_and(|by| by == MANAGER) => {}
            Some(_) => {
                return Err(Error::Foreign(format!("ServiceAccount {name}"))
                    .condition()
                    .into());
            }
        }
        Ok(name)
    }

    /// Lets the Job read these Secrets, write its report, and use the default backend.
    pub(super) async fn grant(
        &self,
        job: &ActiveJob,
        account: &str,
        readable: Vec<String>,
        uses_vault: bool,
    ) -> Result<(), Error> {
        let report = (0..MAX_PARTS).map(|index| store::part_name(&job.name, index));
        let own = vec![
            rule("", "secrets", &["get"], readable),
            rule("", "secrets", &["get", "update"], report.collect()),
        ];
        self.bind(job, account, Site::of(job), &job.name, own)
            .await?;
        if !uses_vault {
            return Ok(());
        }
        let state = vec![
            // The engine lists Secrets to find its workspaces, and RBAC cannot narrow a list.
            rule("", "secrets", &["list"], Vec::new()),
            rule("", "secrets", &["get", "update"], vec![self.state_secret()]),
            rule(
                "coordination.k8s.io",
                "leases",
                &["get", "update"],
                vec![self.state_lease()],
            ),
        ];
        self.bind(
            job,
            account,
            Site::Home,
            &format!("{}-state", job.name),
            state,
        )
        .await
    }

    async fn teardown_identity(&mut self) -> Result<String, Snag> {
        self.make_home().await?;
        let (api, options) = (self.api::<ServiceAccount>(Site::Home), &self.jobs.options);
        let name = options.teardown_service_account.clone();
        if get(&api, &name).await?.is_some() {
            return Ok(name);
        }
        if options.teardown_everywhere {
            let metadata = ObjectMeta {
                name: Some(name.clone()),
                ..ObjectMeta::default()
            };
            create(&api, &account(metadata)).await?;
            return Ok(name);
        }
        let home = self.name_of(Site::Home);
        let message = format!(
            "The namespace is being deleted, so the destroy cannot run in it; the state is kept. \
             To let it run in {home}, an administrator runs `kubectl -n {home} create serviceaccount {name}`. \
             To leave the resources, set the annotation runwarden.io/abandon to \"true\"."
        );
        self.handle
            .requeue_after(std::time::Duration::from_secs(10));
        Err(Condition::stalled(Reason::NamespaceTerminating, message).into())
    }

    async fn bind(
        &self,
        job: &ActiveJob,
        account: &str,
        site: Site,
        name: &str,
        rules: Vec<PolicyRule>,
    ) -> Result<(), Error> {
        let metadata = names::job_metadata(self.handle, &job.name, name);
        let role = Role {
            metadata: metadata.clone(),
            rules: Some(rules),
        };
        let binding = RoleBinding {
            metadata,
            role_ref: RoleRef {
                api_group: "rbac.authorization.k8s.io".to_owned(),
                kind: "Role".to_owned(),
                name: name.to_owned(),
            },
            subjects: Some(vec![Subject {
                kind: "ServiceAccount".to_owned(),
                name: account.to_owned(),
                namespace: Some(self.name_of(Site::of(job))),
                api_group: None,
            }]),
        };
        create(&self.api(site), &role).await?;
        create(&self.api(site), &binding).await
    }
}

fn account(metadata: ObjectMeta) -> ServiceAccount {
    ServiceAccount {
        metadata,
        ..ServiceAccount::default()
    }
}

fn rule(group: &str, resource: &str, verbs: &[&str], names: Vec<String>) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![group.to_owned()]),
        resources: Some(vec![resource.to_owned()]),
        verbs: verbs.iter().map(|verb| (*verb).to_owned()).collect(),
        resource_names: Some(names).filter(|names| !names.is_empty()),
        non_resource_urls: None,
    }
}
