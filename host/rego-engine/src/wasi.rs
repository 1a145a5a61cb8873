//! The WASI calls that the engine needs.

const STDIN: u32 = 0;
const STDOUT: u32 = 1;
const STDERR: u32 = 2;

#[repr(C)]
struct IoVec {
    start: *const u8,
    len: usize,
}

#[link(wasm_import_module = "wasi_snapshot_preview1")]
unsafe extern "C" {
    fn fd_read(fd: u32, vectors: *const IoVec, count: usize, read: *mut usize) -> u32;
    fn fd_write(fd: u32, vectors: *const IoVec, count: usize, written: *mut usize) -> u32;
    fn clock_time_get(clock: u32, precision: u64, time: *mut u64) -> u32;
    fn proc_exit(status: u32) -> !;
}

/// Standard input, which starts with its own length. A buffer that doubled until a large plan
/// fitted could take three times the plan's size.
pub fn read_input() -> String {
    let length = read(4).try_into().expect("the input has a length");
    String::from_utf8(read(u32::from_le_bytes(length) as usize)).expect("the input is UTF-8")
}

fn read(len: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(len);
    let (start, mut read) = (bytes.as_mut_ptr(), 0);
    // SAFETY: the vector describes the capacity of `bytes`, of which the host fills `read` bytes.
    unsafe {
        fd_read(STDIN, &IoVec { start, len }, 1, &mut read);
        bytes.set_len(read);
    }
    bytes
}

pub fn write_output(text: &str) {
    write(STDOUT, text);
}

pub fn log(line: &str) {
    write(STDERR, line);
    write(STDERR, "\n");
}

/// The sandbox always takes the whole buffer.
fn write(fd: u32, text: &str) {
    let (start, len) = (text.as_ptr(), text.len());
    // SAFETY: the vector describes `text`, which the host only reads.
    unsafe { fd_write(fd, &IoVec { start, len }, 1, &mut 0) };
}

/// The input's `now`, in nanoseconds since 1970.
pub fn now() -> u64 {
    let mut time = 0;
    // SAFETY: the host writes one `u64`.
    unsafe { clock_time_get(0, 0, &mut time) };
    time
}

pub fn exit(status: u32) -> ! {
    // SAFETY: it takes no pointer.
    unsafe { proc_exit(status) }
}
