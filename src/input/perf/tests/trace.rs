//! Units, sinks and fragments.

use super::builder::{Builder, ETE, ETM4, TID, pair, trace, words};
use super::fragments;
use crate::base::{Cpu, Pid, RecordTime, Tid, TraceId};
use crate::input::{Defect, Framing, Recording, SinkId, TraceScope, UnitId};
use crate::perf_data::RecordKind;

const TRUNCATED: u64 = 1;
const OVERWRITE: u64 = 2;
const RAW: u64 = 0x100;

fn ids(recording: &Recording) -> Vec<Option<TraceId>> {
    recording.units.iter().map(|unit| unit.trace_id).collect()
}

fn announce(builder: &mut Builder, cpu: i32, value: u64) {
    builder.on(cpu).kernel(RecordKind::AUX_OUTPUT_HW_ID, 0, &[value], "");
}

#[test]
fn every_version_of_the_info_record_gives_the_units() {
    for (version, magic) in [(0, ETM4), (1, ETM4), (2, ETM4), (1, ETE), (2, ETE)] {
        let recording = Builder::new().info(version, magic, false).read();
        assert_eq!(ids(&recording), [Some(TraceId(0x10)), Some(TraceId(0x14))]);
        assert_eq!((recording.units[1].cpu, recording.units[1].counts_kernel_time), (Cpu(2), version == 2));
        assert_eq!((&*recording.trace_modifiers, recording.defects), ("u", vec![]));
    }
}

#[test]
fn announced_ids_replace_all_guessed_ones() {
    let mut builder = Builder::tracing();
    announce(&mut builder, 2, 0x10);
    assert_eq!(ids(&builder.read()), [None, Some(TraceId(0x10))]);
    announce(&mut builder, 2, 0x11);
    assert_eq!(builder.read().defects, [Defect::TraceIds { count: 1 }]);
}

#[test]
fn an_id_may_repeat_in_another_sink() {
    let mut builder = Builder::tracing();
    announce(&mut builder, 0, 1 << 56 | 0xaa << 8 | 1);
    announce(&mut builder, 2, 1 << 56 | 0xbb << 8 | 1);
    let recording = builder.on(2).aux(0, 16, 0).buffer(0..16).read();
    assert_eq!(recording.sinks.len(), 2);
    assert_eq!(recording.sinks[recording.fragments[0].sink.0 as usize].units, [UnitId(1)]);
}

#[test]
fn fragments_keep_the_order_of_their_aux_records_across_rings() {
    let mut builder = Builder::tracing();
    builder.on(2).at(1).aux(0, 16, 0).on(0).at(2).aux(0, 32, TRUNCATED).on(2).at(3).aux(16, 48, 0);
    let recording = builder.on(0).buffer(0..32).on(2).buffer(0..32).buffer(32..64).read();
    assert_eq!(fragments(&recording), ["0..16", "0..32!", "16..64"]);
    let last = &recording.fragments[2];
    assert_eq!((last.moment, last.thread, last.sink), (RecordTime(3), Some((Pid(TID), Tid(TID))), SinkId(0)));
    assert_eq!((last.parts.len(), last.ring), (2, recording.fragments[0].ring));
    assert_eq!(recording.defects, []);
}

#[test]
fn a_threads_ring_takes_raw_trace_from_whichever_cpu_it_ran_on() {
    let mut builder = Builder::new();
    builder.info(2, ETE, false).on(0).aux(0, 13, RAW).on(2).aux(64, 9, RAW).aux(73, 7, RAW);
    let recording = builder.on(-1).buffer(0..73).buffer(73..80).read();
    assert_eq!(fragments(&recording), ["0..13", "64..73", "73..80"]);
    assert_eq!(recording.fragments[1].framing, Framing::Raw(UnitId(1)));
    assert_ne!(recording.fragments[0].sink, recording.fragments[1].sink);
    assert!(recording.fragments[0].per_thread && recording.defects.is_empty());
    assert_eq!(recording.perf.unwrap().mode, Some(TraceScope::PerThread));
}

#[test]
fn overlapping_snapshots_give_each_byte_once() {
    let mut builder = Builder::new();
    builder.info(2, ETM4, true).aux(160, 160, OVERWRITE).aux(480, 320, OVERWRITE).aux(960, 480, OVERWRITE);
    let recording = builder.buffer(200..720).buffer(200..720).buffer(440..960).read();
    assert_eq!(fragments(&recording), ["!208..480", "480..960"]);
    assert_eq!(recording.defects, []);
}

#[test]
fn snapshots_that_only_seem_to_overlap_are_both_kept() {
    let mut builder = Builder::new();
    builder.info(1, ETM4, true).aux(64, 512, OVERWRITE).buffer_of(64u64.wrapping_sub(256), &[1; 256]);
    let recording = builder.aux(128, 512, OVERWRITE).buffer_of(128u64.wrapping_sub(256), &[2; 256]).read();
    let kept: Vec<_> = recording.fragments.iter().map(|fragment| fragment.parts[0].to_vec()).collect();
    assert_eq!(kept, [[1; 256], [2; 256]]);
}

#[test]
fn without_aux_records_each_buffer_is_a_fragment_unless_snapshots_join() {
    let recording = Builder::tracing().buffer(0..64).buffer(64..96).read();
    assert_eq!(fragments(&recording), ["0..64", "64..96"]);
    assert_eq!(recording.defects, []);
    assert_eq!(fragments(&Builder::new().info(2, ETM4, true).buffer(0..64).buffer(32..96).read()), ["0..96"]);
}

#[test]
fn trace_and_aux_records_that_lack_each_other_are_reported() {
    let mut builder = Builder::tracing();
    builder.aux(0, 32, 0).aux(32, 0, TRUNCATED).aux(32, 32, 0).aux(64, 16, 0).aux(128, 16, 0);
    let recording = builder.buffer(0..64).buffer(80..144).read();
    assert_eq!(fragments(&recording), ["0..32", "!32..64", "80..128", "!128..144"]);
    let defects =
        [Defect::MissingTrace { bytes: 16 }, Defect::UnannouncedTrace { bytes: 48 }, Defect::FullBuffer { count: 1 }];
    assert_eq!(recording.defects, defects);
}

#[test]
fn a_ring_whose_offsets_start_again_loses_nothing() {
    let recording = Builder::tracing().aux(0, 64, 0).buffer(0..64).aux(0, 32, 0).buffer(0..32).read();
    assert_eq!(fragments(&recording), ["0..64", "0..32"]);
}

#[test]
fn foreign_or_undescribed_trace_is_named_and_not_decoded() {
    let mut builder = Builder::new();
    builder.aux(0, 32, 0).buffer_of(0, &trace(0..32));
    assert_eq!(builder.read().defects, [Defect::UndescribedTrace { bytes: 32 }]);
    let recording = builder.plain(RecordKind::AUXTRACE_INFO, &words(&[pair(4, 0), 8, 0])).read();
    assert!(recording.fragments.is_empty() && recording.defects.is_empty());
    let message = recording.foreign_trace.unwrap().to_string();
    assert_eq!(message, "the recording holds 32 bytes of Arm SPE trace, which is not decoded");
}
