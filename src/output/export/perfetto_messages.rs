//! The few messages of Perfetto's protobuf format that a timeline needs.

use prost::Message;

/// A trace is a list of packets, so traces of one packet each add up to a trace.
#[derive(Message)]
pub struct Trace {
    #[prost(message, optional, tag = 1)]
    pub packet: Option<TracePacket>,
}

#[derive(Message)]
pub struct TracePacket {
    #[prost(uint64, optional, tag = 8)]
    pub timestamp: Option<u64>,
    #[prost(uint32, tag = 10)]
    pub trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = 11)]
    pub track_event: Option<TrackEvent>,
    #[prost(message, optional, boxed, tag = 12)]
    pub interned_data: Option<Box<InternedData>>,
    #[prost(uint32, tag = 13)]
    pub sequence_flags: u32,
    #[prost(message, optional, boxed, tag = 60)]
    pub track_descriptor: Option<Box<TrackDescriptor>>,
}

pub const INCREMENTAL_STATE_CLEARED: u32 = 1;

#[derive(Message)]
pub struct TrackEvent {
    #[prost(message, repeated, tag = 4)]
    pub debug_annotations: Vec<DebugAnnotation>,
    #[prost(int32, tag = 9)]
    pub kind: i32,
    #[prost(uint64, tag = 10)]
    pub name_iid: u64,
    #[prost(uint64, tag = 11)]
    pub track_uuid: u64,
    #[prost(int64, optional, tag = 20)]
    pub thread_instruction_count_absolute: Option<i64>,
    #[prost(string, optional, tag = 23)]
    pub name: Option<String>,
    #[prost(uint64, tag = 34)]
    pub source_location_iid: u64,
}

pub const SLICE_BEGIN: i32 = 1;
pub const SLICE_END: i32 = 2;
pub const INSTANT: i32 = 3;

#[derive(Message)]
pub struct DebugAnnotation {
    #[prost(uint64, tag = 1)]
    pub name_iid: u64,
    #[prost(string, optional, tag = 6)]
    pub string_value: Option<String>,
    #[prost(uint64, tag = 17)]
    pub string_value_iid: u64,
}

#[derive(Message)]
pub struct InternedData {
    #[prost(message, optional, tag = 2)]
    pub event_names: Option<InternedString>,
    #[prost(message, optional, tag = 3)]
    pub debug_annotation_names: Option<InternedString>,
    #[prost(message, optional, tag = 4)]
    pub source_locations: Option<SourceLocation>,
    #[prost(message, optional, tag = 29)]
    pub debug_annotation_string_values: Option<InternedString>,
}

#[derive(Message)]
pub struct InternedString {
    #[prost(uint64, tag = 1)]
    pub iid: u64,
    #[prost(string, tag = 2)]
    pub text: String,
}

#[derive(Message)]
pub struct SourceLocation {
    #[prost(uint64, tag = 1)]
    pub iid: u64,
    #[prost(string, tag = 2)]
    pub file_name: String,
    #[prost(string, tag = 3)]
    pub function_name: String,
    #[prost(uint32, tag = 4)]
    pub line_number: u32,
}

#[derive(Message)]
pub struct TrackDescriptor {
    #[prost(uint64, tag = 1)]
    pub uuid: u64,
    #[prost(string, optional, tag = 2)]
    pub name: Option<String>,
    #[prost(message, optional, tag = 3)]
    pub process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = 4)]
    pub thread: Option<ThreadDescriptor>,
    #[prost(uint64, optional, tag = 5)]
    pub parent_uuid: Option<u64>,
}

#[derive(Message)]
pub struct ProcessDescriptor {
    #[prost(int32, tag = 1)]
    pub pid: i32,
    #[prost(string, tag = 6)]
    pub process_name: String,
}

#[derive(Message)]
pub struct ThreadDescriptor {
    #[prost(int32, tag = 1)]
    pub pid: i32,
    #[prost(int64, tag = 2)]
    pub tid: i64,
    #[prost(string, tag = 5)]
    pub thread_name: String,
}
