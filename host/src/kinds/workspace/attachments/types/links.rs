//! Attachments that are either there or not: variable sets, the SSH key, tags and state consumers.

use serde_json::{Value, json};

use crate::api::hcp::Reference;
use crate::api::workspace::VariableSetStatus;
use crate::hcp::attachments::{Found, Pruning, Receipt, Wanted, Write};
use crate::hcp::client::{Entry, Request};
use crate::hcp::names::Catalog;
use crate::kinds::workspace::attachments::definition::{AttachmentType, Rules, Source};

pub const VARIABLE_SETS: AttachmentType = AttachmentType {
    name: "variableSets",
    needs: "a token that may read the set and write the workspace's variables",
    wanted: |spec, _| links(Catalog::VariableSets, &spec.variable_sets),
    source: Source::Listed {
        request: |workspace| Request::get(&["workspaces", workspace, "varsets"]),
        read: directly_attached,
    },
    request: |workspace, write| {
        let path = ["varsets", key(write), "relationships", "workspaces"];
        toggle(write, &path, json!({"type": "workspaces", "id": workspace}))
    },
    rules: Rules {
        pruning: Pruning::Recorded,
        blocks_runs: |_| true,
        load: |records| {
            let receipt = |set: &VariableSetStatus| {
                let receipt = Receipt {
                    label: set.name.clone().unwrap_or_default(),
                    id: set.id.clone()?,
                    ..Receipt::default()
                };
                Some((receipt.id.clone(), receipt))
            };
            records.variable_sets.iter().filter_map(receipt).collect()
        },
        store: |records, receipts| {
            let status = |receipt: Receipt| VariableSetStatus {
                id: Some(receipt.id),
                name: Some(receipt.label),
            };
            records.variable_sets = receipts.into_values().map(status).collect();
        },
        ..Rules::DEFAULT
    },
};

pub const SSH_KEY: AttachmentType = AttachmentType {
    name: "sshKey",
    needs: "a token with admin access to the workspace",
    wanted: |spec, _| links(Catalog::SshKeys, spec.ssh_key.as_slice()),
    source: Source::Polled(|snapshot| {
        let assigned = snapshot.ssh_key_id.iter();
        assigned.map(|id| Found::link(id, id)).collect()
    }),
    request: |workspace, write| {
        let id = (!matches!(write, Write::Remove(_))).then(|| key(write));
        Request::patch(&["workspaces", workspace, "relationships", "ssh-key"])
            .body(json!({"data": {"type": "workspaces", "attributes": {"id": id}}}))
            .repeatable()
    },
    rules: Rules {
        pruning: Pruning::IfNoneWanted,
        store: |records, receipts| records.ssh_key_id = receipts.into_keys().next(),
        ..Rules::DEFAULT
    },
};

pub const TAGS: AttachmentType = AttachmentType {
    name: "tags",
    needs: "a token that may manage the workspace's tags",
    // The server keeps tags in lower case.
    wanted: |spec, _| {
        let tag = |name: &String| Wanted::named(name.to_lowercase(), name, Value::Null, "");
        spec.tags.iter().map(tag).collect()
    },
    source: Source::Polled(|snapshot| {
        let tag = |name: &String| Found::link(&name.to_lowercase(), name);
        snapshot.attributes.tag_names.iter().map(tag).collect()
    }),
    request: |workspace, write| {
        let path = ["workspaces", workspace, "relationships", "tags"];
        let tag = json!({"type": "tags", "attributes": {"name": key(write)}});
        toggle(write, &path, tag)
    },
    rules: Rules::DEFAULT,
};

/// Consumers are written one by one, because replacing the list would drop consumers that this token cannot see.
pub const STATE_CONSUMERS: AttachmentType = AttachmentType {
    name: "remoteStateSharing",
    needs: "a token with admin access to this workspace and read access to the others",
    wanted: |spec, _| match &spec.remote_state_sharing {
        Some(sharing) => links(Catalog::Workspaces, &sharing.workspaces),
        None => Vec::new(),
    },
    source: Source::Listed {
        request: |workspace| Request::get(&consumers(workspace)),
        read: |_, entry| Some(Found::link(&entry.id, entry.text("name"))),
    },
    request: |workspace, write| {
        let consumer = json!({"type": "workspaces", "id": key(write)});
        toggle(write, &consumers(workspace), consumer)
    },
    rules: Rules {
        pruning: Pruning::IfAnyWanted,
        ..Rules::DEFAULT
    },
};

pub fn links(catalog: Catalog, targets: &[Reference]) -> Vec<Wanted> {
    let link = |target| Wanted::link(catalog, target, Value::Null);
    targets.iter().map(link).collect()
}

/// The list also has the sets that apply to the whole organization or project.
fn directly_attached(workspace: &str, set: Entry) -> Option<Found> {
    let named = set
        .related_ids("workspaces")
        .iter()
        .any(|id| id == workspace);
    let direct = named || set.related_ids("projects").is_empty();
    (direct && !set.flag("global")).then(|| Found::link(&set.id, set.text("name")))
}

fn consumers(workspace: &str) -> [&str; 4] {
    [
        "workspaces",
        workspace,
        "relationships",
        "remote-state-consumers",
    ]
}

fn key(write: Write<'_>) -> &str {
    match write {
        Write::Create(wanted) | Write::Update(_, wanted) => &wanted.key,
        Write::Remove(found) => &found.key,
    }
}

/// Adds a member to a to-many relationship, or takes it out.
fn toggle(write: Write, path: &[&str], member: Value) -> Request {
    let request = match write {
        Write::Remove(_) => Request::delete(path),
        _ => Request::post(path),
    };
    request.body(json!({"data": [member]})).repeatable()
}
