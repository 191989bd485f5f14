//! How each thread's trace ends, as text and as JSON.

mod json;
mod text;

use std::io::{self, Write};

use super::OutBuf;
use crate::analysis::endings::ThreadEnding;
use crate::analysis::source::Sources;
use crate::session::Session;

/// Writes what `csdecode postmortem` prints.
pub struct PostmortemWriter<'a> {
    pub session: &'a Session,
    pub sources: &'a Sources,
    pub is_json: bool,
    /// Whether a thread without a fault gets more than its stack, even though another thread has one.
    pub details_all: bool,
}

impl PostmortemWriter<'_> {
    pub fn write(&self, endings: &[ThreadEnding<'_>], out: &mut impl Write) -> io::Result<()> {
        let details_all = self.details_all || endings.iter().all(|ending| ending.fault.is_none());
        let mut text = OutBuf::default();
        for (index, ending) in endings.iter().enumerate() {
            if self.is_json {
                self.write_json(&mut text, ending);
            } else {
                text.push(if index == 0 { "" } else { "\n" });
                self.write_text(&mut text, ending, details_all);
            }
            out.write_all(text.bytes())?;
            text.clear();
        }
        Ok(())
    }

    fn time(&self, ending: &ThreadEnding<'_>) -> Option<u64> {
        ending.timestamp.filter(|_| self.session.has_time())
    }
}
