mod builder;
mod damage;
mod forms;
mod samples;
mod trace;

use self::builder::Builder;
use crate::input::{Change, Fragment, Framing, Recording};
use crate::perf_data::RecordKind;

/// Each fragment as its range of offsets, with `!` where it has a gap. Checks its bytes too.
fn fragments(recording: &Recording) -> Vec<String> {
    let mark = |has_gap| if has_gap { "!" } else { "" };
    let describe = |fragment: &Fragment| {
        let range = fragment.offset..fragment.offset + fragment.len() as u64;
        let bytes: Vec<u8> = fragment.parts.iter().flat_map(|part| part.iter().copied()).collect();
        assert_eq!(bytes, builder::trace(range.clone()));
        assert!(fragment.framing != Framing::Frames || fragment.parts.iter().all(|part| part.len() % 16 == 0));
        format!("{}{range:?}{}", mark(fragment.gap_before), mark(fragment.gap_after))
    };
    recording.fragments.iter().map(describe).collect()
}

/// The names of threads and the paths of mappings, in order.
fn texts(recording: &Recording) -> Vec<String> {
    let texts = recording.side_band.iter().filter_map(|entry| match &entry.change {
        Change::Name { name, .. } => Some(name),
        Change::Map(mapping) => Some(&mapping.path),
        _ => None,
    });
    texts.map(|text| String::from_utf8_lossy(text).into_owned()).collect()
}

/// A sound recording with some of everything.
fn story() -> Builder {
    let mut story = Builder::tracing();
    story.name("first").map(2, "/bin/app").kernel(RecordKind::AUX_OUTPUT_HW_ID, 0, &[0x21], "");
    story.at(5).aux(0, 64, 0).aux(64, 32, 0).buffer(0..96).sample(0x1004).plain(RecordKind::FINISHED_ROUND, &[]);
    story.at(9).name("second").aux(96, 160, 0).buffer(96..256).plain(RecordKind::FINISHED_ROUND, &[]);
    story
}

fn assert_is_the_story(recording: &Recording) {
    assert_eq!(fragments(recording), ["0..64", "64..96", "96..256"]);
    assert_eq!(texts(recording), ["first", "/bin/app", "second"]);
    assert_eq!(recording.perf.as_ref().unwrap().unsorted_samples().count(), 1);
}
