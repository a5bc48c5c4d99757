#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| bursar::fuzzing::sacct(bytes));
