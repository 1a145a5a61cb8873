//! Facts about a plan. They hold values only for a policy that asks for them.

use std::collections::BTreeMap;
use std::fmt;

use crate::{Approval, Attribute, Configuration, Report, Values, Verdict};

facts! {
    /// A plan that awaits confirmation.
    pub struct Plan {
        /// A digest that no other plan has.
        pub digest: String,
        /// Whether a person approved this plan, by name or with the annotation, and nobody rejected it.
        pub approved: bool,
        /// The people who approved or rejected this plan by name, each once. At most 50.
        pub approvals: Vec<Approval>,
        /// Why only a person may approve this plan; absent if a policy may.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub needs_person: Option<String>,
        /// How many resources change, over the whole plan; `null` when the plan cannot be read.
        pub counts: Option<Counts>,
        /// The resources that change, deletions and replacements first.
        pub changes: Vec<Change>,
        /// The resources that get a new address, whether or not they also change.
        pub moves: Vec<Move>,
        /// Whether `changes` or `moves` leaves anything out.
        pub truncated: bool,
        /// What a reviewer should know, such as a check that failed. At most 20.
        pub warnings: Vec<String>,
        /// The modules, providers and provisioners. Absent without `include: [configuration]`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub configuration: Option<Configuration>,
        /// What tools said about the plan, by the report's name. Absent without `include: [reports]`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub reports: Option<BTreeMap<String, Report>>,
    }

    /// How many resources a plan changes, by action. Each resource counts once in [`Counts::total`].
    pub struct Counts {
        /// To be created.
        pub create: u64,
        /// To be changed in place.
        pub update: u64,
        /// To be deleted and created again, in either order.
        pub replace: u64,
        /// To be deleted.
        pub delete: u64,
        /// To be imported without a change.
        pub import: u64,
        /// To be removed from the state without being destroyed.
        pub forget: u64,
        /// With effects that the operator cannot foresee. Treat these as unsafe.
        pub unknown: u64,
        /// How many of `unknown` are Terraform actions to be invoked.
        pub invoke: u64,
        /// How many of the updated or replaced resources are imported first. They are not counted
        /// in `import`.
        pub import_first: u64,
        /// To be given a new address. A move alone changes no infrastructure, and is not in the total.
        pub r#move: u64,
    }

    /// What a plan does to one resource.
    pub struct Change {
        /// The resource's address, or its URN under Pulumi.
        pub address: String,
        /// The resource's type.
        pub r#type: String,
        /// What happens to it.
        pub action: ChangeAction,
        /// Paths of the attributes that an update or replacement changes; `null` when unknown.
        pub attributes: Option<Vec<String>>,
        /// More about the change than `action` says; usually absent.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub detail: Option<ChangeDetail>,
        /// Its attributes now. Absent for a creation, and without `include: [values]`. A secret
        /// reads `{"$sensitive": true}`.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[cfg_attr(feature = "schema", schemars(with = "Option<serde_json::Map<String, serde_json::Value>>"))]
        pub before: Option<Values>,
        /// Its attributes after the apply. Absent for a deletion, and without `include: [values]`. A
        /// secret reads `{"$sensitive": true}`, and what only the apply gives `{"$unknown": true}`.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[cfg_attr(feature = "schema", schemars(with = "Option<serde_json::Map<String, serde_json::Value>>"))]
        pub after: Option<Values>,
    }

    /// A resource that gets a new address in the state.
    pub struct Move {
        /// The address that it has now.
        pub from: String,
        /// The address that it will have, which is the one in `changes`.
        pub to: String,
        /// The resource's type.
        pub r#type: String,
    }
}

words! {
    /// More about a change.
    ChangeDetail {
        /// The resource is imported before it is updated or replaced.
        ImportFirst = "import-first",
        /// It is a Terraform action to be invoked, which can do anything. Its `action` is `unknown`.
        Invoke = "invoke",
        /// The engine cannot plan it yet, and leaves it to a later run. Its `action` is `unknown`.
        Deferred = "deferred",
    }
}

words! {
    /// What happens to a resource, in the order that a plan lists them.
    ChangeAction {
        /// It is deleted.
        Delete = "delete",
        /// It is deleted and created again, in either order.
        Replace = "replace",
        /// It is removed from the state without being destroyed.
        Forget = "forget",
        /// It is changed in place.
        Update = "update",
        /// It is created.
        Create = "create",
        /// It is imported without a change.
        Import = "import",
    }
}

impl Plan {
    /// A rejection that stands. While there is one, the operator does not apply the plan.
    pub fn rejection(&self) -> Option<&Approval> {
        let mut all = self.approvals.iter();
        all.find(|it| it.verdict == Verdict::Reject)
    }

    /// Sets `approved` from the approvals, and from whether the annotation names this plan.
    #[doc(hidden)]
    pub fn count_approvals(&mut self, is_annotated: bool) {
        self.approved = (is_annotated || !self.approvals.is_empty()) && self.rejection().is_none();
    }

    /// The address that a resource has now, if the plan moves it to `address`.
    pub fn moved_from(&self, address: &str) -> Option<&str> {
        let found = self.moves.iter().find(|moved| moved.to == address)?;
        Some(&found.from)
    }
}

impl Counts {
    /// The counts of these changes and moves.
    pub fn of(changes: &[Change], moves: &[Move]) -> Self {
        let mut counts = Self::default();
        for change in changes {
            counts.add(change.action);
            counts.invoke += u64::from(change.detail == Some(ChangeDetail::Invoke));
            counts.import_first += u64::from(change.detail == Some(ChangeDetail::ImportFirst));
        }
        counts.r#move = moves.len() as u64;
        counts
    }

    /// Counts one more resource.
    pub fn add(&mut self, action: ChangeAction) {
        *match action {
            ChangeAction::Create => &mut self.create,
            ChangeAction::Update => &mut self.update,
            ChangeAction::Replace => &mut self.replace,
            ChangeAction::Delete => &mut self.delete,
            ChangeAction::Import => &mut self.import,
            ChangeAction::Forget => &mut self.forget,
            ChangeAction::Unknown => &mut self.unknown,
        } += 1;
    }

    /// How many resources change in any way.
    pub fn total(&self) -> u64 {
        self.create
            + self.update
            + self.replace
            + self.delete
            + self.import
            + self.forget
            + self.unknown
    }
}

/// `create 2, delete 1, move 3`, or `state only` when there is nothing to count.
impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unknown = self.unknown.saturating_sub(self.invoke);
        let phrases = [
            ("create", self.create, ""),
            ("update", self.update, ""),
            ("replace", self.replace, ""),
            ("delete", self.delete, ""),
            ("import", self.import + self.import_first, ""),
            ("move", self.r#move, ""),
            ("forget", self.forget, ""),
            ("invoke", self.invoke, " action"),
            ("make", unknown, " unknown change"),
        ];
        let mut separator = "";
        for (verb, count, noun) in phrases.into_iter().filter(|(_, count, _)| *count > 0) {
            let plural = if count > 1 && !noun.is_empty() {
                "s"
            } else {
                ""
            };
            write!(f, "{separator}{verb} {count}{noun}{plural}")?;
            separator = ", ";
        }
        match separator {
            "" => f.write_str("state only"),
            _ => Ok(()),
        }
    }
}

impl Move {
    /// A move of a resource of this type.
    pub fn new(from: impl Into<String>, to: impl Into<String>, r#type: impl Into<String>) -> Self {
        Self {
            from: from.into(),
            to: to.into(),
            r#type: r#type.into(),
        }
    }
}

impl Change {
    /// A change whose attributes are unknown.
    pub fn new(
        action: ChangeAction,
        address: impl Into<String>,
        r#type: impl Into<String>,
    ) -> Self {
        Self {
            address: address.into(),
            r#type: r#type.into(),
            action,
            attributes: None,
            detail: None,
            before: None,
            after: None,
        }
    }

    /// The attribute at a path such as `tags.team`, before the change. The empty path gives the
    /// whole resource. It is `Unknown` if the policy's `include` does not ask for this type's values.
    pub fn before(&self, path: &str) -> Attribute {
        self.attribute(self.before.as_ref(), path)
    }

    /// Like [`Change::before`], after the change.
    pub fn after(&self, path: &str) -> Attribute {
        self.attribute(self.after.as_ref(), path)
    }

    fn attribute(&self, values: Option<&Values>, path: &str) -> Attribute {
        match values.map(|values| Attribute::from(values.json())) {
            Some(whole) if path.is_empty() => whole,
            Some(whole) => whole.get(path),
            None if self.before.is_some() || self.after.is_some() => Attribute::Absent,
            None => Attribute::Unknown,
        }
    }
}
