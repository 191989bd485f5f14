use std::io::{Cursor, Write};

use object::elf;

use super::builder::{CODE, CODE_OFFSET, ElfBuilder, FUNCTION};
use super::*;
use crate::base::{Pid, SharedBytes};
use crate::image::Missing;

/// A program whose build ID and code are both `byte`.
fn build(byte: u8) -> ElfBuilder {
    ElfBuilder::program(0x40_0000, byte).symbol("main", FUNCTION, 0, 64).build_id(byte)
}

#[test]
fn addresses_lead_to_code_file_offsets_and_elf_addresses() {
    let host = Host::new();
    host.put("root/bin/a", build(1).build());
    let loaded_image = host.place(Mapping { file_offset: CODE_OFFSET, len: 32, ..user("/bin/a", Some(1)) });
    let code = loaded_image.code_at(Address(START + 8)).unwrap();
    assert_eq!((code.start, &code.bytes[..]), (Address(START), &[1; 32][..]));
    assert!(loaded_image.code_at(Address(START + 32)).is_none());
    assert_eq!(loaded_image.dso_offset(Address(START + 8)), 0x1008);
    assert_eq!(loaded_image.elf_address(Address(START + 8)), Some(0x40_1008));
    assert_eq!(loaded_image.image().unwrap().file_offset(0x40_1008), Some(0x1008));
}

#[test]
fn processes_share_a_files_code_whatever_they_call_it() {
    let host = Host::new();
    host.put("root/bin/a", build(1).build());
    let images = host.images();
    let code = |mapping: Mapping| images.place(&Arc::new(mapping.clone())).code_at(mapping.start).unwrap().bytes;
    let elsewhere = Mapping { start: Address(0x1000), ..user("/bin/../bin/a (deleted)", Some(1)) };
    assert_eq!(code(user("/bin/a", None)).as_ptr(), code(elsewhere).as_ptr());
}

#[test]
fn raw_files_and_dumps_need_no_headers() {
    let host = Host::new();
    assert_eq!(word_at(&host.run([0, 0, 0, 0, 1, 2, 3, 4]), START + 4), Some(0x0403_0201));
    let dump = |bytes| host.place(Mapping { kind: MappingKind::Dump(bytes), file_offset: 99, ..user("mem.bin", None) });
    assert_eq!(byte_at(&dump(Some(SharedBytes::new([7; 4]))), START), Some(7));
    assert!(matches!(dump(None).image(), Err(Missing::NotFound)));
}

#[test]
fn a_wrong_build_is_refused_by_name_unless_forced() {
    let mut host = Host::new();
    let path = host.put("root/bin/a", build(2).build());
    let loaded_image = host.place(user("/bin/a", Some(1)));
    let expected = format!("{} has the wrong build ID, {}", path.display(), "02".repeat(20));
    assert_eq!(loaded_image.image().unwrap_err().to_string(), expected);
    assert_eq!((byte_at(&loaded_image, ENTRY), name_at(&loaded_image, ENTRY)), (None, "?".into()));
    host.options.ignore_build_ids = true;
    assert_eq!(byte_at(&host.place(user("/bin/a", Some(1))), ENTRY), Some(2));
}

#[test]
fn the_right_build_is_found_in_any_place_though_a_wrong_one_is_at_its_path() {
    let cached = format!("cache/{}", by_id(1));
    for place in
        [&format!("{cached}/elf"), &cached, &format!("root/.debug/{}/elf", by_id(1)), "root/a", "symdir/x/y/renamed"]
    {
        let mut host = Host::new();
        host.options.symdirs = vec![host.path("symdir")];
        host.options.ignore_build_ids = true;
        host.put("root/bin/a", build(2).build());
        let right = host.put(place, build(1).build());
        assert_eq!(host.place(user("/bin/a", Some(1))).image().unwrap().path(), right);
    }
}

#[test]
fn without_a_build_id_the_closest_path_in_a_symdir_beats_this_machines_file() {
    let mut host = Host::new();
    host.options = SearchOptions { symfs: None, symdirs: vec![host.path("symdir")], ..host.options.clone() };
    let own = host.put("lib64/libc.so", build(1).build());
    host.put("symdir/lib/libc.so", build(2).build());
    host.put("symdir/lib64/libc.so", build(3).build());
    assert_eq!(byte_at(&host.place(user(own.to_str().unwrap(), None)), ENTRY), Some(3));
}

#[test]
fn the_vdso_comes_from_the_cache() {
    let host = Host::new();
    host.put(&format!("cache/{}/vdso", by_id(5)), build(5).build());
    assert_eq!(name_at(&host.place(user("[vdso]", Some(5))), ENTRY), "main+0");
}

#[test]
fn a_library_is_read_from_inside_an_apk() {
    let mut apk = zip::ZipWriter::new(Cursor::new(Vec::new()));
    apk.start_file("lib/libx.so", zip::write::SimpleFileOptions::default()).unwrap();
    apk.write_all(&build(1).build()).unwrap();
    let apk = apk.finish().unwrap().into_inner();
    for place in ["root/data/base.apk", "symdir/base.apk"] {
        let mut host = Host::new();
        host.options.symdirs = vec![host.path("symdir")];
        host.put(place, &apk);
        assert_eq!(byte_at(&host.place(user("/data/base.apk!/lib/libx.so", Some(1))), ENTRY), Some(1));
        assert!(matches!(host.place(user("/data/base.apk!/other.so", None)).image(), Err(Missing::NotFound)));
    }
}

#[test]
fn a_debug_file_gives_symbols_but_never_code() {
    let debug = build(1).debug_only().build();
    assert!(matches!(Host::new().run(&debug).image(), Err(Missing::DebugOnly { .. })));
    let in_system = format!("root/usr/lib/debug/{}.debug", by_id(1));
    for place in [&in_system, "root/usr/lib/debug/bin/a.debug", &format!("cache/{}/debug", by_id(1)), "symdir/a.dbg"] {
        let mut host = Host::new();
        host.options.symdirs = vec![host.path("symdir")];
        host.put(place, &debug);
        let loaded_image = host.run(build(1).stripped().build());
        assert_eq!((byte_at(&loaded_image, ENTRY), name_at(&loaded_image, ENTRY + 4)), (Some(1), "main+4".into()));
    }
}

#[test]
fn a_debug_link_is_checked_by_its_checksum() {
    let host = Host::new();
    let program = ElfBuilder::program(0, 1).symbol("main", FUNCTION, 0, 64);
    let debug = program.clone().debug_only().build();
    host.put("root/bin/.debug/a.d", &debug);
    for (checksum, expected) in [(crc32fast::hash(&debug), "main+0"), (1, "?")] {
        let link = [*b"a.d\0", checksum.to_le_bytes()].concat();
        let linked = program.clone().stripped().section(".gnu_debuglink", 0, &link);
        assert_eq!(name_at(&host.run(linked.build()), ENTRY), expected);
    }
}

#[test]
fn symbols_are_read_from_embedded_debug_data() {
    let packed = gzip(&build(1).debug_only().build());
    let host = Host::new();
    assert_eq!(name_at(&host.run(build(1).stripped().section(".gnu_debugdata", 0, &packed).build()), ENTRY), "main+0");
}

#[test]
fn another_architectures_file_is_never_code() {
    let host = Host::new();
    let x86 = ElfBuilder::new(elf::EM_X86_64, Some(0)).section(".text", CODE, &[1; 8]).symbol("f", FUNCTION, 0, 8);
    let unproven = host.run(x86.build_id(1).build());
    assert!(unproven.image().unwrap_err().to_string().ends_with("is built for x86-64, not for Arm"));
    assert_eq!(name_at(&unproven, ENTRY), "?");
    let proven = host.place(user("/bin/a", Some(1)));
    assert_eq!((byte_at(&proven, ENTRY), name_at(&proven, ENTRY)), (None, "f+0".into()));
}

#[test]
fn only_regular_files_are_opened() {
    let host = Host::new();
    host.put("root/folder/file", "");
    #[cfg(unix)]
    let _listener = std::os::unix::net::UnixListener::bind(host.path("root/socket")).unwrap();
    for path in ["/folder", "/socket"].into_iter().take(1 + usize::from(cfg!(unix))) {
        assert!(host.place(user(path, None)).image().unwrap_err().to_string().ends_with("not a regular file"));
    }
}

#[test]
fn a_packed_archive_gets_advice_on_unpacking() {
    let mut host = Host::new();
    host.options.build_id_dir = Some(host.put("perf.data.tar.bz2", "BZh"));
    let loaded_image = host.place(user("/bin/a", Some(1)));
    assert!(matches!(loaded_image.image(), Err(Missing::PackedArchive { .. })));
}

#[test]
fn anonymous_memory_has_no_code_but_may_have_listed_symbols() {
    let mut host = Host::new();
    host.put("root/tmp/perf-7.map", format!("junk\n{START:x} 10 Foo::bar (int)\r\n"));
    for path in ["//anon", "/memfd:jit-cache (deleted)", "[anon:v8]"] {
        assert!(matches!(host.place(user(path, None)).image(), Err(Missing::Anonymous)));
    }
    host.hints.owners = [7, 8].map(|pid| (Arc::new(user("//anon", None)), Pid(pid))).into();
    let seen = host.hints.owners.iter().map(|(mapping, _)| {
        let loaded_image = host.images().place(mapping);
        format!("{} {}", loaded_image.name(), name_at(&loaded_image, START + 4))
    });
    assert_eq!(seen.collect::<Vec<_>>(), ["/tmp/perf-7.map Foo::bar (int)+4", "/tmp/perf-8.map ?"]);
}

#[test]
fn a_cut_file_gives_the_code_that_it_has() {
    let host = Host::new();
    let loaded_image = host.run(&build(1).build()[..CODE_OFFSET as usize + 8]);
    assert_eq!((byte_at(&loaded_image, ENTRY + 4), byte_at(&loaded_image, ENTRY + 8)), (Some(1), None));
}

#[test]
fn recordings_that_share_an_index_walk_the_symdirs_once() {
    let mut host = Host::new();
    host.options.symdirs = vec![host.path("symdir")];
    host.options.symdir_index = Some(Default::default());
    host.put("symdir/early", build(1).build());
    assert!(host.place(user("/early", None)).image().is_ok());
    host.put("symdir/late", build(2).build());
    assert!(host.place(user("/late", None)).image().is_err());
    host.options.symdir_index = None;
    assert!(host.place(user("/late", None)).image().is_ok());
}

#[test]
fn a_jits_list_of_symbols_is_read_once_for_all_its_mappings() {
    let mut host = Host::new();
    let mappings = [(); 2].map(|()| Arc::new(user("//anon", None)));
    host.hints.owners = mappings.iter().map(|mapping| (Arc::clone(mapping), crate::base::Pid(7))).collect();
    let (list, images) = (host.put("root/tmp/perf-7.map", format!("{ENTRY:x} 10 hot\n")), host.images());
    assert_eq!(name_at(&images.place(&mappings[0]), ENTRY), "hot+0");
    fs::remove_file(list).unwrap();
    assert_eq!(name_at(&images.place(&mappings[1]), ENTRY), "hot+0");
}

#[test]
fn headers_and_data_are_readable_but_apart_from_the_code() {
    let host = Host::new();
    let loaded_image = host.run(build(1).build());
    let span = |address| loaded_image.code_at(Address(address)).map(|code| (code.start.0, code.bytes.len()));
    assert_eq!([span(START), span(ENTRY + 4)], [Some((START, 0x1000)), Some((ENTRY, 64))]);
    assert_eq!(span(ENTRY + 100).map(|(start, _)| start), Some(ENTRY + 64));
}
