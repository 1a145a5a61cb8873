//! The annotations that only Workspaces have.

/// `"true"` starts one run, and is then set to `"false"`.
pub const RUN_NEW: &str = "workspace.app.terraform.io/run-new";
/// What [`RUN_NEW`] starts: `plan` (the default), `apply` or `refresh`.
pub const RUN_TYPE: &str = "workspace.app.terraform.io/run-type";
/// The Terraform version of a plan-only run.
pub const RUN_TERRAFORM_VERSION: &str = "workspace.app.terraform.io/run-terraform-version";
/// Digests of the requests for a run that were last served. The operator writes it, in case status is lost.
pub const SERVED: &str = "runwarden.io/served";
