#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| bursar::fuzzing::spellings(text));
