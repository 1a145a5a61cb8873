//! `runwarden runner`: what a Job's Pod runs. People have no use for it.

use std::path::PathBuf;

use anyhow::Result;

use super::Failed;
use crate::api::run::Claim;
use crate::runner::pod;

/// Where Kubernetes looks for a container's last words.
const TERMINATION_LOG: &str = "/dev/termination-log";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Copy this program into a volume that the engine's container shares
    Install { destination: PathBuf },
    /// Claim a Job's work, do it, and hand in the result
    Work {
        job: String,
        #[arg(long)]
        folder: PathBuf,
        #[arg(long, env = "RUNWARDEN_POD_NAME")]
        pod_name: String,
        #[arg(long, env = "RUNWARDEN_POD_UID")]
        pod_uid: String,
        #[arg(long, env = "RUNWARDEN_NODE_NAME")]
        node_name: String,
    },
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Install { destination } => pod::install(&destination).inspect_err(leave_word),
            Self::Work {
                job,
                folder,
                pod_name: name,
                pod_uid: uid,
                node_name: node,
            } => {
                let claim = Claim { name, uid, node };
                let worked = super::block_on(pod::run(&job, &claim, &folder));
                if worked.inspect_err(leave_word)? {
                    return Ok(());
                }
                Err(Failed(format!("the work of the Job {job} failed")).into())
            }
        }
    }
}

/// With no report to put it in, the error reaches the Run by way of the Pod's status.
fn leave_word(error: &anyhow::Error) {
    let file = std::fs::File::options().write(true).open(TERMINATION_LOG);
    let _ = file
        .and_then(|mut file| std::io::Write::write_all(&mut file, format!("{error:#}").as_bytes()));
}
