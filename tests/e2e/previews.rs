//! Plans of other git references: by command, and for the pull requests of a forge's stand-in.

use std::collections::BTreeSet;

use runwarden_tests::forge::{self, Comment, Fault, Flavour, Forge, Pull};
use runwarden_tests::git::GitServer;
use runwarden_tests::prelude::*;

use crate::common::{MARKUP, assert_says, exits, variants};
use crate::stack_common::{
    Thing, applied, from_git, history_in, manual, module, run_by_hand, run_in, stack, state_of,
    with_node,
};

const NO_EXTRAS: &str = r#"package runwarden

answer := {"action": "hold", "reason": "no extras"} if {
	some change in input.plan.changes
	contains(change.address, "extra")
}
"#;

#[test]
fn a_preview_has_its_own_identity_is_never_applied_and_leaves_a_waiting_plan_alone() {
    let (world, git) = (with_node(World::builder()), GitServer::start());
    let code = |more: &str| {
        module("net") + "variable \"who\" {}\nvariable \"cloud\" { default = \"none\" }\n" + more
    };
    git.commit("main", &[("main.tf", &code(""))]);
    let whoami =
        "resource \"terraform_data\" \"as\" { for_each = toset([\"${var.who}-${var.cloud}\"]) }";
    git.commit("fix/who", &[("main.tf", &code(whoami))]);
    git.commit(
        "fix/extra",
        &[("main.tf", &code("resource \"terraform_data\" \"extra\" {}"))],
    );
    git.commit("other", &[("main.tf", &code(""))]);
    world.apply(Policy::rego("no-extras", NO_EXTRAS).steps(&["review"]));
    world.apply(secret("cloud", &[("TF_VAR_cloud", "admin")]));
    let own = json!({"variables": [{"name": "who", "value": "stack"}], "envFrom": [{"secretRef": {"name": "cloud"}}]});
    let net = world.apply(
        stack("net")
            .with_spec(from_git(&git, "."))
            .with_spec(manual())
            .with_spec(own)
            .with_policies("no-extras"),
    );
    let plan = |code, reference, output| {
        exits(
            code,
            world.runwarden(&["plan", "stack/net", "--ref", reference, "-o", output]),
        )
    };

    assert_says(
        &plan(2, "fix/who", "markdown"),
        "list it in spec.source.git.previewRefs",
    );
    let identity = json!({"variables": [{"name": "who", "value": "preview"}]});
    let waiting = run_in(&net, "awaiting-confirmation", "");
    net.patch_spec(
        json!({"source": {"git": {"previewRefs": ["fix/*"], "previewIdentity": identity}}}),
    );
    assert_says(&plan(2, "other", "markdown"), "matches none of");

    let passed = plan(0, "fix/who", "markdown");
    assert_says(&passed, "terraform_data.as[\"preview-none\"]");
    assert_says(&passed, "- `no-extras`: `pass`");
    assert_says(&passed, "2 to create; it would need approval");
    let jobs = world.tenant.list("Job");
    let accounts = jobs
        .iter()
        .map(|it| it.text("/spec/template/spec/serviceAccountName"));
    assert_eq!(BTreeSet::from_iter(accounts).len(), 2);
    let refused = plan(1, "fix/extra", "markdown");
    assert_says(&refused, "- `no-extras`: `hold: no extras`");
    assert_says(&plan(1, "fix/missing", "json"), "\"succeeded\":false");

    // The operator and the API server refuse what the command does.
    let by_hand = run_by_hand("by-hand", "net").with_spec(json!({"ref": "other"}));
    assert_says(
        &format!(
            "{:#}",
            world.tenant.try_apply(by_hand.clone()).err().unwrap()
        ),
        "can never be applied",
    );
    let by_hand = world.apply(by_hand.with_spec(json!({"planOnly": true})));
    assert_says(
        by_hand
            .wait_text("/status/phase", "failed")
            .text("/status/message"),
        "matches none of",
    );

    assert_says(
        &exits(0, world.runwarden(&["plan", "net", "--summary"])),
        &format!("Plan of {waiting}: 1 to create"),
    );
    exits(
        0,
        world.runwarden(&["approve", "net", "--yes", "--run", &waiting]),
    );
    assert_eq!(applied(&net, ""), waiting);
    // It reads the state, and adds no version.
    let history = || history_in(&state_of(&world, "net").get());
    let before = history();
    assert_says(
        &plan(1, "fix/extra", "markdown"),
        "**1 to create; refused by no-extras.**",
    );
    assert_eq!(history()["versions"], before["versions"]);
    assert!(net.get().is("Ready"));
    assert_eq!(Thing::named(&world, "net").log(), ["create a"]);
}

variants! {
    github_gets_one_comment_and_a_status: pull_requests(Flavour::GitHub, "github", "failure");
    gitlab_gets_one_comment_and_a_status: pull_requests(Flavour::GitLab, "gitlab", "failed");
}

fn pull_requests(flavour: Flavour, provider: &str, failure: &str) -> Result<()> {
    let (forge, git) = (Forge::start(flavour), GitServer::start());
    let world = with_node(World::builder().flag(format!("--forge-host={}", forge.address())));
    git.commit("main", &[("net/main.tf", &module("net"))]);
    let net = world.apply(
        stack("net")
            .with_spec(from_git(&git, "net"))
            .with_spec(manual()),
    );
    net.wait_reason("AwaitingApproval");
    let push = |number, branch: &str, file: &str, code: &str| {
        let commit = git.commit(branch, &[("net/main.tf", &module("net")), (file, code)]);
        let (branch, base, files) = (branch.to_owned(), "main".to_owned(), vec![file.to_owned()]);
        let is_fork = branch == "fork";
        forge.model().pulls.insert(
            number,
            Pull {
                branch,
                commit: commit.clone(),
                base,
                is_fork,
                files,
            },
        );
        commit
    };
    let reported = |commit: &str, state: &str| {
        eventually(&format!("{commit} has the status {state}"), || {
            let last = forge.model().statuses.get(commit)?.last().cloned();
            last.filter(|it| it["state"] == state)
        })
    };
    let ours = || {
        Vec::from_iter(
            forge
                .model()
                .comments
                .iter()
                .filter(|it| it.user == forge::USER)
                .cloned(),
        )
    };

    // Ours are on the second page of pull requests, and of comments.
    let first = push(
        1,
        "fix",
        "net/more.tf",
        "resource \"terraform_data\" \"more\" {}",
    );
    let (fork, docs) = (
        push(2, "fork", "net/more.tf", ""),
        push(3, "docs", "README.md", "Hello"),
    );
    for number in 4..110 {
        let comment = Comment {
            pull: 1,
            user: 99,
            body: format!("Comment {number}"),
        };
        forge.model().comments.push(comment);
        forge.model().pulls.insert(
            number,
            Pull {
                base: "release".into(),
                ..Pull::default()
            },
        );
    }
    forge
        .model()
        .faults
        .extend([Fault::Throttled, Fault::Failed, Fault::ReplyLost]);
    world.apply(secret(
        "forge",
        &[("token", &format!("{}\n", forge::TOKEN))],
    ));
    let token = json!({"secretKeyRef": {"name": "forge", "key": "token"}});
    let settings =
        json!({"provider": provider, "token": token, "apiURL": forge.address(), "interval": "1s"});
    net.patch_spec(
        json!({"source": {"git": {"previewRefs": ["*", "refs/*"], "pullRequests": settings}}}),
    );

    let status = reported(&first, "success");
    assert_eq!(status["description"], "2 to create; it would need approval");
    assert_says(
        status["context"].as_str().unwrap(),
        &format!("/{}/net", world.tenant.name()),
    );
    assert_says(&ours()[0].body, "create   terraform_data.more");
    assert_says(
        reported(&docs, "success")["description"].as_str().unwrap(),
        "changes no file",
    );
    net.wait_event("PullRequestsFailing");

    // Someone else's copy of our comment is left as it is.
    let copy = Comment {
        user: 99,
        ..ours().remove(0)
    };
    forge.model().comments[0] = copy.clone();
    world.operator.restart();
    let broken = format!(
        "resource \"terraform_data\" \"more\" {{ input = file({}) }}",
        json!(MARKUP)
    );
    reported(&push(1, "fix", "net/more.tf", &broken), failure);

    let [comment] = &ours()[..] else {
        panic!("{:?}", ours())
    };
    let lines = Vec::from_iter(comment.body.lines().filter(|line| line.contains("onerror")));
    assert!(
        !lines.is_empty() && lines.iter().all(|line| line.starts_with("| ")),
        "{}",
        comment.body
    );
    assert_eq!(forge.model().comments[0].body, copy.body);
    assert!(!forge.model().statuses.contains_key(&fork));
    assert_eq!(forge.model().statuses[&docs].len(), 1);
    assert_eq!(forge.model().too_early, 0);

    forge.model().pulls.remove(&1);
    eventually("only the Stack's own Run is left", || {
        world.tenant.list("Run").len() == 1
    });
    Ok(())
}
