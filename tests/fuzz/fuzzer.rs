//! One program serves every target, since each program takes long to link. `FUZZ_TARGET` chooses.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(|| bursar::fuzzing::target(&std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET names a target")));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));
