//! What runs inside the sandbox: read the input, ask the policy, write the answer.

use serde::de::DeserializeOwned;

#[cfg(target_family = "wasm")]
pub use crate::arena::Arena;
use crate::{Policy, evaluate};

/// Makes a [`Policy`] the entry point of the crate's WebAssembly module.
///
/// Use it once, in a library with `crate-type = ["cdylib"]`. It also sets the module's allocator.
/// In a native build it sets neither, so plain `cargo test` works.
#[macro_export]
macro_rules! export {
    ($policy:ty) => {
        #[cfg(target_family = "wasm")]
        const _: () = {
            #[global_allocator]
            static ALLOCATOR: $crate::guest::Arena = $crate::guest::Arena::new();

            #[unsafe(no_mangle)]
            extern "C" fn _start() {
                $crate::guest::main::<$policy>();
            }

            // The host looks for this name, which is `lazy::EXPORT`, and never calls it.
            #[unsafe(no_mangle)]
            extern "C" fn runwarden_lazy_facts_1() {}
        };
        // In a native build, this type-checks the policy and avoids dead-code warnings.
        const _: fn(&[u8]) -> Vec<u8> = $crate::guest::respond::<$policy>;
    };
}

/// Turns an input document into an answer document.
///
/// # Panics
/// If the input is not a policy input. The host reports that as the policy's fault.
pub fn respond<P: Policy + DeserializeOwned>(input: &[u8]) -> Vec<u8> {
    // Checking UTF-8 once is cheaper than serde_json's check of every string.
    let text = std::str::from_utf8(input)
        .unwrap_or_else(|error| panic!("the input is not UTF-8: {error}"));
    let input = serde_json::from_str(text)
        .unwrap_or_else(|error| panic!("the input does not read: {error}"));
    #[cfg(target_family = "wasm")]
    let input = with_lazy_facts(input);
    serde_json::to_vec(&evaluate::<P>(&input))
        .unwrap_or_else(|error| panic!("the answer does not write: {error}"))
}

#[cfg(target_family = "wasm")]
fn with_lazy_facts(mut input: crate::Input) -> crate::Input {
    use crate::lazy::{FAILURES, FLEET, HISTORY};
    input.runs.history.fetch_with(|| wasi::read(HISTORY));
    input.runs.failures.fetch_with(|| wasi::read(FAILURES));
    input.fleet.fetch_with(|| wasi::read(FLEET));
    input
}

/// The body of `_start`.
#[cfg(target_family = "wasm")]
pub fn main<P: Policy + DeserializeOwned>() {
    std::panic::set_hook(Box::new(|panic| log(&panic.to_string())));
    wasi::write(wasi::STDOUT, &respond::<P>(&wasi::read_stdin()));
}

/// Logs a line, with the same arguments as `format!`. Use it instead of `eprintln!`, which prints
/// nothing on `wasm32-unknown-unknown`.
#[macro_export]
macro_rules! log {
    ($($argument:tt)+) => {
        $crate::guest::log(&format!($($argument)+))
    };
}

/// Writes a line on stderr.
pub fn log(line: &str) {
    #[cfg(target_family = "wasm")]
    wasi::write(wasi::STDERR, format!("{line}\n").as_bytes());
    #[cfg(not(target_family = "wasm"))]
    eprintln!("{line}");
}

/// The two WASI calls that a policy needs, so that it builds for `wasm32-unknown-unknown` too.
#[cfg(target_family = "wasm")]
#[allow(unsafe_code)]
mod wasi {
    const STDIN: u32 = 0;
    pub const STDOUT: u32 = 1;
    pub const STDERR: u32 = 2;

    #[repr(C)]
    struct IoVec {
        start: *const u8,
        len: usize,
    }

    #[link(wasm_import_module = "wasi_snapshot_preview1")]
    unsafe extern "C" {
        fn fd_read(fd: u32, vectors: *const IoVec, count: usize, read: *mut usize) -> u32;
        fn fd_write(fd: u32, vectors: *const IoVec, count: usize, written: *mut usize) -> u32;
    }

    pub fn read_stdin() -> Vec<u8> {
        read(STDIN)
    }

    pub fn read(fd: u32) -> Vec<u8> {
        let mut input = Vec::new();
        loop {
            input.reserve(4096);
            let spare = input.spare_capacity_mut();
            let vector = IoVec {
                start: spare.as_mut_ptr().cast(),
                len: spare.len(),
            };
            let mut read = 0;
            // SAFETY: the vector describes `input`'s spare capacity, which nothing else uses.
            if unsafe { fd_read(fd, &vector, 1, &mut read) } != 0 || read == 0 {
                return input;
            }
            // SAFETY: the host has filled that many bytes of the spare capacity.
            unsafe { input.set_len(input.len() + read) };
        }
    }

    pub fn write(fd: u32, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let vector = IoVec {
                start: bytes.as_ptr(),
                len: bytes.len(),
            };
            let mut written = 0;
            // SAFETY: the vector describes `bytes`, which the host only reads.
            if unsafe { fd_write(fd, &vector, 1, &mut written) } != 0 || written == 0 {
                return;
            }
            bytes = &bytes[written..];
        }
    }
}
