use std::fs;

use tempfile::TempDir;

use crate::base::{CoreProfile, Cpu, MappingKind, Protocol, TraceId};
use crate::input::{Framing, InputError, MemorySpace, Recording, UnitId, open};

const SYNC: [u8; 4] = [0xff, 0xff, 0xff, 0x7f];
const FRAME: [u8; 16] = [0x21, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 0];
const FILES: [(&str, &str); 6] = [
    ("snapshot.ini", "[device_list]\na=big.ini\nb=etm.ini\nc=small.ini\nd=stm.ini\n[trace]\nmetadata=trace.ini\n"),
    ("big.ini", "[device]\nname=big\nclass=core\ntype=Cortex-A53\n"),
    (
        "small.ini",
        "[device]\nname=small\nclass=core\ntype=Cortex-M55\n[dump1]\nfile=code.bin\naddress=0x1000\noffset=2\nlength=0x3\n\
         space=EL1S\n[dump2]\nfile=gone.bin\naddress=0x1000\nlength=16\n",
    ),
    (
        "etm.ini",
        "[device]\nname=ETM_0\nclass=trace_source\ntype=ETM4.4\n[regs]\nTRCCONFIGR(0x004)=0xC1\nTRCTRACEIDR(id:0x10)=0x10\n\
         TRCIDR0=0x28000EA1\nTRCIDR2=0x488\n",
    ),
    ("stm.ini", "[device]\nname=STM_0\nclass=trace_source\ntype=STM\n[regs]\nSTMTCSR=0x00A00005\n"),
    (
        "trace.ini",
        "[trace_buffers]\nbuffers=one\n[one]\nname=ETB\nfile=trace.bin\nformat=coresight\n\
         [source_buffers]\nETM_0=ETB\nSTM_0=ETB\n[core_trace_sources]\nsmall=ETM_0\n",
    ),
];

fn snapshot(trace: &[u8], edit: impl Fn(&str) -> Vec<u8>) -> Result<Recording, InputError> {
    let folder = TempDir::new().unwrap();
    for (name, text) in FILES {
        fs::write(folder.path().join(name), edit(text)).unwrap();
    }
    fs::write(folder.path().join("trace.bin"), trace).unwrap();
    fs::write(folder.path().join("code.bin"), b"abcdefgh").unwrap();
    open(folder.path())
}

fn replacing(trace: &[u8], old: &str, new: &str) -> Recording {
    snapshot(trace, |text| text.replace(old, new).into()).unwrap()
}

#[test]
fn cores_sources_buffers_and_dumps_are_tied_together() {
    let recording = snapshot(&FRAME, |text| text.into()).unwrap();
    assert_eq!(recording.defects, []);
    let [unit] = recording.units[..] else { panic!("one unit") };
    assert_eq!((unit.cpu, unit.trace_id), (Cpu(1), Some(TraceId(0x10))));
    assert!(
        matches!(unit.protocol, Protocol::Etm4(etm) if etm.configr == 0xc1 && etm.profile == CoreProfile::Microcontroller)
    );
    assert_eq!(recording.sinks[0].other_sources, [(TraceId(0x20), "STM_0".to_owned())]);
    assert_eq!(*recording.fragments[0].parts[0], FRAME);
    let [missing, present] = &recording.dumps[..] else { panic!("two dumps") };
    assert!(matches!(missing.mapping.kind, MappingKind::Dump(None)) && missing.mapping.len == 16);
    assert!(matches!(&present.mapping.kind, MappingKind::Dump(Some(bytes)) if **bytes == *b"cde"));
    assert_eq!(present.space, MemorySpace { levels: 3, states: 2 });
}

#[test]
fn how_a_file_was_typed_or_saved_changes_nothing() {
    let edits: [fn(&str) -> Vec<u8>; 6] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| text.replace('\n', " ; why\n# note\n\n\t").replace('=', " = ").into(),
        |text| text.replace('\n', ",\n").into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| {
            text.replace("name=", "NAME=")
                .replace("[dump", "[ Dump")
                .replace("TRC", "trc")
                .replace("trace.bin", "Trace.BIN")
                .into()
        },
    ];
    let plain = format!("{:?}", snapshot(&FRAME, |text| text.into()));
    for edit in edits {
        assert_eq!(format!("{:?}", snapshot(&FRAME, edit)), plain);
    }
}

#[test]
fn a_buffer_without_frames_belongs_to_its_one_source() {
    let recording =
        snapshot(b"abc", |text| text.replace("=coresight", "=source_data").replace("STM_0=ETB", "").into()).unwrap();
    assert_eq!((recording.fragments[0].framing, recording.fragments[0].len()), (Framing::Raw(UnitId(0)), 3));
}

#[test]
fn the_padding_of_a_port_and_of_a_probe_is_taken_out() {
    let padded = [&SYNC[..], &FRAME[..6], &[0xff, 0x7f], &FRAME[6..]].concat();
    let port = [&[1, 2, 3][..], &padded.repeat(60)].concat();
    let probe = port.chunks(504).collect::<Vec<_>>().join(&[0xee; 8][..]);
    for (capture, format) in [(port, "=coresight"), (probe, "=dstream_coresight")] {
        let recording = replacing(&capture, "=coresight", format);
        assert_eq!((&*recording.fragments[0].parts[0], &recording.defects[..]), (&FRAME.repeat(60)[..], &[][..]));
    }
}

#[test]
fn a_barrier_is_not_taken_for_a_port() {
    let trace = [&FRAME[..], &SYNC.repeat(4), &FRAME].concat();
    assert_eq!(*snapshot(&trace, |text| text.into()).unwrap().fragments[0].parts[0], trace);
}

#[test]
fn problems_name_their_file_and_their_cause() {
    for (old, new, message) in [
        ("0xC1", "0xZ1", "etm.ini: trcconfigr=0xZ1 in [regs] is not a number"),
        ("trace.bin", "lost\x1b.bin", "lost\\x1b.bin: no such file"),
        ("=coresight", "=zip", "trace.ini: ETB has the unknown format zip"),
        ("name=ETB", "name=ETR", "trace.ini: [source_buffers] gives ETR no source that is listed"),
        ("small=ETM_0", "", "trace.ini: [core_trace_sources] gives ETM_0 no core that is listed"),
    ] {
        assert_eq!(replacing(&FRAME, old, new).defects[0].to_string(), message);
    }
    let error = snapshot(&FRAME, |text| text.replace("buffers=one", "").into()).unwrap_err();
    assert_eq!(error.to_string(), "trace.ini: it lists no trace buffers");
}

#[test]
fn any_other_folder_is_told_what_it_lacks() {
    let message = open(TempDir::new().unwrap().path()).unwrap_err().to_string();
    assert!(message.contains("is a directory") && message.contains("snapshot.ini"), "{message}");
}
