//! Damaged addresses of repositories, and lists of submodules.

use super::submodules::{list, routes};
use super::{Auth, Reference, Repository, identity};
use crate::fuzz::fuzz_text;

#[test]
fn a_submodule_gets_the_token_only_on_its_parents_server() {
    let seeds = [
        "https://git.test/team/a.git ../b.git",
        "https://git.test:8443/a git@git.test:team/b.git",
        "https://me@git.test/a https://other.test/b",
        "https://git.test ../.other.test/b",
        "https:///git.test/a ../../other.test/b",
        "https://git.test git@git.test:.other.test/b",
    ];
    fuzz_text(&seeds, |text| {
        let (url, submodule) = text.split_once(' ')?;
        let auth = Auth::Token {
            username: None,
            token: "canary".into(),
        };
        let url = url.to_owned();
        let parent = Repository { url, auth };
        parent.check().ok()?;
        for route in routes(&parent, submodule) {
            let logs_in = route.check().is_ok() && route.login().is_some();
            let origin = |it: &Repository| it.http_url().map(|url| url.origin());
            assert!(
                !logs_in || origin(&route) == origin(&parent),
                "{}",
                route.url
            );
        }
        Some(())
    });
}

#[test]
fn every_submodule_is_fetched_unless_it_is_switched_off() {
    let seeds = ["submodule.a.b.path\nm/\0submodule.a.b.url\n../m\0submodule.c.update\nnone\0"];
    let files = [("m".to_owned(), "160000 1234".to_owned())].into();
    fuzz_text(&seeds, move |text| {
        let listed = list(&files, text);
        assert!(listed.len() == 1 || text.contains(".update\nnone"));
        assert!(text.contains(listed.first()?.url.as_ref()?));
        Some(())
    });
}

#[test]
fn neither_an_address_nor_a_reference_can_pass_for_an_option() {
    let seeds = [
        "git@git.test:team/a.git",
        "ssh://git@git.test:22/team/a/",
        "refs/heads/a",
    ];
    fuzz_text(&seeds, |text| {
        let forms = [
            Reference::Branch,
            Reference::Tag,
            Reference::Commit,
            Reference::Full,
        ];
        for name in forms
            .iter()
            .filter_map(|form| form(text.into()).name().ok())
        {
            assert!(!name.starts_with('-') && !name.contains([':', '*', ' ', '\n']));
        }
        assert!(identity(text).contains('/'));
        let auth = Auth::Ssh {
            key: "key".into(),
            known_hosts: "hosts".into(),
        };
        let url = text.to_owned();
        Repository { url, auth }.check().ok()?;
        assert!(!text.starts_with('-'));
        Some(())
    });
}
