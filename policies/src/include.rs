//! What a policy asks to be told about a plan, beyond its summary.

use serde_json::Value;
use wildmatch::WildMatch;

/// The facts that a policy gets at `review` only if it asks for them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Include {
    /// The resource types whose `before` and `after` it gets. `*` stands for any text.
    pub values: Vec<String>,
    /// Whether it gets `plan.configuration`.
    pub configuration: bool,
    /// Whether it gets `plan.reports`.
    pub reports: bool,
    /// The reports that it needs. With none named, it gets all that there are.
    pub named_reports: Vec<String>,
}

impl Include {
    /// The `include` of a stock policy that needs nothing more, whatever its settings.
    pub fn nothing(_settings: &Value) -> Self {
        Self::default()
    }

    /// These reports, and nothing else.
    pub fn reports(named_reports: Vec<String>) -> Self {
        Self {
            reports: true,
            named_reports,
            ..Self::default()
        }
    }

    /// Whether it asks for nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// All that either asks for.
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.values.extend(other.values);
        self.configuration |= other.configuration;
        self.reports |= other.reports;
        self.named_reports.extend(other.named_reports);
        self
    }

    /// A test of whether it asks for the values of a resource type.
    pub fn types(&self) -> impl Fn(&str) -> bool + use<> {
        let patterns = Vec::from_iter(self.values.iter().map(|it| WildMatch::new(it)));
        move |r#type| patterns.iter().any(|pattern| pattern.matches(r#type))
    }
}
