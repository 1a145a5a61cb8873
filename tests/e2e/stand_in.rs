//! The HCP stand-in itself: HashiCorp's client accepts it, and its faults do what they say.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use runwarden_tests::hcp::{Hcp, Options, RateLimits, TOKEN};
use runwarden_tests::prelude::*;
use runwarden_tests::tools;

const WORKSPACES: &str = "/organizations/acme/workspaces";

#[test]
fn hashicorps_client_works_against_the_stand_in() -> Result<()> {
    let go = tools::find("go").expect("go is installed: run `./dev tools` once");
    let (hcp, team) = seeded()?;
    let revoked = hcp.owner_token();
    hcp.revoke_token(&revoked);
    let older = Hcp::start_with(Options {
        older_enterprise: true,
        ..Options::default()
    })?;
    let limited = Hcp::start()?;
    limited.configure(|options| {
        options.rate_limits = Some(RateLimits {
            per_second: 4,
            ..RateLimits::default()
        })
    });

    let mut command = Command::new(go);
    command
        .args(["test", "-count=1", "-vet=off", "."])
        .current_dir(tools::repo_path("tests/conformance"))
        .envs([
            ("STAND_IN", hcp.address()),
            ("OLDER", older.address()),
            ("LIMITED", limited.address()),
            ("OWNER_TOKEN", TOKEN.into()),
            ("ORGANIZATION_TOKEN", hcp.organization_token()),
            ("TEAM_TOKEN", hcp.team_token(&team)),
            ("REVOKED_TOKEN", revoked),
        ]);
    tools::run(&mut command).success();

    assert!(limited.traffic().rate_limited > 0);
    let snapshot = hcp
        .snapshot("settings")
        .expect("the client made this workspace");
    assert_eq!(snapshot["project"], "platform");
    assert_eq!(snapshot["tags"], json!(["prod"]));
    Ok(())
}

#[test]
fn a_dropped_reply_does_the_work_and_a_disconnect_does_not() -> Result<()> {
    let hcp = Hcp::start()?;
    hcp.inject(Fault::writes().drop_reply());
    hcp.inject(Fault::writes().nth(2).disconnect());
    assert_eq!(reply(create(&hcp, "done")?), "");
    assert_eq!(reply(create(&hcp, "lost")?), "");
    assert!(reply(create(&hcp, "spared")?).starts_with("HTTP/1.1 201"));
    let names: Vec<_> = hcp
        .workspaces()
        .iter()
        .map(|found| found.name().to_owned())
        .collect();
    assert_eq!(names, ["done", "spared"]);
    Ok(())
}

#[test]
fn a_gated_write_lands_after_its_client_has_gone() -> Result<()> {
    let hcp = Hcp::start()?;
    let gate = hcp.inject(Fault::on("POST", WORKSPACES).gate_before());
    let connection = create(&hcp, "late")?;
    gate.arrived()?;
    drop(connection);
    assert!(get(&hcp, "/organizations/acme/workspaces/late")?.starts_with("HTTP/1.1 404"));
    gate.release();
    eventually("the write lands", || hcp.workspace("late"));
    Ok(())
}

#[test]
fn run_lists_have_a_stricter_limit() -> Result<()> {
    let hcp = Hcp::start()?;
    hcp.configure(|options| {
        options.rate_limits = Some(RateLimits {
            run_lists_per_minute: 1,
            ..RateLimits::default()
        })
    });
    let runs = format!("/workspaces/{}/runs", hcp.create_workspace("demo")?);
    assert!(get(&hcp, &runs)?.starts_with("HTTP/1.1 200"));
    let refused = get(&hcp, &runs)?;
    assert!(
        refused.contains("x-ratelimit-limit: 1\r\n") && refused.contains(r#""status":429"#),
        "{refused}"
    );
    assert!(get(&hcp, WORKSPACES)?.starts_with("HTTP/1.1 200"));
    Ok(())
}

#[test]
fn outputs_wait_for_processing_and_keep_every_digit() -> Result<()> {
    let digits = "123456789012345678901234567890.5";
    let hcp = Hcp::start()?;
    let id = hcp.create_workspace("demo")?;
    let outputs = format!("/workspaces/{id}/current-state-version-outputs");
    hcp.hold_processing(&id)?;
    hcp.set_state(
        &id,
        Configuration::resources(2).exact_output("big", digits)?,
    )?;
    assert!(get(&hcp, &outputs)?.starts_with("HTTP/1.1 503"));
    assert!(get(&hcp, WORKSPACES)?.contains(r#""resource-count":0"#));
    hcp.release_processing(&id)?;
    assert!(get(&hcp, &outputs)?.contains(&format!(r#""value":{digits}"#)));
    assert!(get(&hcp, WORKSPACES)?.contains(r#""resource-count":2"#));
    Ok(())
}

/// What `tests/conformance` expects to find, and the id of its narrow team.
fn seeded() -> Result<(Hcp, String)> {
    let configuration = Configuration::resources(3)
        .output("region", "eu-west-1")
        .sensitive_output("secret", "canary");
    let hcp = Hcp::start_with(Options {
        configuration: Some(configuration),
        rate_limits: None,
        ..Options::default()
    })?;
    hcp.add_project("platform");
    hcp.add_agent_pool("pool");
    hcp.add_ssh_key("deploy");
    hcp.add_variable_set("shared");
    hcp.add_run_task("scan");
    hcp.add_member("member@example.com");
    hcp.script(
        "scripted",
        [
            Script::default().fail(Phase::Plan, "Rate exceeded"),
            Script::default().hold(Phase::Plan),
        ],
    );
    hcp.provision(
        &hcp.create_workspace("in-use")?,
        Configuration::resources(1),
    )?;
    hcp.hold_processing(&hcp.create_workspace("processing")?)?;
    hcp.empty_state("processing")?;
    let team = hcp.add_team("narrow");
    hcp.grant("in-use", &team, "admin")?;
    Ok((hcp, team))
}

fn get(hcp: &Hcp, path: &str) -> Result<String> {
    send(hcp, "GET", path, "").map(reply)
}

fn create(hcp: &Hcp, name: &str) -> Result<TcpStream> {
    let body = json!({"data": {"type": "workspaces", "attributes": {"name": name}}});
    send(hcp, "POST", WORKSPACES, &body.to_string())
}

/// On a bare socket, to see exactly which bytes come back.
fn send(hcp: &Hcp, method: &str, path: &str, body: &str) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(hcp.address().trim_start_matches("http://"))?;
    write!(
        stream,
        "{method} /api/v2{path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\
         Content-Type: application/vnd.api+json\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    )?;
    Ok(stream)
}

fn reply(mut stream: TcpStream) -> String {
    let mut text = String::new();
    // A reset connection is an empty reply.
    let _ = stream.read_to_string(&mut text);
    text
}
