//! No archive or checkpoint may panic the verifier. It is given no key, so that it reads on past a
//! signature that the fuzzer cannot forge.

#![no_main]

use lockgate_ledger::{
    Checkpoint,
    verify::{Demands, verify},
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    drop(verify(bytes, &Demands::default(), &mut ()));
    drop(Checkpoint::open(&String::from_utf8_lossy(bytes), None));
});
