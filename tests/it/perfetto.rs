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
}

#[derive(Message)]
struct Interned {
    #[prost(message, repeated, tag = 2)]
    names: Vec<Name>,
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
    fn take(&mut self, time: u64, event: Event, names: &BTreeMap<u64, String>) {
        assert!(std::mem::replace(&mut self.time, time) <= time, "time goes back on a track");
        let slice = |name, instructions| Slice { name, depth: self.open.len(), start: time, end: time, instructions };
        match event.kind {
            INSTANT => self.slices.push(slice(event.name, 0)),
            BEGIN => {
                self.slices.push(slice(names[&event.name_id].clone(), event.instructions));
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

/// The threads that have slices, in the order in which their tracks were described.
pub fn read(file: &[u8]) -> Vec<Row> {
    let (mut rows, mut names) = (BTreeMap::<u64, Row>::new(), BTreeMap::new());
    for packet in Trace::decode(file).unwrap().packets {
        names.extend(packet.interned.into_iter().flat_map(|it| it.names).map(|name| (name.id, name.text)));
        if let Some(Track { id, thread }) = packet.track {
            let (row, thread) = (rows.entry(id).or_default(), thread.unwrap_or_default());
            (row.tid, row.name) = (thread.tid, thread.name);
        }
        if let Some(event) = packet.event {
            rows.get_mut(&event.track).expect("the track was described").take(packet.timestamp, event, &names);
        }
    }
    assert!(rows.values().all(|row| row.open.is_empty()), "a slice never ends");
    rows.into_values().filter(|row| !row.slices.is_empty()).collect()
}
