//! Perfetto's protobuf format: the few messages of it that a timeline needs.

use prost::Message;

use crate::base::{Pid, Tid};

/// Identifies a row of the timeline. It is never 0.
pub type TrackId = u64;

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

/// Where and when something happened.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub track: TrackId,
    pub time: u64,
    /// How many the thread has run.
    pub instructions: u64,
}

#[derive(Default)]
pub struct Encoder {
    /// The packets that have not been written out yet.
    pub bytes: Vec<u8>,
    has_started: bool,
    is_interned: Vec<bool>,
}

impl Encoder {
    pub fn describe_track(&mut self, track: TrackId, name: String) {
        self.describe(TrackDescriptor { uuid: track, name: Some(name), ..TrackDescriptor::default() });
    }

    pub fn describe_process(&mut self, track: TrackId, Pid(pid): Pid, process_name: String) {
        let process = Some(ProcessDescriptor { pid, process_name });
        self.describe(TrackDescriptor { uuid: track, process, ..TrackDescriptor::default() });
    }

    pub fn describe_thread(&mut self, track: TrackId, Pid(pid): Pid, Tid(tid): Tid, thread_name: String) {
        let thread = Some(ThreadDescriptor { pid, tid: tid.into(), thread_name });
        self.describe(TrackDescriptor { uuid: track, thread, ..TrackDescriptor::default() });
    }

    fn describe(&mut self, track: TrackDescriptor) {
        self.push(TracePacket { track_descriptor: Some(Box::new(track)), ..TracePacket::default() });
    }

    /// `name` is asked for only the first time that its small `number` is used.
    pub fn begin(&mut self, stamp: Stamp, number: usize, name: impl FnOnce() -> String) {
        let iid = number as u64 + 1;
        self.is_interned.resize(self.is_interned.len().max(number + 1), false);
        if !std::mem::replace(&mut self.is_interned[number], true) {
            let interned_data = Some(InternedData { event_names: Some(EventName { iid, name: name() }) });
            self.push(TracePacket { interned_data, ..TracePacket::default() });
        }
        self.event(stamp, TrackEvent { kind: SLICE_BEGIN, name_iid: iid, ..TrackEvent::default() });
    }

    pub fn end(&mut self, stamp: Stamp) {
        self.event(stamp, TrackEvent { kind: SLICE_END, ..TrackEvent::default() });
    }

    pub fn instant(&mut self, stamp: Stamp, name: String) {
        self.event(stamp, TrackEvent { kind: INSTANT, name: Some(name), ..TrackEvent::default() });
    }

    fn event(&mut self, Stamp { track, time, instructions }: Stamp, event: TrackEvent) {
        let thread_instruction_count_absolute = i64::try_from(instructions).ok();
        let track_event = Some(TrackEvent { track_uuid: track, thread_instruction_count_absolute, ..event });
        // Perfetto reads the time as a signed number.
        let timestamp = Some(time.min(i64::MAX.cast_unsigned()));
        self.push(TracePacket { timestamp, track_event, ..TracePacket::default() });
    }

    fn push(&mut self, packet: TracePacket) {
        let sequence_flags = if std::mem::replace(&mut self.has_started, true) { 0 } else { INCREMENTAL_STATE_CLEARED };
        let trace = Trace { packet: Some(TracePacket { trusted_packet_sequence_id: 1, sequence_flags, ..packet }) };
        trace.encode(&mut self.bytes).expect("a vector has room");
    }
}
