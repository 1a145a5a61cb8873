//! Keeps a Stack from getting ahead of one that it depends on, when one commit changes both.
//!
//! Each Stack polls the repository on its own schedule. If a Stack finds its dependency at another
//! commit, both poll again, and the Stack waits.

use std::collections::BTreeMap;

use crate::api::stack::{SourceStatus, Stack, StackStatus};
use crate::cluster::Key;
use crate::runner::git;

/// The name of the input that holds the commit.
pub const COMMIT: &str = "commit";

/// The branch that a Stack follows, and the last commit there that it has checked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Followed {
    repository: String,
    /// `None` for the default branch, whose name only the server knows.
    branch: Option<String>,
    pub commit: String,
}

/// Which Stacks have been asked to poll.
#[derive(Default)]
pub struct Commits(BTreeMap<Key, Polls>);

#[derive(Default)]
struct Polls {
    /// For each other Stack that needs a poll: that Stack's commit, and the poll's progress.
    asked: BTreeMap<Key, (String, Progress)>,
    /// The commit that the last poll found. The watch may not have delivered it yet.
    commit: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Asked,
    Polling,
    Answered,
}

/// Whether a run has been started, or skipped, for the last commit that mattered.
pub fn has_handled_commit(status: &StackStatus) -> bool {
    let input = status.source.input();
    input.is_some_and(|input| status.lifecycle.memory.has_handled(COMMIT, input))
}

impl Followed {
    /// `None` unless the source is a branch, or is Flux's.
    pub fn of(stack: &Stack, status: &SourceStatus) -> Option<Self> {
        let commit = status.checked_commit()?.clone();
        if let Some(flux) = &stack.spec.source.flux {
            return Some(Self {
                repository: flux.describe(stack.metadata.namespace.as_ref()?),
                branch: None,
                commit,
            });
        }
        let source = stack.spec.source.git.as_ref();
        let source = source.filter(|source| source.commit.is_none() && source.tag.is_none())?;
        Some(Self {
            repository: git::identity(&source.url),
            branch: (source.branch.as_ref())
                .map(|name| name.trim_start_matches("refs/heads/").to_owned()),
            commit,
        })
    }
}

impl Commits {
    /// Whether the first Stack must wait for the second to handle a commit. Adds the Stacks
    /// that must poll to `to_poll`.
    pub fn must_wait(
        &mut self,
        (stack, ours): (&Key, &Followed),
        (dependency, theirs): (&Key, &Followed),
        to_poll: &mut Vec<Key>,
    ) -> bool {
        let is_named = ours.branch.is_some() && theirs.branch.is_some();
        let same_branch = ours.branch == theirs.branch;
        if ours.repository != theirs.repository
            || ours.commit == theirs.commit
            || (is_named && !same_branch)
        {
            return false;
        }
        for (poller, other, commit) in [(dependency, stack, ours), (stack, dependency, theirs)] {
            let asked = &mut self.0.entry(poller.clone()).or_default().asked;
            if asked
                .get(other)
                .is_none_or(|(about, _)| *about != commit.commit)
            {
                asked.insert(other.clone(), (commit.commit.clone(), Progress::Asked));
                to_poll.push(poller.clone());
            }
        }
        // If both have polled and still differ, they follow different branches after all. A Stack
        // that has never polled here is another shard's, and cannot be asked.
        let is_open = |poller: &Key, other: &Key, at: &Followed| {
            let polls = &self.0[poller];
            polls.commit.as_ref().is_some_and(|found| {
                *found != at.commit || polls.asked[other].1 != Progress::Answered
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

    /// Asks a Stack to poll, because a webhook says that its repository has changed.
    pub fn ask(&mut self, stack: &Key) {
        let asked = &mut self.0.entry(stack.clone()).or_default().asked;
        asked.insert(stack.clone(), (String::new(), Progress::Asked));
    }

    pub fn is_asked(&self, stack: &Key) -> bool {
        let polls = self.0.get(stack).into_iter();
        let mut asked = polls.flat_map(|polls| polls.asked.values());
        asked.any(|(_, progress)| *progress == Progress::Asked)
    }

    pub fn begin_poll(&mut self, stack: &Key) {
        self.advance(stack, Progress::Asked, Progress::Polling);
    }

    /// Returns the Stacks that have waited for this poll.
    pub fn end_poll(&mut self, stack: &Key, commit: &str) -> Vec<Key> {
        self.is_at(stack, commit);
        let mut waiting = self.advance(stack, Progress::Polling, Progress::Answered);
        waiting.retain(|other| other != stack);
        waiting
    }

    pub fn forget(&mut self, stack: &Key) {
        self.0.remove(stack);
    }

    fn advance(&mut self, stack: &Key, from: Progress, to: Progress) -> Vec<Key> {
        let polls = self.0.get_mut(stack).into_iter();
        let asked = polls.flat_map(|polls| &mut polls.asked);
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
    fn a_dependency_is_waited_for_until_both_have_polled_or_if_it_cannot_be_asked() {
        let [app, net] = ["app", "net"].map(|name| Key::new("Stack", "team", name));
        let at = |branch: Option<&str>, commit: &str| Followed {
            branch: branch.map(Into::into),
            commit: commit.into(),
            ..Followed::default()
        };
        let (mut commits, mut to_poll) = (Commits::default(), Vec::new());
        commits.is_at(&app, "new");
        commits.is_at(&net, "old");
        let ours = at(Some("main"), "new");

        assert!(commits.must_wait((&app, &ours), (&net, &at(None, "old")), &mut to_poll));
        assert_eq!(to_poll, [net.clone(), app.clone()]);
        for (stack, commit) in [(&app, "new"), (&net, "old")] {
            commits.begin_poll(stack);
            commits.end_poll(stack, commit);
        }

        assert!(!commits.must_wait((&app, &ours), (&net, &at(None, "old")), &mut to_poll));
        assert!(!commits.must_wait(
            (&app, &ours),
            (&net, &at(Some("stable"), "old")),
            &mut to_poll
        ));
        assert_eq!(to_poll.len(), 2);
        commits.forget(&net);
        assert!(commits.must_wait(
            (&app, &ours),
            (&net, &at(Some("main"), "old")),
            &mut to_poll
        ));
    }
}
