//! The events of the output: those made from the trace, then those of the recording that stay.
//!
//! All of them start a sample with an identifier, whatever the recorder did, so that a reader can
//! tell them apart. Records other than samples belong to the first.

use std::num::NonZeroUsize;

use super::record::{RecordOrigin, pair, push_words};
use crate::frontend::Sampling;
use crate::input::{PerfData, Recording};
use crate::output::OutBuf;
use crate::output::script::SampleTime;
use crate::perf_data::{PerfEvent, SampleType};

/// The size of `perf_event_attr` in Linux 4.1, which is as new as every reader knows.
const ATTR_SIZE: usize = 112;
const LARGEST_ATTR: usize = 1024;
const SIZE_AT: usize = 4;
const SAMPLE_TYPE_AT: usize = 24;
const FLAGS_AT: usize = 40;

const INSTRUCTIONS: u64 = 1;
const BRANCH_INSTRUCTIONS: u64 = 4;
const ANY_BRANCH: u64 = 1 << 3;
const SAMPLE_ID_ALL: u64 = 1 << 18;
/// Far above the IDs that a kernel hands out.
const FIRST_ID: u64 = 1 << 40;

#[derive(Clone, Copy)]
pub struct InjectOptions {
    pub sampling: Sampling,
    /// The most addresses in an instruction sample's call chain.
    pub call_chain: Option<NonZeroUsize>,
    /// How many samples to leave out at the start.
    pub skip: u64,
    pub time: SampleTime,
    /// Whether to keep, of the recording's own records, only those of threads and mappings.
    pub strip: bool,
}

pub struct OutputEvent {
    /// All have one size.
    pub attr: Vec<u8>,
    pub name: Vec<u8>,
    /// Its samples here have the first.
    pub ids: Vec<u64>,
}

pub struct OutputEvents {
    pub list: Vec<OutputEvent>,
    pub options: InjectOptions,
    pub instructions_id: u64,
    pub branches_id: u64,
    /// Where the recording's own events start in the list.
    first_kept: usize,
}

impl OutputEvents {
    pub fn new(recording: &Recording, perf: &PerfData, options: InjectOptions) -> Self {
        let InjectOptions { sampling, call_chain, time, strip, .. } = options;
        let kept: &[PerfEvent] = if strip || perf.sample_count == 0 { &[] } else { &perf.events };
        let time = match time {
            // Ordinary samples are only attributed rightly if the records around them keep their times.
            SampleTime::None if !kept.is_empty() && recording.has_time => SampleTime::of_last_fragment(recording),
            time => time,
        };
        let mut unused_ids = (FIRST_ID..).filter(|&id| perf.events.index_of_id(id).is_none());
        let mut new_id = || unused_ids.next().unwrap_or_default();
        let (instructions_id, branches_id) = (new_id(), new_id());
        let mut events = Self {
            list: Vec::new(),
            options: InjectOptions { time, ..options },
            instructions_id,
            branches_id,
            first_kept: 0,
        };

        let modifiers = &recording.trace_modifiers;
        if let Some(period) = sampling.period {
            let history = if sampling.history.is_some() { SampleType::BRANCH_STACK.0 } else { 0 };
            let chain = if call_chain.is_some() { SampleType::CALLCHAIN.0 } else { 0 };
            events.add_made("instructions", modifiers, INSTRUCTIONS, period.get(), chain | history, instructions_id);
        }
        // A file needs an event even if it holds only losses.
        if sampling.branches.is_some() || sampling.period.is_none() {
            events.add_made("branches", modifiers, BRANCH_INSTRUCTIONS, 1, SampleType::ADDR.0, branches_id);
        }
        events.first_kept = events.list.len();
        events.list.extend(kept.iter().map(|event| OutputEvent::kept(event, new_id())));

        let size = events.list.iter().map(|event| event.attr.len()).max().unwrap_or(ATTR_SIZE).min(LARGEST_ATTR);
        for OutputEvent { attr, .. } in &mut events.list {
            attr.resize(size.next_multiple_of(8), 0);
            let size = attr.len() as u32;
            attr[SIZE_AT..SIZE_AT + 4].copy_from_slice(&size.to_le_bytes());
        }
        events
    }

    fn add_made(&mut self, name: &str, modifiers: &str, config: u64, period: u64, own_fields: u64, id: u64) {
        use SampleType as S;
        let time = if self.has_time() { S::TIME.0 } else { 0 };
        let fields = S::IDENTIFIER.0 | S::IP.0 | S::TID.0 | time | S::CPU.0 | S::PERIOD.0 | own_fields;
        let flags = SAMPLE_ID_ALL | exclusions(modifiers);
        let branch_kinds = if S(fields).has(S::BRANCH_STACK) { ANY_BRANCH } else { 0 };
        let mut attr = OutBuf::default();
        push_words(&mut attr, [pair(PerfEvent::HARDWARE, 0), config, period, fields, 0, flags, 0, 0, 0, branch_kinds]);
        attr.fill(0, ATTR_SIZE - attr.len());
        let name = if modifiers.is_empty() { name.to_owned() } else { format!("{name}:{modifiers}") };
        self.list.push(OutputEvent { attr: attr.bytes().to_vec(), name: name.into(), ids: vec![id] });
    }

    #[inline]
    pub fn has_time(&self) -> bool {
        self.options.time != SampleTime::None
    }

    pub fn keeps_samples(&self) -> bool {
        self.first_kept < self.list.len()
    }

    /// The identifier for samples of the recording's event at `index`, if they stay.
    pub fn kept_id(&self, index: usize) -> Option<u64> {
        self.list.get(self.first_kept + index).map(|event| event.ids[0])
    }

    /// Appends what ends a record other than a sample.
    pub fn push_sample_id(&self, out: &mut OutBuf, origin: &RecordOrigin) {
        push_words(out, [origin.thread_word()]);
        if self.has_time() {
            push_words(out, [origin.time]);
        }
        push_words(out, [origin.cpu_word(), self.list[0].ids[0]]);
    }
}

impl OutputEvent {
    fn kept(event: &PerfEvent, id: u64) -> Self {
        let mut attr = event.attr.clone();
        attr.resize(attr.len().max(ATTR_SIZE), 0);
        let fields = event.sample_type.0 | SampleType::IDENTIFIER.0;
        for (at, word) in [(SAMPLE_TYPE_AT, fields), (FLAGS_AT, event.flags | SAMPLE_ID_ALL)] {
            attr[at..at + 8].copy_from_slice(&word.to_le_bytes());
        }
        let name = event.name.clone().unwrap_or_else(|| format!("{}/{:#x}/", event.pmu_type, event.config).into());
        Self { attr, name, ids: [&[id], &event.ids[..]].concat() }
    }
}

/// The attribute's `exclude_*` bits that give an event these modifiers.
fn exclusions(modifiers: &str) -> u64 {
    const CHOICES: [&[(char, u32)]; 2] = [&[('u', 4), ('k', 5), ('h', 6)], &[('H', 19), ('G', 20)]];
    let is_named = |&(letter, _): &(char, u32)| modifiers.contains(letter);
    let made = CHOICES.into_iter().filter(|choice| choice.iter().any(is_named));
    made.flatten().filter(|option| !is_named(option)).map(|(_, bit)| 1 << bit).sum()
}
