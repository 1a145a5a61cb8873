//! The annotations that only Workspaces have.

/// `"true"` starts one run, and is then set to `"false"`.
pub const RUN_NEW: &str = "workspace.app.terraform.io/run-new";
/// What [`RUN_NEW`] starts: `plan` (the default), `apply` or `refresh`.
pub const RUN_TYPE: &str = "workspace.app.terraform.io/run-type";
/// The Terraform version of a plan-only run.
pub const RUN_TERRAFORM_VERSION: &str = "workspace.app.terraform.io/run-terraform-version";
/// `<host>/<organization>/<id> for <installation>/<namespace>/<name>`,
/// written by the operator. It restores the link to the workspace if status is lost.
pub const WORKSPACE: &str = "runwarden.io/workspace";
/// Digests of the requests for a run that were last served. The operator writes it, in case status is lost.
pub const SERVED: &str = "runwarden.io/served";
/// `"true"` shows errors and warnings although they may hold a sensitive value from a variable set.
pub const SHOW_LOG_TEXT: &str = "runwarden.io/show-log-text";
