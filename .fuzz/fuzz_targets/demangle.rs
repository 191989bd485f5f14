#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| csdecode::fuzzing::check_demangling(data));
