// The three WASI calls that a policy needs.

@external("wasi_snapshot_preview1", "fd_read")
declare function fdRead(fd: u32, vectors: usize, count: u32, read: usize): u32;

@external("wasi_snapshot_preview1", "fd_write")
declare function fdWrite(fd: u32, vectors: usize, count: u32, written: usize): u32;

@external("wasi_snapshot_preview1", "proc_exit")
declare function procExit(status: u32): void;

const STDIN: u32 = 0;
export const STDOUT: u32 = 1;
export const STDERR: u32 = 2;

/** One I/O vector (start and length), followed by the number of bytes transferred. */
const SCRATCH: usize = memory.data(12, 4);

export function readInput(): Uint8Array {
  let capacity: usize = 4096;
  let buffer: usize = heap.alloc(capacity);
  let length: usize = 0;
  while (true) {
    if (length == capacity) {
      capacity *= 2;
      buffer = heap.realloc(buffer, capacity);
    }
    point(buffer + length, capacity - length);
    if (fdRead(STDIN, SCRATCH, 1, SCRATCH + 8) != 0 || transferred() == 0) break;
    length += transferred();
  }
  const input: Uint8Array = new Uint8Array(i32(length));
  memory.copy(input.dataStart, buffer, length);
  return input;
}

/** The sandbox never makes a partial write, so one call is enough. */
export function write(fd: u32, text: string): void {
  const bytes: ArrayBuffer = String.UTF8.encode(text);
  point(changetype<usize>(bytes), bytes.byteLength);
  fdWrite(fd, SCRATCH, 1, SCRATCH + 8);
}

/** Replaces the default `abort`, which imports from a JavaScript host. See asconfig.json. */
export function abort(message: string | null, file: string | null, line: u32, column: u32): void {
  write(STDERR, `panic: ${message ? message : "abort"} at ${file ? file : "?"}:${line}:${column}\n`);
  procExit(1);
}

function point(start: usize, length: usize): void {
  store<usize>(SCRATCH, start);
  store<usize>(SCRATCH, length, 4);
}

function transferred(): usize {
  return load<usize>(SCRATCH, 8);
}
