//! Reads a Perfetto trace into slices, and checks that they nest.

use std::collections::BTreeMap;

use prost::Message;

#[derive(Message)]
struct Trace {
    #[prost(message, repeated, tag = 1)]
    packets: Vec<Packet>,
}

#[derive(Message)]
struct Packet {
    #[prost(uint64, tag = 8)]
    timestamp: u64,
    #[prost(message, optional, tag = 11)]
    event: Option<Event>,
    #[prost(message, optional, tag = 12)]
    interned: Option<Interned>,
    #[prost(message, optional, tag = 60)]
    track: Option<Track>,
}

#[derive(Message)]
struct Event {
    #[prost(message, repeated, tag = 4)]
    arguments: Vec<Argument>,
    #[prost(int32, tag = 9)]
    kind: i32,
    #[prost(uint64, tag = 10)]
    name_id: u64,
    #[prost(uint64, tag = 11)]
    track: u64,
    #[prost(uint64, tag = 20)]
    instructions: u64,
    #[prost(string, tag = 23)]
    name: String,
    #[prost(uint64, tag = 34)]
    source_id: u64,
}

#[derive(Message)]
struct Argument {
    #[prost(uint64, tag = 1)]
    name_id: u64,
    #[prost(string, tag = 6)]
    value: String,
    #[prost(uint64, tag = 17)]
    value_id: u64,
}

#[derive(Message)]
struct Source {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(string, tag = 2)]
    file: String,
    #[prost(uint32, tag = 4)]
    line: u32,
}

#[derive(Message)]
struct Interned {
    #[prost(message, repeated, tag = 2)]
    names: Vec<Name>,
    #[prost(message, repeated, tag = 3)]
    argument_names: Vec<Name>,
    #[prost(message, repeated, tag = 4)]
    sources: Vec<Source>,
    #[prost(message, repeated, tag = 29)]
    argument_values: Vec<Name>,
}

impl Interned {
    fn text(names: &[Name], id: u64) -> String {
        names.iter().find(|name| name.id == id).expect("the text was interned").text.clone()
    }

    /// An event's source and its arguments, each as `NAME=VALUE`.
    fn details(&self, event: &Event) -> Vec<String> {
        let source = self.sources.iter().find(|source| source.id == event.source_id);
        let arguments = event.arguments.iter().map(|argument| {
            let value = if argument.value_id == 0 {
                argument.value.clone()
            } else {
                Self::text(&self.argument_values, argument.value_id)
            };
            format!("{}={value}", Self::text(&self.argument_names, argument.name_id))
        });
        source.map(|source| format!("source={}:{}", source.file, source.line)).into_iter().chain(arguments).collect()
    }
}

#[derive(Message)]
struct Name {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(string, tag = 2)]
    text: String,
}

#[derive(Message)]
struct Track {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(string, tag = 2)]
    name: String,
    #[prost(uint64, tag = 5)]
    parent: u64,
    #[prost(message, optional, tag = 4)]
    thread: Option<Thread>,
}

#[derive(Message)]
struct Thread {
    #[prost(int64, tag = 2)]
    tid: i64,
    #[prost(string, tag = 5)]
    name: String,
}

const BEGIN: i32 = 1;
const END: i32 = 2;
const INSTANT: i32 = 3;

/// An instant is a slice of no length.
#[derive(Debug)]
pub struct Slice {
    pub name: String,
    pub depth: usize,
    pub start: u64,
    pub end: u64,
    pub instructions: u64,
    pub details: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Row {
    pub tid: i64,
    pub name: String,
    /// In the order of their starts.
    pub slices: Vec<Slice>,
    open: Vec<usize>,
    time: u64,
}

impl Row {
    fn take(&mut self, time: u64, event: Event, interned: &Interned) {
        assert!(std::mem::replace(&mut self.time, time) <= time, "time goes back on a track");
        let name = if event.name_id == 0 { event.name.clone() } else { Interned::text(&interned.names, event.name_id) };
        let (depth, details) = (self.open.len(), interned.details(&event));
        let slice = |instructions| Slice { name, depth, start: time, end: time, instructions, details };
        match event.kind {
            INSTANT => self.slices.push(slice(0)),
            BEGIN => {
                self.slices.push(slice(event.instructions));
                self.open.push(self.slices.len() - 1);
            }
            END => {
                let slice = &mut self.slices[self.open.pop().expect("an end has a begin")];
                (slice.end, slice.instructions) = (time, event.instructions - slice.instructions);
            }
            kind => panic!("an event of kind {kind}"),
        }
    }
}

/// The tracks that have slices, in the order in which they were described. One under a thread has its ID.
pub fn read(file: &[u8]) -> Vec<Row> {
    let (mut rows, mut interned) = (BTreeMap::<u64, Row>::new(), Interned::default());
    for packet in Trace::decode(file).unwrap().packets {
        interned.merge(&*packet.interned.unwrap_or_default().encode_to_vec()).unwrap();
        if let Some(Track { id, name, parent, thread }) = packet.track {
            let thread = thread.unwrap_or(Thread { tid: rows.get(&parent).map_or(0, |parent| parent.tid), name });
            let row = rows.entry(id).or_default();
            (row.tid, row.name) = (thread.tid, thread.name);
        }
        if let Some(event) = packet.event {
            rows.get_mut(&event.track).expect("the track was described").take(packet.timestamp, event, &interned);
        }
    }
    assert!(rows.values().all(|row| row.open.is_empty()), "a slice never ends");
    rows.into_values().filter(|row| !row.slices.is_empty()).collect()
}
