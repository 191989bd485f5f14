//! Arm trace snapshots: a folder of `.ini` files, trace buffers and memory dumps.

mod device;
mod folder;
pub(super) mod ini;
#[cfg(test)]
mod tests;

use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

use self::device::Device;
use self::folder::Folder;
use self::ini::{Ini, IniSection};
use super::error::FileProblem;
use super::framing::{self, port};
use super::limits::{MAX_CPUS, MAX_SNAPSHOT_DEVICES};
use super::spool::Spool;
use super::{Defect, Fragment, Framing, InputError, Recorder, Recording, RingId, Sink, SinkId, TraceUnit, UnitId};
use crate::base::{Cpu, Escaped, FRAME_LEN, MappingKind, SharedBytes};

const INDEX: &str = "snapshot.ini";
/// Further problems with a snapshot's files are only counted.
const LISTED_PROBLEMS: usize = 8;

/// The folder of the snapshot whose list of devices `path` is.
pub fn folder_of(path: &Path) -> Option<&Path> {
    let folder = path.parent().filter(|_| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(INDEX)))?;
    path.is_file().then_some(if folder.as_os_str().is_empty() { Path::new(".") } else { folder })
}

pub fn is_snapshot(path: &Path) -> bool {
    Folder::new(path).find(INDEX).is_some()
}

pub fn read(path: &Path) -> Result<Recording, InputError> {
    let fatal = |file: &str, problem: String| InputError::Snapshot(FileProblem::new(file, &problem));
    let mut folder = Folder::new(path);
    let index = folder.ini(INDEX).map_err(|problem| fatal(INDEX, problem))?;
    let metadata_file = index.section("trace").get("metadata").unwrap_or("trace.ini");
    let metadata = folder.ini(metadata_file).map_err(|problem| fatal(metadata_file, problem))?;
    let mut seen = FxHashSet::default();
    let devices = index.section("device_list").entries.iter().map(|(_, file)| &**file);
    let devices: Vec<_> = devices.filter(|file| !file.is_empty() && seen.insert(*file)).collect();
    let mut seen = FxHashSet::default();
    let buffers = ini::list(metadata.section("trace_buffers").get("buffers").unwrap_or_default());
    let buffers: Vec<_> = buffers.filter(|name| seen.insert(name.to_lowercase())).collect();
    for (file, count, what) in [(INDEX, devices.len(), "devices"), (metadata_file, buffers.len(), "trace buffers")] {
        if count == 0 {
            return Err(fatal(file, format!("it lists no {what}")));
        } else if count > MAX_SNAPSHOT_DEVICES {
            return Err(fatal(file, format!("it lists more than {MAX_SNAPSHOT_DEVICES} {what}, which is the limit")));
        }
    }
    let recording = Recording { recorder: Recorder::Snapshot, ..Recording::default() };
    let mut reader = SnapshotReader { folder, metadata: &metadata, metadata_file, recording, problems: Vec::new() };
    let devices = reader.read_devices(&devices);
    let sources = reader.read_sources(&devices);
    if devices.iter().filter(|device| device.is_core).count().max(reader.recording.units.len()) > MAX_CPUS {
        return Err(InputError::TooManyCpus);
    }
    reader.read_buffers(&buffers, &sources)?;
    Ok(reader.finish())
}

/// A device that sends trace.
struct TraceSource<'a> {
    device: &'a Device,
    /// `None` for a source that is not decoded.
    unit: Option<UnitId>,
}

/// Fills a recording from the files of one snapshot.
struct SnapshotReader<'a> {
    folder: Folder,
    metadata: &'a Ini,
    metadata_file: &'a str,
    recording: Recording,
    problems: Vec<FileProblem>,
}

impl SnapshotReader<'_> {
    /// Notes the problem with `file`, if there is one.
    fn check<T>(&mut self, file: &str, result: Result<T, String>) -> Option<T> {
        result.map_err(|problem| self.problems.push(FileProblem::new(file, &problem))).ok()
    }

    fn read_devices(&mut self, files: &[&str]) -> Vec<Device> {
        let read = |file: &&str| {
            let device = self.folder.ini(file).and_then(|ini| Device::new(file, ini));
            self.check(file, device)
        };
        let devices: Vec<_> = files.iter().filter_map(read).collect();
        for (core, number) in devices.iter().filter(|device| device.is_core).zip(0..) {
            for dump in core.dumps(Cpu(number), &mut self.folder) {
                let dump = self.check(&core.file, dump);
                self.recording.dumps.extend(dump);
            }
        }
        // A dump that is missing must not hide one that is there.
        self.recording.dumps.sort_by_key(|dump| matches!(dump.mapping.kind, MappingKind::Dump(Some(_))));
        devices
    }

    fn read_sources<'d>(&mut self, devices: &'d [Device]) -> Vec<TraceSource<'d>> {
        let cores = devices.iter().filter(|device| device.is_core).zip(0..);
        let cores: FxHashMap<_, _> = cores.map(|(core, cpu)| (core.name.to_lowercase(), (core, Cpu(cpu)))).collect();
        let links = self.metadata.section("core_trace_sources").entries.iter();
        let links: FxHashMap<_, _> = links
            .flat_map(|(core, sources)| ini::list(sources).map(move |source| (source.to_lowercase(), core)))
            .collect();
        let only_core = cores.values().next().filter(|_| cores.len() == 1);
        let mut sources = Vec::new();
        // A source that feeds no buffer need not be described in full.
        let feeders: FxHashSet<_> =
            self.metadata.section("source_buffers").entries.iter().map(|(name, _)| name).collect();
        let is_used = |device: &Device| feeders.is_empty() || feeders.contains(&device.name.to_lowercase());
        for device in devices.iter().filter(|device| !device.is_core && is_used(device)) {
            if !device.traces_a_core() {
                sources.push(TraceSource { device, unit: None });
                continue;
            }
            let core = links.get(&device.name.to_lowercase()).map_or(only_core, |&core| cores.get(core));
            let core = core.ok_or_else(|| format!("[core_trace_sources] gives {} no core that is listed", device.name));
            let unit = self.check(self.metadata_file, core).and_then(|&(core, cpu)| {
                let protocol = self.check(&device.file, device.protocol(core.profile()))?;
                let trace_id = self.check(&device.file, device.trace_id())?;
                self.recording.units.push(TraceUnit { cpu, protocol, trace_id, counts_kernel_time: false });
                Some(UnitId(self.recording.units.len() as u32 - 1))
            });
            sources.push(TraceSource { device, unit });
        }
        sources
    }

    fn read_buffers(&mut self, buffers: &[&str], sources: &[TraceSource<'_>]) -> Result<(), InputError> {
        let by_name: FxHashMap<_, _> =
            sources.iter().map(|source| (source.device.name.to_lowercase(), source)).collect();
        let links = &self.metadata.section("source_buffers").entries;
        let mut feeders: FxHashMap<String, Vec<&TraceSource<'_>>> = FxHashMap::default();
        for (source, names) in links {
            for name in ini::list(names) {
                feeders.entry(name.to_lowercase()).or_default().extend(by_name.get(source));
            }
        }
        for &buffer in buffers {
            let section = self.metadata.section(buffer);
            let name = section.get("name").unwrap_or(buffer);
            let feeders = match feeders.remove(&name.to_lowercase()) {
                None if links.is_empty() && buffers.len() == 1 => sources.iter().collect(),
                listed => listed.unwrap_or_default(),
            };
            if feeders.is_empty() {
                self.note(format!("[source_buffers] gives {name} no source that is listed"));
            }
            if let Some(capture) = self.capture(buffer, section)? {
                self.add_buffer(name, section.get("format").unwrap_or("coresight"), &feeders, capture)?;
            }
        }
        Ok(())
    }

    /// A buffer's bytes, which may be spread over several files.
    fn capture(&mut self, buffer: &str, section: &IniSection) -> Result<Option<SharedBytes>, InputError> {
        let files = section.get("file").ok_or_else(|| format!("[{buffer}] has no file"));
        let Some(files) = self.check(self.metadata_file, files) else { return Ok(None) };
        let names: Vec<_> = if self.folder.find(files).is_some() { vec![files] } else { ini::list(files).collect() };
        let mut seen = FxHashSet::default();
        let mut parts = Vec::new();
        for name in names.into_iter().filter(|name| seen.insert(*name)) {
            let part = self.folder.map(name).map_err(|error| error.to_string());
            let Some(part) = self.check(name, part) else { break };
            parts.push(part);
        }
        if parts.len() < 2 {
            return Ok(parts.pop());
        }
        Spool::join(&parts.iter().map(|part| &**part).collect::<Vec<_>>()).map(Some)
    }

    fn sink(&self, feeders: &[&TraceSource<'_>]) -> Sink {
        let mut sink = Sink::default();
        let mut taken = FxHashSet::default();
        for source in feeders {
            let id = source.device.trace_id().ok().flatten();
            if id.is_none_or(|id| taken.insert(id)) {
                match source.unit {
                    Some(unit) => sink.units.push(unit),
                    None => sink.other_sources.extend(id.map(|id| (id, source.device.name.clone()))),
                }
            } else {
                sink.colliding_units.extend(source.unit.filter(|unit| !sink.units.contains(unit)));
            }
        }
        sink
    }

    fn add_buffer(
        &mut self,
        name: &str,
        format: &str,
        feeders: &[&TraceSource<'_>],
        capture: SharedBytes,
    ) -> Result<(), InputError> {
        let sink = self.sink(feeders);
        let unit = sink.units.first().copied();
        let number = self.recording.sinks.len() as u32;
        self.recording.sinks.push(sink);
        let (framing, bytes) = match (&*format.to_ascii_lowercase(), unit) {
            ("source_data", Some(unit)) if feeders.len() == 1 => (Framing::Raw(unit), capture),
            ("coresight" | "tpiu" | "tpiu_coresight", _) if !port::has_port_syncs(&capture) => {
                (Framing::Frames, self.aligned_frames(name, &capture)?)
            }
            ("coresight" | "tpiu" | "tpiu_coresight", _) => (Framing::Frames, self.port_frames(name, &capture)?),
            ("dstream_coresight", _) => {
                (Framing::Frames, self.port_frames(name, &port::without_dstream_footers(&capture)?)?)
            }
            (other, _) => {
                self.note(match other {
                    "source_data" => {
                        format!("{name} has no frames, so it needs exactly one source of instruction trace")
                    }
                    _ => format!("{name} has the unknown format {format}"),
                });
                return Ok(());
            }
        };
        let spare = if framing == Framing::Frames { bytes.len() % FRAME_LEN } else { 0 };
        if spare > 0 {
            self.note(format!("{name} ends with {spare} bytes of a frame"));
        }
        let fragment = bytes.part(0..bytes.len() - spare).filter(|bytes| !bytes.is_empty()).map(|bytes| Fragment {
            ring: RingId(self.recording.fragments.len() as u32),
            ..Fragment::of_buffer(SinkId(number), framing, bytes)
        });
        self.recording.fragments.extend(fragment);
        Ok(())
    }

    fn aligned_frames(&mut self, name: &str, capture: &SharedBytes) -> Result<SharedBytes, InputError> {
        let Some(start) = framing::misalignment(capture) else { return Ok(capture.clone()) };
        let name = Escaped(name.as_bytes());
        self.recording.assumptions.push(format!("the first whole frame of {name} is at offset {start}"));
        port::frames_without_syncs(&capture[start..])
    }

    fn port_frames(&mut self, name: &str, capture: &[u8]) -> Result<SharedBytes, InputError> {
        let (frames, broken) = port::frames(capture)?;
        if frames.is_empty() && !capture.is_empty() {
            self.note(format!("{name} has no frame after a frame synchronisation packet"));
        } else if broken > 0 {
            self.note(format!("{name} has {broken} bytes in frames that are broken off"));
        }
        Ok(frames)
    }

    fn note(&mut self, problem: String) {
        self.check::<()>(self.metadata_file, Err(problem));
    }

    fn finish(mut self) -> Recording {
        let unlisted = self.problems.len().saturating_sub(LISTED_PROBLEMS) as u64;
        self.recording.defects.extend(self.problems.into_iter().take(LISTED_PROBLEMS).map(Defect::Snapshot));
        self.recording.defects.extend((unlisted > 0).then_some(Defect::MoreSnapshotProblems { count: unlisted }));
        self.recording
    }
}
