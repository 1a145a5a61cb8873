//! Listing, creating, changing and deleting the records that are attached to a workspace.

use serde_json::json;

use super::document::{
    Call, Outcome, Page, Refusal, Reply, Resource, found, overlay, permit, require,
};
use super::kinds::{Draft, Kind, NOTIFICATIONS, RUN_TRIGGERS, TEAM_ACCESS, VARIABLES};
use super::{permitted, visible, workspace_views};
use crate::hcp::model::{Record, Rights, Role, Workspace, World, link};

pub fn list(world: &World, call: &Call, kind: &Kind, workspace: &str) -> Outcome {
    let records = open(world, call, kind, workspace, kind.may_read)?.all(kind.name);
    let asks_for_page = call.query.keys().any(|key| key.starts_with("page["));
    let unpaged =
        kind.name == VARIABLES.name || (kind.name == NOTIFICATIONS.name && !asks_for_page);
    let page = if unpaged {
        Page::whole(records)
    } else {
        call.page(records)
    };
    Ok(page.reply(Resource::from))
}

/// Only admins see the access of other teams.
pub fn list_team_access(world: &World, call: &Call) -> Outcome {
    let id = found(call.parameter("filter[workspace][id]"))?;
    let workspace = open(world, call, &TEAM_ACCESS, id, TEAM_ACCESS.may_read)?;
    let admin = visible(world, call, id)?.1.admin;
    let own = |grant: &Record| call.caller.role == Role::Team(grant.related("team").into());
    let grants = workspace
        .all(TEAM_ACCESS.name)
        .filter(|grant| admin || own(grant));
    Ok(call.page(grants).reply(Resource::from))
}

pub fn list_triggers(world: &World, call: &Call, id: &str) -> Outcome {
    let workspace = open(world, call, &RUN_TRIGGERS, id, RUN_TRIGGERS.may_read)?;
    let triggers: Vec<_> = match call.parameter("filter[run-trigger][type]") {
        Some("inbound") => workspace.all(RUN_TRIGGERS.name).collect(),
        Some("outbound") => (workspace.followers.iter())
            .filter_map(|follower| world.workspaces.get(follower))
            .flat_map(|follower| follower.all(RUN_TRIGGERS.name))
            .filter(|trigger| trigger.related("sourceable") == id)
            .collect(),
        _ => {
            return Err(Refusal::new(
                400,
                "filter[run-trigger][type] must be inbound or outbound",
            ));
        }
    };
    let page = call.page(triggers);
    let ends = call.includes(|name| ["sourceable", "workspace"].contains(&name))?;
    let included = (page.items.iter())
        .flat_map(|trigger| ends.iter().map(|end| trigger.related(end)))
        .filter_map(|id| visible(world, call, id).ok())
        .map(|(workspace, rights)| workspace_views::show(world, workspace, rights))
        .collect();
    Ok(page.reply_with(included, |trigger| {
        let name = |end| {
            world
                .workspaces
                .get(trigger.related(end))
                .map(Workspace::name)
        };
        let attributes =
            json!({"sourceable-name": name("sourceable"), "workspace-name": name("workspace")});
        Resource::from(&Record {
            attributes,
            ..trigger.clone()
        })
    }))
}

pub fn create(world: &mut World, call: &Call, kind: &Kind, id: &str) -> Outcome {
    let record = Record {
        kind: kind.name,
        id: world.new_id(kind.prefix),
        attributes: (kind.defaults)(),
        relationships: json!({kind.home: link("workspaces", Some(id))}),
    };
    let workspace = open(world, call, kind, id, kind.may_write)?;
    require(
        workspace.all(kind.name).count() < kind.limit,
        "base",
        "The workspace has too many of these",
    )?;
    save(world, call, kind, id, record, None).map(|saved| saved.reply(kind.created))
}

/// Serves one record. `parent` is the workspace in the path, for routes that have one.
pub fn one(
    world: &mut World,
    method: &str,
    call: &Call,
    kind: &Kind,
    parent: Option<&str>,
    id: &str,
) -> Outcome {
    let home = found(
        world
            .homes
            .get(id)
            .filter(|home| parent.is_none_or(|parent| parent == *home)),
    )?
    .clone();
    let workspace = open(
        world,
        call,
        kind,
        &home,
        if method == "GET" {
            kind.may_read
        } else {
            kind.may_write
        },
    )?;
    let record = found(workspace.all(kind.name).find(|record| record.id == id))?.clone();
    match method {
        "GET" => Ok(Resource::from(&record).reply(200)),
        "PATCH" if kind.name != RUN_TRIGGERS.name => {
            save(world, call, kind, &home, record.clone(), Some(&record))
                .map(|saved| saved.reply(200))
        }
        "DELETE" => {
            world.detach(&home, id);
            Ok(Reply::empty(204))
        }
        _ => Err(Refusal::bare(404)),
    }
}

/// The workspace's latest assessment; if `wanted` is given, only when it has that id.
pub fn assessment(world: &World, call: &Call, workspace: &str, wanted: Option<&str>) -> Outcome {
    let result = found(world.assessment(visible(world, call, workspace)?.0))?;
    permit(wanted.is_none_or(|id| id == result.id))?;
    Ok(Resource::from(result).reply(200))
}

fn open<'w>(
    world: &'w World,
    call: &Call,
    kind: &Kind,
    id: &str,
    needed: fn(Rights) -> bool,
) -> Outcome<&'w Workspace> {
    let workspace = permitted(world, call, id, needed)?;
    permit(world.organizations[&workspace.organization].is_entitled_to(kind.entitlement))?;
    Ok(workspace)
}

fn save(
    world: &mut World,
    call: &Call,
    kind: &Kind,
    home: &str,
    mut record: Record,
    old: Option<&Record>,
) -> Outcome<Resource> {
    // The documented bodies for triggers and team access may leave the type out.
    let untyped = call.body["data"].is_object()
        && call.body["data"]["type"].as_str().is_none_or(str::is_empty);
    let sent = match untyped && [RUN_TRIGGERS.name, TEAM_ACCESS.name].contains(&kind.name) {
        true => &call.body["data"]["attributes"],
        false => call.attributes(kind.name)?,
    };
    overlay(&mut record.attributes, sent)?;
    let version = world.new_id("version");
    let draft = Draft {
        world,
        workspace: &world.workspaces[home],
        call,
        sent,
        old,
        version,
    };
    (kind.complete)(&draft, &mut record)?;
    let saved = Resource::from(&record);
    world.attach(home, record);
    Ok(saved)
}
