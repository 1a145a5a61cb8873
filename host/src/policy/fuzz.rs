//! Damaged configurations, manifests, selectors, settings, answers and modules.

use runwarden_policies::{BUILTINS, ChangeWindow};
use runwarden_sdk::testing::given;
use runwarden_sdk::time::Timestamp;
use runwarden_sdk::{Action, ChangeAction, Step};
use serde_json::{Value, json};

use super::sandbox::tests::command;
use super::sandbox::{Call, Sandbox};
use super::zones::Zones;
use super::{CONFIG_KEY, Config, Fault, Limits, ROLLOUT, Rollout, Selector, Source};
use super::{manifest, parse_answer, partial_config};
use crate::fuzz::{fuzz, fuzz_text, named};
use crate::state::{gzip, unpack};

const CONFIGS: &[&str] = &[
    "steps: [retry, review] # why\nmode: shadow\nbuiltin: \"standard\"\n\
    selector: &s\n  matchLabels: {env: prod}\n  matchExpressions:\n  - {key: a, operator: In, \
    values: [b]}\nnamespaceSelector: {<<: *s}\nsettings:\n  note: |\n    é\n  limit: 1.5e3\n",
    "enforcement: advisory\ntimeZones: [Europe/Berlin]\ninclude: [configuration, {values: [aws_*]}]\n",
];
const MANIFEST: &str = "kind: ConfigMap\nmetadata: {name: a, labels: {runwarden.io/policy: \
    'true'}}\ndata:\n  policy.yaml: |\n    steps: [retry]\nbinaryData: {policy.wasm: AGFzbQ==}\n";
const ANSWER: &str =
    r#"{"action":"start","after":"1h 30m","reason":"\u00e9","run":"run-1","mode":"no-refresh"}"#;

#[test]
fn a_config_is_read_or_is_refused_by_name_and_still_holds_some_step() {
    fuzz(CONFIGS, |bytes| {
        let config = named(Config::parse("file", bytes));
        let asked = config.clone().unwrap_or_else(|| {
            partial_config(&Source {
                binary_data: [(CONFIG_KEY.into(), bytes.into())].into(),
                ..Source::default()
            })
        });
        assert!(asked.steps().next().is_some());
        config.map(drop)
    });
}

#[test]
fn a_manifest_is_refused_by_name_or_reads_back_the_same() {
    fuzz(&[MANIFEST], |bytes| {
        let (source, role) = named(manifest::parse("file", bytes))?.pop()?;
        let written = manifest::render(&source, &role).unwrap();
        let again = manifest::parse("written", written.as_bytes()).expect(&written);
        assert_eq!(again[0].0, source, "{written}");
        Some(())
    });
}

#[test]
fn a_kept_copy_is_refused_or_reads_back_the_same() {
    let (source, _) = &manifest::parse("file", MANIFEST.as_bytes()).unwrap()[0];
    fuzz(&[unpack(&source.to_bytes().unwrap()).unwrap()], |bytes| {
        let source = Source::from_bytes(&gzip(bytes)).ok()?;
        assert_eq!(
            Source::from_bytes(&source.to_bytes().unwrap()).unwrap(),
            source
        );
        Some(())
    });
}

#[test]
fn a_rollout_is_refused_or_reads_back_the_same() {
    let seeds = [
        "stage: canary\ncandidate: b\nversion: \"0123456789ab\"\nobjects: [a, stack/b]\n\
        selector: {matchLabels: {env: dev}}\nnamespaces: [c]",
        r#"{"stage":"promoted","previous":"a"}"#,
    ];
    let read = |text: &str| Rollout::read(&[(ROLLOUT.into(), text.into())].into());
    fuzz_text(&seeds, move |text| {
        let rollout = read(text).ok()??;
        assert_eq!(read(&rollout.to_annotation()), Ok(Some(rollout)));
        Some(())
    });
}

#[test]
fn a_selector_is_refused_or_reads_back_the_same_and_never_selects_everything() {
    fuzz_text(
        &["a=b,c!=d, e in (f, g),h notin (i),!j,k.io/l==m,n"],
        |text| {
            let selector: Selector = text.parse().ok()?;
            assert!(!selector.is_empty() && selector.check().is_ok());
            let written = selector.to_string();
            assert_eq!(written.parse::<Selector>().unwrap().to_string(), written);
            Some(())
        },
    );
}

#[test]
fn a_zone_shows_the_time_that_the_database_gives() {
    let seeds = ["Europe/Berlin 1806197400", "Pacific/Apia 1325239200"];
    fuzz_text(&seeds, |text| {
        let (name, seconds) = text.split_once(' ')?;
        let named = [serde_json::from_value(json!(name)).ok()?];
        let now = Timestamp::from_unix(seconds.parse().ok()?);
        let zone = &Zones::default().supply(&named, now)[name];
        let exact = jiff::Timestamp::from_second(now.unix().cast_signed()).ok()?;
        let local = (runwarden_policies::time_zone(name).unwrap()).to_datetime(exact);
        // A policy's timestamps begin with 1970.
        (local.year() > 1970).then_some(())?;
        assert_eq!(zone.local.date, local.date().to_string());
        assert_eq!(zone.local.hour as i8, local.hour());
        assert_eq!(zone.local.minute as i8, local.minute());
        assert!(zone.previous(now, 2, 30) <= now && now < zone.next(now, 2, 30));
        Some(())
    });
}

#[test]
fn a_change_window_is_open_when_it_said_that_it_would_be() {
    let seeds = [
        r#"["2027-03-27T12:00:00Z",{"timeZone":"Europe/Berlin","windows":[{"days":["sun"],"from":"02:30","until":"04:00"}]}]"#,
        r#"["2027-12-20T05:00:00Z",{"windows":[{"days":["fri-mon"],"from":"22:00","until":"04:00"}],
        "freezes":[{"from":"2027-12-20","through":"2028-01-02"}]}]"#,
    ];
    fuzz(&seeds, |bytes| {
        let (now, settings): (Timestamp, Value) = serde_json::from_slice(bytes).ok()?;
        let ask = |step, now| {
            let input = given(step).with(|input| input.now = now);
            input.ask::<ChangeWindow>(settings.clone())
        };
        (ask(Step::Validate, now).action == Action::Pass).then_some(())?;
        let opens = now + ask(Step::Review, now).after?;
        assert_ne!(ask(Step::Review, opens).action, Action::Wait);
        Some(())
    });
}

#[test]
fn a_stock_policy_rejects_its_settings_or_answers_only_at_its_steps() {
    let seeds = [
        r#"["allowed-modules",{"sources":["acme/*"],"pinned":true}]"#,
        r#"["approve-harmless",{"sensitive":["t*"],"disposable":["t.a[\"k\"]"],"maxChanges":50}]"#,
        r#"["cancel-hung",{"planning":"30m","applying":"2h","retries":1,"startedBy":["person"]}]"#,
        r#"["circuit-breaker",{"failures":20,"maxRunning":50,"maxWait":"1h","classes":["auth"]}]"#,
        r#"["cost-limit",{"monthlyIncrease":200,"monthlyTotal":5000,"currency":"EUR"}]"#,
        r#"["deletion-protection",{"labels":["env=prod"],"namespaceLabels":["a"]}]"#,
        r#"["repair-drift",{"repair":[{"resources":["*"],"actions":["create"]}],"otherwise":"ask"}]"#,
        r#"["require-approvals",{"count":2,"groups":["sre"],"actions":["delete"]}]"#,
        r#"["required-tags",{"tags":["owner"],"values":{"env":["dev-*"]},"except":["m.*"]}]"#,
        r#"["retry-budget",{"budgets":{"unknown":20,"auth":0},"total":25}]"#,
        r#"["retry-by-class",{"classes":{"unknown":{"retries":48,"delay":"10m"}}}]"#,
        r#"["run-on-change",{"quietPeriod":"2m","ignore":["variable/*"]}]"#,
    ];
    fuzz(&seeds, |bytes| {
        let (name, settings): (String, Value) = serde_json::from_slice(bytes).ok()?;
        let builtin = BUILTINS.iter().find(|it| it.name == name)?;
        let ask = |step| {
            let mut input = given(step).label("env", "prod");
            if step == Step::Review {
                input = input.change(ChangeAction::Delete, "t.a[\"[redacted]\"]");
            }
            input.settings = settings.clone();
            (builtin.evaluate)(&input).action
        };
        (ask(Step::Validate) == Action::Pass).then_some(())?;
        for &step in Step::ALL {
            assert!(ask(step) == Action::Pass || builtin.steps.contains(&step));
        }
        Some(())
    });
}

#[test]
fn an_answer_is_nonsense_or_reads_back_the_same() {
    fuzz(&[ANSWER], |bytes| {
        let read = parse_answer(bytes);
        match &read {
            Ok(answer) => assert_eq!(parse_answer(&serde_json::to_vec(answer).unwrap()), read),
            Err(fault) => assert!(!fault.to_string().contains(char::is_control), "{fault:?}"),
        }
        read.ok().map(drop)
    });
}

#[test]
fn a_module_is_refused_or_runs_and_the_host_is_never_blamed() {
    let limits = Limits {
        fuel: 100_000,
        ..Limits::default()
    };
    let sandbox = Sandbox::new(limits).unwrap();
    fuzz(
        &[command(ANSWER, "(call $say (i32.const 1))")],
        move |bytes| {
            let answer = sandbox.compile(bytes).ok()?.call(Call::default()).answer;
            assert!(!matches!(answer, Err(Fault::Host(_))), "{answer:?}");
            Some(())
        },
    );
}
