//! What the reconciles of all Workspaces share.

use std::sync::Arc;

use super::attachments::Resyncs;
use super::owners::Owners;
use super::retry::Periods;
use crate::hcp::Sessions;
use crate::lifecycle::Bounds;

pub struct Context {
    pub sessions: Arc<Sessions>,
    pub owners: Owners,
    pub resyncs: Resyncs,
    pub periods: Periods,
    pub bounds: Bounds,
}
