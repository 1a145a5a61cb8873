;; The frame of `Policy::answering` and `Policy::running`, which fill in the marked places.
;; It passes `validate`, so that what is filled in happens to an object and not while loading.
(module
  (import "wasi_snapshot_preview1" "fd_read" (func $fd_read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll_oneoff (param i32 i32 i32 i32) (result i32)))

  ;; 0: one I/O vector and a count. 256: free for scripts. 1024: the answer. Second page: the input.
  (memory (export "memory") 2)
  (data (i32.const 16) "{\"action\":\"pass\"}")
  (data (i32.const 48) "\"validat")
  (data (i32.const 1024) (;answer;) "")

  (func $write (param $fd i32) (param $address i32) (param $length i32)
    (i32.store (i32.const 0) (local.get $address))
    (i32.store (i32.const 4) (local.get $length))
    (drop (call $fd_write (local.get $fd) (i32.const 0) (i32.const 1) (i32.const 8))))

  (func $pass (call $write (i32.const 1) (i32.const 16) (i32.const 17)))

  (func $answer (call $write (i32.const 1) (i32.const 1024) (i32.const (;length;) 0)))

  ;; The step is named near the start of the input.
  (func $validating (result i32) (local $at i32)
    (i32.store (i32.const 0) (i32.const 65536))
    (i32.store (i32.const 4) (i32.const 512))
    (drop (call $fd_read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
    (loop $next
      (if (i64.eq (i64.load offset=65536 (local.get $at)) (i64.load (i32.const 48)))
        (then (return (i32.const 1))))
      (local.set $at (i32.add (local.get $at) (i32.const 1)))
      (br_if $next (i32.lt_u (local.get $at) (i32.load (i32.const 8)))))
    (i32.const 0))

  (func (export "_start")
    (if (call $validating)
      (then (call $pass))
      (else (;body;)))))
