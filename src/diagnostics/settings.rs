//! Finds the settings that look wrong, where a person and not a recorder described the trace.

use super::Finding;
use crate::base::{Protocol, TraceId};
use crate::input::framing::{SyncCounts, looks_framed, sources_in};
use crate::input::{Fragment, Framing, Recorder, Recording};
use crate::queue::{DecodeTotals, LossCause};

/// How many buffers are examined, and how many bytes of each.
const MOST_BUFFERS: usize = 16;
const MOST_BYTES: usize = 1 << 20;

/// The likely cause of a decode that went badly, if the bytes themselves show one.
pub fn doubtful_settings(recording: &Recording) -> Option<Finding> {
    let buffers = recording.fragments.iter().take(MOST_BUFFERS).filter(|_| recording.recorder.is_bare_metal());
    buffers.filter_map(|fragment| Buffer::of(recording, fragment)).find_map(|buffer| {
        buffer.doubt_on_framing().or_else(|| buffer.doubt_on_protocol()).or_else(|| buffer.doubt_on_trace_id())
    })
}

/// Points to the registers, where a capture has sync points and yet its packets make no sense.
pub fn doubtful_registers(recording: &Recording, totals: &DecodeTotals) -> Option<Finding> {
    let is_senseless = |cause| matches!(cause, LossCause::Damage | LossCause::UnsupportedState);
    let senseless = totals.losses.iter().filter(|((cause, _), _)| is_senseless(*cause));
    let places: u64 = senseless.map(|(_, amount)| amount.times).sum();
    // One damaged place does not keep the rest from decoding. A wrong setting does.
    let is_throughout = totals.atoms == 0 || places > 1 && totals.atoms < 100 * places;
    if recording.recorder != Recorder::Capture || places == 0 || !is_throughout {
        return None;
    }
    let advice = match recording.units.first()?.protocol {
        Protocol::Etm3(_) | Protocol::Ptm(_) => {
            "check ETMCR (context IDs, cycle counts, data trace) and ETMIDR; `csdecode info` says what was assumed"
        }
        _ => "check TRCIDR0, TRCIDR2 and TRCIDR8, and --core; `csdecode info` says what was assumed",
    };
    Some(Finding::of_input("registers", "the packets do not fit the unit's registers".into(), Some(advice)))
}

/// The start of a buffer, with what the recording says of it.
struct Buffer<'a> {
    recording: &'a Recording,
    fragment: &'a Fragment,
    bytes: &'a [u8],
}

impl<'a> Buffer<'a> {
    fn of(recording: &'a Recording, fragment: &'a Fragment) -> Option<Self> {
        Some(Self { recording, fragment, bytes: fragment.parts.first()?.chunks(MOST_BYTES).next()? })
    }

    /// A finding, with the advice for a snapshot or the one for a raw capture.
    fn doubt(&self, cause: &'static str, what: &str, in_snapshot: &str, in_capture: &str) -> Finding {
        let advice = if self.recording.recorder == Recorder::Capture { in_capture } else { in_snapshot };
        Finding::of_input(cause, what.into(), Some(advice))
    }

    fn doubt_on_framing(&self) -> Option<Finding> {
        match (self.fragment.framing, looks_framed(self.bytes)?) {
            (Framing::Raw(_), true) => {
                let what = "the trace is read as one unit's bytes, but looks like 16-byte frames";
                Some(self.doubt("framing", what, "try format=coresight", "try --framing frames or --framing tpiu"))
            }
            (Framing::Frames, false) => {
                let what = "the trace is read as frames, but looks like one unit's bytes without frames";
                Some(self.doubt("framing", what, "try format=source_data", "try --framing none"))
            }
            _ => None,
        }
    }

    /// The trace ID and the protocol of each unit that feeds it.
    fn units(&self) -> impl Iterator<Item = (Option<TraceId>, Protocol)> {
        let units = self.recording.sinks[self.fragment.sink.0 as usize].units.iter();
        units.map(|unit| &self.recording.units[unit.0 as usize]).map(|unit| (unit.trace_id, unit.protocol))
    }

    fn doubt_on_protocol(&self) -> Option<Finding> {
        let sources = (self.fragment.framing == Framing::Frames).then(|| sources_in(self.bytes));
        self.units().find_map(|(id, protocol)| {
            let syncs = match &sources {
                Some(sources) => *sources.get(&id?)?,
                None => SyncCounts::of(self.bytes),
            };
            let (likely, option) = match protocol {
                Protocol::Etm3(_) | Protocol::Ptm(_) if syncs.etm4 > syncs.etm3 => {
                    ("ETMv4 or ETE", "etm4 or --raw ete")
                }
                Protocol::Etm4(_) | Protocol::Ete(_) if syncs.etm3 > syncs.etm4 => {
                    ("ETMv3 or PTM", "etm3 or --raw ptm")
                }
                _ => return None,
            };
            let what = format!("the trace is read as {}, but has the sync points of {likely}", protocol.name());
            Some(self.doubt("protocol", &what, "check the source's type=", &format!("try --raw {option}")))
        })
    }

    fn doubt_on_trace_id(&self) -> Option<Finding> {
        let sources = (self.fragment.framing == Framing::Frames).then(|| sources_in(self.bytes))?;
        let has_trace = |id| sources.get(&id).is_some_and(|syncs| syncs.any > 0);
        if self.units().any(|(id, _)| id.is_some_and(has_trace)) {
            return None;
        }
        let (id, _) = sources.iter().find(|(_, syncs)| syncs.etm3 + syncs.etm4 > 0)?;
        let what = format!("no unit's trace ID has a sync point, but {:#x} has", id.0);
        Some(self.doubt("trace-id", &what, "check the source's trace ID", "leave the trace ID out of --registers"))
    }
}
