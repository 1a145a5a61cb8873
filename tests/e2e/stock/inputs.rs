//! Seeded policy inputs, with settings to suit each stock policy.

use fastrand::Rng;
use serde_json::{Value, json};

const STEPS: &str = "reattach lock review progress delete retry start";
const PHASES: &str = "queued planning awaiting-confirmation applying succeeded failed failed \
                      failed cancelled discarded superseded vanished unknown";
const CLASSES: &str = "throttled network timeout auth quota locked conflict configuration denied \
                       interrupted leftovers unknown";
const TRIGGERS: &str = "requested inputs-changed drift drift retry destroy";
const ACTIONS: &str = "create update update update import replace delete forget unknown";
const ZONES: &str = "UTC Europe/Berlin America/Santiago Australia/Lord_Howe Africa/Casablanca \
                     Asia/Kathmandu America/Nuuk";

/// An input that is mostly about one of `steps`.
pub fn random(policy: &str, steps: &Value, seed: u64) -> Value {
    let mut dice = Dice(Rng::with_seed(seed));
    let step = if dice.one_in(5) {
        json!(dice.word(STEPS))
    } else {
        dice.pick(steps.clone())
    };
    // Up to 2100, so that times pass 2^31 and 2^32, which a 32-bit module could get wrong.
    let now = jiff::Timestamp::from_second(dice.0.i64(1_700_000_000..4_400_000_000)).unwrap();
    json!({
        "abi": 1, "step": step, "now": now, "seed": dice.0.u64(..1 << 53),
        "settings": dice.settings(policy),
        "object": dice.object(),
        "inputs": {
            "trigger": dice.word(TRIGGERS),
            "changed": dice.some(2, |dice| json!(dice.word("source variable/a variable/note"))),
            "changedSeconds": dice.0.u64(..120),
        },
        "state": {
            "resources": dice.pick(json!([null, 0, 3, 3])),
            "suspect": dice.one_in(10),
            "locks": dice.some(2, |dice| json!({
                "ours": dice.0.bool(), "alive": dice.pick(json!([null, true, false])),
            })),
        },
        "runs": {
            "tracked": dice.run(), "head": dice.run(), "newer": dice.some(3, Dice::run),
            "attempts": dice.pick(json!([0, 1, 1, 2, 3, 4, 9, 70, u32::MAX])),
            "failures": dice.failures(),
        },
        "fleet": {"namespace": {
            "running": dice.0.u32(..5), "failures": dice.failures(),
            "lastStartSeconds": dice.pick(json!([null, 5, 9000])),
        }},
        "plan": dice.plan(),
    })
}

/// What the inputs must draw from a policy, if they are to show that its two forms agree.
pub fn every_action(policy: &str) -> &'static str {
    match policy {
        "allowed-modules" | "cost-limit" | "required-tags" => "discard hold pass",
        "approve-harmless" => "approve hold pass",
        "cancel-hung" => "cancel pass retry wait",
        "change-window" => "pass release replan wait",
        "circuit-breaker" => "hold pass wait",
        "deletion-protection" => "hold pass release wait",
        "repair-drift" => "approve discard hold pass start wait",
        "require-approvals" => "discard hold pass wait",
        "retry-budget" | "retry-by-class" => "hold pass retry",
        "run-on-change" => "hold pass skip start wait",
        _ => {
            "approve attach destroy discard force-delete hold ignore pass release retry \
             safe-delete skip start unlock wait"
        }
    }
}

struct Dice(Rng);

impl Dice {
    fn settings(&mut self, policy: &str) -> Value {
        let settings = match policy {
            "allowed-modules" => return json!({"sources": ["acme/*"], "pinned": self.0.bool()}),
            "cost-limit" => return json!({"monthlyIncrease": 10.5, "monthlyTotal": 1000}),
            "require-approvals" => {
                let resources = self.pick(json!([null, ["aws_db*"]]));
                return json!({"count": 2, "groups": ["sre"], "resources": resources});
            }
            "required-tags" => return json!({"tags": ["team"], "values": {"env": ["pro?"]}}),
            "approve-harmless" => {
                json!({"disposable": ["null_*"], "sensitive": ["*.é?"], "maxChanges": 2})
            }
            "cancel-hung" => json!({"queued": "10m", "applying": null, "retries": 3}),
            "change-window" => {
                let (days, from) = (
                    self.word("mon-fri sat-mon sun"),
                    self.word("00:30 2:30 22:00"),
                );
                return json!({
                    "timeZone": self.word(ZONES),
                    "windows": [{"days": [days], "from": from, "until": self.word("02:15 17:00")}],
                    "freezes": [{"from": "2037-12-01", "through": "2040-02-29"}],
                });
            }
            "circuit-breaker" => json!({
                "scope": self.word("namespace namespace cluster"),
                "maxRunning": 3, "pauseStarts": true,
            }),
            "deletion-protection" => json!({"labels": ["env=prod"], "namespaceLabels": ["env"]}),
            "repair-drift" => json!({
                "repair": [{"resources": ["aws_*"], "attributes": ["tags*"]}],
                "otherwise": self.word("ask report"),
            }),
            "retry-budget" => json!({"budgets": {"quota": 99}, "total": 50, "maxDelay": "9000h"}),
            "retry-by-class" => json!({"classes": {"quota": {"retries": 99}}, "maxDelay": "9000h"}),
            "run-on-change" => json!({"quietPeriod": "1m", "ignore": ["*/note"]}),
            _ => json!({}),
        };
        self.pick(json!([{}, settings, settings]))
    }

    fn failures(&mut self) -> Value {
        json!({self.word(CLASSES): self.pick(json!([1, 2, 12, u32::MAX]))})
    }

    fn object(&mut self) -> Value {
        let labels = json!([{}, {"env": "prod"}, {"runwarden.io/protected": "true"}]);
        json!({
            "kind": self.word("Workspace Stack"),
            "labels": self.pick(labels),
            "namespaceLabels": self.pick(json!([null, {}, {}, {"env": "prod"}])),
            "annotations": {"runwarden.io/ignore-window": self.word("run-1 x y z")},
            "deletingSeconds": self.one_in(4).then_some(5),
            "deletionPolicy": self.word("retain soft destroy force"),
            "applyMethod": self.word("auto manual"),
            "abandoned": self.one_in(10),
            "dependencies": self.some(1, |dice| json!({"name": "vpc", "ready": dice.0.bool()})),
        })
    }

    fn run(&mut self) -> Value {
        json!({
            "id": self.word("run-1 run-2 run-3"),
            "operation": self.word("apply apply destroy refresh"),
            "phase": self.word(PHASES),
            "phaseSeconds": self.pick(json!([null, 0, 599, 600, 20_000, 200_000, u64::MAX])),
            "startedBy": self.word("operator operator operator person backend"),
            "endedBy": self.word("operator person"),
            "trigger": self.word(TRIGGERS),
            "planOnly": self.one_in(10),
            "error": {
                "class": self.word(CLASSES),
                "retryAfterSeconds": self.pick(json!([null, 5, 9000])),
            },
        })
    }

    fn plan(&mut self) -> Value {
        let changes = self.some(5, |dice| {
            let kind = dice.word("aws_vpc aws_db null_resource");
            json!({
                "address": format!("{kind}.{}", dice.word("a b été éa")), "type": kind,
                "action": dice.word(ACTIONS),
                "attributes": dice.pick(json!([null, ["tags.team"], ["tags.a", "size"]])),
                "after": {"tags": dice.pick(json!([null, {"$unknown": true}, {"team": "db", "env": "prod"}]))},
            })
        });
        let (is_signed, mut approvals) = (self.one_in(4), Vec::new());
        while is_signed && approvals.len() < 3 {
            let verdict = self.word("approve approve approve reject");
            let groups = [self.word("sre sre dev")];
            approvals
                .push(json!({"user": self.word("a b c"), "groups": groups, "verdict": verdict}));
        }
        let is_rejected = approvals.iter().any(|it| it["verdict"] == "reject");
        json!({
            "approved": (is_signed || self.one_in(6)) && !is_rejected,
            "approvals": approvals, "truncated": self.one_in(10),
            "counts": (!self.one_in(10)).then(|| json!({"update": changes.len()})),
            "changes": changes,
            "configuration": {"modules": self.some(2, |dice| json!({
                "address": "module.a", "source": dice.word("./a acme/vpc/aws other/vpc/aws"),
                "version": dice.pick(json!([null, "1.2.3", "~> 1.2"])),
            }))},
            "reports": {"cost": {"status": "ok", "data": {
                "diffTotalMonthlyCost": self.word("-3 0 10.5 10.505"),
                "totalMonthlyCost": self.word("999.999 1e4 NaN"),
            }}},
        })
    }

    fn one_in(&mut self, sides: u8) -> bool {
        self.0.u8(..sides) == 0
    }

    fn word(&mut self, words: &'static str) -> &'static str {
        let words: Vec<_> = words.split_whitespace().collect();
        words[self.0.usize(..words.len())]
    }

    fn pick(&mut self, list: Value) -> Value {
        self.0.choice(list.as_array().unwrap()).unwrap().clone()
    }

    fn some(&mut self, most: u8, make: impl Fn(&mut Self) -> Value) -> Vec<Value> {
        (0..self.0.u8(..=most)).map(|_| make(self)).collect()
    }
}
