#![no_main]

// The same text is every file of a snapshot, so that it can name itself as a device and as the trace's metadata.
libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("snapshot.ini");
    std::fs::write(&file, data).unwrap();
    csdecode::fuzzing::check_text(&file);
    csdecode::fuzzing::check_reading(folder.path());
});
