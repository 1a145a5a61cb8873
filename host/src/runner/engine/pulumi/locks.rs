//! Finds a stack's locks. Pulumi lists them only in the error of a command that needs the lock.

use runwarden_sdk::ErrorClass;
use serde_json::json;

use super::cli::Cli;
use super::project::Project;
use crate::cluster;
use crate::lifecycle::errors;
use crate::runner::engine::{Error, HeldLock, Setup};
use crate::runner::folder;

/// The locks on an existing stack in a self-managed backend.
///
/// A preview takes no lock, so it cannot tell. `stack init` does take one, and then fails without
/// changing anything because the stack exists.
pub async fn held(cli: &Cli, project: &Project, setup: &Setup) -> Result<Vec<HeldLock>, Error> {
    if project.is_cloud() {
        return Ok(Vec::new());
    }
    // A separate project keeps the stack's settings and key out of this call.
    let folder = setup.scratch.join("probe");
    let probe = json!({"name": project.name, "runtime": "yaml"});
    folder::write_file(&folder, "Pulumi.yaml", probe.to_string())?;
    let call = cli.call(&["stack", "init", "--secrets-provider=passphrase", "--cwd"]);
    let call = call.args([folder]).env("PULUMI_CONFIG_PASSPHRASE", "");
    let finished = call.quiet().finish().await?;
    let locks = parse(&finished.stderr);
    if locks.is_empty() && !finished.stderr.contains("already exists") {
        return Err(finished.error(&finished.stderr));
    }
    Ok(locks)
}

/// Fails with a `locked` error if there is any lock.
pub fn refuse(locks: Vec<HeldLock>) -> Result<(), Error> {
    if locks.is_empty() {
        return Ok(());
    }
    let describe = |lock: &HeldLock| format!("{} (lock {})", lock.holder, lock.id);
    let holders = Vec::from_iter(locks.iter().map(describe)).join(", ");
    let text = errors::printable(&format!("the stack is locked by {holders}"), 2000);
    let error = Error::new(ErrorClass::Locked, text);
    Err(Error { locks, ..error })
}

/// The locks that an error names.
pub fn parse(stderr: &str) -> Vec<HeldLock> {
    if stderr.contains("Another update is currently in progress") {
        return vec![in_cloud()];
    }
    stderr.lines().filter_map(self_managed).collect()
}

/// The lock of a stack in Pulumi Cloud, which gives neither an id nor a holder.
pub fn in_cloud() -> HeldLock {
    HeldLock {
        id: "update".into(),
        holder: "another update".into(),
        since: None,
    }
}

/// Reads `URL/ID.json: created by USER@HOST (pid N) at TIME`.
fn self_managed(line: &str) -> Option<HeldLock> {
    let (url, rest) = line.split_once(": created by ")?;
    let (file, _) = url.rsplit_once(".json")?;
    let (holder, rest) = rest.split_once(" (pid ")?;
    // Any file in that folder locks the stack, so each needs an id that a person can give to unlock
    // it.
    let id = file.rsplit('/').next().filter(|id| !id.is_empty());
    Some(HeldLock {
        id: id.unwrap_or("unnamed").into(),
        holder: holder.into(),
        // In the holder's time zone.
        since: rest
            .split_once(") at ")
            .and_then(|(_, time)| time.trim().parse().ok())
            .map(cluster::timestamp),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_whose_file_has_no_name_still_has_an_id() {
        let locks = parse("s3://states/locks/.json: created by a@b (pid 1)");
        assert_eq!(locks[0].id, "unnamed");
    }

    #[test]
    fn a_lock_in_a_bucket_whose_url_has_a_query_keeps_its_id() {
        let text = "error: the stack is currently locked by 1 lock(s).\n  \
            s3://states/.pulumi/locks/organization/a/dev/4f2a.json?region=eu-west-1: \
            created by nobody@net-apply-x (pid 12) at 2026-01-02T03:04:05+01:00";
        let [lock] = &parse(text)[..] else {
            panic!("not one lock")
        };
        assert_eq!(
            (lock.id.as_str(), lock.host()),
            ("4f2a", Some("net-apply-x"))
        );
        assert_eq!(lock.since, "2026-01-02T02:04:05Z".parse().ok());
    }
}
