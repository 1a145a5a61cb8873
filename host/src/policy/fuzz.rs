//! Seeded mutations of what this room parses. Whatever the bytes, the result is a value or an error.
//!
//! `FUZZ_ROUNDS=100000 cargo test --workspace --lib fuzz` searches for longer.

use super::sandbox::tests::command;
use super::sandbox::{Call, Sandbox};
use super::{Config, Fault, Limits, manifest, parse_answer};

const CONFIG: &str = "steps: [retry, review] # why\nmode: shadow\nbuiltin: \"standard\"\n\
    selector: &s\n  matchLabels: {env: prod}\n  matchExpressions:\n  - {key: a, operator: In, \
    values: [b]}\nnamespaceSelector: {<<: *s}\nsettings:\n  note: |\n    é\n  limit: 1.5e3\n";
const MANIFEST: &str = "kind: ConfigMap\nmetadata: {name: a, labels: {runwarden.io/policy: \
    'true'}}\ndata:\n  policy.yaml: |\n    steps: [retry]\nbinaryData: {policy.wasm: AGFzbQ==}\n";
const ANSWER: &str =
    r#"{"action":"start","after":"1h 30m","reason":"\u00e9","run":"run-1","mode":"no-refresh"}"#;
const TOKENS: &str = "&s *s ! !!binary --- ... ? : - [ ] { } \" ' | > # % \\ \n \r \t \0 \u{feff} \
    \u{2028} 99999999999999999999 .nan ~ y";

/// Variations of `sample`, each with up to three edits.
fn mutations(sample: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(500, |rounds| rounds.parse().unwrap());
    let tokens: Vec<&str> = TOKENS.split(' ').collect();
    (0..rounds).map(move |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut bytes = sample.to_vec();
        for _ in 0..rng.usize(1..=3) {
            let start = rng.usize(..bytes.len());
            let range = start..(start + rng.usize(1..8)).min(bytes.len());
            match rng.u8(..4) {
                0 => bytes[start] = rng.u8(..),
                1 => drop(bytes.drain(range)),
                2 => drop(bytes.splice(start..start, bytes[range].to_vec())),
                _ => drop(bytes.splice(start..start, rng.choice(&tokens).unwrap().bytes())),
            }
        }
        bytes
    })
}

#[test]
fn damaged_yaml_is_read_or_refused_by_name() {
    Config::parse("file", CONFIG.as_bytes()).unwrap();
    assert_eq!(
        manifest::parse("file", MANIFEST.as_bytes()).unwrap().len(),
        1
    );

    let configs = mutations(CONFIG.as_bytes()).map(|bytes| Config::parse("file", &bytes).err());
    let manifests = mutations(MANIFEST.as_bytes()).map(|b| manifest::parse("file", &b).err());
    for error in configs.chain(manifests).flatten() {
        let message = error.to_string();
        assert!(message.starts_with("file:"), "{message}");
        assert!(!message.contains(char::is_control), "{message:?}");
    }
}

#[test]
fn a_damaged_answer_is_nonsense_or_reads_back_the_same() {
    for bytes in mutations(ANSWER.as_bytes()) {
        match parse_answer(&bytes) {
            Ok(answer) => {
                let again = parse_answer(&serde_json::to_vec(&answer).unwrap());
                assert_eq!(again, Ok(answer));
            }
            Err(fault) => assert!(!fault.to_string().contains(char::is_control), "{fault:?}"),
        }
    }
}

#[test]
fn a_damaged_module_is_refused_or_runs_and_the_host_is_never_blamed() {
    let limits = Limits {
        fuel: 100_000,
        ..Limits::default()
    };
    let sandbox = Sandbox::new(limits).unwrap();
    for bytes in mutations(&command(ANSWER, "(call $say (i32.const 1))")) {
        if let Ok(module) = sandbox.compile(&bytes) {
            let answer = module.call(Call::default()).answer;
            assert!(!matches!(answer, Err(Fault::Host(_))), "{answer:?}");
        }
    }
}
