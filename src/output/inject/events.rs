//! The events of the output: those made from the trace, then those of the recording that stay.
//!
//! All of them start a sample with an identifier, whatever the recorder did, so that a reader can
//! tell them apart. Records other than samples belong to the first.

use std::num::NonZeroUsize;

use crate::frontend::{SampleTime, Sampling};
use crate::input::{PerfData, Recording};
use crate::perf_data::{PerfEvent, SampleType, attr_flag, branch_option, hardware_event};

/// The first ID for a new event, which is far above those that a kernel hands out.
const FIRST_ID: u64 = 1 << 40;

/// What the user chose to have in the output.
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

/// The events of the output, and the options that they were made for.
pub struct OutputEvents {
    /// The event of instructions, that of branches, or both in this order; then the recording's own. The records
    /// of each have its first ID.
    pub list: Vec<PerfEvent>,
    pub options: InjectOptions,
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
        let instructions_id = new_id();
        let branches_id = new_id();

        let from_trace = |name, id| event_from_trace(name, &recording.trace_modifiers, id, time != SampleTime::None);
        let mut list = Vec::new();
        if let Some(period) = sampling.period {
            let mut event = from_trace("instructions", instructions_id);
            event.config = hardware_event::INSTRUCTIONS;
            event.period = period.get();
            if call_chain.is_some() {
                event.sample_type |= SampleType::CALLCHAIN;
            }
            if sampling.history.is_some() {
                // perf also asks for a hardware index, which AutoFDO 0.19 cannot read.
                event.sample_type |= SampleType::BRANCH_STACK;
                event.branch_sample_type = branch_option::ANY;
            }
            list.push(event);
        }
        // A file needs an event even if it holds only losses.
        if sampling.branches.is_some() || sampling.period.is_none() {
            let mut event = from_trace("branches", branches_id);
            event.config = hardware_event::BRANCH_INSTRUCTIONS;
            event.period = 1;
            event.sample_type |= SampleType::ADDR;
            list.push(event);
        }
        let first_kept = list.len();
        list.extend(kept.iter().map(|event| kept_event(event, new_id())));
        Self { list, options: InjectOptions { time, ..options }, first_kept }
    }

    /// The event that records other than samples belong to.
    pub fn first(&self) -> &PerfEvent {
        &self.list[0]
    }

    /// The event of instruction samples, if the options ask for any.
    #[inline]
    pub fn instructions(&self) -> &PerfEvent {
        &self.list[0]
    }

    /// The event of branch samples, if the options ask for any.
    #[inline]
    pub fn branches(&self) -> &PerfEvent {
        &self.list[self.first_kept - 1]
    }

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
}

/// What the events of instructions and of branches have in common.
fn event_from_trace(name: &str, modifiers: &str, id: u64, has_time: bool) -> PerfEvent {
    let mut sample_type =
        SampleType::IDENTIFIER | SampleType::IP | SampleType::TID | SampleType::CPU | SampleType::PERIOD;
    if has_time {
        sample_type |= SampleType::TIME;
    }
    let name = if modifiers.is_empty() { name.to_owned() } else { format!("{name}:{modifiers}") };
    PerfEvent {
        pmu_type: PerfEvent::HARDWARE,
        sample_type,
        flags: attr_flag::SAMPLE_ID_ALL | PerfEvent::exclusions_for(modifiers),
        name: Some(name.into()),
        ids: vec![id],
        ..PerfEvent::default()
    }
}

/// An event of the recording as the output has it, with `id` as its identifier.
fn kept_event(event: &PerfEvent, id: u64) -> PerfEvent {
    let mut kept = event.clone();
    kept.sample_type |= SampleType::IDENTIFIER;
    kept.flags |= attr_flag::SAMPLE_ID_ALL;
    kept.name.get_or_insert_with(|| format!("{}/{:#x}/", event.pmu_type, event.config).into());
    kept.ids.insert(0, id);
    kept
}
