//! Keeps a Stack from getting ahead of one that it depends on, when one commit changes both.
//!
//! Each looks at the repository in its own time. So a Stack that finds its dependency at another
//! commit has both look again, and waits.

use std::collections::BTreeMap;

use crate::api::stack::Stack;
use crate::cluster::Key;
use crate::runner::git;

/// The branch that a Stack follows, and where it last saw it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Followed {
    repository: String,
    /// `None` for the default branch, whose name only the server knows.
    branch: Option<String>,
    pub commit: String,
}

/// Which Stacks have been asked to look.
#[derive(Default)]
pub struct Commits(BTreeMap<Key, Looks>);

#[derive(Default)]
struct Looks {
    /// By the other Stack: the commit that it is at, and how far the look has come.
    asked: BTreeMap<Key, (String, Progress)>,
    /// The commit that the last look left it at, which the watch may not have brought yet.
    commit: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Asked,
    Looking,
    Answered,
}

impl Followed {
    /// `None` unless the source is a branch.
    pub fn of(stack: &Stack, commit: Option<&String>) -> Option<Self> {
        let source = stack.spec.source.git.as_ref();
        let source = source.filter(|source| source.commit.is_none() && source.tag.is_none())?;
        Some(Self {
            repository: git::identity(&source.url),
            branch: (source.branch.as_ref())
                .map(|name| name.trim_start_matches("refs/heads/").to_owned()),
            commit: commit?.clone(),
        })
    }
}

impl Commits {
    /// Whether the first Stack must wait for the second to deal with a commit. Adds to `woken` those
    /// that must look.
    pub fn must_wait(
        &mut self,
        (stack, ours): (&Key, &Followed),
        (dependency, theirs): (&Key, &Followed),
        woken: &mut Vec<Key>,
    ) -> bool {
        let is_named = ours.branch.is_some() && theirs.branch.is_some();
        let same_branch = ours.branch == theirs.branch;
        if ours.repository != theirs.repository
            || ours.commit == theirs.commit
            || (is_named && !same_branch)
        {
            return false;
        }
        for (looker, other, commit) in [(dependency, stack, ours), (stack, dependency, theirs)] {
            let asked = &mut self.0.entry(looker.clone()).or_default().asked;
            if asked
                .get(other)
                .is_none_or(|(about, _)| *about != commit.commit)
            {
                asked.insert(other.clone(), (commit.commit.clone(), Progress::Asked));
                woken.push(looker.clone());
            }
        }
        // If both have looked and still differ, they follow different things after all. A Stack
        // that has never looked here is another shard's, and cannot be asked.
        let is_open = |looker: &Key, other: &Key, at: &Followed| {
            let looks = &self.0[looker];
            looks.commit.as_ref().is_some_and(|found| {
                *found != at.commit || looks.asked[other].1 != Progress::Answered
            })
        };
        (same_branch && self.0[dependency].commit.is_none())
            || is_open(dependency, stack, theirs)
            || is_open(stack, dependency, ours)
    }

    /// Notes the commit that a Stack of this process is at.
    pub fn is_at(&mut self, stack: &Key, commit: &str) {
        self.0.entry(stack.clone()).or_default().commit = Some(commit.to_owned());
    }

    pub fn is_asked(&self, stack: &Key) -> bool {
        let mut asked = self
            .0
            .get(stack)
            .into_iter()
            .flat_map(|looks| looks.asked.values());
        asked.any(|(_, progress)| *progress == Progress::Asked)
    }

    pub fn begin_look(&mut self, stack: &Key) {
        self.advance(stack, Progress::Asked, Progress::Looking);
    }

    /// Returns the Stacks that have waited for this look.
    pub fn end_look(&mut self, stack: &Key, commit: &str) -> Vec<Key> {
        self.is_at(stack, commit);
        self.advance(stack, Progress::Looking, Progress::Answered)
    }

    pub fn forget(&mut self, stack: &Key) {
        self.0.remove(stack);
    }

    fn advance(&mut self, stack: &Key, from: Progress, to: Progress) -> Vec<Key> {
        let asked = self
            .0
            .get_mut(stack)
            .into_iter()
            .flat_map(|looks| &mut looks.asked);
        let moved = asked.filter(|(_, (_, progress))| *progress == from);
        Vec::from_iter(moved.map(|(other, (_, progress))| {
            *progress = to;
            other.clone()
        }))
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn a_dependency_is_waited_for_until_both_have_looked_or_if_it_cannot_be_asked() {
        let [app, net] = ["app", "net"].map(|name| Key::new("Stack", "team", name));
        let at = |branch: Option<&str>, commit: &str| Followed {
            branch: branch.map(Into::into),
            commit: commit.into(),
            ..Followed::default()
        };
        let (mut commits, mut woken) = (Commits::default(), Vec::new());
        commits.is_at(&app, "new");
        commits.is_at(&net, "old");
        let ours = at(Some("main"), "new");

        assert!(commits.must_wait((&app, &ours), (&net, &at(None, "old")), &mut woken));
        assert_eq!(woken, [net.clone(), app.clone()]);
        for (stack, commit) in [(&app, "new"), (&net, "old")] {
            commits.begin_look(stack);
            commits.end_look(stack, commit);
        }

        assert!(!commits.must_wait((&app, &ours), (&net, &at(None, "old")), &mut woken));
        assert!(!commits.must_wait(
            (&app, &ours),
            (&net, &at(Some("stable"), "old")),
            &mut woken
        ));
        assert_eq!(woken.len(), 2);
        commits.forget(&net);
        assert!(commits.must_wait((&app, &ours), (&net, &at(Some("main"), "old")), &mut woken));
    }
}
