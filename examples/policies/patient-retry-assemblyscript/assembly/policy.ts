// The patient-retry policy in AssemblyScript: it retries a run that was throttled, ever more
// slowly. Any other failure needs a person. There is no SDK: a policy reads JSON and writes JSON.

import { JSON } from "json-as";
import { STDOUT, readInput, write } from "./wasi";

/** The facts that this policy reads. `runwarden policy schema input` lists them all. */
@json
class Input {
  step: string = "";
  settings: Map<string, JSON.Value> | null = null;
  runs: Runs = new Runs();
}

@json
class Runs {
  attempts: u32 = 0;
  tracked: Run | null = null;
}

@json
class Run {
  error: RunError | null = null;
}

@json
class RunError {
  @alias("class")
  kind: string = "";
}

@json
class Answer {
  action: string = "pass";
  after: string | null = null;
  reason: string | null = null;
}

class Settings {
  limit: u32 = 0;
  delaySeconds: u64 = 0;
}

function decide(input: Input): Answer {
  const settings: Settings | null = readSettings(input.settings);
  if (!settings) {
    const reason: string = "settings: expected `limit`, a count, and `delay`, such as 90s or 1h 30m";
    return { action: input.step == "validate" ? "reject" : "hold", reason };
  }
  return input.step == "retry" ? retry(settings, input.runs) : new Answer();
}

function retry(settings: Settings, runs: Runs): Answer {
  const run: Run | null = runs.tracked;
  const error: RunError | null = run ? run.error : null;
  if (!error || error.kind != "throttled") {
    return { action: "hold", reason: "only throttling is retried" };
  }
  if (runs.attempts > settings.limit) {
    return { action: "hold", reason: `still throttled after ${runs.attempts} attempts` };
  }
  let delay: u64 = settings.delaySeconds;
  for (let n: u32 = 1; n < runs.attempts && delay < u32.MAX_VALUE; n++) delay *= 2;
  return { action: "retry", after: `${delay}s`, reason: "throttled" };
}

function readSettings(given: Map<string, JSON.Value> | null): Settings | null {
  if (!given || given.size != 2 || !given.has("limit") || !given.has("delay")) return null;
  const limit: JSON.Value = given.get("limit");
  const delay: JSON.Value = given.get("delay");
  if (limit.type != JSON.Types.F64 || delay.type != JSON.Types.String) return null;
  const count: f64 = limit.get<f64>();
  const seconds: i64 = parseSeconds(delay.get<string>());
  if (f64(u32(count)) != count || seconds < 0) return null;
  return { limit: u32(count), delaySeconds: u64(seconds) };
}

/** Reads `90s`, `1m30s` or `1h 30m`. Anything else is -1. */
function parseSeconds(text: string): i64 {
  let total: i64 = 0;
  let digits: string = "";
  for (let i: i32 = 0; i < text.length; i++) {
    const c: string = text.charAt(i);
    const unit: i64 = c == "h" ? 3600 : c == "m" ? 60 : c == "s" ? 1 : 0;
    if (unit > 0 && digits != "") {
      total += i64.parse(digits) * unit;
      digits = "";
    } else if (c >= "0" && c <= "9") {
      digits += c;
    } else if (c != " ") {
      return -1;
    }
  }
  return digits == "" && text.trim() != "" ? total : -1;
}

write(STDOUT, JSON.stringify<Answer>(decide(JSON.parse<Input>(readInput()))));
