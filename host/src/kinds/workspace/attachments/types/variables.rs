//! Input and environment variables.

use secrecy::ExposeSecret;
use serde_json::json;

use crate::api::workspace::VariableStatus;
use crate::hcp::attachments::{Found, Receipt, Receipts, Wanted, Write};
use crate::hcp::client::{Entry, Request};
use crate::kinds::workspace::attachments::definition::{
    AttachmentType, OrganizationListing, Parent, Rules, Source,
};
use crate::kinds::workspace::attachments::records::Records;
use crate::kinds::workspace::inputs::Input;

pub const VARIABLES: AttachmentType = AttachmentType {
    name: "variables",
    needs: "a token that may read and write the workspace's variables",
    wanted: |_, inputs| inputs.variables.iter().map(wanted).collect(),
    source: Source::Listed {
        request: |workspace| Request::get(&["workspaces", workspace, "vars"]),
        read: |_, entry| Some(found(entry)),
    },
    request,
    rules: Rules {
        blocks_runs: |_| true,
        reads_replies: true,
        organization_listing: Some(OrganizationListing {
            request: |organization| {
                Request::get(&["organizations", organization, "workspaces"])
                    .query("include", "vars")
            },
            relationship: "vars",
            parent: Parent::Workspace,
        }),
        load,
        store: |records, receipts| records.variables = receipts.into_iter().map(status).collect(),
        ..Rules::DEFAULT
    },
};

fn wanted(input: &Input) -> Wanted {
    let variable = &input.variable;
    let attributes = json!({
        "key": variable.name,
        "category": input.category,
        "value": input.value.as_ref().map(|value| value.expose_secret()),
        "description": variable.description.as_deref().unwrap_or_default(),
        "hcl": variable.hcl,
        "sensitive": variable.sensitive,
    });
    let key = key(input.category, &variable.name);
    Wanted {
        unresolved: input.value.is_none(),
        ..Wanted::named(key.clone(), &key, attributes, &input.salt)
    }
}

fn found(entry: Entry) -> Found {
    let key = key(entry.text("category"), entry.text("key"));
    let sensitive = entry.flag("sensitive");
    let mut found = Found::resource(entry, key.clone(), key);
    if sensitive {
        found.hide("value");
        found.fixed = &["sensitive", "hcl", "description"];
    }
    found
}

fn request(workspace: &str, write: Write) -> Request {
    match write {
        Write::Create(wanted) => {
            Request::post(&["workspaces", workspace, "vars"]).body(wanted.body("vars"))
        }
        Write::Update(found, wanted) => {
            let mut body = wanted.body("vars");
            body["data"]["id"] = found.id.as_str().into();
            // Some servers take even the same key for a rename, which a sensitive variable refuses.
            if let Some(attributes) = body["data"]["attributes"].as_object_mut() {
                attributes.remove("key");
            }
            let request = Request::patch(&["workspaces", workspace, "vars", &found.id]);
            request.body(body).repeatable()
        }
        Write::Remove(found) => Request::delete(&["workspaces", workspace, "vars", &found.id]),
    }
}

fn load(records: &Records) -> Receipts {
    let receipt = |status: &VariableStatus| {
        let key = key(&status.category, &status.name);
        let receipt = Receipt {
            label: key.clone(),
            id: status.id.clone(),
            version: status.version_id.clone(),
            digest: status.value_id.clone(),
        };
        (key, receipt)
    };
    records.variables.iter().map(receipt).collect()
}

fn status((key, receipt): (String, Receipt)) -> VariableStatus {
    let (category, name) = key.split_once('/').unwrap_or_default();
    VariableStatus {
        name: name.to_owned(),
        category: category.to_owned(),
        id: receipt.id,
        version_id: receipt.version,
        value_id: receipt.digest,
    }
}

fn key(category: &str, name: &str) -> String {
    format!("{category}/{name}")
}
