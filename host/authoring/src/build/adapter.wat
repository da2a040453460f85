;; The functions of WASI 0.1 that do something for a policy. component.rs adds the rest.

(import "env" "memory" (memory 0))
(import "lockgate:policy/context@1.0.0" "print" (func $print (param i32 i32)))
;; In Lockgate it counts from the Unix epoch, so it serves for every clock.
(import "wasi:clocks/monotonic-clock@0.2.0" "now" (func $now (result i64)))
(import "wasi:random/random@0.2.0" "get-random-u64" (func $random (result i64)))

(func (export "args_sizes_get") (export "environ_sizes_get") (param $count i32) (param $bytes i32) (result i32)
  (i32.store (local.get $count) (i32.const 0))
  (i32.store (local.get $bytes) (i32.const 0))
  (i32.const 0))

(func (export "args_get") (export "environ_get") (param i32 i32) (result i32) (i32.const 0))
(func (export "sched_yield") (result i32) (i32.const 0))
(func (export "proc_exit") (param i32) unreachable)

(func (export "clock_res_get") (param i32) (param $to i32) (result i32)
  (i64.store (local.get $to) (i64.const 1000000))
  (i32.const 0))

;; Go's allocator reads the clock, and may not call the host while the host is allocating. So Go's
;; SDK reads it once at the start of each call, which is all that it ever moves.
(global $held (mut i64) (i64.const 0))
(func (export "lockgate_hold_clock") (global.set $held (call $now)))

(func (export "clock_time_get") (param i32 i64) (param $to i32) (result i32)
  (i64.store (local.get $to)
    (if (result i64) (i64.eqz (global.get $held)) (then (call $now)) (else (global.get $held))))
  (i32.const 0))

(func (export "random_get") (param $to i32) (param $left i32) (result i32)
  (loop $bytes
    (if (local.get $left)
      (then
        (local.set $left (i32.sub (local.get $left) (i32.const 1)))
        (i64.store8 (i32.add (local.get $to) (local.get $left)) (call $random))
        (br $bytes))))
  (i32.const 0))

(func (export "fd_write") (param i32) (param $part i32) (param $left i32) (param $written i32) (result i32)
  (local $total i32)
  (loop $parts
    (if (local.get $left)
      (then
        (call $print (i32.load (local.get $part)) (i32.load offset=4 (local.get $part)))
        (local.set $total (i32.add (local.get $total) (i32.load offset=4 (local.get $part))))
        (local.set $part (i32.add (local.get $part) (i32.const 8)))
        (local.set $left (i32.sub (local.get $left) (i32.const 1)))
        (br $parts))))
  (i32.store (local.get $written) (local.get $total))
  (i32.const 0))
