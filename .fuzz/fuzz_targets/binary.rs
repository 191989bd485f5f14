#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let file = tempfile::Builder::new().suffix(".ko").tempfile().unwrap();
    std::fs::write(&file, data).unwrap();
    csdecode::fuzzing::check_binary(file.path());
});
