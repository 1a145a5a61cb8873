//! Which objects depend on which, laid out in columns.
//!
//! A Stack depends on those that it names or takes outputs from. A Workspace depends on its run
//! triggers and its agent pool, a Module on its workspace, and the other kinds on their pool.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::object::Object;
use crate::api::Managed;
use crate::api::agent_pool::AgentPool;
use crate::api::stack::{Stack, StackSpec};
use crate::api::workspace::Workspace;

/// Objects that are connected by dependencies.
#[derive(Debug, Default)]
pub struct Graph<'a> {
    /// The objects, by column and then by row.
    pub nodes: Vec<Node<'a>>,
    /// Indexes into `nodes`: a dependency, and what depends on it.
    pub edges: Vec<(usize, usize)>,
}

/// One object's place.
#[derive(Debug)]
pub struct Node<'a> {
    /// Its name.
    pub name: String,
    /// `None` for a dependency that is not among the objects.
    pub object: Option<&'a Object>,
    /// It is to the right of its dependencies, unless they form a cycle.
    pub column: usize,
    /// Its place in that column.
    pub row: usize,
}

/// A name, and what it is unique in: a Stack's namespace, or one catalog of an organization.
type Key = (String, String);

/// Each connected group, the largest first. An object with no connection is in none.
pub fn graphs<'a>(objects: &[&'a Object]) -> Vec<Graph<'a>> {
    let mut nodes = Vec::from_iter(objects.iter().map(|it| (it.name.clone(), Some(*it))));
    let keyed = objects.iter().enumerate();
    let keyed = keyed.flat_map(|(index, it)| keys(it).into_iter().map(move |key| (key, index)));
    let (mut index, mut edges) = (BTreeMap::from_iter(keyed), BTreeSet::new());
    for (dependant, object) in objects.iter().enumerate() {
        for key in dependencies(object) {
            let dependency = *index.entry(key).or_insert_with_key(|(_, name)| {
                nodes.push((name.clone(), None));
                nodes.len() - 1
            });
            edges.insert((dependency, dependant));
        }
    }
    let (mut before, mut after) = (vec![Vec::new(); nodes.len()], vec![Vec::new(); nodes.len()]);
    for &(from, to) in &edges {
        before[to].push(from);
        after[from].push(to);
    }
    let columns = columns(&before, &after);
    let (mut seen, mut all) = (BTreeSet::new(), Vec::new());
    for &(start, _) in &edges {
        let (mut group, mut open) = (Vec::new(), vec![start]);
        while let Some(node) = open.pop() {
            if seen.insert(node) {
                group.push(node);
                open.extend(before[node].iter().chain(&after[node]));
            }
        }
        if !group.is_empty() {
            all.push(lay_out(group, &nodes, &columns, &before));
        }
    }
    all.sort_by_key(|graph| std::cmp::Reverse(graph.nodes.len()));
    all
}

/// The length of the longest path to each node. A cycle is cut where it is first met.
fn columns(before: &[Vec<usize>], after: &[Vec<usize>]) -> Vec<usize> {
    let mut waiting = BTreeSet::from_iter(before.iter().map(Vec::len).zip(0..));
    let (mut left, mut columns) = (
        Vec::from_iter(before.iter().map(Vec::len)),
        vec![0; after.len()],
    );
    while let Some((_, node)) = waiting.pop_first() {
        for &next in &after[node] {
            if waiting.remove(&(left[next], next)) {
                left[next] -= 1;
                columns[next] = columns[next].max(columns[node] + 1);
                waiting.insert((left[next], next));
            }
        }
    }
    columns
}

/// Orders each column by the rows of its nodes' dependencies, so that few edges cross.
fn lay_out<'a>(
    mut group: Vec<usize>,
    nodes: &[(String, Option<&'a Object>)],
    columns: &[usize],
    before: &[Vec<usize>],
) -> Graph<'a> {
    group.sort_by_key(|&node| (columns[node], &nodes[node].0));
    let (mut graph, mut places) = (Graph::default(), BTreeMap::<usize, usize>::new());
    for column in group.chunk_by_mut(|&a, &b| columns[a] == columns[b]) {
        column.sort_by_cached_key(|&node| {
            let rows = before[node].iter().filter_map(|it| places.get(it));
            let sum: usize = rows.map(|&place| graph.nodes[place].row).sum();
            100 * sum / before[node].len().max(1)
        });
        for (row, &node) in column.iter().enumerate() {
            let ((name, object), column) = (nodes[node].clone(), columns[node]);
            places.insert(node, graph.nodes.len());
            graph.nodes.push(Node {
                name,
                object,
                column,
                row,
            });
        }
    }
    for (&node, &to) in &places {
        graph
            .edges
            .extend(before[node].iter().map(|from| (places[from], to)));
    }
    graph
}

fn keys(object: &Object) -> Vec<Key> {
    let (catalog, id) = match object.kind.name() {
        Stack::KIND => return vec![(object.namespace.clone(), object.name.clone())],
        Workspace::KIND => (WORKSPACES, "/status/workspaceID"),
        AgentPool::KIND => (POOLS, "/status/agentPoolID"),
        _ => return Vec::new(),
    };
    let names = ["/spec/name", id]
        .into_iter()
        .filter_map(|it| object.field(it));
    names.map(|it| key(object, catalog, it)).collect()
}

fn dependencies(object: &Object) -> Vec<Key> {
    if object.kind.is_stack() {
        let names = StackSpec::deserialize(object.spec()).map(|spec| spec.dependencies());
        let names = names.into_iter().flatten();
        return names
            .map(|it| (object.namespace.clone(), it.to_string()))
            .collect();
    }
    let spec = object.spec();
    let triggers = spec["runTriggers"].as_array().into_iter().flatten();
    let workspaces = triggers
        .chain([&spec["workspace"]])
        .map(|it| (WORKSPACES, it));
    let named = workspaces
        .chain([(POOLS, &spec["agentPool"])])
        .filter_map(|(catalog, it)| {
            Some(key(
                object,
                catalog,
                it["name"].as_str().or(it["id"].as_str())?,
            ))
        });
    named.collect()
}

const WORKSPACES: &str = "workspaces";
const POOLS: &str = "agent pools";

fn key(beside: &Object, catalog: &str, name: &str) -> Key {
    let organization = beside.field("/spec/organization").unwrap_or_default();
    (format!("{catalog} of {organization}"), name.to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::view::Kind;

    fn stack(namespace: &str, name: &str, needs: &[&str]) -> Object {
        let needs = Vec::from_iter(needs.iter().map(|name| json!({"name": name})));
        let json = json!({
            "metadata": {"namespace": namespace, "name": name},
            "spec": {"engine": "opentofu", "source": {}, "dependsOn": needs},
        });
        Object::new(Kind::stack(), serde_json::from_value(json).unwrap())
    }

    #[test]
    fn a_diamond_a_cycle_and_a_missing_stack_each_get_a_place() {
        let objects = [
            stack("a", "app", &["db", "net"]),
            stack("a", "db", &["net"]),
            stack("a", "net", &[]),
            stack("a", "alone", &[]),
            stack("b", "app", &["net"]),
            stack("c", "x", &["y"]),
            stack("c", "y", &["x"]),
        ];

        let graphs = graphs(&Vec::from_iter(&objects));

        let describe = |graph: &Graph| {
            let node =
                |it: &Node| format!("{}{}{}", it.name, it.column, it.object.map_or("?", |_| ""));
            (
                Vec::from_iter(graph.nodes.iter().map(node)).join(" "),
                graph.edges.len(),
            )
        };
        assert_eq!(
            Vec::from_iter(graphs.iter().map(describe)),
            [
                ("net0 db1 app2".into(), 3),
                ("x0 y1".into(), 2),
                ("net0? app1".into(), 1)
            ]
        );
    }
}
