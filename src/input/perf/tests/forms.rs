//! The same recording in each form that recorders write, and what only some forms have.

use std::fs;
use std::io::{Cursor, Write};

use super::builder::{Builder, pair, read, record, trace, words};
use super::{assert_is_the_story, fragments, story, texts};
use crate::base::MappingKind;
use crate::input::perf::read_pipe;
use crate::input::{Change, InputError, LivePipe, ModuleLayout, Recorder, open};
use crate::perf_data::{Feature, MAX_DECOMPRESSED_BASE, PerfDataError, RecordKind};

fn counted(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

#[test]
fn files_and_pipes_read_alike_compressed_or_not() {
    for compression in [None, Some(RecordKind::COMPRESSED), Some(RecordKind::COMPRESSED2)] {
        let mut story = story();
        compression.map(|kind| story.compress(kind));
        for bytes in [story.file(), story.pipe()] {
            let pipe = || Box::new(Cursor::new(bytes.clone()));
            let live = LivePipe::start(pipe()).unwrap();
            assert!(live.rest.is_none());
            for recording in [read(bytes.clone()).unwrap(), read_pipe(pipe()).unwrap(), live.recording] {
                assert_is_the_story(&recording);
                assert_eq!(recording.defects, []);
                assert_eq!(recording.perf.unwrap().features.text(Feature::HOSTNAME), Some(&b"board"[..]));
            }
        }
    }
}

#[test]
fn a_folder_gives_its_kcore_and_the_records_of_all_its_files() {
    let folder = tempfile::tempdir().unwrap();
    let mut story = story();
    let later = story.records.split_off(5).concat();
    fs::write(folder.path().join("data"), story.file()).unwrap();
    fs::write(folder.path().join("data.0"), later).unwrap();
    fs::create_dir(folder.path().join("kcore_dir")).unwrap();
    let recording = open(folder.path()).unwrap();
    assert_is_the_story(&recording);
    assert_eq!(recording.kcore_dir, Some(folder.path().join("kcore_dir")));
}

#[test]
fn other_input_is_refused_by_name_even_if_it_never_ends() {
    for (bytes, cause) in
        [(&b""[..], "empty"), (b"2ELIFREP", "big-endian"), (b"notes", "not a perf"), (b"PERFILE2", "cut")]
    {
        let message = read(bytes.to_vec()).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(matches!(read_pipe(Box::new(std::io::repeat(0))), Err(InputError::PerfData(PerfDataError::NotPerfData))));
}

#[test]
fn mappings_get_their_kind_and_their_build_id() {
    let entry = |misc, id: u8, path: &str| {
        record(RecordKind(0), misc, &[&[0xff; 4][..], &[id; 20], &[16, 0, 0, 0], path.as_bytes(), &[0]].concat())
    };
    let mut builder = Builder::new();
    builder
        .features
        .push((2, [entry(2 | 1 << 15, 1, "/bin/app"), entry(1, 2, "/boot/vmlinux"), entry(1, 3, "/m.ko")].concat()));
    let recording = builder.map(2, "/bin/app").map(1, "[kernel.kallsyms]_text").map(1, "/m.ko").map(5, "/guest").read();
    let mappings = recording.side_band.iter().map(|entry| match &entry.change {
        Change::Map(mapping) => (mapping.kind.clone(), mapping.build_id.unwrap().bytes().to_vec()),
        other => panic!("{other:?}"),
    });
    let expected =
        [(MappingKind::User, vec![1; 16]), (MappingKind::Kernel, vec![2; 20]), (MappingKind::Module, vec![3; 20])];
    assert_eq!(format!("{:?}", mappings.collect::<Vec<_>>()), format!("{expected:?}"));
}

#[test]
fn side_band_is_sorted_by_time_and_unknown_records_are_passed_over() {
    let recording = Builder::new().at(9).name("late").plain(RecordKind(99), &[7; 8]).at(3).name("b").name("a").read();
    assert_eq!(texts(&recording), ["b", "a", "late"]);
    assert!(recording.has_time && recording.defects.is_empty());
}

#[test]
fn simpleperf_compresses_first_mappings_records_and_trace() {
    let first_maps = Builder::new().at(0).map(2, "/system/lib").compress(RecordKind::COMPRESSED).records.concat();
    let mut builder = Builder::tracing();
    builder.features.extend([(129, b"event_type_info\0cs-etm,9,0\0".to_vec()), (134, first_maps)]);
    for range in [0..4096, 4096..4160] {
        builder.buffer_of(range.start, &zstd::encode_all(&trace(range.clone())[..], 1).unwrap());
        builder.aux(range.start, range.end - range.start, 0);
    }
    let recording = builder.name("app").compress(RecordKind::COMPRESSED).read();
    assert_eq!(fragments(&recording), ["0..4096", "4096..4160"]);
    assert_eq!(texts(&recording), ["/system/lib", "app"]);
    assert_eq!((recording.recorder, recording.defects), (Recorder::Simpleperf, vec![]));
    assert_eq!(recording.perf.unwrap().events[0].name.as_deref(), Some(&b"cs-etm"[..]));
}

#[test]
fn simpleperf_splits_its_kernel_symbols() {
    let symbols = b"ffff0000 T _text\n".repeat(5000);
    let size = symbols.len() as u32 + 12;
    let header = words(&[pair(RecordKind::SIMPLEPERF_KALLSYMS.0 as i32, size.rotate_left(16) as i32)]);
    let mut builder = Builder::new();
    for part in [header, counted(&symbols)].concat().chunks(60_000) {
        builder.plain(RecordKind::SIMPLEPERF_SPLIT, part);
    }
    assert_eq!(*builder.plain(RecordKind::SIMPLEPERF_SPLIT_END, &[]).read().kallsyms.unwrap(), symbols);
}

#[test]
fn both_of_simpleperfs_lists_of_files_give_the_layout_of_modules() {
    let symbol = [&[0; 12][..], b"init\0"].concat();
    let older = [&b"/a.ko\0\x01\0\0\0"[..], &words(&[4]), &[2, 0, 0, 0], &symbol, &symbol, &words(&[0x20])].concat();
    let newer = b"\x0a\x05/b.ko\x10\x01\x18\x08\x22\x02\x08\x01\x3a\x02\x08\x40";
    let mut builder = Builder::new();
    builder.features.extend([(128, counted(&older)), (132, counted(newer))]);
    let modules = builder.read().modules;
    assert_eq!(modules[&b"/a.ko"[..]], ModuleLayout { lowest_address: 4, memory_offset: 0x20 });
    assert_eq!(modules[&b"/b.ko"[..]], ModuleLayout { lowest_address: 8, memory_offset: 0x40 });
}

#[test]
fn a_decompression_bomb_is_refused() {
    let filler = record(RecordKind(99), 0, &vec![0; (1 << 15) - 8]);
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    (0..1024).for_each(|_| encoder.write_all(&filler).unwrap());
    let frame = encoder.finish().unwrap();
    let mut builder = Builder::new();
    for _ in 0..4 * (MAX_DECOMPRESSED_BASE >> 25) {
        builder.plain(RecordKind::COMPRESSED, &frame);
    }
    assert!(matches!(
        LivePipe::start(Box::new(Cursor::new(builder.pipe()))),
        Err(InputError::PerfData(PerfDataError::DecompressedSize))
    ));
}
