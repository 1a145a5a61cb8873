//! Facts about a plan. They name what changes and never hold a value.

facts! {
    /// A plan that awaits confirmation.
    pub struct Plan {
        /// A digest that no other plan has.
        pub digest: String,
        /// Whether a person approved this very plan.
        pub approved: bool,
        /// How many resources change, over the whole plan; `null` when the plan cannot be read.
        pub counts: Option<Counts>,
        /// The resources that change, deletions and replacements first.
        pub changes: Vec<Change>,
        /// Whether `changes` leaves anything out.
        pub truncated: bool,
    }

    /// How many resources a plan changes, by action. Each resource counts once.
    pub struct Counts {
        /// To be created.
        pub create: u64,
        /// To be changed in place.
        pub update: u64,
        /// To be deleted and created again, in either order.
        pub replace: u64,
        /// To be deleted.
        pub delete: u64,
        /// To be taken into state as they are.
        pub import: u64,
        /// To be dropped from state and left standing.
        pub forget: u64,
        /// With an action that the operator does not know. Treat these as unsafe.
        pub unknown: u64,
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
    }
}

words! {
    /// What happens to a resource, in the order that a plan lists them.
    ChangeAction {
        /// It is deleted.
        Delete = "delete",
        /// It is deleted and created again, in either order.
        Replace = "replace",
        /// It is dropped from state and left standing.
        Forget = "forget",
        /// It is changed in place.
        Update = "update",
        /// It is created.
        Create = "create",
        /// It is taken into state as it is.
        Import = "import",
    }
}

impl Counts {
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
        }
    }
}
