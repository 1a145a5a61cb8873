//! The object that people make their mistakes with: how it is made, and what must stay true of it.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use runwarden_tests::cluster::Namespace;
use runwarden_tests::prelude::*;

use super::audit::completed;
use super::patience::{annotate, apply, wait, wait_stalled};
use super::secrets::{planted, token};
use super::stage::{Act, STACK, Soak};
use crate::common::automatic;
use crate::stack_common::{Thing, from_secret, stack};

/// The label by which a platform policy selects one subject.
pub const LABEL: &str = "example.com/subject";
/// The first word of the error that quotes the secrets.
const REFUSAL: &str = "Unacceptable";
const RESOURCES: usize = 2;

/// A Workspace or a Stack that has been applied once, with planted secrets as inputs and outputs.
pub struct Subject<'a> {
    pub soak: &'a Soak,
    pub kind: &'static str,
    pub namespace: Namespace,
    /// Its first name, which its workspace or state keeps.
    pub name: &'a str,
    /// As git has it.
    pub manifest: Json,
    /// Its workspace's id, or its state's lineage.
    pub identity: String,
}

impl<'a> Subject<'a> {
    /// Applies it. Its first runs fail with an error that quotes its secrets.
    pub fn create(
        soak: &'a Soak,
        kind: &'static str,
        namespace: Namespace,
        name: &'a str,
        with_account: bool,
    ) -> Self {
        let mut this = Self {
            soak,
            kind,
            namespace,
            name,
            manifest: Json::default(),
            identity: String::new(),
        };
        let manifest = match kind {
            STACK if with_account => this.stack().with_spec(json!({"serviceAccountName": name})),
            STACK => this.stack(),
            _ => this.workspace(),
        };
        this.manifest = manifest.with_policies("eager").with_label(LABEL, name);
        apply(&this.namespace, this.token());
        apply(&this.namespace, this.variables());
        if with_account {
            apply(&this.namespace, service_account(name));
        }
        match kind {
            STACK => this.start_stack(),
            _ => this.start_workspace(),
        }
        this.identity = this.identity_in(&this.wait_settled());
        this.assert_intact();
        this.count(Act::QuoteSecretsInError);
        this
    }

    pub fn object(&self) -> Object {
        self.handle_on(&self.manifest)
    }

    pub fn handle_on(&self, manifest: &Json) -> Object {
        self.namespace
            .object(manifest.text("/kind"), manifest.name())
    }

    /// The Secret with its token for HCP.
    pub fn token(&self) -> Json {
        secret(&format!("{}-token", self.name), &[("token", &token())])
    }

    /// The Secret with its variable and its environment.
    pub fn variables(&self) -> Json {
        let [variable, password] = ["variable", "password"].map(|key| planted(key, self.name));
        let entries = [("variable", &*variable), ("password", &*password)];
        secret(&format!("{}-variables", self.name), &entries)
    }

    pub fn count(&self, act: Act) {
        self.soak.count(self.kind, act);
    }

    /// Waits until `object` stalls for this reason, and checks that faults neither end the stall nor
    /// do any harm meanwhile.
    #[track_caller]
    pub fn assert_held(&self, object: &Object, reason: &str) -> Json {
        wait_stalled(object, reason);
        self.soak.endure();
        self.assert_intact();
        wait_stalled(object, reason)
    }

    /// Waits until it is at rest, and checks that it has the workspace or state that it began with.
    #[track_caller]
    pub fn assert_carries_on(&self) -> Json {
        let seen = self.wait_settled();
        let identity = self.identity_in(&seen);
        assert_eq!(identity, self.identity, "it has another workspace or state");
        self.assert_intact();
        seen
    }

    /// Checks that it has been applied once, and that no destroy has begun.
    #[track_caller]
    fn assert_intact(&self) {
        let world = &self.soak.world;
        if self.kind == STACK {
            let log = Thing::named(world, self.name).log();
            assert!(log == ["create a"], "the engine has begun to {log:?}");
        } else {
            let runs = world.hcp.runs(self.name);
            let resources = world.hcp.workspace(self.name).map(|it| it.resources);
            let destroys = runs.iter().filter(|run| run.asked.is_destroy).count();
            let had = (resources, completed(&runs, false), destroys);
            let is_intact = had == (Some(RESOURCES), 1, 0);
            assert!(is_intact, "its resources, applies and destroys are {had:?}");
        }
    }

    /// Waits until it is Ready, has the copies for its deletion, and has published its outputs.
    #[track_caller]
    fn wait_settled(&self) -> Json {
        let seen = wait(&self.object(), "has settled", |seen| {
            let status = &seen["status"];
            let has_copies = status["kept"]["policy/eager"].is_string();
            seen.is("Ready") && status["resources"] == RESOURCES && has_copies
        });
        let outputs = format!("{}-outputs", seen.name());
        let outputs = self.namespace.object("Secret", &outputs);
        wait(&outputs, "has the secret outputs", |outputs| {
            outputs.text("/metadata/ownerReferences/0/uid") == seen.text("/metadata/uid")
                && outputs.secret("url") == Some(self.url())
                && outputs.secret("key") == Some(planted("output", self.name))
        });
        seen
    }

    fn identity_in(&self, seen: &Json) -> String {
        let identity = seen.text(match self.kind {
            STACK => "/status/state/lineage",
            _ => "/status/workspaceID",
        });
        assert!(!identity.is_empty(), "it has no identity: {seen}");
        identity.to_owned()
    }

    /// An output that holds the variable, and that the code does not call sensitive.
    fn url(&self) -> String {
        format!("db://app:{}@host", planted("variable", self.name))
    }

    fn workspace(&self) -> Json {
        let (token, variables) = (self.token(), self.variables());
        let password = Json(from_secret("PASSWORD", variables.name(), "password"));
        automatic(self.name, "destroy").with_spec(json!({
            "token": {"secretKeyRef": {"name": token.name()}},
            "terraformVariables": [from_secret("s", variables.name(), "variable")],
            "environmentVariables": [password.with(json!({"sensitive": true}))],
        }))
    }

    fn start_workspace(&self) {
        let (hcp, name) = (&self.soak.world.hcp, self.name);
        let object = apply(&self.namespace, self.manifest.clone());
        wait(&object, "is Ready", |seen| seen.is("Ready"));
        let configuration = Configuration::resources(RESOURCES)
            .output("zone", "a")
            .output("url", self.url())
            .sensitive_output("key", planted("output", name));
        hcp.upload(name, configuration).unwrap();
        let (variable, password) = (planted("variable", name), planted("password", name));
        let (encoded, token) = (STANDARD.encode(&variable), token());
        let error = format!("{REFUSAL}\nIt had {variable} {encoded} {password} {token} today.");
        hcp.script_always(name, Script::default().fail(Phase::Plan, &error));
        annotate(&object, "runwarden.io/run", "1");
        self.wait_refused();
        hcp.script_always(name, Script::default());
    }

    fn stack(&self) -> Json {
        let (name, variables) = (self.name, self.variables());
        let value = "nonsensitive(sensitive(var.s))";
        let code = format!(
            r#"variable "s" {{
  validation {{
    condition     = var.s != "" && !fileexists("/cloud/{name}.refuse")
    error_message = "{REFUSAL} are ${{{value}}} and ${{base64encode({value})}} today."
  }}
}}
resource "terraform_data" "echo" {{
  provisioner "local-exec" {{ command = "echo $PASSWORD" }}
}}
output "url" {{ value = "db://app:${{var.s}}@host" }}
output "key" {{
  value     = file("/cloud/{name}.key")
  sensitive = true
}}
"#
        );
        stack(name).with_spec(json!({
            "source": {"inline": {"secrets.tf": code}},
            "variables": [from_secret("s", variables.name(), "variable")],
            "env": [from_secret("PASSWORD", variables.name(), "password")],
        }))
    }

    fn start_stack(&self) {
        let cloud = self.soak.world.node().cloud();
        let [key, refuse] = ["key", "refuse"].map(|it| cloud.join(self.name).with_extension(it));
        std::fs::write(key, planted("output", self.name)).unwrap();
        std::fs::write(&refuse, "").unwrap();
        apply(&self.namespace, self.manifest.clone());
        self.wait_refused();
        std::fs::remove_file(refuse).unwrap();
    }

    /// Status shows an error only until the retry, and the record of decisions keeps it.
    fn wait_refused(&self) {
        let name = format!("{}-{}-decisions", self.name, self.kind.to_lowercase());
        let record = self.namespace.object("ConfigMap", &name);
        wait(&record, "has the error", |seen| {
            seen["data"].to_string().contains(REFUSAL)
        });
    }
}

pub fn service_account(name: &str) -> Json {
    Json(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}))
}
