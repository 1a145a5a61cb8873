//! The service account of a Job's Pod, and the Job's own accounts, which have its rights.
//!
//! The Stack's own code can read their tokens. So the rights are the fewest that work, and they are
//! removed when the Job ends. A Job has an account in each namespace in which it writes. If either
//! namespace is deleted during an apply, the state can then still be saved or rescued in the other.

use std::time::Duration;

use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject};
use kube::ResourceExt;

use crate::api::stack::{ActiveJob, Stack, StackSpec};
use crate::cluster::{Error, Handle, MANAGED_BY, MANAGER, get};
use crate::kinds::stack::error::StepError;
use crate::kinds::stack::names;
use crate::kinds::stack::namespaces::Namespaces;
use crate::kinds::stack::options::Options;
use crate::kinds::stack::requests::{create, rule};
use crate::lifecycle::{Condition, Reason};
use crate::runner::account::{Account, request_token};

/// Service accounts are not watched, so one that is missing is looked for this often.
const WHILE_MISSING: Duration = Duration::from_secs(10);

/// The service account of Jobs in the Stack's namespace. It is created unless the spec names one.
/// Previews with an identity of their own get another, since rights may be bound to the Stack's.
pub async fn account(
    handle: &Handle<Stack>,
    spec: &StackSpec,
    is_preview: bool,
) -> Result<String, StepError> {
    let api = handle.cluster.api::<ServiceAccount>(&handle.key.namespace);
    if let Some(name) = spec.service_account_name.clone() {
        let message = format!("serviceAccountName names {name}, which does not exist.");
        let missing = Condition::stalled(Reason::ServiceAccountMissing, message);
        let found = get(&api, &name).await?.map(|_| name).ok_or(missing);
        return Ok(found.inspect_err(|_| handle.requeue_after(WHILE_MISSING))?);
    }
    let mut name = names::service_account(&handle.key.name, handle.uid());
    let git = handle.object().spec.source.git.as_ref();
    if is_preview && git.is_some_and(|git| git.preview_identity.is_some()) {
        name += "-preview";
    }
    if let Some(found) = get(&api, &name).await? {
        if found.labels().get(MANAGED_BY).map(String::as_str) != Some(MANAGER) {
            let foreign = Error::Foreign(format!("ServiceAccount {name}"));
            return Err(foreign.condition().into());
        }
    } else {
        let account = ServiceAccount {
            metadata: names::metadata(handle, &name),
            ..ServiceAccount::default()
        };
        create(&api, &account).await?;
    }
    Ok(name)
}

/// The service account of Jobs in the state namespace. Only `--teardown-everywhere` creates it.
pub async fn teardown_account(
    handle: &Handle<Stack>,
    namespaces: &Namespaces,
    options: &Options,
) -> Result<String, StepError> {
    namespaces.ensure_state_namespace(handle).await?;
    let (api, state) = (namespaces.state_api(), &namespaces.state);
    let name = options.teardown_service_account.clone();
    if get(&api, &name).await?.is_some() {
        return Ok(name);
    }
    if options.teardown_everywhere {
        let mut account = ServiceAccount::default();
        account.metadata.name = Some(name.clone());
        create(&api, &account).await?;
        return Ok(name);
    }
    let message = format!(
        "The namespace is being deleted, so the destroy cannot run in it; the state is kept. \
         To let it run in {state}, an administrator runs `kubectl -n {state} create serviceaccount {name}`. \
         To leave the resources, set the annotation runwarden.io/abandon to \"true\"."
    );
    handle.requeue_after(WHILE_MISSING);
    Err(Condition::stalled(Reason::NamespaceTerminating, message).into())
}

/// Creates a service account for a Job, with a Role and a RoleBinding of the same name.
pub async fn grant(
    handle: &Handle<Stack>,
    job: &ActiveJob,
    namespace: &str,
    name: &str,
    rules: Vec<PolicyRule>,
) -> Result<Account, Error> {
    let metadata = names::job_metadata(handle, &job.name, name);
    let account = ServiceAccount {
        metadata: metadata.clone(),
        ..ServiceAccount::default()
    };
    let renew = rule("serviceaccounts/token", &["create"], vec![name.to_owned()]);
    let role = Role {
        metadata: metadata.clone(),
        rules: Some([rules, vec![renew]].concat()),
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
            name: name.to_owned(),
            namespace: Some(namespace.to_owned()),
            api_group: None,
        }]),
    };
    let token = async {
        let accounts = handle.cluster.api(namespace);
        create(&accounts, &account).await?;
        let attempt = format!("get a token of ServiceAccount {name}");
        (request_token(&accounts, name).await).map_err(Error::attempting(attempt))
    };
    let rights = async {
        create(&handle.cluster.api(namespace), &role).await?;
        create(&handle.cluster.api(namespace), &binding).await
    };
    // Both end before this does, so that a cleanup finds whatever they have created.
    let (token, rights) = tokio::join!(token, rights);
    Ok(Account {
        token: token.and_then(|token| rights.map(|()| token))?,
        namespace: namespace.to_owned(),
        name: name.to_owned(),
    })
}
