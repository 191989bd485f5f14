//! Perfetto's protobuf format: the few messages of it that a timeline needs.

use std::io::{self, Write};

use prost::Message;

use crate::analysis::call_tree::{Place, PlaceId};
use crate::analysis::timeline::{SliceChange, Timeline, TimelineEntry, TrackChange};

/// Perfetto drops the start of a slice within 512 others, and takes its end for that of an outer one.
/// The last level is left for marks.
const MOST_OPEN_SLICES: usize = 511;

/// A trace is a list of packets, so traces of one packet each add up to a trace.
#[derive(Message)]
struct Trace {
    #[prost(message, optional, tag = 1)]
    packet: Option<TracePacket>,
}

#[derive(Message)]
struct TracePacket {
    #[prost(uint64, optional, tag = 8)]
    timestamp: Option<u64>,
    #[prost(uint32, tag = 10)]
    trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = 11)]
    track_event: Option<TrackEvent>,
    #[prost(message, optional, tag = 12)]
    interned_data: Option<InternedData>,
    #[prost(uint32, tag = 13)]
    sequence_flags: u32,
    #[prost(message, optional, boxed, tag = 60)]
    track_descriptor: Option<Box<TrackDescriptor>>,
}

const INCREMENTAL_STATE_CLEARED: u32 = 1;

#[derive(Message)]
struct TrackEvent {
    #[prost(int32, tag = 9)]
    kind: i32,
    #[prost(uint64, tag = 10)]
    name_iid: u64,
    #[prost(uint64, tag = 11)]
    track_uuid: u64,
    #[prost(int64, optional, tag = 20)]
    thread_instruction_count_absolute: Option<i64>,
    #[prost(string, optional, tag = 23)]
    name: Option<String>,
}

const SLICE_BEGIN: i32 = 1;
const SLICE_END: i32 = 2;
const INSTANT: i32 = 3;

#[derive(Message)]
struct InternedData {
    #[prost(message, optional, tag = 2)]
    event_names: Option<EventName>,
}

#[derive(Message)]
struct EventName {
    #[prost(uint64, tag = 1)]
    iid: u64,
    #[prost(string, tag = 2)]
    name: String,
}

#[derive(Message)]
struct TrackDescriptor {
    #[prost(uint64, tag = 1)]
    uuid: u64,
    #[prost(string, optional, tag = 2)]
    name: Option<String>,
    #[prost(message, optional, tag = 3)]
    process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = 4)]
    thread: Option<ThreadDescriptor>,
}

#[derive(Message)]
struct ProcessDescriptor {
    #[prost(int32, tag = 1)]
    pid: i32,
    #[prost(string, tag = 6)]
    process_name: String,
}

#[derive(Message)]
struct ThreadDescriptor {
    #[prost(int32, tag = 1)]
    pid: i32,
    #[prost(int64, tag = 2)]
    tid: i64,
    #[prost(string, tag = 5)]
    thread_name: String,
}

/// Encodes the entries of a timeline.
#[derive(Default)]
pub struct PerfettoWriter {
    bytes: Vec<u8>,
    has_started: bool,
    is_interned: Vec<bool>,
    /// For each track. Those that are too deep to be written count too.
    open_slices: Vec<usize>,
}

impl PerfettoWriter {
    /// Writes the entries that the timeline has ready.
    pub fn write(&mut self, timeline: &mut Timeline<'_>, out: &mut impl Write) -> io::Result<()> {
        let (entries, places) = timeline.take_entries();
        for entry in entries {
            match entry {
                TimelineEntry::Track { track, name } => {
                    self.describe(TrackDescriptor { uuid: track, name: Some(name), ..TrackDescriptor::default() });
                }
                TimelineEntry::Process { track, pid, name } => {
                    let process = Some(ProcessDescriptor { pid: pid.0, process_name: name });
                    self.describe(TrackDescriptor { uuid: track, process, ..TrackDescriptor::default() });
                }
                TimelineEntry::Thread { track, pid, tid, name } => {
                    let thread = Some(ThreadDescriptor { pid: pid.0, tid: tid.0.into(), thread_name: name });
                    self.describe(TrackDescriptor { uuid: track, thread, ..TrackDescriptor::default() });
                }
                TimelineEntry::Change { time, event } => self.change(time, &event, places),
            }
        }
        out.write_all(&self.bytes)?;
        self.bytes.clear();
        Ok(())
    }

    fn change(&mut self, time: u64, change: &TrackChange, places: &[Place<'_>]) {
        self.open_slices.resize(self.open_slices.len().max(change.track as usize + 1), 0);
        let open_slices = &mut self.open_slices[change.track as usize];
        let depth = *open_slices;
        let event = match change.change {
            SliceChange::Begin(place) => {
                *open_slices += 1;
                if depth >= MOST_OPEN_SLICES {
                    return;
                }
                TrackEvent { kind: SLICE_BEGIN, name_iid: self.intern(place, places), ..TrackEvent::default() }
            }
            SliceChange::End => {
                *open_slices = depth.saturating_sub(1);
                if depth > MOST_OPEN_SLICES {
                    return;
                }
                TrackEvent { kind: SLICE_END, ..TrackEvent::default() }
            }
            SliceChange::Loss(cause) => {
                TrackEvent { kind: INSTANT, name: Some(format!("trace lost: {cause}")), ..TrackEvent::default() }
            }
            SliceChange::Stop => return,
        };
        let thread_instruction_count_absolute = i64::try_from(change.instructions).ok();
        let track_event = Some(TrackEvent { track_uuid: change.track, thread_instruction_count_absolute, ..event });
        // Perfetto reads the time as a signed number.
        let timestamp = Some(time.min(i64::MAX.cast_unsigned()));
        self.push(TracePacket { timestamp, track_event, ..TracePacket::default() });
    }

    /// The number that stands for a place's name, which is written out the first time.
    fn intern(&mut self, place: PlaceId, places: &[Place<'_>]) -> u64 {
        let iid = place.index() as u64 + 1;
        self.is_interned.resize(places.len(), false);
        if !std::mem::replace(&mut self.is_interned[place.index()], true) {
            let event_names = Some(EventName { iid, name: places[place.index()].function_name() });
            self.push(TracePacket { interned_data: Some(InternedData { event_names }), ..TracePacket::default() });
        }
        iid
    }

    fn describe(&mut self, track: TrackDescriptor) {
        self.push(TracePacket { track_descriptor: Some(Box::new(track)), ..TracePacket::default() });
    }

    fn push(&mut self, packet: TracePacket) {
        let sequence_flags = if std::mem::replace(&mut self.has_started, true) { 0 } else { INCREMENTAL_STATE_CLEARED };
        let trace = Trace { packet: Some(TracePacket { trusted_packet_sequence_id: 1, sequence_flags, ..packet }) };
        trace.encode(&mut self.bytes).expect("a vector has room");
    }
}
