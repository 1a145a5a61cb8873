//! What the reconciles of all Workspaces share.

use std::sync::Arc;

use super::attachments::Resyncs;
use super::owners::Owners;
use crate::hcp::Sessions;
use crate::hcp::runs::Periods;

pub struct Context {
    pub sessions: Arc<Sessions>,
    pub owners: Owners,
    pub resyncs: Resyncs,
    pub periods: Periods,
}
