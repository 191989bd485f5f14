//! An archive needs nothing else, and compressed files are read as they are.

use std::fs;
use std::io::Write;

use walkdir::WalkDir;

use crate::cast::{APP, LIBRARY, caller, going_to, kernel, spinner, with_kernel};
use crate::command::{Recorded, fixtures};
use crate::support::story::Story;
use crate::support::trace::Unit;

/// An application that is interrupted by the kernel, and maps a library that never runs.
fn story() -> Story {
    let (program, mut story) = (caller(), with_kernel(Unit::default()));
    let steps = program.start("main").blocks(9);
    let (before, after) = steps.split_at(4);
    story.launch(1, "app", &program).load(1, "/lib/idle.so", &spinner(LIBRARY, "idle", 2));
    story.cpu(0).thread(1).run(before).exception();
    story.cpu(0).level(1).run(&going_to(kernel().start("handler").blocks(1), after)).level(0).run(after);
    story
}

fn files_in(recorded: &Recorded, folder: &str) -> Vec<Vec<u8>> {
    let entries = WalkDir::new(recorded.folder().join(folder)).into_iter().map(Result::unwrap);
    let mut files: Vec<_> = entries.filter_map(|entry| fs::read(entry.path()).ok()).collect();
    files.sort();
    files
}

#[test]
fn an_archive_has_just_what_ran_and_decodes_the_same_without_the_originals() {
    let recorded = story().record();
    let expected = recorded.script("--itrace=i1 -F +dsoff").clean().stdout;
    let data = fs::read(recorded.folder().join("perf.data")).unwrap();
    recorded.run("archive --symfs sysroot -o first").clean();
    recorded.run_with_input("archive --symfs sysroot -i - -o piped", data.clone()).clean();
    fs::remove_dir_all(recorded.folder().join("sysroot")).unwrap();
    recorded.run("archive -i first -o again").clean();
    let mut needed = vec![data, caller().elf(), kernel().elf()];
    needed.sort();
    for folder in ["first", "piped", "again"] {
        assert_eq!(recorded.run(&format!("script -i {folder} --itrace=i1 -F +dsoff")).clean().stdout, expected);
        assert!(files_in(&recorded, folder) == needed, "{folder}");
    }
}

#[test]
fn an_archive_keeps_source_lines() {
    let recorded = Story::default().record();
    let fixture = fixtures().join("checksum").display().to_string();
    let original = format!("-i {fixture}/perf.data --symfs {fixture}/sysroot");
    recorded.run(&format!("archive {original} -o packed")).exits(0);
    let lines = |input: &str| recorded.run(&format!("script {input} --itrace=i97g -F +srcline")).exits(0).stdout;
    assert!(lines("-i packed").contains(".c:") && lines("-i packed") == lines(&original));
}

#[test]
fn a_recorded_path_cannot_lead_out_of_the_archive() {
    let (program, mut story) = (spinner(APP, "main", 2), Story::default());
    let origin = story.exec(1, "app").origin(1, 0);
    story.data.mmap(origin, APP, 4096, 0, "/../../outside");
    story.cpu(0).thread(1).run(&program.start("main").blocks(3));
    let recorded = story.record();
    fs::create_dir(recorded.folder().join("found")).unwrap();
    recorded.put("found/outside", &program.code()).run("archive --symdir found -o packed").clean();
    assert!(!recorded.folder().join("outside").exists());
    assert_eq!(recorded.run("script -i packed --itrace=i1").clean().lines().len(), 6);
}

#[test]
fn an_archive_appears_whole_or_not_at_all() {
    let recorded = story().record();
    let before = files_in(&recorded, ".");
    recorded.run("archive --symfs sysroot -o sysroot").exits(1).mentions("it exists");
    recorded.run("archive -o packed --strict").exits(1);
    recorded.run_with_input("archive -i - -o packed", vec![0; 100]).exits(1);
    assert!(files_in(&recorded, ".") == before && !recorded.folder().join("packed").exists());
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn bzip2(plain: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_compressed_recording_is_read_from_a_file_or_a_pipe_and_up_to_a_cut() {
    let fixture = Recorded::fixture("sort");
    let data = fs::read(fixture.folder().join("perf.data")).unwrap();
    let expected = fixture.script("").clean().stdout;
    let (first, second) = data.split_at(1000);
    let scratch = Story::default().record();
    for packed in [zstd::encode_all(&data[..], 1).unwrap(), [gzip(first), gzip(second)].concat(), bzip2(&data)] {
        let path = scratch.put("packed", &packed).folder().join("packed");
        assert!(fixture.script(&format!("-i {}", path.display())).clean().stdout == expected);
        assert!(fixture.run_with_input("script --symfs sysroot -i -", packed).clean().stdout == expected);
    }
    fixture.run_with_input("script -i -", gzip(&data)[..8].to_vec()).exits(1).mentions("decompressed");
    let cut = gzip(&data)[..data.len() * 3 / 4].to_vec();
    let partial = fixture.run_with_input("script --symfs sysroot -i -", cut).exits(0).mentions("cut");
    assert!(partial.lines().len() > 100);
    fixture.run_with_input("script -i -", b"\x1f\x8bno gzip stream at all".to_vec()).exits(1).mentions("decompressed");
}

#[test]
fn the_cache_may_be_a_tarball_or_be_named_in_perfconfig() {
    let recorded = story().record();
    let expected = recorded.script("-F ip,sym").clean().stdout;
    recorded.run("archive --symfs sysroot -o packed").clean();
    let mut tarball = tar::Builder::new(Vec::new());
    tarball.append_dir_all(".", recorded.folder().join("packed/sysroot/.debug")).unwrap();
    recorded.put("perf.data.tar.bz2", &bzip2(&tarball.into_inner().unwrap()));
    let script = |options: &str| recorded.run(&format!("script -F ip,sym -k packed/sysroot/vmlinux {options}"));
    assert_eq!(script("--buildid-dir perf.data.tar.bz2").clean().stdout, expected);
    script("--buildid-dir perf.data").exits(1).mentions("tar archive");
    script("--strict").exits(1);
    recorded.put(".perfconfig", b"[buildid]\n\tdir = packed/sysroot/.debug # here\n[other]\ndir = /\n");
    assert_eq!(script("").clean().stdout, expected);
}
