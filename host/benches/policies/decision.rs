//! One decision of the example `patient-retry`: as a module, natively, and as Rego here and in OPA.

use std::hint::black_box;
use std::time::Duration;

use anyhow::{Result, ensure};
use runwarden::lifecycle::{MAX_HISTORY, errors, history_entry};
use runwarden::policy::sandbox::{Call, LazyFacts};
use runwarden::policy::{Code, Limits, Policy, Sandbox, parse_answer};
use runwarden_sdk::prelude::{Actor, ErrorClass, Operation, Phase, Trigger};
use runwarden_sdk::testing::{given, json, run};
use runwarden_sdk::{FleetCounts, Input, Run, Step, guest, lazy};
use runwarden_tests::tools::{self, guest_builder, repo_path};

use crate::opa::{Opa, Times};
use crate::{Row, median, rego, timed};

#[path = "../../../examples/policies/patient-retry/src/lib.rs"]
mod patient_retry;

const ROUNDS: usize = 5;
/// The ways of asking take turns by the batch, so that a change in the machine's load strikes all.
const BATCHES: usize = 40;
const CALLS: usize = 100;

pub fn measure() -> Result<Vec<Row>> {
    let sandbox = Sandbox::new(Limits::default())?;
    let module = sandbox.compile(&build()?)?;
    let code = Code::Wasm(module.clone());
    let source = rego(include_str!("patient_retry.rego"), "");
    let rego = Policy::load(&sandbox, &source)?.code;
    let opa = Opa::new("patient_retry.rego", "data.runwarden.answer");
    let native = |json: &[u8]| guest::respond::<patient_retry::PatientRetry>(json);
    let call = |json: &[u8]| Call {
        input: json.to_vec(),
        ..Call::default()
    };
    let sandboxed = |json: &[u8]| module.call(call(json));

    for (class, attempts) in [
        (ErrorClass::Throttled, 3),
        (ErrorClass::Throttled, 6),
        (ErrorClass::Auth, 1),
    ] {
        let input = input(class, attempts);
        let json = serde_json::to_string(&input)?;
        let expected = parse_answer(&native(json.as_bytes()))?;
        for other in [
            parse_answer(&sandboxed(json.as_bytes()).answer?)?,
            rego.ask(&input).answer?,
            serde_json::from_value(opa.answer(&json)?)?,
        ] {
            ensure!(other == expected, "`{other}` is not `{expected}`");
        }
    }

    let (input, long) = (input(ErrorClass::Throttled, 3), with_full_history());
    // The module fetches the history, the failures and the fleet only if it uses them.
    let json = lazy::leaving_out(|| serde_json::to_string(&input))?;
    let everything = serde_json::to_string(&long)?;
    let lazily = |json: &[u8]| module.call_with(call(json), Some(LazyFacts::of(&input)));
    ensure!(module.is_lazy(), "the module would be given every fact");
    ensure!(json.len() >= 2000, "the input has {} bytes", json.len());
    let ways: [&dyn Fn() -> Duration; 6] = [
        &|| timed(|| native(black_box(json.as_bytes()))).0,
        &|| timed(|| lazily(black_box(json.as_bytes()))).0,
        &|| timed(|| code.ask(black_box(&input))).0,
        &|| timed(|| code.ask(black_box(&long))).0,
        &|| timed(|| sandboxed(black_box(everything.as_bytes()))).0,
        &|| timed(|| rego.ask(black_box(&input))).0,
    ];
    let (mut times, mut opa_times) = ([const { Vec::new() }; 6], Vec::new());
    for _ in 0..ROUNDS {
        for _ in 0..BATCHES {
            for (way, times) in ways.iter().zip(&mut times) {
                times.extend((0..CALLS).map(|_| way()));
            }
        }
        opa_times.push((opa.time(&json)?, opa.time_without_parsing(&json)?));
    }

    let [native, wasm, whole, unread, read, in_rego] = times.map(median);
    let over_rounds = |of: fn(&(Times, Times)) -> Duration| opa_times.iter().map(of);
    let best = over_rounds(|it| it.0.best).min().unwrap_or_default();
    let usual = median(over_rounds(|it| it.0.median).collect());
    let parsed = median(over_rounds(|it| it.1.median).collect());
    let (usage, ratio) = (code.ask(&input).usage, wasm.div_duration_f64(native));
    let (bytes, size, fuel) = (json.len(), module.size(), usage.fuel);
    Ok(vec![
        Row::new(
            format!("One decision on {bytes} bytes: fresh instance, all limits, module of {size}"),
            format!("{wasm:.1?}, {fuel} fuel; natively {native:.1?}: {ratio:.1} times"),
        )
        .against("at most 2.5 times", ratio <= 2.5),
        Row::new(
            "The same, with the host writing the input and reading the answer",
            format!("{whole:.1?}"),
        ),
        Row::new(
            format!("The same with a history of {MAX_HISTORY} failed runs, which it does not use"),
            format!("{unread:.1?}"),
        )
        .against("at most 20% more", unread <= whole.mul_f64(1.2)),
        Row::new(
            format!(
                "One decision that parses that history: {} bytes",
                everything.len()
            ),
            format!("{read:.1?}"),
        ),
        // Load slows OPA's collector most, so the module's median must beat its very best.
        Row::new(
            format!("The same rule in OPA {}, parsing included", Opa::version()?),
            format!("{usual:.1?}; at best {best:.1?}; {parsed:.1?} with the input already parsed"),
        )
        .against("slower than the module", wasm < best),
        Row::new(
            "The same Rego here, with the host writing the input and reading the answer",
            format!("{in_rego:.1?}, {} fuel", rego.ask(&input).usage.fuel),
        )
        .against("faster than OPA", in_rego < usual),
    ])
}

fn build() -> Result<Vec<u8>> {
    let mut command = guest_builder(env!("CARGO_BIN_EXE_runwarden"));
    command.args(["policy", "build"]);
    let path = tools::run(command.arg(repo_path("examples/policies/patient-retry"))).success();
    Ok(std::fs::read(path.trim_end())?)
}

/// A Workspace that Helm and Argo CD have labelled, whose run has failed and has been run again by hand.
fn input(class: ErrorClass, attempts: u32) -> Input {
    let error = "Error: creating EC2 Subnet: operation error EC2: CreateSubnet, exceeded maximum \
        number of attempts, 25, https response error StatusCode: 503, api error \
        RequestLimitExceeded: Request limit exceeded.\n\n  with aws_subnet.private[\"eu-west-1a\"]";
    let digest = |of: &str| Some(runwarden::lifecycle::digest([of]));
    given(Step::Retry)
        .label("app.kubernetes.io/instance", "network-production")
        .label("app.kubernetes.io/managed-by", "Helm")
        .label("app.kubernetes.io/part-of", "payments")
        .label("env", "production")
        .annotation("argocd.argoproj.io/sync-wave", "-1")
        .annotation("meta.helm.sh/release-name", "network-production")
        .annotation("meta.helm.sh/release-namespace", "payments")
        .annotation("runwarden.io/policies", "patient-retry")
        .namespace_label("kubernetes.io/metadata.name", "payments")
        .namespace_label("pod-security.kubernetes.io/enforce", "restricted")
        .tracked(run(Operation::Apply, Phase::Failed).error(class, error))
        .newer((run(Operation::Apply, Phase::Succeeded).plan_only()).started_by(Actor::Person))
        .attempts(attempts)
        .with(|input| {
            input.seed = 4_503_599_627_370_449;
            input.settings = json!({"limit": 5, "delay": "1m"});
            (input.inputs.desired, input.inputs.applied) = (digest("new"), digest("old"));
            let runs = &mut input.runs;
            for run in runs.tracked.iter_mut().chain(&mut runs.newer) {
                (run.created_at, run.input_digest) = (Some(input.now), digest("new"));
                run.trigger = run.is_ours().then_some(Trigger::Retry);
            }
            let error = runs.tracked.as_mut().and_then(|run| run.error.as_mut());
            error
                .into_iter()
                .for_each(|it| it.code = Some("RequestLimitExceeded".into()));
            fill_history(input, attempts as usize);
            let mut counts = FleetCounts::default();
            (counts.running, counts.failures) = (4, *input.runs.failures);
            input.fleet.namespace = counts;
        })
        .into()
}

fn with_full_history() -> Input {
    let mut input = input(ErrorClass::Throttled, 3);
    fill_history(&mut input, MAX_HISTORY);
    input
}

/// Makes the history this many runs that failed as the tracked one did.
fn fill_history(input: &mut Input, runs: usize) {
    let entry: Option<Run> = input.runs.tracked.as_ref().map(history_entry);
    *input.runs.history = Vec::from_iter(entry.into_iter().cycle().take(runs));
    errors::add_diagnostics(input);
}
