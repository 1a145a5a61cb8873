//! Hands one target to libFuzzer, which searches by coverage.

#![expect(unsafe_code, reason = "libFuzzer has only an interface in C")]

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ffi::{CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{fs, process, ptr, slice};

type Check = Box<dyn Fn(&[u8]) -> bool>;

thread_local! {
    static CHECK: OnceCell<Check> = const { OnceCell::new() };
}

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(
        argc: *mut c_int,
        argv: *mut *mut *mut c_char,
        each: unsafe extern "C" fn(*const u8, usize) -> c_int,
    ) -> c_int;
}

/// Searches with these flags of libFuzzer's, and ends the process. The corpus, and any input that
/// fails, are kept in the current folder.
pub fn run(flags: &str, seeds: &[&[u8]], vocabulary: &[&[u8]], check: Check) -> ! {
    fs::create_dir_all("corpus").unwrap();
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(format!("corpus/seed-{number}"), seed).unwrap();
    }
    let entry = |word: &&[u8]| {
        let escaped = word.iter().map(|byte| format!("\\x{byte:02x}"));
        format!("\"{}\"\n", String::from_iter(escaped))
    };
    let entries = BTreeSet::from_iter(vocabulary.iter().map(entry));
    fs::write("dictionary", String::from_iter(entries)).unwrap();

    assert!(CHECK.with(|it| it.set(check)).is_ok());
    let arguments = format!("fuzz -dict=dictionary {flags} corpus");
    let arguments = arguments.split_whitespace();
    let mut argv = Vec::from_iter(arguments.map(|it| CString::new(it).unwrap().into_raw()));
    let mut argc = argv.len() as c_int;
    argv.push(ptr::null_mut());
    // SAFETY: The arguments are as `main` gets them, and are never freed.
    process::exit(unsafe { LLVMFuzzerRunDriver(&mut argc, &mut argv.as_mut_ptr(), each) })
}

unsafe extern "C" fn each(data: *const u8, size: usize) -> c_int {
    // SAFETY: libFuzzer passes an allocation of this size, also for an empty input.
    let bytes = unsafe { slice::from_raw_parts(data, size) };
    let check = || CHECK.with(|check| check.get().unwrap()(bytes));
    // libFuzzer saves the input when it gets the signal.
    catch_unwind(AssertUnwindSafe(check)).map_or_else(|_| process::abort(), |_| 0)
}
