//! Ordinary samples, from files and from live pipes.

use std::io::Write;

use super::builder::{Builder, pair, words};
use super::texts;
use crate::base::{Address, Cpu, Pid, RecordTime, Tid};
use crate::input::{Arrival, Defect, LivePipe};
use crate::perf_data::{FileDefect, RecordKind};

#[test]
fn every_field_is_read_by_the_layout_of_the_samples_own_event() {
    let mut builder = Builder::new();
    let mut attr = builder.attrs[0];
    // All fields, a group of counters with IDs, a branch index, and two and one registers.
    (attr[3], attr[4], attr[9], attr[10], attr[12]) = ((1 << 24) - 1, 1 | 4 | 8, 1 << 17, 0b101, 0b10);
    builder.attrs.push(attr);
    let fields: [&[u64]; 9] = [
        &[101, 0x1000, pair(5, 6), 7, 0x2000, 101, 8, 3, 4000],
        &[2, 900, 11, 101, 12, 102],
        &[2, 0x1000, 0x1100],
        &[pair(4, 0x6463_6261)],
        &[1, 0, 0x10, 0x20, 2],
        &[2, 31, 32],
        &[16, 1, 2, 8],
        &[41, 42, 43, 2, 33],
        &[44, 45, 46, 47, 8, 9],
    ];
    let recording = builder.at(9).sample(0x50).plain(RecordKind::SAMPLE, &words(&fields.concat())).read();
    let data = recording.perf.unwrap();
    let [full, plain] = data.in_time_order(&|_| false).filter_map(|record| record.sample).collect::<Vec<_>>()[..]
    else {
        panic!("two samples")
    };
    assert_eq!((plain.event, plain.ip, plain.moment), (0, Some(Address(0x50)), RecordTime(9)));
    assert_eq!((full.event, full.thread, full.cpu, full.period), (1, Some((Pid(5), Tid(6))), Some(Cpu(3)), 4000));
    assert_eq!((full.address, full.stream_id, full.counters.time_enabled), (Some(Address(0x2000)), Some(8), Some(900)));
    assert!(full.counters.iter().map(|counter| (counter.value, counter.id)).eq([(11, Some(101)), (12, Some(102))]));
    assert!(full.call_chain.iter().eq([0x1000, 0x1100]));
    assert!(full.branches.iter().map(|branch| (branch.from.0, branch.to.0, branch.flags)).eq([(0x10, 0x20, 2)]));
    assert!(full.user_registers.unwrap().values.iter().eq([31, 32]));
    assert!(full.interrupt_registers.unwrap().values.iter().eq([33]));
    assert_eq!((full.raw, full.user_stack, full.aux), (&b"abcd"[..], &words(&[1])[..], &words(&[9])[..]));
    assert_eq!([full.weight, full.data_source, full.transaction, full.physical_address], [41, 42, 43, 44].map(Some));
    assert_eq!([full.cgroup, full.data_page_size, full.code_page_size], [45, 46, 47].map(Some));
}

#[test]
fn lost_and_unreadable_samples_are_counted() {
    let mut builder = Builder::new();
    builder.sample(1).plain(RecordKind::SAMPLE, &words(&[100, 2])).kernel(RecordKind::LOST, 0, &[100, 12], "");
    let recording = builder.read();
    assert_eq!(
        recording.defects,
        [Defect::File(FileDefect::Samples { count: 1 }), Defect::File(FileDefect::LostRecords { count: 12 })]
    );
    assert_eq!(recording.perf.unwrap().sample_count, 1);
}

#[test]
fn a_pipe_gives_its_samples_while_the_recorder_still_runs() {
    for is_compressed in [false, true] {
        let mut builder = Builder::new();
        builder.name("app").at(4).sample(0x10).name("later").plain(RecordKind::FINISHED_ROUND, &[]);
        if is_compressed {
            builder.compress(RecordKind::COMPRESSED2);
        }
        let (reader, mut recorder) = std::io::pipe().unwrap();
        recorder.write_all(&builder.pipe()).unwrap();
        let input = LivePipe::start(Box::new(reader)).unwrap();
        let (mut recording, mut rest) = (input.recording, input.rest.unwrap());
        assert_eq!(texts(&recording), ["app"]);
        let arrivals: Vec<_> = rest.by_ref().take(4).map(Result::unwrap).collect();
        let [Arrival::Record(_), Arrival::Record(held), Arrival::Record(_), Arrival::Round] = &arrivals[..] else {
            panic!("{arrivals:?}")
        };
        let sample = held.parse(&recording.perf.as_ref().unwrap().events).unwrap().sample.unwrap();
        assert_eq!((sample.ip, sample.moment), (Some(Address(0x10)), RecordTime(4)));

        recorder.write_all(&[9, 0, 0]).unwrap();
        drop(recorder);
        assert!(rest.next().is_none());
        rest.finish(&mut recording);
        assert!(matches!(recording.defects[..], [Defect::File(FileDefect::Cut { .. })]));
    }
}
