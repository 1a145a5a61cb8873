//! All that a release left behind, in a cluster and outside it, for a later one to start from.
//!
//! Stored digests hold the addresses of the git server and of HCP. So those are fixed, and both
//! recording and restoring happen in a [`confined`] network.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::git::GitServer;
use crate::hcp::{self, Configuration};
use crate::loopback::http_client;
use crate::runtime::block_on;
use crate::tools::{read_folder, repo_path, run, tool};
use crate::wait::eventually;
use crate::{Json, World, confined};

/// The folder of the manifests and the repository that are recorded, and of each recording.
pub const FIXTURES: &str = "tests/fixtures/upgrade";

const TENANT: &str = "team";
const KINDS: [&str; 11] = [
    "Workspace",
    "Stack",
    "Run",
    "Job",
    "Pod",
    "Secret",
    "ConfigMap",
    "Lease",
    "ServiceAccount",
    "Role",
    "RoleBinding",
];

/// A world whose operator is stopped, with the servers that the recorded manifests name.
pub struct Stage {
    /// The cluster, the node and the HCP stand-in.
    pub world: World,
    /// The repository of the Stacks.
    pub git: GitServer,
}

/// What is not in the cluster.
#[derive(Deserialize, Serialize)]
struct Outside {
    /// A saved plan is applied only by the version that made it.
    engine: String,
    /// As `git fast-export` prints it.
    repository: String,
    cloud: BTreeMap<String, String>,
    volume: BTreeMap<String, String>,
    hcp_writes: Vec<Write>,
    /// The status that each run had come to.
    hcp_runs: BTreeMap<String, String>,
}

#[derive(Deserialize, Serialize)]
struct Write {
    method: String,
    path: String,
    body: Value,
}

impl Stage {
    /// Starts with nothing in it.
    pub fn start() -> Result<Self> {
        ensure!(confined::is_inside(), "its ports may be anyone's here");
        let git = GitServer::start_on(8001);
        git.require_token("made-up-git-token");
        let configuration = Configuration::resources(3)
            .output("servers", json!(["ns1", "ns2"]))
            .sensitive_output("key", "made-up-key");
        let world = World::builder()
            .all_namespaces()
            .namespaces(TENANT, "runwarden-system")
            .node()
            .stopped()
            .hcp(|options| {
                options.port = 8002;
                options.numbered_ids = true;
                options.configuration = Some(configuration);
            })
            .start();
        Ok(Self { world, git })
    }

    /// Writes all that is there now as the recording of this name.
    pub fn save(&self, name: &str) -> Result<()> {
        let hcp = &self.world.hcp;
        let granted = hcp.writes().into_iter().filter(|it| it.status < Some(300));
        let runs = hcp.workspaces().into_iter().flat_map(|it| hcp.runs(&it.id));
        let outside = Outside {
            engine: engine_version(),
            repository: self.git.export(),
            cloud: read_folder(self.world.node().cloud()),
            volume: read_folder(self.volume()),
            hcp_writes: granted
                .map(|it| Write {
                    method: it.method,
                    path: it.path,
                    body: it.body,
                })
                .collect(),
            hcp_runs: runs.map(|it| (it.id, it.status.to_string())).collect(),
        };
        let objects = self.objects().into_iter().map(|it| it.0.to_string() + "\n");
        let folder = repo_path(FIXTURES).join(name);
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("objects.jsonl"), objects.collect::<String>())?;
        fs::write(
            folder.join("outside.json"),
            format!("{:#}\n", json!(outside)),
        )?;
        Ok(())
    }

    /// Puts a recording back, and returns its objects.
    pub fn restore(&self, name: &str) -> Result<Vec<Json>> {
        let folder = repo_path(FIXTURES).join(name);
        let outside: Outside = serde_json::from_slice(&fs::read(folder.join("outside.json"))?)?;
        ensure!(
            outside.engine == engine_version(),
            "the plan that waits in {name} needs {}: run `./dev tools`, or record it again",
            outside.engine
        );
        self.git.import(&outside.repository);
        write_folder(&self.world.node().cloud(), &outside.cloud)?;
        write_folder(&self.volume(), &outside.volume)?;
        self.replay(&outside)?;

        let lines = fs::read_to_string(folder.join("objects.jsonl"))?;
        let objects = lines.lines().map(serde_json::from_str);
        let objects: Vec<_> = objects.collect::<Result<_, _>>()?;
        self.world.control_plane.restore(&objects)?;
        Ok(objects)
    }

    /// The folder behind the claim `state`.
    pub fn volume(&self) -> PathBuf {
        self.world.node().claim(TENANT, "state")
    }

    /// The objects to record. The chart's own objects in the operator's namespace are left out,
    /// because an upgrade replaces them.
    fn objects(&self) -> Vec<Json> {
        let World {
            cluster,
            tenant,
            platform,
            ..
        } = &self.world;
        let state = cluster.namespace(&format!("runwarden-state-{TENANT}"));
        // The UID of kube-system names the installation.
        let namespaces = [&cluster.namespace("kube-system"), tenant, &state];
        let mut objects = Vec::from(namespaces.map(|it| it.itself().get()));
        let lists = KINDS
            .into_iter()
            .flat_map(|kind| [(tenant, kind), (&state, kind)]);
        for (namespace, kind) in lists.chain([(platform, "ConfigMap"), (platform, "Secret")]) {
            // The items of a list may lack their kind.
            let listed = namespace.list(kind).into_iter();
            let listed = listed.filter(|it| it.name() != "kube-root-ca.crt");
            objects.extend(listed.map(|it| namespace.object(kind, it.name()).get()));
        }
        objects
    }

    /// Sends the stand-in what the release sent, which gives everything the id that it had.
    fn replay(&self, outside: &Outside) -> Result<()> {
        let (hcp, http) = (&self.world.hcp, http_client());
        for Write { method, path, body } in &outside.hcp_writes {
            // A run takes its approval only once it has planned.
            eventually(&format!("HCP grants {method} {path}"), || {
                let request = http
                    .request(method.parse()?, format!("{}/api/v2{path}", hcp.address()))
                    .bearer_auth(hcp::TOKEN)
                    .header("content-type", "application/vnd.api+json")
                    .body(body.to_string());
                anyhow::Ok(block_on(async { request.send().await })?.error_for_status()?)
            });
        }
        for (id, status) in &outside.hcp_runs {
            let run = hcp.wait_for(&format!("{id} to be {status}"), |hcp| {
                hcp.run(id).filter(|run| run.status.to_string() == *status)
            })?;
            hcp.release_processing(&run.workspace)?;
        }
        hcp.clear_requests();
        Ok(())
    }
}

fn engine_version() -> String {
    let version = run(tool("tofu").arg("version")).success();
    version.lines().next().unwrap_or_default().to_owned()
}

fn write_folder(folder: &Path, files: &BTreeMap<String, String>) -> Result<()> {
    files.iter().try_for_each(|(name, text)| {
        fs::write(folder.join(name), text).with_context(|| format!("cannot restore {name}"))
    })
}
