//! Real modules against each limit and each way to misbehave.

use std::io::Write;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;
use crate::size::Size;

/// A command whose `_start` is `body`. `text` is at address 1024, `$say` writes it to a
/// descriptor, and `$write` writes any other range.
pub(crate) fn command(text: &str, body: &str) -> Vec<u8> {
    let length = text.len();
    let text: String = text.bytes().map(|byte| format!("\\{byte:02x}")).collect();
    let import = |name: &str, signature: &str| {
        format!(r#"(import "wasi_snapshot_preview1" "{name}" (func ${name} {signature}))"#)
    };
    let four = "(param i32 i32 i32 i32) (result i32)";
    let imports = [
        import("fd_read", four),
        import("fd_write", four),
        import("poll_oneoff", four),
        import("proc_exit", "(param i32)"),
        import("random_get", "(param i32 i32) (result i32)"),
        import("fd_prestat_get", "(param i32 i32) (result i32)"),
        import("sock_accept", "(param i32 i32 i32) (result i32)"),
        import("clock_time_get", "(param i32 i64 i32) (result i32)"),
    ]
    .concat();
    wat::parse_str(format!(
        r#"(module {imports}
          (memory (export "memory") 1) (table 1 funcref) (data (i32.const 1024) "{text}")
          (func $write (param $fd i32) (param $start i32) (param $length i32)
            (i32.store (i32.const 0) (local.get $start))
            (i32.store (i32.const 4) (local.get $length))
            (drop (call $fd_write (local.get $fd) (i32.const 0) (i32.const 1) (i32.const 8))))
          (func $say (param $fd i32)
            (call $write (local.get $fd) (i32.const 1024) (i32.const {length})))
          (func $start (export "_start") {body}))"#
    ))
    .unwrap()
}

const SPIN: &str = "(loop $again (br $again))";
const SLEEP: &str = "(i64.store (i32.const 88) (i64.const 1000000))
    (drop (call $poll_oneoff (i32.const 64) (i32.const 128) (i32.const 1) (i32.const 8)))";

fn sandbox() -> Sandbox {
    Sandbox::new(Limits::default()).unwrap()
}

fn call(input: &str, seed: u64) -> Call {
    let now = runwarden_sdk::time::Timestamp::from_unix(1_800_000_000);
    let input = input.into();
    Call { input, now, seed }
}

fn run_within(limits: Limits, text: &str, body: &str) -> Outcome<Vec<u8>> {
    let module = Sandbox::new(limits).unwrap().compile(&command(text, body));
    module.unwrap().call(call("input", 7))
}

fn run(text: &str, body: &str) -> Outcome<Vec<u8>> {
    run_within(Limits::default(), text, body)
}

fn fault(body: &str) -> Fault {
    run("some text", body).answer.unwrap_err()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_guest_reads_its_input_and_its_answer_log_and_usage_come_back() {
    let echo = "(i32.store (i32.const 0) (i32.const 2048)) (i32.store (i32.const 4) (i32.const 99))
        (drop (call $fd_read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
        (call $write (i32.const 1) (i32.const 2048) (i32.load (i32.const 8)))
        (call $say (i32.const 2))
        (drop (memory.grow (i32.const 2)))
        (call $proc_exit (i32.const 0))";
    let outcome = run("noted\n", echo);
    assert_eq!(outcome.answer.as_deref(), Ok(&b"input"[..]));
    assert_eq!(outcome.log, "noted\n");
    assert_eq!(outcome.usage.memory, Size::kib(192));
    assert!((300..1000).contains(&outcome.usage.fuel), "{outcome:?}");
}

#[test]
fn the_clock_reads_now_and_randomness_follows_the_seed() {
    let body = "(drop (call $clock_time_get (i32.const 0) (i64.const 0) (i32.const 64)))
        (drop (call $random_get (i32.const 72) (i32.const 11)))
        (call $write (i32.const 1) (i32.const 64) (i32.const 19))";
    let module = sandbox().compile(&command("", body)).unwrap();
    let [first, again, other] = [0, 0, 1].map(|seed| module.call(call("", seed)));

    assert_eq!(first, again);
    assert_ne!(first.answer, other.answer);
    let bytes = first.answer.unwrap();
    assert_eq!(bytes[..8], 1_800_000_000_000_000_000_u64.to_le_bytes());
    assert_eq!(bytes[8..16], 0xe220_a839_7b1d_cdaf_u64.to_le_bytes());
}

#[test]
fn nothing_is_left_over_from_the_call_before() {
    let body = "(drop (memory.grow (i32.const 15)))
        (call $write (i32.const 1) (i32.const 1024) (i32.const 2))
        (call $write (i32.const 1) (i32.const 900000) (i32.const 1))
        (i32.store (i32.const 1024) (i32.const -1)) (i32.store (i32.const 900000) (i32.const -1))";
    let module = sandbox().compile(&command("a", body)).unwrap();
    for _ in 0..3 {
        assert_eq!(module.call(call("", 0)).answer.unwrap(), b"a\0\0");
    }
}

#[test]
fn not_a_number_has_the_same_bits_on_every_processor() {
    let body = "(f32.store (i32.const 64) (f32.div (f32.load (i32.const 64)) (f32.const 0)))
        (call $write (i32.const 1) (i32.const 64) (i32.const 4))";
    assert_eq!(run("", body).answer.unwrap(), 0x7fc0_0000_u32.to_le_bytes());
}

#[test]
fn there_are_no_folders_and_no_sockets() {
    let body = "(i32.store8 (i32.const 64) (call $fd_prestat_get (i32.const 3) (i32.const 0)))
        (i32.store8 (i32.const 65) (call $sock_accept (i32.const 3) (i32.const 0) (i32.const 0)))
        (call $write (i32.const 1) (i32.const 64) (i32.const 2))";
    assert_eq!(run("", body).answer.unwrap(), [8, 52]);
}

#[test]
fn a_panics_message_reaches_the_fault_without_control_characters() {
    let log = "earlier\npanicked at src/main.rs:3:5:\n\x1b[31mno limit\x07\n";
    let outcome = run(log, "(call $say (i32.const 2)) unreachable");
    assert_eq!(
        outcome.answer.unwrap_err().to_string(),
        "trapped: panicked at src/main.rs:3:5: no limit"
    );
}

#[test]
fn a_long_panic_message_is_cut_short() {
    let outcome = run(&"é".repeat(3000), "(call $say (i32.const 2)) unreachable");
    assert!(outcome.answer.unwrap_err().to_string().chars().count() < 500);
}

#[test]
fn a_failing_exit_discards_the_answer_and_outranks_an_earlier_sleep() {
    let body = format!(
        "(call $say (i32.const 1)) {SLEEP} (call $say (i32.const 2)) (call $proc_exit (i32.const 2))"
    );
    let outcome = run("panic: boom\n\ngoroutine 1 [running]:\n", &body);
    assert_eq!(
        outcome.answer.unwrap_err().to_string(),
        "exited with status 2: panic: boom"
    );
}

#[test]
fn a_pointer_out_of_memory_traps() {
    let body = "(call $write (i32.const 1) (i32.const -8) (i32.const 16))";
    assert_eq!(
        fault(body),
        Fault::Trap("out of bounds memory access".into())
    );
}

#[test]
fn a_loop_runs_out_of_fuel_that_grows_with_the_input() {
    assert_eq!(fault(SPIN), Fault::Fuel(100_000_000 + 5 * 2_000));
}

#[test]
fn work_done_by_the_host_costs_fuel() {
    let body = "(loop $l (drop (call $random_get (i32.const 0) (i32.const 65536))) (br $l))";
    let limits = Limits {
        fuel: 1_000_000,
        ..Limits::default()
    };
    let outcome = run_within(limits, "", body);
    assert!(matches!(outcome.answer, Err(Fault::Fuel(_))));
}

#[test]
fn the_clock_stops_a_loop_that_fuel_does_not() {
    let timeout = Duration::from_millis(100);
    let limits = Limits {
        fuel: u64::MAX,
        timeout,
        ..Limits::default()
    };
    let outcome = run_within(limits, "", SPIN);
    assert_eq!(outcome.answer, Err(Fault::Timeout(timeout)));
}

#[test]
fn sleeping_is_a_fault_once_or_for_ever() {
    assert_eq!(fault(SLEEP), Fault::Sleep);
    assert_eq!(fault(&format!("(loop $l {SLEEP} (br $l))")), Fault::Sleep);
}

#[test]
fn memory_table_and_stack_are_bounded() {
    let eat = "(loop $l (drop (memory.grow (i32.const 16))) (br $l))";
    assert_eq!(fault(eat), Fault::Memory(Size::mib(64)));
    let grow = "(drop (table.grow (ref.null func) (i32.const 50000)))";
    assert_eq!(fault(grow), Fault::Table(50_000));
    assert_eq!(fault("(call $start)"), Fault::Stack(Size::kib(512)));
}

#[test]
fn a_flood_of_output_is_a_fault() {
    let flood = "(loop $l (call $say (i32.const 1)) (br $l))";
    assert_eq!(fault(flood), Fault::Flood(Size::kib(16)));
}

#[test]
fn only_the_end_of_a_long_log_is_kept() {
    let limits = Limits {
        log: Size(6),
        ..Limits::default()
    };
    let twice = "(call $say (i32.const 2)) (call $say (i32.const 2))";
    assert_eq!(run_within(limits.clone(), "abcd", twice).log, "cdabcd");
    assert_eq!(run_within(limits, "abcdefgh", twice).log, "cdefgh");
}

#[test]
fn more_callers_than_slots_all_get_their_turn() {
    let limits = Limits {
        fuel: u64::MAX,
        timeout: Duration::from_millis(200),
        ..Limits::default()
    };
    let sandbox = Sandbox::new(limits).unwrap();
    let module = sandbox.compile(&command("", SPIN)).unwrap();
    thread::scope(|scope| {
        for _ in 0..2 * watchdog::SLOTS {
            scope.spawn(|| {
                let answer = module.call(call("", 0)).answer;
                assert!(matches!(answer, Err(Fault::Timeout(_))), "{answer:?}");
            });
        }
    });

    let deadline = Instant::now() + Duration::from_secs(60);
    while !sandbox.runtime.watchdog.is_asleep() {
        assert!(Instant::now() < deadline, "the watchdog ticks while idle");
        thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn a_table_that_starts_too_large_is_refused_on_load() {
    let wasm = wat::parse_str("(module (table 50001 funcref))").unwrap();
    let error = sandbox().compile(&wasm).unwrap_err().to_string();
    assert!(error.contains("50000"), "{error}");
}

#[test]
fn a_module_is_compiled_once_and_dropped_when_unused() {
    let sandbox = sandbox();
    let wasm = command("a", "");
    let first = sandbox.compile(&wasm).unwrap();
    assert!(Arc::ptr_eq(&first, &sandbox.compile(&gzip(&wasm)).unwrap()));

    drop(first);
    let _other = sandbox.compile(&command("b", "")).unwrap();
    assert_eq!(sandbox.modules.lock().len(), 1);
}

#[test]
fn what_is_not_a_wasi_command_is_refused_on_load() {
    let sandbox = sandbox();
    let refusal = |fields: &str| {
        let wasm = wat::parse_str(format!("(module {fields})")).unwrap();
        sandbox.compile(&wasm).unwrap_err().to_string()
    };
    let start = r#"(func (export "_start"))"#;
    let memory = r#"(memory (export "memory") 1)"#;
    let cases = [
        (memory.to_owned(), "no function `_start()`"),
        (start.to_owned(), "does not export its memory"),
        (
            format!(r#"(import "env" "abort" (func)) {start} {memory}"#),
            "imports `env.abort`",
        ),
        (
            format!(r#"(import "wasi_snapshot_preview1" "fork" (func)) {start} {memory}"#),
            "fork",
        ),
        (
            format!(r#"{start} (memory (export "memory") 2048)"#),
            "starts with 128 MiB",
        ),
        (format!("{start} {memory} (memory 1)"), "multiple memories"),
    ];
    for (fields, expected) in cases {
        assert!(refusal(&fields).contains(expected), "{}", refusal(&fields));
    }
    assert_eq!(sandbox.compile(b"(module)").unwrap_err(), Error::NotWasm);
    let component = b"\0asm\x0d\0\x01\0";
    assert_eq!(sandbox.compile(component).unwrap_err(), Error::Component);
}

#[test]
fn size_is_limited_before_and_after_gunzip() {
    let limits = Limits {
        gzip: Size::kib(16),
        module: Size::kib(64),
        ..Limits::default()
    };
    let refusal = |bytes: &[u8]| unpack(bytes, &limits).unwrap_err();
    let bomb = gzip(&vec![0; 1 << 20]);

    assert_eq!(refusal(&vec![0; 1 << 17]), Error::TooLarge(limits.module));
    assert_eq!(refusal(&bomb), Error::TooLarge(limits.module));
    assert_eq!(refusal(&bomb.repeat(20)), Error::GzipTooLarge(limits.gzip));
    assert!(matches!(refusal(&bomb[..20]), Error::Gzip(_)));
}
