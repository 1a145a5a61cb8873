//! What people have said of a plan, under their own names.

facts! {
    /// One person's latest word on a plan. The API server has checked the name and the groups.
    pub struct Approval {
        /// The person's name in Kubernetes.
        pub user: String,
        /// The groups that they belonged to at the time.
        pub groups: Vec<String>,
        /// Whether they are for the plan or against it.
        pub verdict: Verdict,
        /// What they wrote with it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub comment: Option<String>,
    }
}

words! {
    /// What a person says of a plan.
    Verdict {
        /// It may be applied.
        Approve = "approve",
        /// It must not be applied.
        Reject = "reject",
    }
}

impl Approval {
    /// A person's word, with no comment.
    pub fn new(user: impl Into<String>, groups: Vec<String>, verdict: Verdict) -> Self {
        Self {
            user: user.into(),
            groups,
            verdict,
            comment: None,
        }
    }
}
