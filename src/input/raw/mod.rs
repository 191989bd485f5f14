//! A raw capture: the bytes of a trace buffer or a trace port, and what the user says of them.

mod crash_metadata;
mod registers;
mod units;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Seek};
use std::path::Path;

pub use self::registers::GivenRegisters;
use self::registers::Register;
use super::cores::{NamedCore, UnitKind};
use super::framing::{self, port};
use super::limits::{MAX_CPUS, MAX_STREAMED_CAPTURE};
use super::spool::Spool;
use super::{Defect, Fragment, Framing, InputError, Recorder, Recording, SinkId, UnitId};
use crate::base::{CoreProfile, FRAME_LEN, SharedBytes};
use crate::platform;

/// What lies around the trace in a capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaptureFraming {
    /// Nothing: it is one unit's bytes.
    None,
    /// Frames, as a buffer in memory holds them.
    Frames,
    /// Frames from a port, which may be padded, and may start and end anywhere.
    Port,
}

/// What the user says of a capture. What is `None` is worked out, or assumed.
#[derive(Clone, Debug)]
pub struct CaptureOptions {
    pub kind: UnitKind,
    pub registers: GivenRegisters,
    pub core: Option<NamedCore>,
    /// The profile that the firmware was built for.
    pub profile_of_code: Option<CoreProfile>,
    pub framing: Option<CaptureFraming>,
    /// The offset of a circular buffer's oldest byte.
    pub wrap_at: Option<u64>,
}

impl CaptureOptions {
    /// Says which two options contradict each other, if any do.
    pub fn contradiction(&self) -> Option<String> {
        let protocol = self.kind.name();
        if let Some(unit) = self.core.and_then(|core| core.unit).filter(|unit| unit.kind != self.kind) {
            return Some(format!("a {} traces in {}, but --raw says {protocol}", unit.core, unit.kind.name()));
        }
        let units = self.registers.by_unit();
        let other_kind = if self.kind.is_like_etm3() { UnitKind::Etm4 } else { UnitKind::Etm3 };
        let is_given = |register: &&Register| units.iter().any(|unit| unit.contains_key(register));
        if let Some(register) = units::registers_of(other_kind).iter().find(is_given) {
            return Some(format!("--registers has {}, which a unit that traces in {protocol} lacks", register.name()));
        }
        (units.len() > 1 && self.framing == Some(CaptureFraming::None))
            .then(|| format!("a capture without frames is of one unit, but --registers describes {}", units.len()))
    }

    /// Reads a capture; `-` is standard input. The text of an error leaves the path for the caller to add.
    pub fn open(&self, path: &Path) -> Result<Recording, InputError> {
        if self.registers.from_files.len() > MAX_CPUS {
            return Err(InputError::TooManyCpus);
        }
        let mut recording = Recording { recorder: Recorder::Capture, ..Recording::default() };
        let capture = read(path)?;
        refuse_other_files(&capture)?;
        let capture = self.oldest_first(capture, &mut recording)?;
        let (framing, trace) = match self.framing.unwrap_or_else(|| self.guess_framing(&capture, &mut recording)) {
            CaptureFraming::None => (Framing::Raw(UnitId(0)), capture),
            declared => (Framing::Frames, whole_frames(&capture, declared, &mut recording)?),
        };
        let sources = if framing == Framing::Frames { framing::sources_in(&trace) } else { BTreeMap::new() };
        self.add_units(&sources, &mut recording)?;
        recording.fragments.push(Fragment::of_buffer(SinkId(0), framing, trace));
        Ok(recording)
    }

    fn oldest_first(&self, capture: SharedBytes, recording: &mut Recording) -> Result<SharedBytes, InputError> {
        let len = capture.len();
        let [older, newer] = match (self.wrap_at, self.registers.crash.map(|crash| crash.trace_in(&capture))) {
            (Some(offset), _) if offset > len as u64 => {
                return Err(InputError::Capture(format!(
                    "--wrap-at {offset:#x} is past its {len:#x} bytes; subtract the buffer's address from the write pointer"
                )));
            }
            (Some(offset), _) => [offset as usize..len, 0..offset as usize],
            (None, Some(Some(parts))) => parts,
            (None, Some(None)) => {
                let text =
                    "the capture is in order, as /dev/crash_tmc_* gives it, since it lacks the metadata's checksum";
                recording.assumptions.push(text.into());
                return Ok(capture);
            }
            (None, None) => return Ok(capture),
        };
        Spool::join(&[&capture[older], &capture[newer]])
    }

    fn guess_framing(&self, capture: &[u8], recording: &mut Recording) -> CaptureFraming {
        if let Some(crash) = self.registers.crash {
            return if crash.has_frames { CaptureFraming::Frames } else { CaptureFraming::None };
        }
        // ETE is nearly always paired with TRBE, which writes no frames.
        let is_framed = framing::looks_framed(capture).unwrap_or(self.kind != UnitKind::Ete);
        let (framing, text) = if is_framed || self.registers.by_unit().len() > 1 {
            (CaptureFraming::Port, "the capture is in frames")
        } else {
            (CaptureFraming::None, "the capture is one unit's bytes, without frames")
        };
        recording.assumptions.push(text.into());
        framing
    }
}

fn read(path: &Path) -> Result<SharedBytes, InputError> {
    let mut file = if path == Path::new("-") { platform::raw_stdin()? } else { File::open(path)? };
    let metadata = file.metadata()?;
    if file.is_terminal() {
        return Err(InputError::Capture("it is a terminal or a serial port; save the capture to a file first".into()));
    } else if metadata.is_dir() {
        return Err(InputError::Capture("it is a directory; a snapshot needs no --raw".into()));
    } else if metadata.is_file() && metadata.len() > 0 && file.stream_position()? == 0 {
        return Ok(platform::map_file(&file)?);
    }
    let mut stream = BufReader::with_capacity(1 << 18, file);
    let mut spool = Spool::new();
    while let ready @ [_, ..] = stream.fill_buf()? {
        let len = ready.len();
        spool.append(ready)?;
        stream.consume(len);
        if spool.len() > MAX_STREAMED_CAPTURE {
            let limit = MAX_STREAMED_CAPTURE >> 30;
            return Err(InputError::Capture(format!("it goes on past {limit} GiB, the limit for a pipe or a device")));
        }
    }
    spool.into_bytes()
}

/// Names the files that are easily given in the place of a capture.
fn refuse_other_files(capture: &[u8]) -> Result<(), InputError> {
    let problem = if capture.is_empty() {
        "the input is empty (0 bytes)"
    } else if capture.starts_with(b"PERFILE2") {
        "it is a perf.data file, which needs no --raw"
    } else if capture.starts_with(b"\x7fELF") {
        "it is an ELF file; give that with --elf, and the trace with -i"
    } else if capture.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) {
        "it is text; save the trace as binary, or turn a hexadecimal listing into that with `xxd -r -p`"
    } else {
        return Ok(());
    };
    Err(InputError::Capture(problem.into()))
}

fn whole_frames(
    capture: &SharedBytes,
    declared: CaptureFraming,
    recording: &mut Recording,
) -> Result<SharedBytes, InputError> {
    if port::has_port_syncs(capture) || declared == CaptureFraming::Port && port::has_one_sync(capture) {
        let (frames, broken) = port::frames(capture)?;
        recording.defects.extend((broken > 0).then_some(Defect::BrokenFrames { bytes: broken as u64 }));
        return Spool::join(&[&port::frames_before_sync(capture)?, &frames]);
    }
    if let Some(start) = framing::misalignment(capture) {
        recording.assumptions.push(format!("the first whole frame is at offset {start}"));
        return port::frames_without_syncs(&capture[start..]);
    }
    if declared == CaptureFraming::Port {
        return port::frames_without_syncs(capture);
    }
    let spare = capture.len() % FRAME_LEN;
    recording.defects.extend((spare > 0).then_some(Defect::BrokenFrames { bytes: spare as u64 }));
    Ok(capture.part(0..capture.len() - spare).expect("the frames lie within the capture"))
}
