//! Input past each limit of docs/reference/limits.md, under a cap on memory and on CPU time.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use runwarden_tests::prelude::*;
use runwarden_tests::tools::{self, Output, isolated, runwarden_bin};
use tempfile::tempdir;

use crate::common::{assert_says, exits};

/// 1 GiB and 20 s. The cap is on data, because the sandbox reserves far more addresses than it uses.
const CAPPED: &str = r#"ulimit -c 0 && ulimit -d 1048576 && ulimit -t 20 && exec "$@" </dev/zero"#;
const MIB: usize = 1 << 20;
const CASE: &str = "{policy: 'builtin:standard', cases: [{name: a, step: retry, expect: retry}]}";

/// Runs the binary in a folder, with a standard input that never ends.
fn capped(dir: impl AsRef<Path>, args: &str) -> Output {
    let mut shell = isolated("sh");
    shell.args(["-c", CAPPED, "sh"]).arg(runwarden_bin());
    tools::run(shell.args(args.split(' ')).current_dir(dir))
}

#[track_caller]
fn refuses(dir: impl AsRef<Path>, args: &str, words: &str) {
    assert_says(&exits(2, capped(dir, args)), words);
}

/// Makes a file of zeros that takes no disk.
fn sparse(path: impl AsRef<Path>, bytes: usize) -> Result<()> {
    Ok(File::create(path)?.set_len(bytes as u64)?)
}

/// A plan that creates one resource with this value.
fn plan(value: &str, is_sensitive: bool) -> String {
    let (after, marks) = (json!({"value": value}), json!({"value": is_sensitive}));
    let change = json!({"actions": ["create"], "after": after, "after_sensitive": marks});
    let changes = json!([{"address": "a.b", "type": "a", "change": change}]);
    json!({"format_version": "1.2", "terraform_version": "1.9.0", "resource_changes": changes})
        .to_string()
}

#[test]
fn an_endless_input_is_refused_at_its_limit() -> Result<()> {
    let dir = tempdir()?;
    for (args, limit) in [
        ("import -", "4 MiB"),
        ("policy test /dev/stdin", "4 MiB"),
        ("policy inspect /dev/stdin", "8 MiB"),
        ("policy eval builtin:standard", "32 MiB"),
        ("policy eval builtin:standard --plan /dev/stdin", "96 MiB"),
        ("policy replay builtin:standard", "256 MiB"),
        ("operator --policy-key /dev/stdin", "64 KiB"),
        ("operator --job-ca-file /dev/stdin", "4 MiB"),
    ] {
        refuses(&dir, args, &format!("is larger than the limit of {limit}"));
    }
    Ok(())
}

#[test]
fn a_huge_file_is_refused_by_its_name() -> Result<()> {
    for (file, args, limit) in [
        ("a.yaml", "import a.yaml", "4 MiB"),
        ("a.yaml", "policy test .", "4 MiB"),
        ("a.yaml", "policy inspect a.yaml", "4 MiB"),
        ("policy.yaml", "policy pack", "4 MiB"),
        ("policy.rego", "policy pack", "4 MiB"),
        ("policy.wasm", "policy pack", "8 MiB"),
        ("a", "policy eval builtin:standard --plan a", "96 MiB"),
        ("a", "policy replay builtin:standard a", "256 MiB"),
    ] {
        let dir = tempdir()?;
        sparse(dir.path().join(file), 4096 * MIB)?;
        let words = format!("{file} is larger than the limit of {limit}");
        refuses(&dir, args, &words);
    }
    Ok(())
}

#[test]
fn yaml_is_refused_for_its_depth_its_documents_or_its_aliases() -> Result<()> {
    let dir = tempdir()?;
    let aliases = format!(
        "a: &a {}\nb: [{}]",
        "x".repeat(100_000),
        "*a, ".repeat(50_000)
    );
    for (text, words) in [
        ("- ".repeat(100_000), "deeper than the limit of 48 levels"),
        (
            "---\na: b\n".repeat(2_000),
            "more documents than the limit of 1000",
        ),
        (
            aliases,
            "with its aliases expanded, the file is over the limit",
        ),
    ] {
        fs::write(dir.path().join("a.yaml"), text)?;
        refuses(&dir, "import a.yaml", words);
    }
    Ok(())
}

#[test]
fn deep_json_overflows_no_stack() -> Result<()> {
    let dir = tempdir()?;
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    fs::write(
        dir.path().join("a"),
        plan("deep", false).replace("\"deep\"", &deep),
    )?;
    refuses(
        &dir,
        "policy eval builtin:standard --plan a",
        "not a plan's JSON",
    );

    fs::write(dir.path().join("a"), deep + &" ".repeat(4 * MIB))?;
    refuses(&dir, "policy replay builtin:standard a", "recursion limit");
    Ok(())
}

#[test]
fn a_module_is_unpacked_only_up_to_its_limit() -> Result<()> {
    let (dir, mut gzip) = (tempdir()?, GzEncoder::new(Vec::new(), Compression::best()));
    gzip.write_all(&vec![0; MIB])?;
    fs::write(dir.path().join("a.wasm.gz"), gzip.finish()?.repeat(1_500))?;
    refuses(&dir, "policy inspect a.wasm.gz", "8 MiB");
    Ok(())
}

#[test]
fn a_folder_of_rego_has_a_limit_in_all() -> Result<()> {
    let dir = tempdir()?;
    for number in 0..400 {
        sparse(dir.path().join(format!("a{number}.rego")), 4 * MIB)?;
    }
    refuses(
        &dir,
        "policy inspect",
        "its data are larger than the limit of 32 MiB",
    );
    Ok(())
}

#[test]
fn large_records_are_parsed_one_object_at_a_time() -> Result<()> {
    let dir = tempdir()?;
    let (file, replay) = (dir.path().join("a"), "policy replay builtin:standard a");
    fs::write(&file, format!("[{}0]", "0,".repeat(20 * MIB)))?;
    refuses(&dir, replay, "expected a decision");

    let other = |size: usize| json!({"kind": "ConfigMap", "data": {"a": "x".repeat(size)}});
    fs::write(&file, json!({"items": [other(9 * MIB)]}).to_string())?;
    refuses(&dir, replay, "an object is larger than the limit of 8 MiB");

    let scenario = "{name: a, timeline: [delete], expect: {status: Gone}}";
    fs::write(&file, format!("scenarios: [{scenario}]"))?;
    let played = capped(&dir, "policy test builtin:standard a -v -o json").success();
    let played: serde_json::Value = serde_json::from_str(&played)?;
    let decision = &played["tests"][0]["decisions"][0];
    let list = json!({"items": [decision, other(5 * MIB), decision]});
    fs::write(
        &file,
        format!("{list:#} {{\"items\": []}} [{decision}] {decision}"),
    )?;
    assert_says(&capped(&dir, replay).success(), "0 of 4 decisions");
    Ok(())
}

#[test]
fn a_plan_may_be_larger_than_a_file_of_yaml_even_beside_rego() -> Result<()> {
    let dir = tempdir()?;
    fs::write(
        dir.path().join("plan.json"),
        plan("a", false) + &" ".repeat(4 * MIB),
    )?;
    let rego = "package main\n\ndeny contains it.address if {\n\
                \tsome it in input.resource_changes\n\tit.type in data.types\n}\n";
    fs::write(dir.path().join("main.rego"), rego)?;
    fs::write(dir.path().join("types.json"), r#"{"types": ["a"]}"#)?;
    // The interpreter may have to be compiled first, which the cap does not allow for.
    let mut eval = isolated(runwarden_bin());
    let eval = eval.args(["policy", "eval", "--plan=plan.json"]);
    assert_says(&tools::run(eval.current_dir(&dir)).success(), "a.b");
    Ok(())
}

#[test]
fn a_secret_that_can_be_decoded_again_and_again_is_masked() -> Result<()> {
    let dir = tempdir()?;
    let secret = format!("%{}41", "25".repeat(30_000));
    fs::write(dir.path().join("a"), plan(&secret, true))?;
    let answer = capped(&dir, "policy eval builtin:standard --plan a").success();
    assert_says(&answer, "approve");
    Ok(())
}

#[test]
fn links_that_loop_lead_to_each_test_once() -> Result<()> {
    let dir = tempdir()?;
    fs::write(dir.path().join("a.yaml"), CASE)?;
    for number in 0..10 {
        symlink(".", dir.path().join(format!("link{number}")))?;
    }
    assert_says(&capped(&dir, "policy test .").success(), "\n1 passed");
    Ok(())
}

#[test]
fn an_annotation_may_be_full_of_names() -> Result<()> {
    let dir = tempdir()?;
    let names = Vec::from_iter((0..40_000).map(|number| format!("p{number:x}"))).join(",");
    let given = json!({"annotations": {"runwarden.io/policies": names}});
    let scenario =
        json!({"name": "a", "given": given, "timeline": ["delete"], "expect": {"status": "Gone"}});
    fs::write(
        dir.path().join("a"),
        json!({"scenarios": [scenario]}).to_string(),
    )?;
    capped(&dir, "policy test builtin:standard a").success();
    Ok(())
}
