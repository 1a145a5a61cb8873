//! The part of WASI preview 1 that a pure function needs. The other functions link, but return an
//! error number.

use std::io::Read;

use wasmtime::{Caller, Extern, FuncType, Linker, Result, Trap, Val, ValType};

use super::Fault;
use super::guest::Guest;

/// The only module that a policy may import from.
pub const MODULE: &str = "wasi_snapshot_preview1";

/// Unwinds the guest when it calls `proc_exit`.
#[derive(Debug, thiserror::Error)]
#[error("exit status {0}")]
pub struct Exit(pub u32);

type Context<'a> = Caller<'a, Guest>;
type Errno = i32;

const SUCCESS: Errno = 0;
const BAD_DESCRIPTOR: Errno = 8;
const INVALID: Errno = 28;
const NOT_IMPLEMENTED: Errno = 52;

const STDIN: u32 = 0;
const STDOUT: u32 = 1;
const STDERR: u32 = 2;

/// The fuel that each host call costs, in addition to one unit per byte that it handles.
const CALL_FUEL: u64 = 100;
/// `IOV_MAX` on most systems.
const MAX_VECTORS: u32 = 1024;
/// Go sleeps a few times between a panic and printing its message. So a sleep returns at once, and
/// becomes a fault only when the call ends or after this many sleeps.
const MAX_SLEEPS: u32 = 16;

/// The other functions of preview 1, with their parameters: `i` for an `i32`, `I` for an `i64`.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("fd_advise", "iIIi"),
    ("fd_allocate", "iII"),
    ("fd_close", "i"),
    ("fd_datasync", "i"),
    ("fd_fdstat_set_flags", "ii"),
    ("fd_fdstat_set_rights", "iII"),
    ("fd_filestat_get", "ii"),
    ("fd_filestat_set_size", "iI"),
    ("fd_filestat_set_times", "iIIi"),
    ("fd_pread", "iiiIi"),
    ("fd_prestat_dir_name", "iii"),
    ("fd_prestat_get", "ii"),
    ("fd_pwrite", "iiiIi"),
    ("fd_readdir", "iiiIi"),
    ("fd_renumber", "ii"),
    ("fd_seek", "iIii"),
    ("fd_sync", "i"),
    ("fd_tell", "ii"),
    ("path_create_directory", "iii"),
    ("path_filestat_get", "iiiii"),
    ("path_filestat_set_times", "iiiiIIi"),
    ("path_link", "iiiiiii"),
    ("path_open", "iiiiiIIii"),
    ("path_readlink", "iiiiii"),
    ("path_remove_directory", "iii"),
    ("path_rename", "iiiiii"),
    ("path_symlink", "iiiii"),
    ("path_unlink_file", "iii"),
    ("proc_raise", "i"),
    ("sock_accept", "iii"),
    ("sock_recv", "iiiiii"),
    ("sock_send", "iiiii"),
    ("sock_shutdown", "ii"),
];

/// Defines every function of preview 1.
pub fn define(linker: &mut Linker<Guest>) -> Result<()> {
    linker
        .func_wrap(MODULE, "fd_read", fd_read)?
        .func_wrap(MODULE, "fd_write", fd_write)?
        .func_wrap(MODULE, "fd_fdstat_get", fd_fdstat_get)?
        .func_wrap(MODULE, "clock_time_get", clock_time_get)?
        .func_wrap(MODULE, "clock_res_get", clock_res_get)?
        .func_wrap(MODULE, "random_get", random_get)?
        .func_wrap(MODULE, "poll_oneoff", poll_oneoff)?
        .func_wrap(MODULE, "args_sizes_get", count_no_strings)?
        .func_wrap(MODULE, "environ_sizes_get", count_no_strings)?
        .func_wrap(MODULE, "args_get", copy_no_strings)?
        .func_wrap(MODULE, "environ_get", copy_no_strings)?
        .func_wrap(MODULE, "sched_yield", no_op)?
        .func_wrap(MODULE, "proc_exit", proc_exit)?;

    for &(name, parameters) in UNSUPPORTED {
        // Guest runtimes probe for preopened folders until they get `EBADF`.
        let errno = match name {
            "fd_prestat_get" => BAD_DESCRIPTOR,
            _ => NOT_IMPLEMENTED,
        };
        let parameters = parameters.chars().map(|letter| match letter {
            'I' => ValType::I64,
            _ => ValType::I32,
        });
        let signature = FuncType::new(linker.engine(), parameters, [ValType::I32]);
        linker.func_new(MODULE, name, signature, move |mut cx, _, results| {
            results.fill(Val::I32(errno));
            charge(&mut cx, 0)
        })?;
    }
    Ok(())
}

fn fd_read(mut cx: Context, fd: u32, vectors: u32, count: u32, out: u32) -> Result<Errno> {
    if cx.data_mut().stream(fd).is_none() {
        return charge(&mut cx, 0).map(|()| BAD_DESCRIPTOR);
    }
    transfer(cx, vectors, count, out, |guest, buffer| {
        Ok(guest.stream(fd).map_or(Ok(0), |it| it.read(buffer))?)
    })
}

fn fd_write(mut cx: Context, fd: u32, vectors: u32, count: u32, out: u32) -> Result<Errno> {
    if fd != STDOUT && fd != STDERR {
        return charge(&mut cx, 0).map(|()| BAD_DESCRIPTOR);
    }
    transfer(cx, vectors, count, out, |guest, buffer| {
        match fd {
            STDOUT => guest.write_answer(buffer)?,
            _ => guest.write_log(buffer),
        }
        Ok(buffer.len())
    })
}

/// Passes each buffer of an I/O vector to `step`, and stores the total byte count at `out`.
fn transfer(
    mut cx: Context,
    vectors: u32,
    count: u32,
    out: u32,
    step: impl Fn(&mut Guest, &mut [u8]) -> Result<usize>,
) -> Result<Errno> {
    let count = count.min(MAX_VECTORS) as usize;
    let (mut memory, guest) = split(&mut cx)?;
    let mut total = 0;
    for vector in (vectors as usize..).step_by(8).take(count) {
        let start = u32::from_le_bytes(memory.load(vector)?);
        let length = u32::from_le_bytes(memory.load(vector + 4)?);
        total += step(guest, memory.slice(start as usize, length as usize)?)?;
    }
    let reported = u32::try_from(total).unwrap_or(u32::MAX);
    memory.store(out as usize, &reported.to_le_bytes())?;
    charge(&mut cx, total + 8 * count).map(|()| SUCCESS)
}

fn fd_fdstat_get(mut cx: Context, fd: u32, out: u32) -> Result<Errno> {
    const MAY_READ: u8 = 1 << 1;
    const MAY_WRITE: u8 = 1 << 6;
    // A file of unknown type with no flags; its rights start at byte 8.
    let mut stat = [0; 24];
    stat[8] = match fd {
        STDIN => MAY_READ,
        STDOUT | STDERR => MAY_WRITE,
        _ => return charge(&mut cx, 0).map(|()| BAD_DESCRIPTOR),
    };
    reply(&mut cx, out, &stat)
}

fn clock_time_get(mut cx: Context, _clock: u32, _precision: u64, out: u32) -> Result<Errno> {
    let now = cx.data().now;
    reply(&mut cx, out, &now.to_le_bytes())
}

fn clock_res_get(mut cx: Context, _clock: u32, out: u32) -> Result<Errno> {
    reply(&mut cx, out, &1_u64.to_le_bytes())
}

fn random_get(mut cx: Context, start: u32, length: u32) -> Result<Errno> {
    charge(&mut cx, length as usize)?;
    let (mut memory, guest) = split(&mut cx)?;
    guest.fill_random(memory.slice(start as usize, length as usize)?);
    Ok(SUCCESS)
}

/// Reports every subscription as ready. A poll on clocks alone counts as a sleep.
fn poll_oneoff(
    mut cx: Context,
    subscriptions: u32,
    events: u32,
    count: u32,
    out: u32,
) -> Result<Errno> {
    const CLOCK: u8 = 0;
    if count == 0 || count > MAX_VECTORS {
        return charge(&mut cx, 0).map(|()| INVALID);
    }
    let (mut memory, guest) = split(&mut cx)?;
    let mut sleeps = true;
    for index in 0..count as usize {
        // User data at 0, the kind at 8 and a clock's timeout at 24.
        let subscription: [u8; 48] = memory.load(subscriptions as usize + 48 * index)?;
        sleeps &= subscription[8] == CLOCK && subscription[24..32] != [0; 8];
        // User data at 0 and the kind at 10.
        let mut event = [0; 32];
        event[..8].copy_from_slice(&subscription[..8]);
        event[10] = subscription[8];
        memory.store(events as usize + 32 * index, &event)?;
    }
    guest.sleeps += u32::from(sleeps);
    if guest.sleeps > MAX_SLEEPS {
        return Err(Fault::Sleep.into());
    }
    charge(&mut cx, 80 * count as usize)?;
    reply(&mut cx, out, &count.to_le_bytes())
}

fn count_no_strings(mut cx: Context, count: u32, bytes: u32) -> Result<Errno> {
    reply(&mut cx, count, &[0; 4])?;
    reply(&mut cx, bytes, &[0; 4])
}

fn copy_no_strings(cx: Context, _pointers: u32, _buffer: u32) -> Result<Errno> {
    no_op(cx)
}

fn no_op(mut cx: Context) -> Result<Errno> {
    charge(&mut cx, 0).map(|()| SUCCESS)
}

fn proc_exit(status: u32) -> Result<()> {
    Err(Exit(status).into())
}

fn reply(cx: &mut Context, out: u32, bytes: &[u8]) -> Result<Errno> {
    split(cx)?.0.store(out as usize, bytes)?;
    charge(cx, bytes.len()).map(|()| SUCCESS)
}

/// Charges fuel for the host's work, so that fuel also bounds a loop of host calls.
fn charge(cx: &mut Context, bytes: usize) -> Result<()> {
    let left = cx.get_fuel()?.checked_sub(CALL_FUEL + bytes as u64);
    cx.set_fuel(left.unwrap_or(0))?;
    left.map(drop).ok_or_else(|| Trap::OutOfFuel.into())
}

fn split<'a>(cx: &'a mut Context) -> Result<(GuestMemory<'a>, &'a mut Guest), Trap> {
    let known = cx.data().memory;
    let memory = known
        .or_else(|| cx.get_export("memory").and_then(Extern::into_memory))
        .ok_or(Trap::MemoryOutOfBounds)?;
    let (bytes, guest) = memory.data_and_store_mut(cx);
    guest.memory = Some(memory);
    Ok((GuestMemory(bytes), guest))
}

/// The guest's linear memory. An out-of-bounds pointer traps, as it would in the guest's own code.
struct GuestMemory<'a>(&'a mut [u8]);

impl GuestMemory<'_> {
    fn slice(&mut self, start: usize, length: usize) -> Result<&mut [u8], Trap> {
        let rest = self.0.get_mut(start..);
        rest.and_then(|rest| rest.get_mut(..length))
            .ok_or(Trap::MemoryOutOfBounds)
    }

    fn load<const N: usize>(&mut self, start: usize) -> Result<[u8; N], Trap> {
        let mut bytes = [0; N];
        bytes.copy_from_slice(self.slice(start, N)?);
        Ok(bytes)
    }

    fn store(&mut self, start: usize, bytes: &[u8]) -> Result<(), Trap> {
        self.slice(start, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }
}
