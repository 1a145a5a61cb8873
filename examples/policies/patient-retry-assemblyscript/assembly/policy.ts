// The patient-retry policy in AssemblyScript. It retries the operator's own throttled runs with a
// doubling delay. Other failures need a person. It needs no SDK: a policy reads and writes JSON.

import { JSON } from "assemblyscript-json/assembly";
import { STDOUT, readInput, write } from "./wasi";

class Settings {
  limit: i64 = 0;
  delaySeconds: i64 = 0;
}

/** `runwarden policy schema input` lists the facts in `input`. */
function decide(input: JSON.Obj): JSON.Obj {
  const step: string = text(input, "step");
  const settings: Settings | null = readSettings(object(input, "settings"));
  if (!settings) {
    const reason: string = "settings: expected `limit`, a count, and `delay`, such as 90s or 1h 30m";
    return answer(step == "validate" ? "reject" : "hold", reason);
  }
  if (step != "retry" || !isOursToRetry(input)) return answer("pass");
  return retry(settings, object(input, "runs"));
}

/** False for someone else's run, a run that was ended on purpose, or a suspect state. */
function isOursToRetry(input: JSON.Obj): bool {
  const run: JSON.Obj = object(object(input, "runs"), "tracked");
  const state: JSON.Obj = object(input, "state");
  const failed: bool = text(run, "phase") == "failed" || text(run, "phase") == "vanished";
  const inDoubt: bool = flag(state, "suspect") || length(state, "pendingOperations") > 0;
  return text(run, "startedBy") == "operator" && failed && !inDoubt;
}

function retry(settings: Settings, runs: JSON.Obj): JSON.Obj {
  const attempts: i64 = count(runs, "attempts");
  if (text(object(object(runs, "tracked"), "error"), "class") != "throttled") {
    return answer("hold", "only throttling is retried");
  }
  if (attempts > settings.limit) {
    return answer("hold", `still throttled after ${attempts} attempts`);
  }
  let delay: i64 = settings.delaySeconds;
  for (let n: i64 = 1; n < attempts && delay < i32.MAX_VALUE; n++) delay *= 2;
  const retry: JSON.Obj = answer("retry", "throttled");
  retry.set("after", `${delay}s`);
  return retry;
}

function answer(action: string, reason: string = ""): JSON.Obj {
  const answer: JSON.Obj = JSON.Value.Object();
  answer.set("action", action);
  if (reason != "") answer.set("reason", reason);
  return answer;
}

function readSettings(given: JSON.Obj): Settings | null {
  const limit: i64 = count(given, "limit");
  const delaySeconds: i64 = parseSeconds(text(given, "delay"));
  if (given.keys.length != 2 || limit < 0 || delaySeconds < 0) return null;
  return { limit, delaySeconds };
}

/** Reads `90s`, `1m30s` or `1h 30m`. Returns -1 for anything else. */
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

// A fact that is `null` reads as an empty object, an empty string, -1, false or an empty list.

function object(parent: JSON.Obj, key: string): JSON.Obj {
  const value: JSON.Obj | null = parent.getObj(key);
  return value ? value : JSON.Value.Object();
}

function text(parent: JSON.Obj, key: string): string {
  const value: JSON.Str | null = parent.getString(key);
  return value ? value.valueOf() : "";
}

function count(parent: JSON.Obj, key: string): i64 {
  const value: JSON.Integer | null = parent.getInteger(key);
  return value ? value.valueOf() : -1;
}

function flag(parent: JSON.Obj, key: string): bool {
  const value: JSON.Bool | null = parent.getBool(key);
  return value ? value.valueOf() : false;
}

function length(parent: JSON.Obj, key: string): i32 {
  const value: JSON.Arr | null = parent.getArr(key);
  return value ? value.valueOf().length : 0;
}

write(STDOUT, decide(<JSON.Obj>JSON.parse(readInput())).stringify());
