//! An admission webhook on loopback, for what a service mesh or a platform does to new Pods.

use axum::routing::post;
use axum::{Router, extract};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::World;
use crate::cluster::{Json, Object};
use crate::loopback::Server;
use crate::wait::eventually;

/// The JSON patch for a Pod, or the message with which it is refused.
pub type Review = fn(&Json) -> Result<Value, String>;

/// Reviews each new Pod of a world's tenant, until it is dropped.
pub struct Webhook {
    configuration: Object,
    _server: Server,
}

impl Webhook {
    /// Registers it, and waits until the API server calls it.
    #[track_caller]
    pub fn start(world: &World, review: Review) -> Self {
        let (ca, key) = (world.cluster.ca(), world.control_plane.key());
        let handler = move |extract::Json(asked)| async move { axum::Json(answer(asked, review)) };
        let router = Router::new().route("/", post(handler));
        let server = Server::start_with(0, Some((ca, key.as_slice())), |_| router);

        let tenant = world.tenant.name();
        let configuration = world.apply(json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": tenant},
            "webhooks": [{
                "name": "pods.platform.test",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": 30,
                "clientConfig": {"url": server.address, "caBundle": ByteString(ca.to_vec())},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": tenant}},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
            }],
        }));
        eventually("the API server calls the webhook", || {
            let probe = ["run", PROBE, "--image=busybox", "--dry-run=server"];
            world.kubectl(&probe).stderr.contains(CALLED)
        });
        Self {
            configuration,
            _server: server,
        }
    }
}

const PROBE: &str = "webhook-probe";
const CALLED: &str = "the webhook was called";

impl Drop for Webhook {
    fn drop(&mut self) {
        drop((self.configuration).request(axum::http::Method::DELETE, "", None));
    }
}

fn answer(asked: Value, review: Review) -> Value {
    let pod = Json(asked["request"]["object"].clone());
    let reviewed = match pod["metadata"]["name"] == PROBE {
        true => Err(CALLED.to_owned()),
        false => review(&pod),
    };
    let mut response = match reviewed {
        Ok(patch) => {
            json!({"allowed": true, "patchType": "JSONPatch", "patch": ByteString(patch.to_string().into())})
        }
        Err(message) => json!({"allowed": false, "status": {"code": 403, "message": message}}),
    };
    response["uid"] = asked["request"]["uid"].clone();
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}
