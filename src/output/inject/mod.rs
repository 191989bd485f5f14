//! A perf.data file in which samples take the place of the trace.
//!
//! Workers encode the samples. One thread puts the recording's own records between them, so that a
//! reader that knows nothing of trace still gives each sample the right name and binary.

mod events;
mod features;
mod interleaver;
mod reader_state;
mod samples;

use std::io;

pub use events::InjectOptions;

use self::events::OutputEvents;
use self::interleaver::Interleaver;
use self::samples::{EncodedSamples, SampleEncoder};
use crate::input::PerfData;
use crate::output::Destination;
use crate::perf_data::{FileForm, PerfWriter};
use crate::session::{Outcome, SampleRequest, Session};

/// A recording that is being rewritten.
pub struct Injection<'p> {
    session: &'p Session,
    perf: &'p PerfData,
    events: OutputEvents,
}

impl<'p> Injection<'p> {
    /// `None` unless the recording is a perf.data file.
    pub fn new(session: &'p Session, options: InjectOptions) -> Option<Self> {
        let recording = session.recording();
        let perf = recording.perf.as_ref()?;
        Some(Self { session, perf, events: OutputEvents::new(recording, perf, options) })
    }

    /// Returns how many samples were made from the trace.
    pub fn write(&'p self, form: FileForm, file: &mut Destination) -> io::Result<(u64, Outcome<'p>)> {
        let features = features::of(self.session.recording(), self.perf, &self.events);
        let mut writer = PerfWriter::start(file, form, &self.events.list, features)?;
        let mut interleaver =
            Interleaver::new(self.session.recording(), self.perf, self.session.program(), &self.events);
        let mut samples = 0;
        let write = |encoded: &mut EncodedSamples<'p>| {
            samples += encoded.samples;
            interleaver.write(encoded, &mut writer).map(|()| encoded.clear())
        };
        let InjectOptions { sampling, call_chain, skip, .. } = self.events.options;
        let request = SampleRequest { sampling, call_chain, skip, ..SampleRequest::default() };
        let outcome = self.session.sample(request, || SampleEncoder::new(&self.events), write)?;
        interleaver.finish(&mut writer)?;
        writer.finish()?;
        Ok((samples, outcome))
    }
}
