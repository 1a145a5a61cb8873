//! Rego policies in the real engine.

use std::sync::LazyLock;

use runwarden_sdk::testing::given;
use runwarden_sdk::{Answer, ErrorClass, Input, Step};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use crate::files::Folder;
use crate::policy::{Fault, Limits, Policy, Sandbox, Source, rego_folder};

static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| Sandbox::new(Limits::default()).unwrap());

fn source(files: &[(&str, &str)]) -> Source {
    let data = files.iter().map(|&(key, text)| (key.into(), text.into()));
    Source {
        data: data.collect(),
        ..Source::default()
    }
}

fn load(files: &[(&str, &str)]) -> Result<Policy, String> {
    Policy::load(&SANDBOX, &source(files)).map_err(|error| error.to_string())
}

fn ours(rules: &str) -> Policy {
    load(&[("policy.rego", &format!("package runwarden\n{rules}"))]).unwrap()
}

fn ask(rules: &str) -> Result<Answer, Fault> {
    ours(rules).ask(&given(Step::Retry)).answer
}

fn review(policy: &Policy, plan: &Value) -> Answer {
    let plan = to_raw_value(plan).unwrap();
    let outcome = policy.code.ask_with(&given(Step::Review), Some(&plan));
    outcome.answer.unwrap()
}

fn findings(answer: &Answer) -> Vec<String> {
    answer.findings.iter().map(ToString::to_string).collect()
}

#[test]
fn the_rule_answer_is_the_answer_and_undefined_passes() {
    let rego = r#"package runwarden
        answer := {"action": "retry", "after": input.settings.delay} if {
            print("class", input.runs.tracked.error.class)
            input.runs.tracked.error.class == "throttled"
        }"#;
    let policy = load(&[
        ("policy.rego", rego),
        ("policy.yaml", "settings: {delay: 90s}"),
    ])
    .unwrap();
    let ask = |class| policy.ask(&given(Step::Retry).failed(class));

    let first = ask(ErrorClass::Throttled);
    assert_eq!(
        first.answer.as_ref().unwrap().to_string(),
        "retry after 1m30s"
    );
    assert_eq!(first.log, "policy.rego:3: class throttled\n");
    assert_eq!(ask(ErrorClass::Auth).answer, Ok(Answer::default()));
    // Even the fuel is the same, so a call leaves nothing behind.
    assert_eq!(ask(ErrorClass::Throttled), first);
}

#[test]
fn every_way_to_reach_the_input_sees_all_of_it() {
    for (prelude, value) in [
        ("", "input.object.labels.env"),
        ("", r#"input["object"].labels["env"]"#),
        ("key := \"labels\"", "input.object[key].env"),
        ("", r#"object.get(input, ["object", "labels", "env"], "")"#),
        ("", "concat(\"\", [it | some it in input.object.labels])"),
        ("import input.object as it", "it.labels.env"),
        ("import input as facts", "facts.object.labels.env"),
        ("f(_) := input.object.labels.env", "f(1)"),
        ("env := 1 if false else := input.object.labels.env", "env"),
    ] {
        let rules = format!("{prelude}\nanswer := {{\"action\": \"hold\", \"reason\": {value}}}");
        let answer = ours(&rules).ask(&given(Step::Retry).label("env", "prod"));
        assert_eq!(answer.answer.unwrap().to_string(), "hold (prod)", "{value}");
    }
}

#[test]
fn a_mistake_is_refused_on_load_with_its_file_and_line() {
    let ours = |rules: &str| format!("package runwarden\n\n{rules}");
    let main = |rules: &str| format!("package main\n\n{rules}");
    for (rego, expected) in [
        (ours("answer := 1 if {\n  1 ==\n}"), "a.rego:5:1: "),
        (
            main("deny[m] { m := 1 }\ndeny[m] {\n  m := ) }"),
            "a.rego:4:9: ",
        ),
        (
            ours("answer := http.send({})"),
            "a.rego:3:11: the built-in `http.send` is not",
        ),
        (
            ours("answer := rand.intn(\"a\", 2)"),
            "a.rego:3:11: the built-in `rand.intn`",
        ),
        (
            ours("answer if { false; [1 | lowr(1)] }"),
            "a.rego:3:25: `lowr` is neither",
        ),
        (
            ours("answer if startswith(\"a\")"),
            "takes 2 arguments, not 1",
        ),
        (main("deny[m] {\n  m := ) }"), "a.rego:3:9: expecting"),
        (ours("answer := 1 if x > 1"), "a.rego:3:16: "),
        (ours("anwser := 1"), "has no rule `answer`"),
        (
            ours("same(x, x) := true\nanswer := 1"),
            "a.rego:3:9: give each parameter",
        ),
        (main("deny contains data.baned[_]"), "data.baned"),
        (main("denied contains 1"), "has no rule `deny`"),
        (
            main("deny[m] if m := \"a\""),
            "a.rego:3:1: this rule gives no message",
        ),
        (main("deny if true"), "write `deny contains msg if`"),
        (
            "# x\npackage runwardn".into(),
            "a.rego:2: `package runwardn` is never asked",
        ),
        (
            String::new(),
            "a.rego:1: a Rego file starts with its package",
        ),
    ] {
        let error = load(&[("a.rego", &rego)]).unwrap_err();
        assert!(error.contains(expected), "{rego}\n{error}");
    }
}

#[test]
fn what_lies_beside_the_rego_must_be_meant_for_it() {
    for (key, text, expected) in [
        ("policy.yml", "", "did you mean `policy.yaml`?"),
        ("config.yaml", "mode: shadow", "unknown ConfigMap key"),
        ("policy.yaml", "steps: [retry]", "only at `review`"),
        ("policy.yaml", "builtin: standard", "both Rego and"),
        ("b.rego", "package runwarden", "make a policy of each"),
        ("b.json", "[1]", "b.json: a data file holds a map"),
        (
            "b.yaml",
            "x: {z: 2}",
            "b.yaml: another file also sets `data.x.z`",
        ),
    ] {
        let rego = ("a.rego", "package main\ndeny contains \"no\"");
        let error = load(&[rego, ("a.json", r#"{"x": {"z": 1}}"#), (key, text)]).unwrap_err();
        assert!(error.contains(expected), "{key}: {error}");
    }
}

#[test]
fn only_a_rejection_counts_at_validate() {
    let rego = r#"package runwarden
        answer := {"action": "hold"} if not input.object.labels.team
        answer := "nonsense" if not input.object.labels.env
        answer := {"action": "reject", "reason": "no limit"} if {
            input.step == "validate"
            not input.settings.limit
        }"#;
    let with = |config| load(&[("policy.rego", rego), ("policy.yaml", config)]).map(drop);
    assert_eq!(with("settings: {limit: 1}"), Ok(()));
    assert_eq!(with(""), Err("it rejects its settings: no limit".into()));
}

#[test]
fn an_endless_greedy_or_contradictory_rule_is_a_fault() {
    let at_retry = |body: &str| {
        ask(&format!(
            "n := numbers.range(1, 1000)\nanswer := 1 if {{\ninput.step == \"retry\"\n{body}\n}}"
        ))
    };
    let endless = at_retry("n[_] + n[_] + n[_] + n[_] < 0");
    assert!(matches!(endless, Err(Fault::Fuel(_))), "{endless:?}");
    let greedy = at_retry("count(numbers.range(1, 100000000)) > 0");
    assert!(matches!(greedy, Err(Fault::Memory(_))), "{greedy:?}");

    for (rules, expected) in [
        ("f(x) := f(x)\nanswer := f(1)", "nesting"),
        ("answer := 1\nanswer := 2", "failed at policy.rego:3:"),
        ("answer := \"hold\"", "`answer` must be an object"),
        ("answer := {\"action\": \"hodl\"}", "`hodl`"),
        (
            "answer := time.clock([0, \"Europe/Pariss\"])",
            "is not a time zone",
        ),
        ("answer := regex.match(\"(\", \"\")", "`(` is invalid"),
    ] {
        let fault = ask(rules).unwrap_err().to_string();
        assert!(fault.contains(expected), "{rules}\n{fault}");
    }
}

/// Each expression is true in OPA as well.
#[test]
fn built_ins_and_negations_answer_as_in_opa() {
    let expressions = include_str!("testdata/true_in_opa.txt").lines();
    let rules =
        expressions.map(|it| format!("wrong contains {} if count([1 | {it}]) == 0\n", json!(it)));
    let answer = r#"answer := {"action": "hold", "reason": concat("\n", wrong)}"#;
    let answer = ask(&format!("{}{answer}", String::from_iter(rules))).unwrap();
    assert_eq!(answer.reason.unwrap(), "");
}

/// conftest gives the same messages.
#[test]
fn rules_that_regorus_alone_would_misjudge_deny_as_in_opa() {
    for (rules, expected) in [
        (
            r#"deny contains {"msg": "a", "address": input.none} if true"#,
            "",
        ),
        (r#"deny contains sprintf("%v", [input.none]) if true"#, ""),
        ("x := \"a\" if false else := \"b\"\ndeny contains x", "b"),
        ("f(x) { x == 1 } { x == 2 }\ndeny[\"two\"] { f(2) }", "two"),
        (
            "deny contains v if { walk(input, [_, v]); is_string(v) }",
            "leaf",
        ),
        (
            "deny contains v if { [_, v] := walk(input); is_string(v) }",
            "leaf",
        ),
        ("deny contains v if some v in input.null", ""),
        ("deny contains \"a\" if input.null + 1 > 0", ""),
        (
            "v := \"rule\"\ndeny contains v if { some v; v = input.deep[_] }",
            "leaf",
        ),
    ] {
        let policy = load(&[("a.rego", &format!("package main\n{rules}"))]).unwrap();
        let answer = review(&policy, &json!({"null": null, "deep": ["leaf"]}));
        assert_eq!(answer.reason.unwrap_or_default(), expected, "{rules}");
    }
}

#[test]
fn a_package_can_import_the_one_above_it_and_a_variable_can_hide_an_import() {
    let main = r#"package main
        import data.s3.open
        deny contains it if some it in open.buckets
        warn contains it if some it in data.s3.other.buckets
        warn contains open.name if some open in [{"name": "hidden"}]
        warn contains it if it := concat("", [deny | some open, deny in {"a": "logs"}])"#;
    let below = |name| format!("package s3.{name}\nimport data.s3\nbuckets contains s3.all[_]");
    let policy = load(&[
        ("a.rego", main),
        ("b.rego", "package s3\nall := input.buckets"),
        ("c.rego", &below("open")),
        ("d.rego", &below("other")),
    ]);
    let answer = review(&policy.unwrap(), &json!({"buckets": ["logs"]}));
    let all = ["error: logs", "warning: hidden", "warning: logs"];
    assert_eq!(findings(&answer), all);
}

#[test]
fn data_in_an_artifact_from_conftest_goes_under_its_folders() {
    let policy = load(&[
        ("policy/main.rego", "package main\ndeny contains data.a.b.c"),
        ("policy/a/b/any.json", r#"{"c": "nested"}"#),
    ]);
    assert_eq!(
        findings(&review(&policy.unwrap(), &json!({}))),
        ["error: nested"]
    );
}

#[test]
fn the_clock_is_the_inputs() {
    let policy = ours(
        r#"answer := {"action": "hold", "reason": time.format([time.now_ns(), "Europe/Paris"])}"#,
    );
    let input: Input =
        serde_json::from_value(json!({"step": "start", "now": "2027-07-01T22:30:00Z"})).unwrap();
    let reason = policy.ask(&input).answer.unwrap().reason.unwrap();
    assert_eq!(reason, "2027-07-02T00:30:00+02:00");
}

#[test]
fn conftests_rules_hold_warn_and_pass_in_either_version_with_data() {
    let v0 = r#"package main
        import data.lib.plan
        deny[msg] {
            change := plan.created[_]
            change.type == data.banned[_]
            msg := sprintf("%s is banned", [change.address])
        }
        deny_legacy[msg] { re_match(`^old_`, plan.created[_].type); msg := "it is old" }
        warn_limit := 5"#;
    let v1 = r#"package main
        violation_open contains {"msg": "it is open", "address": change.address} if {
            some change in input.resource_changes
            change.change.after.open
        }
        warn contains "it is large" if count(input.resource_changes) > 1
        exception contains ["legacy"] if input.variables.legacy.value"#;
    let lib = "package lib.plan\ncreated contains it if some it in input.resource_changes";
    let policy = load(&[
        ("a.rego", v0),
        ("b.rego", v1),
        ("lib.rego", lib),
        ("a_test.rego", "package main\ntest_it if parse_config(1, 2)"),
        ("banned.yaml", "banned: [user]"),
    ])
    .unwrap();
    let change = |r#type: &str, open: bool| json!({"address": format!("{type}.a"), "type": r#type, "change": {"after": {"open": open}}});
    let of = |changes: &[Value]| review(&policy, &json!({"resource_changes": changes}));

    assert_eq!(Vec::from_iter(policy.config.steps()), [Step::Review]);
    assert_eq!(of(&[change("disk", false)]), Answer::default());

    let warned = of(&[change("disk", false), change("vm", false)]);
    assert_eq!(warned.to_string(), "pass");
    assert_eq!(findings(&warned), ["warning: it is large"]);

    let denied = of(&[change("user", false), change("vm", true)]);
    assert_eq!(denied.to_string(), "hold (user.a is banned (and 1 more))");
    let all = [
        "error: user.a is banned",
        "error: vm.a: it is open",
        "warning: it is large",
    ];
    assert_eq!(findings(&denied), all);

    let mut plan = json!({"resource_changes": [change("old_vm", false)]});
    assert_eq!(review(&policy, &plan).to_string(), "hold (it is old)");
    plan["variables"] = json!({"legacy": {"value": true}});
    assert_eq!(review(&policy, &plan), Answer::default());

    assert_eq!(policy.ask(&given(Step::Review)).answer, Err(Fault::NoPlan));
}

#[test]
fn ten_thousand_changes_with_values_are_reviewed_within_the_default_limits() {
    let rego = r#"package main
        deny contains sprintf("%s has no owner", [it.address]) if {
            some it in input.resource_changes
            not it.change.after.tags.owner
        }"#;
    let changes = (0..10_000).map(|n| {
        let tags = (0..20).map(|tag| format!(r#""cost-centre-{tag:02}":"{n:016}-{tag:016}""#));
        let values = format!(r#"{{"tags":{{{}}}}}"#, Vec::from_iter(tags).join(","));
        format!(r#"{{"address":"a.n{n}","change":{{"before":{values},"after":{values}}}}}"#)
    });
    let plan = format!(
        r#"{{"resource_changes":[{}]}}"#,
        Vec::from_iter(changes).join(",")
    );
    assert!(plan.len() > 20_000_000);
    let plan = serde_json::value::RawValue::from_string(plan).unwrap();

    // A loaded machine must not fail this, so time is left to the benchmark.
    let limits = Limits {
        timeout: std::time::Duration::from_secs(300),
        ..Limits::default()
    };
    let policy = Policy::load(&Sandbox::new(limits).unwrap(), &source(&[("a.rego", rego)]));
    let outcome = (policy.unwrap().code).ask_with(&given(Step::Review), Some(&plan));
    let answer = outcome.answer.unwrap();
    assert_eq!(
        answer.to_string(),
        "hold (a.n0 has no owner (and 9999 more))"
    );
    assert_eq!(
        answer.findings.len() as u64 + answer.omitted_findings,
        10_000
    );
}

#[test]
fn the_digest_follows_the_rego_and_the_data_but_not_their_encoding() {
    let digest = |rego: &str, data| {
        let policy = load(&[("policy.rego", rego), ("data.yaml", data)]);
        policy.unwrap().code.digest()
    };
    let rego = "package main\ndeny contains \"a\"\n";
    let first = digest(rego, "a: 1");
    let on_windows = format!("\u{feff}{}", rego.replace('\n', "\r\n"));
    assert_eq!(digest(&on_windows, "{a: 1}"), first);
    assert_ne!(digest(&rego.replace("\"a\"", "\"b\""), "a: 1"), first);
    assert_ne!(digest(rego, "a: 2"), first);
}

#[test]
fn a_folder_gives_its_rego_and_only_the_data_that_it_refers_to() {
    let rego = "package main\nimport data.lib\ndeny contains data.a.b.c\nwarn contains data.top";
    let dir = tempfile::tempdir().unwrap();
    let write = |path: &str, text: &str| {
        let path = dir.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    };
    write("policy/main.rego", rego);
    write("policy/main_test.rego", "");
    write("policy/my lib/x.rego", "package lib");
    write("data/a/b/any.yaml", "c: nested");
    write("data/any.json", r#"{"top": "level"}"#);
    write("terraform.tfvars.json", r#"{"password": "top secret"}"#);
    write("prod.auto.tfvars.json", r#"{"top": "secret"}"#);
    write(
        "a/plan.json",
        r#"{"terraform_version": "1.9.0", "format_version": "1.2"}"#,
    );
    write("secrets.yaml", "token: secret");
    write(
        "policy/more.rego",
        "package main\nwarn contains it if { databases := []; it := databases[_] }",
    );
    write("gatekeeper/other.rego", "package runwarden");
    write("tests/case.yaml", "top: 1");
    write(".terraform/other.rego", "");
    let read = || rego_folder::read(&Folder::open(dir.path()).unwrap());

    let entries = read().unwrap();
    let keys = [
        "data.a.b.any.yaml",
        "data.any.json",
        "policy.main.rego",
        "policy.more.rego",
        "policy.my_lib.x.rego",
    ];
    assert_eq!(Vec::from_iter(entries.keys()), keys);
    let files = Vec::from_iter(entries.iter().map(|(key, text)| (&**key, &**text)));
    let answer = review(&load(&files).unwrap(), &json!({}));
    assert_eq!(findings(&answer), ["error: nested", "warning: level"]);

    for name in ["polcy.yaml", "config.yaml", "policy.yaml.txt"] {
        write(name, "mode: shadow");
        let error = read().unwrap_err().to_string();
        assert!(
            error.contains(&format!("{name} would be ignored")),
            "{error}"
        );
        std::fs::remove_file(dir.path().join(name)).unwrap();
    }
}
