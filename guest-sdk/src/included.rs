//! Facts about a plan that a policy gets only if its `include` asks for them.

facts! {
    /// What the code declares, whether or not the plan changes it.
    pub struct Configuration {
        /// Every module call, at any depth.
        pub modules: Vec<ModuleCall>,
        /// Every provider configuration.
        pub providers: Vec<Provider>,
        /// Every provisioner.
        pub provisioners: Vec<Provisioner>,
    }

    /// A `module` block.
    pub struct ModuleCall {
        /// Its address without instance keys, such as `module.network.module.subnets`.
        pub address: String,
        /// Its `source`, without credentials.
        pub source: String,
        /// Its `version` constraint; `null` if it has none.
        pub version: Option<String>,
    }

    /// A provider configuration. Its arguments are left out, because they hold credentials.
    pub struct Provider {
        /// Its local name, such as `aws`.
        pub name: String,
        /// Its full address, such as `registry.terraform.io/hashicorp/aws`; `null` under Pulumi.
        pub source: Option<String>,
        /// Its version constraint, or its version under Pulumi; `null` if it has none.
        pub version: Option<String>,
        /// Its `alias`; `null` for a default configuration.
        pub alias: Option<String>,
        /// The address of the module that declares it; `null` for the root module.
        pub module: Option<String>,
    }

    /// A `provisioner` block. Its arguments are left out, because commands hold credentials.
    pub struct Provisioner {
        /// Its resource's address, without instance keys.
        pub address: String,
        /// Its type, such as `local-exec`.
        pub r#type: String,
    }

    /// What a tool, such as a scanner or a cost estimator, said about a plan.
    pub struct Report {
        /// Whether the tool gave a result. Only `ok` means that it did.
        pub status: ReportStatus,
        /// The tool's JSON, with secrets redacted.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub data: Option<serde_json::Value>,
        /// Why there is no result.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub error: Option<String>,
    }
}

words! {
    /// Whether a tool gave a result.
    ReportStatus {
        /// It ran, and `data` is its result.
        Ok = "ok",
        /// It ran and gave no result.
        Failed = "failed",
        /// It did not run for this plan.
        Missing = "missing",
    }
}

impl Report {
    /// The report of a tool that printed this.
    pub fn ok(data: serde_json::Value) -> Self {
        Self {
            status: ReportStatus::Ok,
            data: Some(data),
            error: None,
        }
    }

    /// The report of a tool that gave no result, for this reason.
    pub fn failed(error: impl Into<String>) -> Self {
        Self {
            status: ReportStatus::Failed,
            data: None,
            error: Some(error.into()),
        }
    }

    /// The report of a tool that did not run.
    pub fn missing() -> Self {
        Self {
            status: ReportStatus::Missing,
            ..Self::default()
        }
    }

    /// What the tool printed, if it gave a result.
    pub fn result(&self) -> Option<&serde_json::Value> {
        (self.data.as_ref()).filter(|_| self.status == ReportStatus::Ok)
    }
}
