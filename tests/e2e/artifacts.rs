//! Policies from a real registry, signed by real cosign.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use runwarden_tests::confined;
use runwarden_tests::prelude::*;
use runwarden_tests::process::Scope;
use runwarden_tests::tools::{isolated, run, run_with_input, runwarden_bin, tool};

use crate::common::*;

const REGISTRY: &str = "127.0.0.1:5000";
/// Accepts connections, and never answers.
const SILENT: &str = "127.0.0.1:5001";
const STORED: &str = "runwarden-artifact-";

/// A policy's author, in a folder that is also their home.
struct Author<'a>(&'a Path);

impl Author<'_> {
    fn runwarden(&self, args: &[&str], input: &str) -> String {
        let mut command = isolated(runwarden_bin());
        command.arg("policy").args(args).env("HOME", self.0);
        run_with_input(command.current_dir(self.0), input).success()
    }

    fn cosign(&self, args: &str) {
        let mut cosign = tool("cosign");
        cosign.env("HOME", self.0).env("COSIGN_PASSWORD", "");
        run(cosign.args(args.split(' ')).current_dir(self.0)).success();
    }

    /// Pushes a module that holds with its own name as the reason, and has `noise` bytes that gzip
    /// cannot shrink. Returns the pinned reference and the module.
    fn push(&self, name: &str, noise: usize) -> Result<(String, Vec<u8>)> {
        let answer = json!({"action": "hold", "reason": format!("says {name}")});
        let manifest = Json::from(Policy::answering(name, answer));
        let module = manifest["binaryData"]["policy.wasm"].clone();
        let mut module = serde_json::from_value::<k8s_openapi::ByteString>(module)?.0;
        // A custom section with no name, whose length is a LEB128 of three bytes.
        let length = [0, 7, 14].map(|shift| ((noise + 1) >> shift) as u8 & 0x7f);
        module.extend([0, length[0] | 0x80, length[1] | 0x80, length[2], 0]);
        let mut random = fastrand::Rng::with_seed(1);
        module.extend((0..noise).map(|_| random.u8(..)));
        fs::write(self.0.join("policy.wasm"), &module)?;
        let pinned = self.runwarden(&["push", &format!("{REGISTRY}/team/{name}:1")], "");
        Ok((pinned.trim().to_owned(), module))
    }

    fn sign(&self, key: &str, reference: &str) {
        self.cosign(&format!(
            "sign --key {key}.key --signing-config no-log.json {reference}"
        ));
    }

    fn pack(&self, name: &str, reference: &str) -> Json {
        let args = ["pack", "--name", name, "--artifact", reference];
        Json::from_yaml(&self.runwarden(&args, "")).remove(0)
    }
}

#[track_caller]
fn wait_says(object: &Object, parts: &[&str]) {
    object.wait_for(&format!("says {parts:?}"), |seen| {
        let message = seen.message("Stalled");
        parts.iter().all(|part| message.contains(part))
    });
}

fn stored(world: &World) -> Vec<String> {
    let all = world.tenant.list("ConfigMap").into_iter();
    (all.map(|it| it.name().to_owned())
        .filter(|it| it.starts_with(STORED)))
    .collect()
}

#[test]
fn only_signed_code_runs_and_it_outlasts_its_registry() -> Result<()> {
    confined::test(|| {
        let scope = Scope::new();
        let (dir, author) = (scope.dir(), Author(scope.dir()));
        fs::create_dir(dir.join("blobs"))?;
        let mut crane = tool("crane");
        crane.args(["registry", "serve", "--address", REGISTRY, "--disk"]);
        let registry = scope.spawn("registry", crane.arg(dir.join("blobs")));
        let _silent = TcpListener::bind(SILENT)?;
        eventually("it listens", || TcpStream::connect(REGISTRY));
        author.cosign("generate-key-pair --output-key-prefix platform");
        author.cosign("generate-key-pair --output-key-prefix stranger");
        author.cosign("signing-config create --out no-log.json");
        fs::write(dir.join("policy.yaml"), "steps: [delete]\n")?;

        let key = fs::read_to_string(dir.join("platform.pub"))?;
        let world = (World::builder().cluster_wide_rights())
            .value(format!("policyArtifacts.keys.release={key}").leak())
            .value("policyArtifacts.plainHttp={127.0.0.1:5000}")
            .value("policyArtifacts.retention=1s")
            .start();

        // One part does not hold this module.
        let (good, _) = author.push("good", 1_100_000)?;
        let asked = author.runwarden(&["eval", &format!("oci://{good}")], "step: delete");
        assert_says(&asked, "says good");
        let waiting = json!({"artifact": good.replace(REGISTRY, SILENT), "mode": "shadow"});
        for name in ["silent-1", "silent-2", "silent-3", "silent-4"] {
            let policy = Policy::builtin(name, "").with(json!({"builtin": null}));
            world.platform.apply(policy.with(waiting.clone()));
        }
        let policy = world.apply(author.pack("good", &good));
        let demo = provisioned(&world, automatic("demo", "destroy").with_policies("good"));
        demo.delete();
        wait_says(&demo, &["good", "is not signed", &good]);
        author.sign("platform", &good);
        wait_says(&demo, &["says good"]);
        assert_eq!(stored(&world).len(), 2);

        let (foreign, _) = author.push("foreign", 0)?;
        author.sign("stranger", &foreign);
        let foreign = author.pack("foreign", &foreign);
        let (altered, mut module) = author.push("altered", 0)?;
        author.sign("platform", &altered);
        let altered = author.pack("altered", &altered);
        let mut blobs = fs::read_dir(dir.join("blobs/sha256"))?.flatten();
        let blob = blobs.find(|it| fs::read(it.path()).is_ok_and(|bytes| bytes == module));
        module[20] ^= 1;
        fs::write(blob.expect("the registry has the module").path(), module)?;
        let (replaced, _) = author.push("altered", 1)?;
        let inline = Policy::answering("inline", json!({"action": "pass"}));
        for (manifest, why) in [
            (foreign, "by a key that the platform trusts"),
            // This registry checks its own disk. Unit tests have one that serves the altered bytes.
            (altered, "the registry does not have it"),
            (author.pack("replaced", &replaced), "is not signed"),
            (inline.into(), "runs only signed code"),
        ] {
            let refused = world.apply(manifest);
            let event = refused.wait_event("PolicyInvalid");
            assert_says(event.text("/message"), &format!("/{}", refused.name()));
            assert_says(event.text("/message"), why);
        }

        // cosign 2's form, and an artifact that is swept once no policy names it.
        let (legacy, _) = author.push("legacy", 0)?;
        let old = "--new-bundle-format=false --use-signing-config=false --tlog-upload=false";
        author.cosign(&format!("sign --key platform.key {old} {legacy}"));
        let legacy = world.apply(author.pack("legacy", &legacy));
        eventually("it is stored", || stored(&world).len() == 3);
        legacy.delete();
        eventually("it is swept", || stored(&world).len() == 2);

        let rego = "package runwarden\nanswer := {\"action\": \"hold\", \"reason\": \"says rego\"}";
        fs::write(dir.join("text.rego"), rego)?;
        let text = author.runwarden(&["push", &format!("{REGISTRY}/text:1"), "text.rego"], "");
        author.sign("platform", text.trim());
        let text = world.apply(author.pack("text", text.trim()));
        let named = provisioned(&world, automatic("named", "destroy").with_policies("text"));
        named.delete();
        wait_says(&named, &["says rego"]);
        named.annotate("runwarden.io/policies", "");
        text.delete();
        ends_safely(&world, &named);
        eventually("it is swept too", || stored(&world).len() == 2);

        registry.kill();
        let pruned = world.object("ConfigMap", &stored(&world)[0]);
        pruned.delete();
        eventually("it is stored again", || pruned.exists());
        world.operator.restart();
        let second = provisioned(&world, automatic("second", "destroy").with_policies("good"));
        second.delete();
        wait_says(&second, &["says good"]);

        // The policy now holds only `retry`, so a deletion needs it loaded only if its destroy fails.
        let config = json!({"artifact": good, "steps": ["retry"]}).to_string();
        let third = provisioned(&world, automatic("third", "destroy").with_policies("good"));
        policy.patch(json!({"data": {"policy.yaml": config}}));
        ends_safely(&world, &demo);
        ends_safely(&world, &second);

        let failure = Script::default().fail(Phase::Plan, "timeout");
        world.hcp.script("third", [failure]);
        world.settle();
        world.operator.kill();
        world.tenant.itself().delete();
        policy.wait_gone();
        eventually("the stored artifact is gone", || stored(&world).is_empty());
        world.operator.restart();
        wait_says(&third, &["says good"]);
        request_run(&third, "again");
        ends_safely(&world, &third);
        world.tenant.itself().wait_gone();
        Ok(())
    })
}
