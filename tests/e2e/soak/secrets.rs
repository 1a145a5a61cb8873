//! The secrets that the soak plants, the search for them, and proof that the search can find them.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use anyhow::ensure;
use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use futures::StreamExt;
use kube::api::{Api, DynamicObject, ListParams};
use kube::discovery::{Discovery, verbs};
use kube::runtime::watcher::{self, Event};
use runwarden_tests::block_on;
use runwarden_tests::prelude::*;

use super::audit::PASSING;
use crate::common::set_token;

/// Every planted value has this in it, so one search finds them all.
const MARK: &str = "zqxplantedqz";
/// How gzip's header begins in base64.
const GZIP: &str = "H4sI";
/// How many bytes are shown on each side of a find.
const CONTEXT: usize = 120;
/// How long a failed watch waits.
const PAUSE: Duration = Duration::from_secs(1);
const OPERATORS_LOG: &str = "the operator's log";

/// The places that hold a planted value, each with the text around its first.
type Found = BTreeMap<String, String>;

/// Searches every version of every object that is not a Secret, so that a deletion hides nothing.
#[derive(Default)]
pub struct Lookout(Arc<Mutex<Found>>);

/// A secret that no other contains. It is one word, or redacting another would hide its mark too.
pub fn planted(what: &str, object: &str) -> String {
    format!("{MARK}{what}{object}")
}

/// The token of every Workspace.
pub fn token() -> String {
    format!("token-{}", planted("token", ""))
}

pub fn plant_token(world: &World) {
    world.hcp.reserve_id(&token());
    assert_eq!(world.hcp.owner_token(), token());
    set_token(world, &token());
}

impl Lookout {
    /// Watches the kinds that are served now, until this is dropped.
    pub fn watch(&self, world: &World) {
        let watches = kinds(world).into_iter().map(|(kind, api)| {
            let events = watcher::watcher(api, watcher::Config::default());
            let events = events.then(|event| async {
                if event.is_err() {
                    tokio::time::sleep(PAUSE).await;
                }
                event
            });
            events.map(move |event| (kind.clone(), event)).boxed()
        });
        let (mut events, found) = (
            futures::stream::select_all(watches),
            Arc::downgrade(&self.0),
        );
        std::thread::spawn(move || {
            while let Some((kind, event)) = block_on(events.next())
                && let Some(found) = found.upgrade()
            {
                if let Ok(Event::InitApply(it) | Event::Apply(it) | Event::Delete(it)) = event {
                    found.lock().unwrap().extend(in_object(&kind, &it));
                }
            }
        });
    }

    /// What the watches have found, and what is to be found now.
    pub fn leaks(&self, world: &World) -> Found {
        let mut found = search_everything(world);
        found.extend(self.0.lock().unwrap().clone());
        found
    }

    /// Leaks a value on purpose, in each form and each sort of place, and waits until all are found.
    pub fn prove(&self, world: &World) {
        let control = world.cluster.create_namespace(&format!("{PASSING}control"));
        let (value, namespace) = (planted("control", ""), control.name());
        let packed = json!({"binaryData": {"value": packed(&value)}});
        control.apply(config_map("packed", &[]).with(packed));
        control.apply(json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": "encoded"},
            "involvedObject": {"kind": "ConfigMap", "name": "packed", "namespace": namespace},
            "message": STANDARD.encode(&value),
        }));
        let container = json!({"name": "main", "image": "busybox", "command": ["echo", value]});
        control.apply(json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "echo"},
            "spec": {"restartPolicy": "Never", "containers": [container]},
        }));
        // The operator logs the name of each policy.
        control.apply(Policy::builtin(&value, "deletion-protection"));

        eventually("a watch has found a value that is gone again", || {
            control
                .apply(config_map("brief", &[("value", &value)]))
                .delete();
            let place = format!("ConfigMap {namespace}/brief");
            self.0.lock().unwrap().contains_key(&place)
        });
        eventually("the search has found the values that stay", || {
            let found = search_everything(world);
            for place in [
                format!("ConfigMap {namespace}/packed"),
                format!("Event {namespace}/encoded"),
                "the log of Pod echo".to_owned(),
                OPERATORS_LOG.to_owned(),
            ] {
                ensure!(found.contains_key(&place), "nothing is found in {place}");
            }
            Ok(())
        });
        control.itself().delete();
    }
}

/// Searches the objects that exist, the logs of all Pods and operators that ever ran, and the metrics.
fn search_everything(world: &World) -> Found {
    let mut found = Found::new();
    for (kind, api) in kinds(world) {
        let list = eventually(&format!("each {kind} is listed"), || {
            block_on(api.list(&ListParams::default()))
        });
        found.extend(list.iter().filter_map(|object| in_object(&kind, object)));
    }
    let metrics = world.operator.http_get("/metrics");
    assert!(metrics.contains("runwarden_"), "there are no metrics");
    let pods = world.node().pods().into_iter();
    let texts = pods
        .map(|pod| (format!("the log of {}", pod.object()), pod.logs()))
        .chain([(OPERATORS_LOG.to_owned(), world.operator.log())])
        .chain([("the metrics".to_owned(), metrics)]);
    found.extend(texts.filter_map(|(place, text)| Some((place, search(&text)?))));
    found
}

/// Every kind that the API server stores, but for Secrets.
fn kinds(world: &World) -> Vec<(String, Api<DynamicObject>)> {
    let client = world.cluster.client();
    let discovery = eventually("the kinds are discovered", || {
        // That group serves the core group's Events a second time.
        block_on(
            Discovery::new(client.clone())
                .exclude(&["events.k8s.io"])
                .run(),
        )
    });
    let all = discovery
        .groups()
        .flat_map(|it| it.resources_by_stability());
    all.filter(|(kind, can)| kind.kind != "Secret" && can.supports_operation(verbs::WATCH))
        .map(|(kind, _)| (kind.kind.clone(), Api::all_with(client.clone(), &kind)))
        .collect()
}

fn in_object(kind: &str, object: &DynamicObject) -> Option<(String, String)> {
    let text = search(&serde_json::to_string(object).unwrap())?;
    let [namespace, name] = [&object.metadata.namespace, &object.metadata.name]
        .map(|part| part.as_deref().unwrap_or_default());
    Some((format!("{kind} {namespace}/{name}"), text))
}

/// The text around a planted value: plain, anywhere within base64, or gzipped and then in base64.
fn search(text: &str) -> Option<String> {
    static FORMS: LazyLock<Vec<String>> = LazyLock::new(|| {
        // Wherever the mark lies, one of its first three bytes begins a group of base64.
        let from = |start: usize| &MARK[start..][..(MARK.len() - start) / 3 * 3];
        let encoded = (0..3).map(|start| STANDARD.encode(from(start)));
        [MARK.to_owned()].into_iter().chain(encoded).collect()
    });
    let form = FORMS.iter().find(|form| text.contains(form.as_str()));
    let Some(at) = form.and_then(|form| text.find(form.as_str())) else {
        let mut packed = text.match_indices(GZIP);
        return packed.find_map(|(at, _)| search(&unpacked(&text[at..])));
    };
    let start = text.floor_char_boundary(at.saturating_sub(CONTEXT));
    Some(text[start..text.floor_char_boundary(at + CONTEXT)].replace('\n', " "))
}

/// As much as can be read of the gzip stream whose base64 begins this text.
fn unpacked(text: &str) -> String {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || c == '+' || c == '/';
    let encoded = text.split(|c| !is_base64(c)).next().unwrap_or_default();
    let (packed, mut bytes) = (STANDARD_NO_PAD.decode(encoded), Vec::new());
    drop(GzDecoder::new(&packed.unwrap_or_default()[..]).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The text gzipped, as `binaryData` would hold it.
fn packed(text: &str) -> String {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    // Repeated, because gzip stores a short text as it is.
    gzip.write_all(text.repeat(20).as_bytes()).unwrap();
    STANDARD.encode(gzip.finish().unwrap())
}

#[test]
fn a_planted_value_is_found_in_every_form_and_nothing_else_is() {
    let forms = |value: &str| {
        let at = |offset| STANDARD.encode(format!("{}{value}!", "-".repeat(offset)));
        let forms = [
            value.to_owned(),
            at(0),
            at(1),
            at(2),
            packed(value),
            packed(&at(1)),
        ];
        forms.map(|form| json!({"é": "é".repeat(99), "value": form}).to_string())
    };
    for text in forms(&planted("variable", "demo")) {
        assert!(search(&text).is_some(), "{text}");
    }
    for text in forms("[redacted] H4sI") {
        assert_eq!(search(&text), None);
    }
}
