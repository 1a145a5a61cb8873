//! Damaged references, challenges, credentials, artifacts, keys and signatures.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::Url;

use super::artifact::describe;
use super::auth::Challenge;
use super::cosign::Signature;
use super::credentials::DockerConfig;
use super::{Artifact, Digest, Files, Key, MODULE, Reference};
use crate::fuzz::{fuzz, fuzz_text};
use crate::size::Size;
use crate::state::gzip;

const KEY: &str = "\
-----BEGIN PUBLIC KEY-----
MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEmRYmD0LC/DdXIraTMEgcB5JhlBnr
0zd8ptfoM//aosMFoHcb0SJdW1MtGcDQVFEbv4h20OvWxPp/2Ba16DiVNg==
-----END PUBLIC KEY-----";

/// That key's signatures of the empty manifest, each with what it signs on a second line.
const SIGNED: [&str; 2] = [
    r#"MEUCIDwJIvZKvJFY3rWLNaDOjlL0eFNnlxVnWa9wCvG7Rm9JAiEAvkaTEPbI9tjMNU9tiIL7UfhgM8pnRIV7fbes/x7Yeno=
{"critical":{"image":{"docker-manifest-digest":"sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},"type":"cosign container image signature"}}"#,
    r#"MEYCIQCxsejqH924zj9dGrN04qQmf9FC2NR4szYILm5HcaoEjgIhALSx/C7XgKmFMF60jydu9E2tHnyd7MnH9ZgbbybCtU/O
{"subject":[{"digest":{"sha256":"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"}}],"predicateType":"https://sigstore.dev/cosign/sign/v1"}"#,
];

#[test]
fn a_reference_reads_back_the_same_and_leads_only_to_its_repository() {
    let pinned = format!(
        "oci://Registry.test:5000/team/policy:1.0@{}",
        Digest::of(b"")
    );
    fuzz_text(&[&pinned, "index.docker.io/a", "[::1]:80/a"], |text| {
        let reference: Reference = text.parse().ok()?;
        let (written, registry) = (reference.to_string(), &reference.registry);
        // Docker Hub's `library/` can take a reference past the limit.
        assert!(written.len() > 512 || written.parse() == Ok(reference.clone()));
        assert_eq!(Digest::find_all(text).last().as_ref(), reference.digest());
        assert!(reference.is_in(registry) && !reference.is_in(&format!("x.{registry}")));
        let url = Url::parse(&format!("https://{registry}/v2/{}", reference.repository)).ok()?;
        assert_eq!(url.path(), format!("/v2/{}", reference.repository));
        assert_eq!(url.username(), "");
        Some(())
    });
}

#[test]
fn a_challenge_reads_back_the_same() {
    let seeds = [r#"Bearer realm="https://a.test/token?b=c,d", Service=e,scope="f:g""#];
    fuzz_text(&seeds, |text| {
        let challenge = Challenge::parse(text)?;
        if let Challenge::Bearer { realm, service } = &challenge {
            assert!(text.contains(realm) && text.contains(service));
            let written = format!(r#"Bearer realm="{realm}",service="{service}""#);
            (written.matches('"').count() == 4).then_some(())?;
            assert_eq!(Challenge::parse(&written).as_ref(), Some(&challenge));
        }
        Some(())
    });
}

#[test]
fn credentials_go_only_to_a_registry_that_the_file_names_and_are_never_quoted() {
    let seeds = [r#"{"auths":{"https://a.test/v2/":{"auth":"bWU6Y2FuYXJ5"},
        "*.test/team":{"username":"me","password":"canary"},"b.test":{"identitytoken":"canary"}}}"#];
    let [named, other] = ["a.test/team/p", "other:7391/team/p"].map(|it| it.parse().unwrap());
    fuzz_text(&seeds, move |text| {
        let config = DockerConfig::parse(text.as_bytes());
        let read = |reference: &Reference| config.as_ref().map_err(Clone::clone)?.stored(reference);
        assert!(!matches!(read(&other), Ok(Some(_))) || text.contains(":7391"));
        let found = read(&named);
        assert!(!format!("{:?}", found.as_ref().err()).contains("canary"));
        found.ok()?.map(drop)
    });
}

#[test]
fn a_stored_artifact_holds_only_what_its_manifest_names_and_forges_no_signature() {
    const HEAD: &[u8] = b"runwarden-artifact/1\n";
    let stream = |names: &[&str]| {
        let files = Files::from_iter(names.iter().map(|it| (it.to_string(), b"abc".to_vec())));
        let (manifest, layers) = (describe(&files).1, b"abc".repeat(names.len()));
        let length = (manifest.len() as u32).to_be_bytes();
        let signature = br#"{"form":"legacy","payload":"e30=","signature":"AAAA"}"#;
        [HEAD, &length, &manifest, &layers, signature].concat()
    };
    let (keys, limit) = (Key::parse_all(KEY).unwrap(), Size::kib(1));
    let seeds = [stream(&[MODULE]), stream(&["a.rego", "b.json"])];
    fuzz(&seeds, move |stream| {
        // No search could make the digest or gzip's checksum fit.
        let (length, rest) = stream.get(HEAD.len()..)?.split_first_chunk()?;
        let manifest = &rest[..rest.len().min(u32::from_be_bytes(*length) as usize)];
        let (packed, digest) = (gzip(stream), Digest::of(manifest));
        let artifact = Artifact::unpack(&packed, &digest, &[], limit).ok()?;
        assert!(Artifact::unpack(&packed, &digest, &keys, limit).is_err());

        let again = Artifact::unpack(&artifact.pack().bytes, &digest, &[], limit);
        assert_eq!(again.as_ref(), Ok(&artifact));
        let manifest: serde_json::Value = serde_json::from_slice(manifest).ok()?;
        for layer in artifact.into_files().values() {
            assert!(manifest.to_string().contains(Digest::of(layer).hex()));
        }
        Some(())
    });
}

#[test]
fn a_signature_vouches_only_for_what_was_signed() {
    let keys = Key::parse_all(KEY).unwrap();
    let vouches = move |text: &str, manifest: &[u8]| {
        let (signature, payload) = text.split_once('\n').unwrap_or_default();
        let (signature, payload) = (signature.to_owned(), BASE64_STANDARD.encode(payload));
        let legacy = Signature::Legacy {
            payload: payload.clone(),
            signature: signature.clone(),
        };
        let forms = [legacy, Signature::Bundle { payload, signature }];
        (forms.iter()).any(|it| it.vouches_for(&Digest::of(manifest), &keys))
    };
    assert!(SIGNED.iter().all(|it| vouches(it, b"")));
    fuzz_text(&SIGNED, move |text| {
        let (_, payload) = text.split_once('\n')?;
        let is_signed = SIGNED.iter().any(|it| it.lines().nth(1) == Some(payload));
        assert!(!vouches(text, b"another") && (is_signed || !vouches(text, b"")));
        Some(())
    });
}

#[test]
fn a_file_of_keys_is_refused_or_gives_a_key_for_each_block() {
    // With no key, no signature would be demanded.
    fuzz_text(&[&format!("ours\n  {KEY}\r\nand again\n{KEY}")], |text| {
        let keys = Key::parse_all(text).ok()?;
        assert!((1..=text.matches("BEGIN PUBLIC KEY").count()).contains(&keys.len()));
        Some(())
    });
}
