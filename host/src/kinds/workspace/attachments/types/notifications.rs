//! Notifications. The server calls the URL at every save, so the receiver notices a needless write.

use serde_json::{Value, json};

use crate::api::workspace::{Notification, NotificationStatus};
use crate::hcp::attachments::{Found, Receipt, Wanted, Write};
use crate::hcp::client::{Entry, Request};
use crate::kinds::workspace::attachments::definition::{AttachmentType, Rules, Source};

pub const NOTIFICATIONS: AttachmentType = AttachmentType {
    name: "notifications",
    needs: "a token with admin access to the workspace",
    wanted: |spec, _| spec.notifications.iter().map(wanted).collect(),
    source: Source::Listed {
        request: |workspace| Request::get(&["workspaces", workspace, TYPE]),
        read: |_, entry| Some(found(entry)),
    },
    request: |workspace, write| match write {
        Write::Create(wanted) => {
            Request::post(&["workspaces", workspace, TYPE]).body(body(wanted, &[]))
        }
        Write::Update(found, wanted) => {
            Request::patch(&[TYPE, &found.id]).body(body(wanted, &[DESTINATION]))
        }
        Write::Remove(found) => Request::delete(&[TYPE, &found.id]),
    },
    rules: Rules {
        capacity: 20,
        reads_replies: true,
        load: |records| {
            let receipt = |status: &NotificationStatus| {
                let receipt = Receipt {
                    label: status.name.clone(),
                    id: status.id.clone(),
                    digest: status.value_id.clone(),
                    ..Receipt::default()
                };
                (status.name.clone(), receipt)
            };
            records.notifications.iter().map(receipt).collect()
        },
        store: |records, receipts| {
            let status = |receipt: Receipt| NotificationStatus {
                name: receipt.label,
                id: receipt.id,
                value_id: receipt.digest,
            };
            records.notifications = receipts.into_values().map(status).collect();
        },
        ..Rules::DEFAULT
    },
};

const TYPE: &str = "notification-configurations";
const DESTINATION: &str = "destination-type";

fn wanted(one: &Notification) -> Wanted {
    let mut attributes = json!({
        "name": one.name,
        DESTINATION: one.kind,
        "enabled": one.enabled,
        "triggers": one.triggers,
    });
    if one.kind == "email" {
        attributes["email-addresses"] = json!(one.email_addresses);
        attributes["users"] = json!(one.email_users);
    }
    for (name, value) in [("url", &one.url), ("token", &one.token)] {
        if let Some(value) = value {
            attributes[name] = value.as_str().into();
        }
    }
    Wanted {
        members: one.email_users.clone(),
        ..Wanted::named(one.name.clone(), &one.name, attributes, "")
    }
}

fn found(entry: Entry) -> Found {
    let (name, users) = (entry.text("name").to_owned(), entry.related_ids("users"));
    let hides_token = entry.text(DESTINATION) == "generic";
    let hides_url = entry.text(DESTINATION) != "email" && entry.text("url").is_empty();
    let mut found = Found::resource(entry, name.clone(), name);
    found.fixed = &[DESTINATION];
    found.attributes.insert("users".into(), users.into());
    // These change whenever a notification is sent, which is not an edit.
    for volatile in ["delivery-responses", "updated-at"] {
        found.attributes.remove(volatile);
    }
    for (attribute, hidden) in [("token", hides_token), ("url", hides_url)] {
        if hidden {
            found.hide(attribute);
        }
    }
    found
}

fn body(wanted: &Wanted, left_out: &[&str]) -> Value {
    let mut attributes = wanted.attributes.clone();
    attributes.retain(|name, _| !left_out.contains(&name.as_str()));
    let users = attributes.remove("users");
    let mut data = json!({"type": TYPE, "attributes": attributes});
    if let Some(Value::Array(users)) = users {
        let users = users.iter().map(|id| json!({"type": "users", "id": id}));
        data["relationships"] = json!({"users": {"data": users.collect::<Value>()}});
    }
    json!({"data": data})
}
