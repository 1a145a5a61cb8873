//! What the import tells the user about a field.

/// A field that did not carry over unchanged. A note never quotes a value, which might be secret.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    /// How much it matters.
    pub weight: Weight,
    /// The field of the old object.
    pub field: String,
    /// What happened to the field, and what to do.
    pub text: String,
}

/// How much a note matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// No Stack can be made.
    Unsupported,
    /// The Stack may plan changes that the old object would not have, so its plans need approval.
    Check,
    /// The Stack needs something before it can run.
    ToDo,
    /// Plans are not affected.
    Note,
}

impl std::fmt::Display for Note {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let weight = match self.weight {
            Weight::Unsupported => "unsupported",
            Weight::Check => "check",
            Weight::ToDo => "to do",
            Weight::Note => "note",
        };
        write!(f, "{weight}: {}: {}", self.field, self.text)
    }
}
