//! Encodes the packets of a Perfetto trace, and writes each text only once.

use std::io::{self, Write};

use prost::Message;
use rustc_hash::FxHashMap;

use super::perfetto_messages::{
    DebugAnnotation, INCREMENTAL_STATE_CLEARED, InternedData, InternedString, ProcessDescriptor, ThreadDescriptor,
    Trace, TracePacket, TrackDescriptor, TrackEvent,
};
use crate::base::Pid;
use crate::process::Thread;

/// The packets that have not been written out yet.
#[derive(Default)]
pub struct PerfettoStream {
    bytes: Vec<u8>,
    has_started: bool,
    /// The last number that was given to a track or to a text.
    last_number: u64,
    annotation_names: FxHashMap<String, u64>,
    annotation_values: FxHashMap<String, u64>,
}

impl PerfettoStream {
    pub fn write(&mut self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.bytes)?;
        self.bytes.clear();
        Ok(())
    }

    /// A number that no track and no text has yet.
    pub fn new_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub fn event(&mut self, time: u64, event: TrackEvent) {
        // Perfetto reads the time as a signed number.
        let timestamp = Some(time.min(i64::MAX.cast_unsigned()));
        self.push(TracePacket { timestamp, track_event: Some(event), ..TracePacket::default() });
    }

    pub fn intern(&mut self, data: InternedData) {
        self.push(TracePacket { interned_data: Some(Box::new(data)), ..TracePacket::default() });
    }

    /// An argument of an event, without its value.
    pub fn annotation(&mut self, name: &str) -> DebugAnnotation {
        let name_iid = self.annotation_names.get(name).copied().unwrap_or_else(|| {
            let name = InternedString { iid: self.new_number(), text: name.to_owned() };
            let iid = *self.annotation_names.entry(name.text.clone()).or_insert(name.iid);
            self.intern(InternedData { debug_annotation_names: Some(name), ..InternedData::default() });
            iid
        });
        DebugAnnotation { name_iid, ..DebugAnnotation::default() }
    }

    /// An argument of an event, whose value many events have.
    pub fn common_annotation(&mut self, name: &str, value: &str) -> DebugAnnotation {
        let string_value_iid = self.annotation_values.get(value).copied().unwrap_or_else(|| {
            let value = InternedString { iid: self.new_number(), text: value.to_owned() };
            let iid = *self.annotation_values.entry(value.text.clone()).or_insert(value.iid);
            self.intern(InternedData { debug_annotation_string_values: Some(value), ..InternedData::default() });
            iid
        });
        DebugAnnotation { string_value_iid, ..self.annotation(name) }
    }

    /// Adds a track that is no thread's own, and gives its number.
    pub fn add_track(&mut self, name: String, parent_uuid: Option<u64>) -> u64 {
        let uuid = self.new_number();
        self.describe(TrackDescriptor { uuid, name: Some(name), parent_uuid, ..TrackDescriptor::default() });
        uuid
    }

    /// Makes a track a thread's, or gives that a new name. The main thread also names its process.
    pub fn describe_thread(&mut self, uuid: u64, Thread { pid, tid, .. }: Thread, name: &str) {
        let pid = if pid.0 > 0 { pid } else { Pid(tid.0) };
        if pid.0 == tid.0 {
            let process = Some(ProcessDescriptor { pid: pid.0, process_name: name.to_owned() });
            let uuid = self.new_number();
            self.describe(TrackDescriptor { uuid, process, ..TrackDescriptor::default() });
        }
        let thread = Some(ThreadDescriptor { pid: pid.0, tid: tid.0.into(), thread_name: name.to_owned() });
        self.describe(TrackDescriptor { uuid, thread, ..TrackDescriptor::default() });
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
