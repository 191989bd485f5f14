//! What the writer writes, the reader reads back.

use std::io::Cursor;

use super::*;
use crate::base::{Address, BuildId, Cpu, Pid, SharedBytes, Tid};

const ORIGIN: RecordOrigin = RecordOrigin { pid: Pid(7), tid: Tid(8), time: 900, cpu: Some(Cpu(3)) };
const COMM: CommRecord<'_> = CommRecord { mode: CpuMode::User, pid: Pid(7), tid: Tid(8), name: b"app", is_exec: true };
const BRANCH: SampledBranch = SampledBranch { from: Address(0x10), to: Address(0x20), flags: 2 };

/// Two events whose samples differ in their fields.
fn events() -> [PerfEvent; 2] {
    use SampleType as S;
    let event = |name: &str, ids: &[u64], own_fields| PerfEvent {
        pmu_type: 9,
        config: ids[0] << 32,
        period: 5,
        sample_type: S::IDENTIFIER | S::IP | S::TID | S::TIME | S::CPU | own_fields,
        flags: attr_flag::SAMPLE_ID_ALL | PerfEvent::exclusions_for("uH"),
        name: Some(name.into()),
        ids: ids.to_vec(),
        ..PerfEvent::default()
    };
    [event("first", &[100, 101], S::ADDR), event("second", &[200], S::PERIOD | S::CALLCHAIN | S::BRANCH_STACK)]
}

/// An MMAP record, and an MMAP2 record with each way of naming its file.
fn maps() -> [MapRecord<'static>; 3] {
    let map = |path: &'static str, file: Option<FileIdentity>| MapRecord {
        mode: CpuMode::User,
        pid: Pid(7),
        tid: Tid(8),
        start: Address(0x1000),
        len: 0x2000,
        file_offset: 0x3000,
        details: file.map(|file| MapDetails { file, protection: MapDetails::EXECUTE, flags: MapDetails::PRIVATE }),
        executable: file.is_some(),
        path: path.as_bytes(),
    };
    [
        map("/data", None),
        map("/bin/app", Some(FileIdentity::Inode { major: 1, minor: 2, inode: 3, generation: 4 })),
        map("/lib/libc.so", Some(FileIdentity::BuildId(BuildId::new(&[6; 20])))),
    ]
}

fn write(form: FileForm) -> SharedBytes {
    let events = events();
    let mut records = Vec::new();
    assert!(events[0].push_record(&mut records, &COMM, &ORIGIN));
    for map in maps() {
        assert!(events[0].push_record(&mut records, &map, &ORIGIN));
    }
    for event in &events {
        let sample = NewSample {
            mode: CpuMode::Kernel,
            origin: ORIGIN,
            ip: Address(0x1004),
            address: Address(0x1008),
            period: 77,
            call_chain: &[chain_marker::KERNEL, 0x1004],
            branches: [BRANCH].into_iter(),
        };
        event.push_sample(&mut records, sample);
    }
    events[0].delay_samples(&mut records, 50);

    let mut features = NewFeatures::default();
    features.set_cpu_counts(8, 6);
    features.set(Feature::TRACING_DATA, b"formats.");
    features.add_build_id(&BuildIdRecord { mode: CpuMode::User, id: BuildId::new(&[5; 16]), path: b"/bin/app" });
    let mut file = Cursor::new(Vec::new());
    let mut writer = PerfWriter::start(&mut file, form, &events, features).unwrap();
    writer.write_records(&records).unwrap();
    writer.finish().unwrap();
    SharedBytes::new(file.into_inner())
}

/// Reads a file that must be sound, and gives its summary and the kernel's records.
fn read(file: &SharedBytes) -> (FileSummary, Vec<TimedRecord<'_>>) {
    let layout = FileLayout::read(file).unwrap();
    assert_eq!(layout.defects, []);
    let mut summary = FileSummary::default();
    summary.events = layout.events;
    for (feature, section) in layout.features {
        summary.add_feature(feature, section);
    }
    let mut clock = RecordClock::default();
    let mut walker = RecordWalker::new(file, layout.records);
    let mut records = Vec::new();
    for raw in &mut walker {
        let record = clock.read(raw, &summary.events);
        summary.add_record(&record).unwrap();
        records.extend(raw.kind.is_from_kernel().then_some(record));
    }
    assert_eq!(summary.defects(walker.damage).next(), None);
    assert!(!walker.damage.is_cut);
    (summary, records)
}

#[test]
fn events_and_features_are_read_back() {
    for form in [FileForm::File, FileForm::Pipe] {
        let file = write(form);
        assert_eq!(FileForm::of(&file).unwrap(), form);
        let (summary, _) = read(&file);
        let without_bytes = summary.events.iter().map(|event| PerfEvent { attr: Vec::new(), ..event.clone() });
        assert_eq!(format!("{:?}", Vec::from_iter(without_bytes)), format!("{:?}", events()));
        assert_eq!(summary.events[0].modifiers(), "uH");
        assert_eq!(summary.features.cpu_counts(), Some((8, 6)));
        assert_eq!(summary.features.get(Feature::TRACING_DATA), Some(&b"formats."[..]));
        let mut mapping = maps()[1].mapping();
        summary.build_ids.complete(&mut mapping);
        assert_eq!(mapping.build_id.unwrap().bytes(), [5; 16]);
    }
}

#[test]
fn records_are_read_back() {
    for form in [FileForm::File, FileForm::Pipe] {
        let file = write(form);
        let (_, records) = read(&file);
        let [comm, read_maps @ .., first, second] = &records[..] else { panic!("{records:?}") };
        assert!(matches!(comm.raw.body(), Some(RecordBody::Comm(read)) if read == COMM));
        let thread = Some((ORIGIN.pid, ORIGIN.tid));
        assert_eq!(comm.sample_id, SampleId { thread, time: Some(900), cpu: ORIGIN.cpu, size: 32 });
        assert_eq!(read_maps.len(), 3);
        for (record, map) in read_maps.iter().zip(maps()) {
            assert!(matches!(record.raw.body(), Some(RecordBody::Map(read)) if read == map), "{map:?}");
        }

        let [first, second] = [first, second].map(|record| record.sample.unwrap());
        for sample in [first, second] {
            assert_eq!((sample.ip, sample.cpu_mode()), (Some(Address(0x1004)), CpuMode::Kernel));
            assert_eq!((sample.thread, sample.time, sample.cpu), (thread, Some(950), ORIGIN.cpu));
        }
        assert_eq!((first.event, first.address, first.period), (0, Some(Address(0x1008)), 5));
        assert_eq!((second.event, second.address, second.period), (1, None, 77));
        assert!(second.call_chain.iter().eq([chain_marker::KERNEL, 0x1004]));
        assert!(second.branches.iter().eq([BRANCH]));
    }
}

#[test]
fn a_record_too_large_for_its_header_is_not_written() {
    let mut out = vec![1; 8];
    assert!(!push_record(&mut out, &UntypedRecord { kind: RecordKind::FEATURE, misc: 0, parts: &[&[0; 65_521]] }));
    assert_eq!(out, [1; 8]);
    assert!(push_record(&mut out, &UntypedRecord { kind: RecordKind::FEATURE, misc: 0, parts: &[&[0; 65_520]] }));
}
