//! Code and symbols where recorders and linkers really leave them.

use std::io::{Cursor, Write};

use object::elf::{EM_AARCH64, R_AARCH64_JUMP_SLOT};

use super::{NOP, RET, code_of, functions, put_in_folder, steps_at};
use crate::cast::{APP, LIBRARY, spinner};
use crate::support::elf::{CODE, CODE_OFFSET, ElfBuilder, FUNCTION, SPACING};
use crate::support::events::Event;
use crate::support::path::Kind;
use crate::support::story::Story;

fn mapping(path: &str, start: u64, len: u64, offset: u64) -> Story {
    let mut story = Story::default();
    let origin = story.exec(1, "app").origin(1, 0);
    story.data.mmap(origin, start, len, offset, path);
    story
}

fn sample(story: &mut Story, addresses: impl IntoIterator<Item = u64>) {
    let (event, origin) = (story.data.add_event(Event::cycles()), story.origin(1, 0));
    addresses.into_iter().for_each(|ip| story.data.sample(event, origin, ip, 1, &[]));
}

#[test]
fn the_vdso_is_found_beside_the_recording() {
    let (mut story, vdso) = (mapping("[vdso]", LIBRARY, 0x1000, CODE_OFFSET), spinner(LIBRARY, "clock", 2));
    story.cpu(0).thread(1).run(&vdso.start("clock").blocks(1));
    let recorded = story.record();
    recorded.script("--itrace=i1i").exits(1).mentions("vdso.so").mentions("--no-buildid-mmap");
    put_in_folder(&recorded, "device/vdso.so", &vdso.elf());
    recorded.put("device/perf.data", &story.data.to_file());
    assert_eq!(functions(&recorded.script("-i device/perf.data --itrace=i1i -F ip,sym").clean().lines()), ["clock"]);
}

#[test]
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
fn the_traced_machine_alone_uses_its_own_vdso() {
    use crate::support::perf_data::string;
    let own = |name| string(std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).unwrap().trim());
    let mut story = mapping("[vdso]", LIBRARY, 0x1000, 0);
    sample(&mut story, [LIBRARY]);
    story.data.more_features.insert(3, own("hostname"));
    let looks_at_own = |story: &mut Story| story.record().run("info").stdout.contains("[vdso] of this machine");
    assert!(!looks_at_own(&mut story));
    story.data.more_features.insert(4, own("osrelease"));
    // Some emulators give a process no vDSO.
    assert_eq!(looks_at_own(&mut story), std::fs::read_to_string("/proc/self/maps").unwrap().contains("[vdso]"));
}

#[test]
fn libraries_are_found_in_an_apk_by_their_offsets() {
    let libraries = [("one", spinner(APP, "one", 2)), ("two", spinner(LIBRARY, "two", 3))];
    let mut apk = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, library) in &libraries {
        apk.start_file(format!("lib/{name}.so"), zip::write::SimpleFileOptions::default()).unwrap();
        apk.write_all(&library.elf()).unwrap();
    }
    let (mut story, apk) = (Story::default(), apk.finish().unwrap().into_inner());
    story.exec(1, "app");
    for (name, library) in &libraries {
        let (origin, offset) = (story.origin(1, 0), memchr::memmem::find(&apk, &library.elf()).unwrap() as u64);
        story.data.mmap(origin, library.base, 0x100, offset + CODE_OFFSET, "/base.apk");
        story.cpu(0).thread(1).run(&library.start(name).blocks(4)).pause();
    }
    story.files.insert("/base.apk".into(), apk);
    assert_eq!(functions(&story.script("--itrace=i1i -F ip,sym,dso")), ["one (/base.apk)", "two (/base.apk)"]);
    let profile = story.record().run("profile --symfs sysroot --format autofdo --binary two.so").exits(0).stdout;
    assert!(profile.contains("1008->1000:4") && !profile.contains("1004"), "{profile}");
}

#[test]
fn stubs_with_bti_or_pointer_authentication_have_their_own_names() {
    const BTI: u32 = 0xd503_245f;
    const BR_X17: u32 = 0xd61f_0220;
    const LOAD: u32 = 0xf940_0211;
    let stubs = [
        &[LOAD, LOAD, LOAD, BR_X17][..],
        &[BTI, LOAD, LOAD, LOAD, BR_X17, NOP],
        &[BTI, LOAD, LOAD, LOAD, LOAD, BR_X17],
        &[LOAD, LOAD, LOAD, BR_X17, NOP, NOP],
    ];
    for stub in stubs {
        let plt = [&[BTI, 0xa9bf_7bf0, LOAD, LOAD, LOAD, BR_X17, NOP, NOP][..], stub, stub, stub].concat();
        let file = ElfBuilder::new(EM_AARCH64, Some(0)).import("a").import("b").import("c");
        let file = file.section(".text", CODE, &code_of(&[RET])).symbol("main", FUNCTION, 0, 4);
        let slots = [1, 2, 3].map(|symbol| (0, symbol, R_AARCH64_JUMP_SLOT));
        let file = file.section(".plt", CODE, &code_of(&plt)).relocations(".rela.plt", &slots);
        let third = APP + SPACING + 32 + 8 * stub.len() as u64;
        let branch = stub.iter().position(|&word| word == BR_X17).unwrap() as u64;
        let path = (0..=branch).map(|at| (third + 4 * at, if at == branch { Kind::IndirectJump } else { Kind::Plain }));
        let mut story = mapping("/app", APP, 0x1000, CODE_OFFSET);
        story.files.insert("/app".into(), file.build());
        story.cpu(0).thread(1).run(&steps_at(&Vec::from_iter(path)));
        assert_eq!(story.script("--itrace=i1i -F ip,sym,symoff")[0], format!("{third:x} c@plt+0x0"));
    }
}

#[test]
fn both_of_simpleperfs_lists_of_files_name_samples_without_the_binary() {
    // The code is at address 0x60 and offset 0x20 in the file, and `work` takes the 8 bytes from 0x70.
    let older = [&b"/app\0"[..], &code_of(&[2, 0x60, 0, 1, 0x70, 0, 8]), b"work\0", &code_of(&[0x20, 0])].concat();
    let newer = b"\x0a\x04/app\x10\x02\x18\x60\x22\x0a\x08\x70\x10\x08\x1a\x04work\x32\x02\x08\x20".to_vec();
    for (feature, entry) in [(128, older), (132, newer)] {
        let mut story = mapping("/app", APP, 0x1000, 0x10);
        sample(&mut story, [APP + 0x24, APP + 0x28]);
        story.data.more_features.insert(feature, [code_of(&[entry.len() as u32]), entry].concat());
        assert_eq!(functions(&story.record().script("-F ip,sym,symoff").lines()), ["work+0x4", "[unknown]"]);
    }
}
