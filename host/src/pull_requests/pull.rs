//! A pull request, and whether and how a Stack previews it.

use crate::api::stack::{Git, full_ref};

/// An open pull request, or a merge request of GitLab's.
#[derive(Clone, Debug, PartialEq)]
pub struct Pull {
    pub number: u64,
    /// The commit at its head.
    pub commit: String,
    /// The branch that it comes from, unless that is in a fork.
    pub branch: Option<String>,
    /// The branch that it would be merged into.
    pub base: String,
}

/// A commit status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Pending,
    Success,
    Failure,
}

impl Pull {
    /// The reference to plan, if the Stack with this source previews the pull request.
    pub fn reference(&self, git: &Git, default_branch: &str) -> Option<String> {
        let settings = git.pull_requests.as_ref()?;
        let followed = full_ref(git.branch.as_deref().unwrap_or(default_branch));
        let is_wanted = format!("refs/heads/{}", self.base) == followed;
        let head = settings.head(self.number);
        let branch = self.branch.iter().map(|name| format!("refs/heads/{name}"));
        let may_run = self.branch.is_some() || settings.forks && git.preview_identity.is_some();
        let mut candidates = branch.chain([head]).filter(|_| is_wanted && may_run);
        candidates.find(|name| git.may_preview(name).is_ok())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn planned(pattern: &str, forks: bool, branch: Option<&str>, base: &str) -> Option<String> {
        let token = json!({"secretKeyRef": {"name": "a", "key": "b"}});
        let git = json!({
            "url": "u", "previewRefs": [pattern], "previewIdentity": {},
            "pullRequests": {"provider": "github", "token": token, "forks": forks},
        });
        let pull = Pull {
            number: 7,
            commit: "c".into(),
            branch: branch.map(Into::into),
            base: base.into(),
        };
        pull.reference(&serde_json::from_value(git).unwrap(), "main")
    }

    #[test]
    fn a_fork_needs_both_the_setting_and_a_pattern() {
        let head = Some("refs/pull/7/head".to_owned());
        assert_eq!(planned("refs/*", false, None, "main"), None);
        assert_eq!(planned("*", true, None, "main"), None);
        assert_eq!(planned("refs/pull/*", true, None, "main"), head);
        assert_eq!(planned("refs/pull/*", false, Some("fix"), "main"), head);
    }

    #[test]
    fn a_branch_is_previewed_if_it_matches_and_is_for_the_stacks_own() {
        let fix = Some("refs/heads/fix".to_owned());
        assert_eq!(planned("f*", false, Some("fix"), "main"), fix);
        assert_eq!(planned("f*", false, Some("other"), "main"), None);
        assert_eq!(planned("*", false, Some("fix"), "release"), None);
        assert_eq!(
            planned("refs/tags/*", false, Some("refs/tags/v1"), "main"),
            None
        );
    }
}
