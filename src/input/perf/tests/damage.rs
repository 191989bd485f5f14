//! Files that were cut, left unfinished or damaged.

use std::io::Cursor;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::builder::{RECORDS_AT, read, record, words};
use super::{assert_is_the_story, fragments, story, texts};
use crate::input::{Defect, Fragment, LivePipe};
use crate::perf_data::{FileDefect, RecordKind};

/// The offset of a record in the story's file.
fn offset_of(record: usize) -> usize {
    RECORDS_AT + story().records[..record].concat().len()
}

fn with(at: usize, bytes: &[u8]) -> Vec<u8> {
    let mut file = story().file();
    file[at..at + bytes.len()].copy_from_slice(bytes);
    file
}

#[test]
fn a_cut_file_gives_all_its_whole_frames() {
    let offset = offset_of(11) + 48 + 40;
    let recording = read(story().file()[..offset].to_vec()).unwrap();
    assert_eq!(fragments(&recording), ["0..64", "64..96", "96..128!"]);
    assert_eq!(
        recording.defects,
        [Defect::File(FileDefect::Cut { offset: offset as u64 }), Defect::MissingTrace { bytes: 128 }]
    );
}

#[test]
fn no_cut_goes_unnoticed() {
    let file = story().file();
    for len in 0..file.len() {
        let cut = Defect::File(FileDefect::Cut { offset: len as u64 });
        assert!(
            read(file[..len].to_vec()).map_or(len < RECORDS_AT, |recording| recording.defects.contains(&cut)),
            "{len}"
        );
    }
}

#[test]
fn a_killed_recorder_leaves_everything_but_the_features() {
    // perf leaves the size of the records at 0, and simpleperf the whole header.
    for mut file in [with(48, &[0; 8]), with(0, &[0; 104])] {
        file.truncate(offset_of(13));
        let recording = read(file).unwrap();
        assert_is_the_story(&recording);
        assert_eq!(recording.defects, [Defect::File(FileDefect::Unfinished)]);
    }
}

#[test]
fn records_are_not_taken_for_the_features_that_a_killed_recorder_announced() {
    for padding in [0, 1] {
        let mut story = story();
        let like_an_entry = [vec![0; padding], vec![1000, 8]].concat();
        story.records.insert(0, record(RecordKind(60), 0, &words(&like_an_entry)));
        let mut file = story.file()[..RECORDS_AT + story.records.concat().len()].to_vec();
        file[48..56].fill(0);
        file[72..76].fill(0xfe);
        let recording = read(file).unwrap();
        assert_eq!(
            (recording.fragments.len(), &recording.defects[..]),
            (3, &[Defect::File(FileDefect::Unfinished)][..])
        );
    }
}

#[test]
fn a_wrong_size_or_offset_costs_nothing() {
    let (map, buffer) = (offset_of(2), offset_of(6));
    let wrong = [(map + 6, vec![0xf0, 0xff]), (buffer + 8, words(&[1 << 40])), (48, words(&[64])), (40, words(&[0]))];
    for (at, bytes) in wrong {
        let recording = read(with(at, &bytes)).unwrap();
        assert_is_the_story(&recording);
        assert!(!recording.defects.is_empty());
    }
}

#[test]
fn reading_goes_on_after_a_wiped_record() {
    let (first, skipped) = (offset_of(2) as u64, story().records[2].len() as u64);
    let recording = read(with(offset_of(2), &[0; 16])).unwrap();
    assert_eq!((texts(&recording), recording.fragments.len()), (vec!["first".into(), "second".into()], 3));
    assert_eq!(recording.defects, [Defect::File(FileDefect::Records { places: 1, first, skipped })]);
}

#[test]
fn damage_to_a_compressed_stream_keeps_what_came_before_it_and_the_trace() {
    let mut story = story();
    let last = story.compress(RecordKind::COMPRESSED).records.len() - 3;
    story.records[last][8..].fill(0xff);
    let recording = story.read();
    assert_eq!(fragments(&recording), ["0..64", "64..96", "96..256"]);
    assert!(matches!(recording.defects[0], Defect::File(FileDefect::Compression { .. })));
}

fn spoiled_bytes() -> impl Strategy<Value = Vec<u8>> {
    let extremes = prop::sample::select(&[0, 1, 8, 1 << 28, 1 << 62, 3 << 62, 1 << 63, u64::MAX - 7, u64::MAX][..]);
    prop_oneof![prop::collection::vec(any::<u8>(), 1..3), extremes.prop_map(|value| words(&[value])), Just(vec![0; 64])]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_damage_panics_or_invents_trace(
        [is_pipe, is_compressed, has_trace] in any::<[bool; 3]>(),
        edits in prop::collection::vec((any::<Index>(), spoiled_bytes()), 1..5),
    ) {
        let mut story = story();
        story.records.retain(|record| has_trace || ![11, 70, 71].contains(&record[0]));
        if is_compressed {
            story.compress(RecordKind::COMPRESSED);
        }
        let mut file = if is_pipe { story.pipe() } else { story.file() };
        for (place, bytes) in edits {
            let at = place.index(file.len()) / bytes.len() * bytes.len();
            file[at..].iter_mut().zip(bytes).for_each(|(old, new)| *old = new);
        }
        if let Ok(input) = LivePipe::start(Box::new(Cursor::new(file.clone()))) {
            input.rest.into_iter().flatten().take_while(Result::is_ok).for_each(drop);
        }
        if let Ok(recording) = read(file.clone()) {
            prop_assert!(recording.fragments.iter().map(Fragment::len).sum::<usize>() <= file.len());
            let data = recording.perf.unwrap();
            prop_assert_eq!(data.unsorted_samples().count() as u64, data.sample_count);
        }
    }
}
