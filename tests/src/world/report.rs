//! What is printed about a world when its test fails. Nothing here may panic.

use super::World;
use crate::cluster::Json;
use crate::sync::lock;
use crate::text::tail;

const LINES: usize = 40;

pub(super) fn describe(world: &World) -> String {
    let mut sections = vec![
        ("objects".to_owned(), objects(world)),
        ("events".to_owned(), events(world)),
    ];
    sections.push(("HCP runs".into(), runs(world)));
    sections.push(("HCP requests".into(), requests(world)));
    for pod in world.node.iter().flat_map(|node| node.pods()) {
        sections.push((format!("log of {}", pod.object()), tail(&pod.logs(), LINES)));
    }
    let replicas = lock(&world.replicas);
    for operator in
        std::iter::once(&world.operator).chain(replicas.iter().map(|replica| &**replica))
    {
        sections.push((
            format!("log of {}", operator.name()),
            tail(&operator.log(), LINES),
        ));
    }
    let sections = sections.iter().filter(|(_, text)| !text.is_empty());
    sections
        .map(|(title, text)| format!("\n---- {title}\n{text}\n"))
        .collect()
}

fn objects(world: &World) -> String {
    let all = "Workspace Module Project AgentPool AgentToken RunsCollector Stack Run"
        .split(' ')
        .flat_map(|kind| list(world, kind));
    lines(all.map(|object| {
        let deleting = if object["metadata"]["deletionTimestamp"].is_null() {
            ""
        } else {
            " (deleting)"
        };
        format!(
            "{} {}{deleting}: {}",
            object.text("/kind"),
            object.name(),
            object["status"]
        )
    }))
}

fn events(world: &World) -> String {
    lines(list(world, "Event").iter().map(|event| {
        let fields = ["/involvedObject/name", "/type", "/reason", "/message"];
        fields.map(|field| event.text(field)).join("  ")
    }))
}

fn runs(world: &World) -> String {
    let workspaces = world.hcp.workspaces();
    let runs = workspaces
        .iter()
        .flat_map(|workspace| world.hcp.runs(&workspace.id));
    lines(runs.map(|run| format!("{}  {run}", run.workspace)))
}

/// The requests to HCP. Reads that repeat a recent one, which is nearly all reads, are left out.
fn requests(world: &World) -> String {
    let mut shown: Vec<String> = Vec::new();
    for request in world.hcp.requests() {
        let status = request
            .status
            .map_or("unanswered".into(), |code| code.to_string());
        let line = format!("{} {} {status}", request.method, request.path);
        if request.is_write() || !shown.iter().rev().take(4).any(|recent| *recent == line) {
            shown.push(line);
        }
    }
    lines(shown.into_iter())
}

fn list(world: &World, kind: &str) -> Vec<Json> {
    world.tenant.try_list(kind).unwrap_or_default()
}

fn lines(lines: impl Iterator<Item = String>) -> String {
    tail(&lines.collect::<Vec<_>>().join("\n"), LINES)
}
