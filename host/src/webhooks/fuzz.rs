//! Damaged deliveries.

use axum::http::{HeaderMap, HeaderValue};

use super::delivery::Source;
use crate::fuzz::fuzz;

const DELIVERIES: &[&str] = &[
    r#"{"ref":"a","repository":{"clone_url":"https://Git.test/team/a.git","ssh_url":"git@git.test:team/a.git"}}"#,
    r#"{"workspace_id":"ws-1","details":{"workspace_id":"ws-2"}}"#,
    "payload=%7B%22push%22:1,%22project%22:%7B%22git_ssh_url%22:%22a@b:c%22%7D%7D",
];

#[test]
fn a_delivery_gives_few_cues_and_the_same_as_a_form() {
    fuzz(DELIVERIES, |body| {
        let encoded = String::from_iter(form_urlencoded::byte_serialize(body));
        for source in [Source::Git, Source::Hcp] {
            let cues = source.cues(body)?;
            assert!(cues.len() <= 8);
            if !body.starts_with(b"payload=") {
                assert_eq!(
                    source.cues(format!("payload={encoded}").as_bytes()),
                    Some(cues)
                );
            }
        }
        Some(())
    });
}

#[test]
fn no_header_passes_for_a_signature_without_the_key() {
    let names = [
        "x-tfe-notification-signature",
        "x-hub-signature-256",
        "x-hub-signature",
        "x-gitlab-token",
    ];
    fuzz(&["sha256=00", "the key ", ""], move |bytes| {
        let value = HeaderValue::from_bytes(bytes).ok()?;
        let headers = HeaderMap::from_iter(names.map(|it| (it.parse().unwrap(), value.clone())));
        let is_signed = |source: Source| source.is_signed(&headers, bytes, "the key");
        assert_eq!(is_signed(Source::Git), bytes == b"the key");
        assert!(!is_signed(Source::Hcp));
        Some(())
    });
}
