//! A timeline in Perfetto's format: a slice for each call and each pause, and tracks for what the kernel recorded.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::perfetto_messages::{
    DebugAnnotation, INSTANT, InternedData, InternedString, SLICE_BEGIN, SLICE_END, SourceLocation, TrackEvent,
};
use super::perfetto_stream::PerfettoStream;
use crate::analysis::call_tree::PlaceId;
use crate::analysis::calls::{Call, CallEnd, CallSink, PlacedMark};
use crate::analysis::events::{OffCpuSpans, thread_at};
use crate::analysis::timeline::{Mark, PauseCause, Reading, TimeAxis, TimelineNames, TrackId};
use crate::base::{Escaped, ExceptionClass, Pid, Tid};
use crate::code::Location;
use crate::output::calls::{SourceNames, coroutine_name, mark_name, track_name};
use crate::perf_data::PerfEvent;
use crate::process::Thread;
use crate::session::Session;

/// Perfetto drops the start of a slice within 512 others, and takes its end for that of an outer one.
/// The last level is left for marks.
const MOST_OPEN_SLICES: usize = 511;

/// A track that the file has.
#[derive(Clone, Copy)]
struct DescribedTrack {
    uuid: u64,
    /// The thread as it was last described.
    thread: Thread,
}

/// The numbers that stand for a function's name and for its line of source. 0 stands for none.
#[derive(Clone, Copy)]
struct InternedFunction {
    name_iid: u64,
    source_location_iid: u64,
}

/// Encodes the calls of a timeline.
pub struct PerfettoWriter {
    stream: PerfettoStream,
    axis: TimeAxis,
    /// By [`TrackId::index`].
    tracks: Vec<Option<DescribedTrack>>,
    /// By [`PlaceId::index`].
    functions: Vec<Option<InternedFunction>>,
    sources: SourceNames,
}

impl PerfettoWriter {
    pub fn new(axis: TimeAxis) -> Self {
        let (stream, sources) = Default::default();
        Self { stream, axis, tracks: Vec::new(), functions: Vec::new(), sources }
    }

    /// Writes what has been encoded so far.
    pub fn write(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.stream.write(out)
    }

    /// Adds what the recording's records say, if the axis is theirs, and writes all that is left.
    pub fn finish(mut self, session: &Session, out: &mut impl Write) -> io::Result<()> {
        if self.axis == TimeAxis::Time {
            let mut threads = BTreeMap::new();
            for track in self.tracks.iter().flatten().filter(|track| track.thread.tid.0 > 0) {
                threads.entry((track.thread.pid, track.thread.tid)).or_insert(track.uuid);
            }
            self.write_off_cpu(session, &threads, out)?;
            self.write_tracepoints(session, threads, out)?;
        }
        self.write(out)
    }

    fn write_off_cpu(
        &mut self,
        session: &Session,
        threads: &BTreeMap<(Pid, Tid), u64>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let all_spans = OffCpuSpans::new(session.recording());
        for (&(_, tid), &parent) in threads {
            let mut track = None;
            for span in all_spans.of(tid).iter().filter(|span| session.filter().passes_time(span.start)) {
                let track_uuid =
                    *track.get_or_insert_with(|| self.stream.add_track("off the CPU".into(), Some(parent)));
                let name = Some(if span.is_preempted { "preempted" } else { "waiting" }.to_owned());
                self.stream
                    .event(span.start, TrackEvent { kind: SLICE_BEGIN, track_uuid, name, ..TrackEvent::default() });
                self.stream.event(span.end, TrackEvent { kind: SLICE_END, track_uuid, ..TrackEvent::default() });
                self.write(out)?;
            }
        }
        Ok(())
    }

    fn write_tracepoints(
        &mut self,
        session: &Session,
        mut threads: BTreeMap<(Pid, Tid), u64>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let Some(perf) = session.recording().perf.as_ref().filter(|perf| perf.sample_count > 0) else { return Ok(()) };
        let (formats, program, mut tracks) = (perf.formats(), session.program(), BTreeMap::new());
        let samples = perf.in_time_order(&|_| false).filter_map(|record| record.sample);
        for sample in samples.filter(|sample| session.filter().passes_record(program, sample)) {
            let event = &perf.events[sample.event];
            let (PerfEvent::TRACEPOINT, Some(time)) = (event.pmu_type, sample.time) else { continue };
            let ids = sample.thread.filter(|(_, tid)| tid.0 > 0);
            let track_uuid = *tracks.entry(ids).or_insert_with(|| {
                let parent = ids.map(|ids| {
                    *threads.entry(ids).or_insert_with(|| {
                        let (uuid, thread) =
                            (self.stream.new_number(), thread_at(&program.history, Some(ids), sample.moment));
                        self.stream.describe_thread(uuid, thread, &program.history.name(&thread));
                        uuid
                    })
                });
                self.stream.add_track("tracepoints".into(), parent)
            });
            let fields = formats.get(event.config).into_iter().flat_map(|format| &format.fields);
            let debug_annotations = Vec::from_iter(fields.map(|field| DebugAnnotation {
                string_value: Some(field.value(sample.raw).map_or("?".into(), |value| value.to_string())),
                ..self.stream.annotation(&Escaped(field.name.as_bytes()).to_string())
            }));
            let name = Some(event.shown_name(&formats));
            self.stream.event(
                time,
                TrackEvent { kind: INSTANT, track_uuid, name, debug_annotations, ..TrackEvent::default() },
            );
            self.write(out)?;
        }
        Ok(())
    }

    /// The number of a track, which is described the first time and whenever its thread has changed.
    fn describe(&mut self, id: TrackId, names: &TimelineNames<'_>) -> u64 {
        let track = names.track(id);
        self.tracks.resize(self.tracks.len().max(id.index() + 1), None);
        let is_thread = track.thread.tid.0 > 0 && track.coroutine.is_none();
        let uuid = match (self.tracks[id.index()], track.coroutine) {
            (Some(known), _) if known.thread == track.thread || !is_thread => return known.uuid,
            (Some(known), _) => known.uuid,
            (None, _) if is_thread => self.stream.new_number(),
            (None, Some(coroutine)) => {
                let parent = self.describe(coroutine.parent, names);
                self.stream.add_track(coroutine_name(coroutine), Some(parent))
            }
            (None, None) => self.stream.add_track(track_name(track), None),
        };
        if is_thread {
            self.stream.describe_thread(uuid, track.thread, &track.name);
        }
        self.tracks[id.index()] = Some(DescribedTrack { uuid, thread: track.thread });
        uuid
    }

    /// Writes a function's name and its line out, the first time.
    fn intern(&mut self, id: PlaceId, names: &TimelineNames<'_>) -> InternedFunction {
        self.functions.resize(self.functions.len().max(id.index() + 1), None);
        *self.functions[id.index()].get_or_insert_with(|| {
            let (function, iid) = (names.function(id), id.index() as u64 + 1);
            let source_locations = function.entry.and_then(Location::source_line).map(|line| SourceLocation {
                iid,
                file_name: Escaped::path(&line.path).to_string(),
                function_name: function.name.clone(),
                line_number: line.line,
            });
            let source_location_iid = if source_locations.is_some() { iid } else { 0 };
            let event_names = Some(InternedString { iid, text: function.name.clone() });
            self.stream.intern(InternedData { event_names, source_locations, ..InternedData::default() });
            InternedFunction { name_iid: iid, source_location_iid }
        })
    }

    fn event_at(&mut self, reading: &Reading, event: TrackEvent) {
        let thread_instruction_count_absolute = i64::try_from(reading.instructions).ok();
        self.stream.event(reading.on(self.axis), TrackEvent { thread_instruction_count_absolute, ..event });
    }
}

impl<'p> CallSink<'p> for PerfettoWriter {
    fn begin(&mut self, call: &Call<'p>, names: &TimelineNames<'p>) {
        if call.depth >= MOST_OPEN_SLICES {
            return;
        }
        let track_uuid = self.describe(call.track, names);
        let InternedFunction { name_iid, source_location_iid } = self.intern(call.start.function, names);
        let site = call.start.site.and_then(|site| self.sources.of(site));
        let debug_annotations = Vec::from_iter(site.map(|site| self.stream.common_annotation("called_from", site)));
        let event =
            TrackEvent { kind: SLICE_BEGIN, track_uuid, name_iid, source_location_iid, ..TrackEvent::default() };
        self.event_at(&call.reading, TrackEvent { debug_annotations, ..event });
    }

    fn end(&mut self, call: &Call<'p>, end: CallEnd) {
        let Some(Some(track)) = self.tracks.get(call.track.index()).filter(|_| call.depth < MOST_OPEN_SLICES) else {
            return;
        };
        let mut reading = call.reading;
        reading += end.cost;
        self.event_at(&reading, TrackEvent { kind: SLICE_END, track_uuid: track.uuid, ..TrackEvent::default() });
    }

    fn mark(&mut self, &PlacedMark { track, mark, reading, .. }: &PlacedMark<'p>, names: &TimelineNames<'p>) {
        let length = match mark {
            Mark::Pause { length: length @ 1.., .. } if self.axis == TimeAxis::Time => length,
            // A pause that takes no room is marked only if the program caused it.
            Mark::Pause { cause: PauseCause::Exception(exception), .. }
                if exception.class != ExceptionClass::Interrupt =>
            {
                0
            }
            Mark::Pause { .. } => return,
            Mark::Exception(_) | Mark::Loss(_) => 0,
        };
        let event = TrackEvent { track_uuid: self.describe(track, names), ..TrackEvent::default() };
        if length == 0 {
            return self.event_at(&reading, TrackEvent { kind: INSTANT, name: Some(mark_name(mark)), ..event });
        }
        let (track_uuid, name) = (event.track_uuid, Some(format!("pause: {}", mark_name(mark))));
        self.event_at(
            &Reading { time: reading.time - length, ..reading },
            TrackEvent { kind: SLICE_BEGIN, name, ..event },
        );
        self.event_at(&reading, TrackEvent { kind: SLICE_END, track_uuid, ..TrackEvent::default() });
    }
}
