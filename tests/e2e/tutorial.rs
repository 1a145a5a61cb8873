//! Follows docs/start/first-policy.md to the letter, in a folder outside the checkout.
//!
//! In a `console` block each `$` line is run, and the lines under it must be in its output. A block
//! marked `file=PATH` is written there, or, if it is a `diff`, applied there.

use std::fs;
use std::path::PathBuf;

use runwarden_tests::prelude::*;
use runwarden_tests::tools::{guest_builder, repo_path, run, runwarden_bin};

use crate::common::{automatic, provisioned};

/// Someone at a terminal.
struct Reader {
    dir: PathBuf,
    bin: PathBuf,
    kubeconfig: PathBuf,
}

#[test]
fn the_tutorial_works_as_written() -> Result<()> {
    let world = World::start();
    provisioned(&world, automatic("demo", "destroy"));
    let mut reader = Reader::new(&world)?;

    let page = fs::read_to_string(repo_path("docs/start/first-policy.md"))?;
    for block in page.split("\n```").skip(1).step_by(2) {
        let (info, body) = block.split_once('\n').unwrap();
        match info.split_once(" file=") {
            Some(("diff", file)) => reader.patch(file, body)?,
            Some((_, file)) => fs::write(reader.dir.join(file), body)?,
            None if info == "console" => reader.follow(body),
            None => panic!("nothing checks the `{info}` block:\n{body}"),
        }
    }
    assert!(world.hcp.workspaces().is_empty());
    Ok(())
}

impl Reader {
    fn new(world: &World) -> Result<Self> {
        let dir = world.dir().join("reader");
        let (bin, kubeconfig) = (dir.join("bin"), dir.join("kubeconfig"));
        fs::create_dir_all(&bin)?;
        std::os::unix::fs::symlink(runwarden_bin(), bin.join("runwarden"))?;
        let admin = world.cluster.admin_kubeconfig(world.tenant.name());
        fs::write(&kubeconfig, admin)?;
        assert!(!dir.starts_with(repo_path("")));
        Ok(Self {
            dir,
            bin,
            kubeconfig,
        })
    }

    fn follow(&mut self, session: &str) {
        let mut output = String::new();
        for line in session.lines() {
            if let Some(folder) = line.strip_prefix("$ cd ") {
                self.dir.push(folder);
            } else if let Some(command) = line.strip_prefix("$ ") {
                output = self.type_in(command);
            } else {
                assert!(output.contains(line), "`{line}` is not in:\n{output}");
            }
        }
    }

    fn type_in(&self, command: &str) -> String {
        let mut shell = guest_builder("bash");
        let script = format!("PATH=$0:$PATH; set -o pipefail; {command}");
        shell.arg("-c").arg(script).arg(&self.bin);
        shell.env("KUBECONFIG", &self.kubeconfig);
        shell.env("KUBECACHEDIR", self.bin.with_file_name("cache"));
        run(shell.current_dir(&self.dir)).success()
    }

    fn patch(&self, file: &str, diff: &str) -> Result<()> {
        let without = |mark: char| -> String {
            let lines = diff.lines().filter(|line| !line.starts_with(mark));
            lines.map(|line| format!("{}\n", &line[1..])).collect()
        };
        let (path, before) = (self.dir.join(file), without('+'));
        let text = fs::read_to_string(&path)?;
        assert_eq!(text.matches(&before).count(), 1, "{file} has changed");
        Ok(fs::write(path, text.replace(&before, &without('-')))?)
    }
}
