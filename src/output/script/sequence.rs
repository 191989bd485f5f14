//! Writes samples one after another, with all that depends on those before them.

use std::io::{self, Write};
use std::num::NonZeroUsize;

use super::format::{Caller, Format, Notes};
use super::gate::CachedFilter;
use super::tail::{Occasion, Tails};
use super::{Field, Layout, SampleTime};
use crate::code::Location;
use crate::session::Filter;

use crate::analysis::stacks::{Frame, FrameKind};
use crate::code::Program;
use crate::frontend::{Audience, Background, Sample};
use crate::output::OutBuf;
use crate::queue::Context;

/// Text goes out in pieces that fit a core's own cache.
const WRITE_SIZE: usize = 256 << 10;

/// The lines of a recording's own events, in the order of time.
pub trait EventSource {
    fn next_time(&mut self) -> Option<u64>;
    fn write_next(&mut self, text: &mut OutBuf);
}

/// Which part of the samples is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Excerpt {
    /// How many are left out at the start, whether or not they pass the filter.
    pub skip: u64,
    /// How many of each thread's are shown at the end.
    pub last: Option<NonZeroUsize>,
}

pub struct Sequence<'a, 'p, F> {
    program: &'p Program,
    layout: &'p Layout,
    gate: CachedFilter<'p>,
    skip: u64,
    tails: Option<Tails<'p>>,
    printer: Printer<'a, F>,
}

struct Printer<'a, F> {
    format: F,
    /// What the format was last told.
    attributed: Option<(Context, u64)>,
    events: Option<&'a mut dyn EventSource>,
    next_event: Option<u64>,
    out: &'a mut dyn Write,
    /// How many bytes were written. Nothing more is after an error.
    written: io::Result<u64>,
}

impl<'a, 'p, F: Format<'p>> Sequence<'a, 'p, F> {
    pub fn new(
        (program, layout, filter): (&'p Program, &'p Layout, &'p Filter),
        excerpt: Excerpt,
        format: F,
        mut events: Option<&'a mut dyn EventSource>,
        out: &'a mut dyn Write,
    ) -> Self {
        let next_event = events.as_mut().and_then(|events| events.next_time());
        Self {
            program,
            layout,
            gate: CachedFilter::new(program, filter),
            skip: excerpt.skip,
            tails: excerpt.last.map(Tails::new),
            printer: Printer { format, attributed: None, events, next_event, out, written: Ok(0) },
        }
    }

    pub fn has_failed(&self) -> bool {
        self.printer.written.is_err()
    }

    /// Returns how many bytes were written.
    pub fn finish(self) -> io::Result<u64> {
        let mut printer = self.printer;
        for kept in self.tails.map(Tails::into_samples).unwrap_or_default() {
            if let Some(notes) = printer.format.notes() {
                notes.clone_from(&kept.notes);
            }
            kept.lend(|sample| printer.print(&kept.occasion, sample));
        }
        printer.print_events(u64::MAX);
        printer.flush();
        printer.written
    }
}

impl<'p, F: Format<'p>> Audience<'p> for Sequence<'_, 'p, F> {
    #[inline]
    fn attribute(&mut self, context: &Context, time: u64) {
        self.gate.attribute(context, time);
    }

    #[inline]
    fn take(&mut self, sample: Sample<'_, 'p>, background: Background<'_, 'p>) {
        if self.skip > 0 {
            self.skip -= u64::from(!matches!(sample, Sample::Loss(_)));
            return;
        }
        if !self.gate.passes(sample) {
            return;
        }
        let (context, time, layout) = (self.gate.context, self.gate.time, self.layout);
        let follows = if layout.time == SampleTime::Traced { time } else { background.recorded.0 };
        let occasion = Occasion { context, time, follows };
        let annotate = |notes: &mut Notes<'p>| {
            notes.depth = background.frames.len();
            notes.ipc = background.ipc.filter(|_| layout.fields.has(Field::Ipc));
            if let (Some(len), Sample::Instruction(_)) = (layout.call_chain, sample) {
                let frames = background.frames.iter().rev().take(len.get() - 1);
                notes.callers.clear();
                notes.callers.extend(frames.map(|frame| caller(self.program, frame)));
            }
        };
        if let Some(tails) = &mut self.tails {
            return annotate(tails.keep(occasion, sample));
        }
        if let Some(notes) = self.printer.format.notes() {
            annotate(notes);
        }
        self.printer.print(&occasion, sample);
    }
}

#[inline]
fn caller<'p>(program: &'p Program, frame: &Frame<'p>) -> Caller<'p> {
    let loaded_image = frame.return_mapping.map(|mapping| &**program.loaded_image(mapping));
    Caller {
        location: Location { address: frame.return_address, loaded_image },
        follows_call: frame.kind == FrameKind::Call,
    }
}

impl<'p, F: Format<'p>> Printer<'_, F> {
    #[inline]
    fn print(&mut self, &Occasion { context, time, follows }: &Occasion, sample: Sample<'_, 'p>) {
        if self.next_event.is_some_and(|next| next <= follows) {
            self.print_events(follows);
        }
        if self.attributed.replace((context, time)) != Some((context, time)) {
            self.format.attribute(&context, time);
        }
        sample.give_to(&mut self.format);
        self.flush_if_full();
    }

    fn print_events(&mut self, until: u64) {
        while self.next_event.is_some_and(|next| next <= until)
            && self.written.is_ok()
            && let Some(events) = &mut self.events
        {
            events.write_next(self.format.text());
            self.next_event = events.next_time();
            self.flush_if_full();
        }
    }

    #[inline]
    fn flush_if_full(&mut self) {
        if self.format.text().len() >= WRITE_SIZE {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let text = self.format.text();
        if let Ok(written) = self.written {
            self.written = self.out.write_all(text.bytes()).map(|()| written + text.len() as u64);
        }
        text.clear();
    }
}
