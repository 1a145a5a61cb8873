//! Which Stacks depend on which. It is built from live objects, so a deleted Stack blocks nothing.

use std::collections::{BTreeMap, BTreeSet};

use runwarden_sdk::{Commit, Dependency};

use super::commits::{Followed, has_handled_commit};
use crate::api::stack::Stack;
use crate::cluster::Key;

/// Every Stack that exists.
#[derive(Default)]
pub struct Graph(BTreeMap<Key, Node>);

/// What its neighbours need to know of a Stack.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub depends_on: BTreeSet<String>,
    pub ready: bool,
    pub followed: Option<Followed>,
    pub applied: Option<Commit>,
    pub up_to_date_with: Option<String>,
}

impl Node {
    pub fn of(stack: &Stack) -> Self {
        let status = stack.status.as_ref();
        let ready = status.and_then(|status| status.lifecycle.common.condition("Ready"));
        let followed = status.and_then(|status| Followed::of(stack, &status.source));
        // A commit is stored a moment before the conditions that it changes.
        let is_handled = (status.filter(|_| followed.is_some())).is_none_or(has_handled_commit);
        let memory = status.map(|status| &status.lifecycle.memory);
        Self {
            applied: memory.and_then(|memory| memory.applied_commit.clone()),
            up_to_date_with: memory.and_then(|memory| memory.up_to_date_with.clone()),
            depends_on: stack.spec.dependencies(),
            followed,
            ready: stack.metadata.deletion_timestamp.is_none()
                && is_handled
                && ready.is_some_and(|ready| {
                    ready.is_true() && ready.observed_generation == stack.metadata.generation
                }),
        }
    }
}

impl Graph {
    /// Records a Stack, or with `None` its deletion. Returns the Stacks to requeue.
    pub fn set(&mut self, key: &Key, node: Option<Node>) -> BTreeSet<Key> {
        let before = match node.clone() {
            Some(node) => self.0.insert(key.clone(), node),
            None => self.0.remove(key),
        };
        let mut concerned = BTreeSet::from_iter(node.is_none().then(|| key.clone()));
        if before != node {
            concerned.extend(self.naming(key).cloned());
        }
        let edges = |node: Option<Node>| node.map(|node| node.depends_on).unwrap_or_default();
        let (before, after) = (edges(before), edges(node));
        concerned.extend((&before ^ &after).iter().map(|name| sibling(key, name)));
        concerned
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.0.contains_key(key)
    }

    /// Whether each of the Stacks with these names is ready, and what it has applied.
    pub fn dependencies(&self, of: &Key, names: &BTreeSet<String>) -> Vec<Dependency> {
        let describe = |name: &String| {
            let mut dependency = Dependency::default();
            dependency.name.clone_from(name);
            if let Some(node) = self.0.get(&sibling(of, name)) {
                (dependency.ready, dependency.commit) = (Some(node.ready), node.applied.clone());
                dependency.up_to_date_with.clone_from(&node.up_to_date_with);
            }
            dependency
        };
        names.iter().map(describe).collect()
    }

    /// The Stack of this name, if it follows a branch.
    pub fn followed(&self, of: &Key, name: &str) -> Option<(&Key, &Followed)> {
        let (key, node) = self.0.get_key_value(&sibling(of, name))?;
        Some((key, node.followed.as_ref()?))
    }

    /// The Stacks that must be deleted first. Those in a cycle with this one are left out, or they
    /// would wait for each other for ever.
    pub fn dependents(&self, of: &Key) -> Vec<String> {
        self.naming(of)
            .filter(|dependent| self.path(of, dependent).is_none())
            .map(|dependent| dependent.name.to_string())
            .collect()
    }

    /// A cycle through this Stack, as names from it back to it.
    pub fn cycle(&self, through: &Key) -> Option<Vec<String>> {
        self.path(through, through)
    }

    fn naming<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = &'a Key> {
        (self.0.range(sibling(key, "")..))
            .take_while(|(other, _)| other.namespace == key.namespace)
            .filter(|(_, node)| node.depends_on.contains(&*key.name))
            .map(|(other, _)| other)
    }

    fn path(&self, from: &Key, to: &Key) -> Option<Vec<String>> {
        let mut visited = BTreeSet::new();
        let mut paths = std::collections::VecDeque::from([vec![from.name.to_string()]]);
        while let Some(path) = paths.pop_front() {
            let node = self.0.get(&sibling(from, path.last()?));
            for next in node.iter().flat_map(|node| &node.depends_on) {
                let longer = [path.as_slice(), std::slice::from_ref(next)].concat();
                if **next == *to.name {
                    return Some(longer);
                }
                if visited.insert(next) {
                    paths.push_back(longer);
                }
            }
        }
        None
    }
}

fn sibling(of: &Key, name: &str) -> Key {
    Key::new(of.kind, &of.namespace, name)
}

#[cfg(test)]
mod tests {

    use super::*;

    fn key(name: &str) -> Key {
        Key::new("Stack", "team", name)
    }

    fn graph(edges: &[(&str, &str)]) -> Graph {
        let mut graph = Graph::default();
        for (name, on) in edges {
            let depends_on = on.split_whitespace().map(String::from).collect();
            graph.set(
                &key(name),
                Some(Node {
                    depends_on,
                    ..Node::default()
                }),
            );
        }
        graph
    }

    #[test]
    fn a_cycle_is_named_and_its_members_do_not_wait_for_each_other_to_be_deleted() {
        let graph = graph(&[
            ("a", "b"),
            ("b", "c"),
            ("c", "a"),
            ("app", "a"),
            ("me", "me"),
        ]);

        assert_eq!(graph.cycle(&key("a")).unwrap(), ["a", "b", "c", "a"]);
        assert_eq!(graph.cycle(&key("me")).unwrap(), ["me", "me"]);
        assert_eq!(graph.cycle(&key("app")), None);
        assert_eq!(graph.dependents(&key("a")), ["app"]);
    }

    #[test]
    fn the_end_of_a_dependent_frees_and_requeues_what_it_depended_on() {
        let mut graph = graph(&[("vpc", ""), ("db", "vpc")]);
        assert_eq!(graph.dependents(&key("vpc")), ["db"]);

        assert_eq!(graph.set(&key("db"), None), [key("db"), key("vpc")].into());
        assert!(graph.dependents(&key("vpc")).is_empty());
    }
}
