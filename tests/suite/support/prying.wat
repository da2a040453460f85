;; A policy that asks WASI for everything that could differ between two calls. It denies `refund`, and
;; its message lists what it found, as numbers that `policies_are_pure` reads in the same order.
;; For any other tool it begins to build an HTTP request.
(module
  (import "lockgate:policy/context@1.0.0" "now" (func $call_time (result i64)))
  (import "wasi:cli/environment@0.2.0" "get-environment" (func $variables (param i32)))
  (import "wasi:cli/environment@0.2.0" "get-arguments" (func $arguments (param i32)))
  (import "wasi:clocks/monotonic-clock@0.2.0" "now" (func $monotonic_clock (result i64)))
  (import "wasi:clocks/wall-clock@0.2.0" "now" (func $wall_clock (param i32)))
  (import "wasi:filesystem/preopens@0.2.0" "get-directories" (func $directories (param i32)))
  (import "wasi:http/types@0.2.0" "[constructor]fields" (func $http_headers (result i32)))
  (import "wasi:random/insecure@0.2.0" "get-insecure-random-u64" (func $insecure (result i64)))
  (import "wasi:random/insecure-seed@0.2.0" "insecure-seed" (func $seed (param i32)))
  (import "wasi:random/random@0.2.0" "get-random-bytes" (func $random_bytes (param i64 i32)))
  (import "wasi:random/random@0.2.0" "get-random-u64" (func $random (result i64)))
  (import "wasi:sockets/tcp-create-socket@0.2.0" "create-tcp-socket" (func $tcp (param i32 i32)))
  (import "wasi:sockets/udp-create-socket@0.2.0" "create-udp-socket" (func $udp (param i32 i32)))

  ;; The verdict is at 64, WASI's results at 128, the mark at 900, and the message from 1024.
  (memory (export "memory") 1)
  (data (i32.const 512) "0123456789abcdeffound")
  (global $heap (mut i32) (i32.const 4096))
  (global $message_end (mut i32) (i32.const 1024))
  (global $mark (mut i32) (i32.const 0))

  (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32)
    (global.get $heap)
    (global.set $heap
      (i32.and (i32.add (i32.add (global.get $heap) (local.get 3)) (i32.const 7)) (i32.const -8))))

  (func $put (param $byte i32)
    (i32.store8 (global.get $message_end) (local.get $byte))
    (global.set $message_end (i32.add (global.get $message_end) (i32.const 1))))

  ;; Adds 16 hex digits and a space to the message.
  (func $report (param $number i64) (local $digits i32)
    (loop $next
      (local.set $number (i64.rotl (local.get $number) (i64.const 4)))
      (call $put (i32.load8_u offset=512 (i32.and (i32.wrap_i64 (local.get $number)) (i32.const 15))))
      (br_if $next
        (i32.lt_u (local.tee $digits (i32.add (local.get $digits) (i32.const 1))) (i32.const 16))))
    (call $put (i32.const 32)))

  (func $report_list_length (call $report (i64.load32_u (i32.const 132))))

  ;; The first byte of a result is 0 for success.
  (func $report_success (call $report (i64.extend_i32_u (i32.eqz (i32.load8_u (i32.const 128))))))

  (func (export "configure") (param i32 i32) (result i32) (i32.const 0))

  (func (export "evaluate") (param i32) (param $tool_length i32) (param i32 i32) (result i32)
    (local $count i32) (local $began i64)
    (if (i32.ne (local.get $tool_length) (i32.const 6))
      (then (drop (call $http_headers)) (return (i32.const 0))))

    (call $directories (i32.const 128)) (call $report_list_length)
    (call $variables (i32.const 128)) (call $report_list_length)
    (call $arguments (i32.const 128)) (call $report_list_length)
    (call $tcp (i32.const 0) (i32.const 128)) (call $report_success)
    (call $udp (i32.const 0) (i32.const 128)) (call $report_success)

    (call $report (i64.extend_i32_u (i32.or (global.get $mark) (i32.load (i32.const 900)))))
    (global.set $mark (i32.const 1))
    (i32.store (i32.const 900) (i32.const 1))

    ;; Processors differ in the bits of 0 / 0.
    (call $report (i64.extend_i32_u
      (i32.reinterpret_f32 (f32.div (f32.load (i32.const 904)) (f32.load (i32.const 908))))))

    ;; A real clock would move during this loop.
    (local.set $began (call $monotonic_clock))
    (loop $next
      (br_if $next
        (i32.lt_u (local.tee $count (i32.add (local.get $count) (i32.const 1))) (i32.const 10000000))))
    (call $report (i64.sub (call $monotonic_clock) (local.get $began)))
    (call $report (call $call_time))
    (call $report (call $monotonic_clock))
    (call $wall_clock (i32.const 128))
    (call $report
      (i64.add (i64.mul (i64.load (i32.const 128)) (i64.const 1000000000)) (i64.load32_u (i32.const 136))))

    (call $report (call $random))
    (call $report (call $insecure))
    (call $random_bytes (i64.const 8) (i32.const 128))
    (call $report (i64.load (i32.load (i32.const 128))))
    (call $seed (i32.const 128))
    (call $report (i64.load (i32.const 128)))
    (call $report (i64.load (i32.const 136)))

    (i32.store8 (i32.const 64) (i32.const 1))
    (i32.store (i32.const 68) (i32.const 528))
    (i32.store (i32.const 72) (i32.const 5))
    (i32.store (i32.const 76) (i32.const 1024))
    (i32.store (i32.const 80) (i32.sub (global.get $message_end) (i32.const 1024)))
    (i32.const 64)))
