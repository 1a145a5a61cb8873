//! Creates Approvals, and tests whether the API server checks their authors.

use k8s_openapi::api::authentication::v1::{SelfSubjectReview, UserInfo};
use kube::api::PostParams;
use kube::{Api, Client};

use super::Error;
use crate::api::approval::{Approval, ApprovalSpec, ObjectName};
use crate::api::names::stem;

/// How the chart's ValidatingAdmissionPolicy refuses a false name.
const FALSE_NAME: &str = "spec.user must be your own name";

/// Whether an Approval in a false name is refused in this namespace. It is tried as a dry run.
pub async fn are_checked(client: &Client, namespace: &str) -> Result<bool, Error> {
    let spec = ApprovalSpec {
        object: ObjectName {
            kind: "Stack".into(),
            name: "probe".into(),
        },
        run: "probe".into(),
        plan_digest: format!("sha256:{:064}", 0),
        user: "runwarden:nobody".into(),
        ..ApprovalSpec::default()
    };
    let dry_run = PostParams {
        dry_run: true,
        ..PostParams::default()
    };
    let api = Api::<Approval>::namespaced(client.clone(), namespace);
    match api.create(&dry_run, &with_new_name(spec)).await {
        Ok(_) => Ok(false),
        Err(kube::Error::Api(refusal)) if refusal.message.contains(FALSE_NAME) => Ok(true),
        Err(error) => Err(Error::attempting("create an Approval")(error)),
    }
}

/// Creates an Approval in the caller's own name, and returns that name.
pub async fn create(
    client: &Client,
    namespace: &str,
    mut spec: ApprovalSpec,
) -> Result<String, Error> {
    let caller = caller(client).await?;
    spec.user = caller.username.unwrap_or_default();
    spec.groups = caller.groups.unwrap_or_default();
    spec.groups.truncate(ApprovalSpec::MAX_GROUPS);

    let api = Api::<Approval>::namespaced(client.clone(), namespace);
    let created = api
        .create(&PostParams::default(), &with_new_name(spec))
        .await;
    let created = created.map_err(Error::attempting("create an Approval"))?;
    Ok(created.spec.user)
}

/// Who the API server takes the caller to be.
pub async fn caller(client: &Client) -> Result<UserInfo, Error> {
    let (reviews, params) = (Api::all(client.clone()), PostParams::default());
    let review = reviews.create(&params, &SelfSubjectReview::default()).await;
    let review = review.map_err(Error::attempting("find out who you are"))?;
    Ok((review.status.and_then(|it| it.user_info)).unwrap_or_default())
}

fn with_new_name(spec: ApprovalSpec) -> Approval {
    let prefix = stem(&spec.object.name, 50) + "-";
    let mut approval = Approval::new("", spec);
    (approval.metadata.name, approval.metadata.generate_name) = (None, Some(prefix));
    approval
}
