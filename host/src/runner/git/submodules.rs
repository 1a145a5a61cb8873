//! A commit's submodules, and the ways to reach them.

use std::collections::BTreeMap;

use super::repository::{Auth, Repository, host, split};
use crate::api::stack::footprint::Listing;

/// A folder whose files are in another repository.
#[derive(Debug, PartialEq)]
pub struct Submodule {
    pub path: String,
    pub commit: String,
    /// `None` if `.gitmodules` does not list it.
    pub url: Option<String>,
}

/// The submodules to fetch, from a commit's files and `config --list -z` of `.gitmodules`.
pub fn list(files: &Listing, gitmodules: &str) -> Vec<Submodule> {
    let settings: BTreeMap<_, _> = gitmodules
        .split('\0')
        .filter_map(|it| it.split_once('\n'))
        .collect();
    let links = (files.iter())
        .filter_map(|(path, content)| Some((content.strip_prefix("160000 ")?, path.as_str())));
    let submodule = |(commit, path): (&str, &str)| {
        let mut paths = settings
            .iter()
            .filter(|(_, value)| value.trim_end_matches('/') == path);
        let section = paths.find_map(|(key, _)| key.strip_suffix(".path"));
        let setting = |name: &str| settings.get(&*format!("{}.{name}", section?)).copied();
        // `update = none` declares that the repository does not need this submodule.
        (setting("update") != Some("none")).then(|| Submodule {
            path: path.to_owned(),
            commit: commit.to_owned(),
            url: setting("url").map(str::to_owned),
        })
    };
    links.filter_map(submodule).collect()
}

/// The ways to reach a submodule, in the order to try. Only the parent's server gets its credentials.
pub fn routes(parent: &Repository, url: &str) -> Vec<Repository> {
    let with_credentials = |url: String| {
        let auth = parent.auth.clone();
        let mut route = Repository { url, auth };
        // A path that is added to a URL without one can change its host.
        if parent.is_http() && !parent.logs_in_to(&route) {
            route.auth = Auth::None;
        }
        route
    };
    let (server, folder) = split(&parent.url);
    if url.starts_with("./") || url.starts_with("../") {
        let mut parts = Vec::from_iter(folder.trim_end_matches('/').split('/'));
        for part in url.split('/').filter(|part| *part != ".") {
            match part {
                ".." => drop(parts.pop()),
                _ => parts.push(part),
            }
        }
        return vec![with_credentials(format!("{server}{}", parts.join("/")))];
    }
    let public = Repository {
        url: url.to_owned(),
        auth: Auth::None,
    };
    let as_parent = || with_credentials(format!("{server}{}", split(url).1));
    let same_host = host(url) == host(&parent.url);
    match (parent.http_url(), public.http_url()) {
        (Some(ours), Some(theirs)) if ours.origin() == theirs.origin() => {
            vec![with_credentials(public.url)]
        }
        (Some(_), None) if same_host => vec![as_parent()],
        (None, Some(_)) if same_host => vec![as_parent(), public],
        // The key is offered only to known hosts.
        (None, None) => vec![with_credentials(public.url)],
        _ => vec![public],
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runner::git::identity;

    #[test]
    fn a_submodule_gets_the_credentials_only_on_its_parents_server() {
        let routes = |parent: &str, url| {
            let auth = Auth::Token {
                username: None,
                token: "t".into(),
            };
            let routes = routes(
                &Repository {
                    url: parent.into(),
                    auth,
                },
                url,
            )
            .into_iter();
            Vec::from_iter(routes.map(|route| (route.url, !matches!(route.auth, Auth::None))))
        };
        let (http, ssh) = ("https://a.test/org/infra.git", "git@a.test:org/infra.git");
        let one = |url: &str, trusted| vec![(url.to_owned(), trusted)];

        assert_eq!(
            routes(http, "../lib.git"),
            one("https://a.test/org/lib.git", true)
        );
        assert_eq!(routes(ssh, "../../x/lib"), one("git@a.test:x/lib", true));
        assert_eq!(
            routes(http, "git@a.test:x/lib"),
            one("https://a.test/x/lib", true)
        );
        assert_eq!(
            routes(http, "https://b.test/lib"),
            one("https://b.test/lib", false)
        );
        assert_eq!(
            routes(http, "http://a.test/lib"),
            one("http://a.test/lib", false)
        );
        assert_eq!(routes(ssh, "https://a.test/lib").len(), 2);
        assert_eq!(identity(http), identity(ssh));
    }
}
