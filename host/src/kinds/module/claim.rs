//! Which workspace a Module says is its own. It sends no request.

use crate::api::Managed;
use crate::api::module::Module;
use crate::api::remote_runs::WORKSPACE;
use crate::hcp::Options;
use crate::hcp::claims::{Basis, Claim, Claiming, Occupant, full_name, is_released};
use crate::hcp::link::Link;

impl Claiming for Module {
    const KIND_NAME: &'static str = Self::KIND;

    fn claim(&self, installation: &str) -> Option<Claim> {
        let linked = Link::own(self, WORKSPACE, installation).map(|link| link.id);
        let named = &self.spec.workspace;
        let (basis, id) = Basis::of(held(self), linked, named.id.as_deref());
        let name = self.status().and_then(|it| it.workspace_name.as_deref());
        let name = full_name(&self.spec.organization, name.unwrap_or(named.label()));
        (!is_released(&self.metadata, Self::FINALIZER))
            .then(|| Claim::new(Self::KIND, &self.metadata, basis, id, name))
    }
}

/// The object's workspace, unless HashiCorp's operator has the object. A paused one keeps its runs.
pub fn occupant(object: &Module, options: &Options) -> Option<(String, Occupant)> {
    let has_conditions = !object.status()?.lifecycle.common.conditions.is_empty();
    let is_ours = has_conditions || options.serves(&object.metadata);
    let is_active = is_ours && !is_released(&object.metadata, Module::FINALIZER);
    is_active.then_some((held(object)?, Occupant::Module))
}

fn held(object: &Module) -> Option<String> {
    Some(object.status()?.workspace_id.clone()).filter(|id| !id.is_empty())
}
