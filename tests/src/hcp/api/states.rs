//! State versions and their outputs.

use serde_json::json;

use super::document::{Call, Outcome, Refusal, Reply, Resource, found};
use super::{blobs, permitted};
use crate::hcp::model::{Output, StateVersion, World, link, links, sibling_id, timestamp};

/// An output's id, name and content.
type Entry<'s> = (String, &'s str, &'s Output);

pub fn current(world: &World, call: &Call, workspace: &str) -> Outcome {
    read(world, call, &found(world.current_state(workspace))?.id)
}

pub fn read(world: &World, call: &Call, id: &str) -> Outcome {
    let state = found(world.states.get(id))?;
    permitted(world, call, &state.workspace, |rights| rights.read_state)?;
    let wanted = call
        .includes(|name| ["outputs", "run", "created_by"].contains(&name))?
        .contains(&"outputs");
    let included = entries(state)
        .filter(|_| wanted)
        .map(|entry| show_output(entry, true));
    Ok(show(world, state).reply_with(200, included.collect()))
}

/// The address of a state's file needs the token, and redirects to one that does not.
pub fn download(world: &World, call: &Call, id: &str) -> Outcome {
    permitted(
        world,
        call,
        &found(world.states.get(id))?.workspace,
        |rights| rights.read_state,
    )?;
    Ok(Reply::redirect(blobs::url(world, "state", id)))
}

pub fn current_outputs(world: &World, call: &Call, workspace: &str) -> Outcome {
    permitted(world, call, workspace, |rights| rights.read_outputs)?;
    let state = found(world.current_state(workspace))?;
    if !state.processed {
        return Err(Refusal::new(
            503,
            "State version outputs are being processed, please retry",
        ));
    }
    Ok(call
        .page(entries(state))
        .reply(|entry| show_output(entry, false)))
}

pub fn outputs(world: &World, call: &Call, id: &str) -> Outcome {
    Ok(call
        .page(entries(readable(world, call, id)?))
        .reply(|entry| show_output(entry, true)))
}

pub fn output(world: &World, call: &Call, id: &str) -> Outcome {
    let (state, _) = found(id.rsplit_once('x'))?;
    let state = readable(world, call, &sibling_id("sv", state))?;
    Ok(show_output(found(entries(state).find(|entry| entry.0 == id))?, true).reply(200))
}

pub fn show(world: &World, state: &StateVersion) -> Resource {
    let resources = state
        .content
        .addresses
        .iter()
        .filter(|_| state.processed && !world.options.quirks.never_counts)
        .map(|address| {
            let (kind, name) = blobs::type_and_name(address);
            let mode = if address.starts_with("data.") {
                "data."
            } else {
                ""
            };
            json!({"type": format!("{mode}{kind}"), "name": name, "count": 1, "module": "root"})
        });
    let attributes = json!({
        "serial": state.serial,
        "status": "finalized",
        "created-at": timestamp(state.created_at),
        "resources-processed": state.processed,
        "resources": resources.collect::<Vec<_>>(),
        "hosted-state-download-url": (!world.options.quirks.no_state_download).then(|| format!("/api/v2/state-versions/{}/hosted_state", state.id)),
    });
    let relationships = json!({
        "run": link("runs", state.run.as_deref()),
        "workspace": link("workspaces", Some(&state.workspace)),
        "outputs": links("state-version-outputs", output_ids(state)),
    });
    Resource::new("state-versions", &state.id, attributes, relationships)
}

pub fn output_ids(state: &StateVersion) -> impl Iterator<Item = String> {
    entries(state).map(|(id, ..)| id)
}

/// Outputs as a workspace sideloads them: another type, other attributes, and no secrets.
pub fn workspace_outputs(state: &StateVersion) -> Vec<Resource> {
    let show = |(id, name, output): Entry| {
        let attributes =
            json!({"name": name, "sensitive": output.sensitive, "output-type": type_of(output)});
        Resource::new("workspace-outputs", &id, attributes, json!({}))
            .with_value(value(output, false))
    };
    entries(state).map(show).collect()
}

fn readable<'w>(world: &'w World, call: &Call, id: &str) -> Outcome<&'w StateVersion> {
    let state = found(world.states.get(id))?;
    permitted(world, call, &state.workspace, |rights| rights.read_outputs)?;
    Ok(state)
}

/// None until the state is processed, and never one whose value is null.
fn entries(state: &StateVersion) -> impl Iterator<Item = Entry<'_>> {
    let outputs = state
        .content
        .outputs
        .iter()
        .filter(|(_, output)| state.processed && output.json != "null");
    outputs.enumerate().map(|(n, (name, output))| {
        (
            format!("{}x{n}", sibling_id("wsout", &state.id)),
            name.as_str(),
            output,
        )
    })
}

fn show_output((id, name, output): Entry, reveal: bool) -> Resource {
    let attributes = json!({"name": name, "sensitive": output.sensitive, "type": type_of(output)});
    Resource::new("state-version-outputs", &id, attributes, json!({}))
        .with_value(value(output, reveal))
}

fn value(output: &Output, reveal: bool) -> &str {
    if output.sensitive && !reveal {
        "null"
    } else {
        &output.json
    }
}

fn type_of(output: &Output) -> &'static str {
    match output.json.chars().next() {
        Some('"') => "string",
        Some('[') => "array",
        Some('{') => "object",
        Some('t' | 'f') => "bool",
        _ => "number",
    }
}
