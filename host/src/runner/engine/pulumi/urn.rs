//! Pulumi's resource names and types.

/// A URN is `urn:pulumi:STACK::PROJECT::PARENT$TYPE::NAME`.
pub fn type_of(urn: &str) -> &str {
    let types = urn.split("::").nth(2).unwrap_or_default();
    types.rsplit('$').next().unwrap_or_default()
}

/// Whether a resource represents something outside Pulumi: not a stack, component or provider.
pub fn is_infrastructure(r#type: &str, custom: bool) -> bool {
    custom && !r#type.starts_with("pulumi:providers:")
}
