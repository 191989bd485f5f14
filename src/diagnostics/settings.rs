//! Finds the settings that look wrong, where a person and not a recorder described the trace.

use super::Finding;
use crate::input::framing::looks_framed;
use crate::input::{Framing, Recording};

/// How many buffers are examined.
const MOST_BUFFERS: usize = 16;

/// The likely causes of a decode that went badly.
pub fn doubtful_settings(recording: &Recording) -> Option<Finding> {
    if recording.perf.is_some() {
        return None;
    }
    recording.fragments.iter().take(MOST_BUFFERS).find_map(|fragment| {
        let (what, advice) = match (fragment.framing, looks_framed(fragment.parts.first()?)?) {
            (Framing::Raw(_), true) => {
                ("the trace is read as one unit's bytes, but looks like 16-byte frames", "try format=coresight")
            }
            (Framing::Frames, false) => (
                "the trace is read as frames, but looks like one unit's bytes without frames",
                "try format=source_data",
            ),
            _ => return None,
        };
        Some(Finding::of_input("framing", what.into(), Some(advice)))
    })
}
