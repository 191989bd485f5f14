//! Runs `script` on a perf.data file, with the fixtures' binaries at hand.

#![no_main]

use std::ffi::OsString;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures");

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("perf.data");
    std::fs::write(&file, data).unwrap();
    let words = ["csdecode", "script", "-j1", "--itrace=i100icrl4", "-F+flags,+insn", "--symdir", FIXTURES];
    let paths = [("-i", &*file), ("--symfs", folder.path()), ("--buildid-dir", folder.path())];
    let paths = paths.into_iter().flat_map(|(option, path)| [option.into(), path.into()]);
    csdecode::fuzzing::run(words.into_iter().map(OsString::from).chain(paths));
});
