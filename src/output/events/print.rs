//! Prints a recording's own events: alone, live, or between the samples of its trace.

use std::io::{self, Write};
use std::iter::Peekable;

use super::EventPrinter;
use crate::base::RecordTime;
use crate::code::Program;
use crate::frontend::{BranchSample, InstructionSample, SampleConsumer, SampleExtras, TraceSample};
use crate::input::{InputError, LivePipe};
use crate::output::{OutBuf, TextOutput};
use crate::perf_data::TimedRecord;
use crate::queue::{Context, Loss};
use crate::session::{LiveEvent, WRITE_SIZE, follow_pipe};

impl EventPrinter<'_> {
    /// Prints the events of a recording that has been read whole.
    pub fn print_all(&mut self, program: &Program, out: &mut TextOutput<impl Write>) -> io::Result<()> {
        let mut text = OutBuf::default();
        for record in self.records() {
            self.print(&mut text, program, &record);
            if text.len() >= WRITE_SIZE {
                out.write(&mut text)?;
            }
        }
        out.write(&mut text)
    }

    /// Prints a pipe's events as they come. The inner error is the pipe's.
    pub fn print_live(
        &mut self,
        pipe: &mut LivePipe,
        program: &mut Program,
        out: &mut TextOutput<impl Write>,
    ) -> io::Result<Result<(), InputError>> {
        let mut text = OutBuf::default();
        follow_pipe(pipe, self.perf, program, |event| match event {
            LiveEvent::Record(program, record) => {
                self.print(&mut text, program, record);
                if text.len() >= WRITE_SIZE { out.write(&mut text) } else { Ok(()) }
            }
            LiveEvent::Restart(program) => {
                self.forget_old_threads(program);
                Ok(())
            }
            LiveEvent::Pause => out.write(&mut text),
        })
    }
}

/// A writer of the lines of trace that also prints the recording's own events between them.
pub struct WithEvents<'p, C> {
    lines: C,
    printer: EventPrinter<'p>,
    program: &'p Program,
    records: Peekable<Box<dyn Iterator<Item = TimedRecord<'p>> + 'p>>,
    records_have_time: bool,
}

impl<'p, C> WithEvents<'p, C> {
    pub fn new(lines: C, printer: EventPrinter<'p>, program: &'p Program) -> Self {
        let records_have_time = printer.perf.events.has_time();
        Self { lines, records: printer.records().peekable(), records_have_time, printer, program }
    }
}

impl<'p, C: SampleConsumer<'p> + AsMut<OutBuf>> SampleConsumer<'p> for WithEvents<'p, C> {
    #[inline]
    fn attribute(&mut self, context: &Context, time: u64) {
        self.lines.attribute(context, time);
    }

    fn instruction(&mut self, sample: &InstructionSample<'_, 'p>) {
        self.lines.instruction(sample);
    }

    fn branch(&mut self, sample: &BranchSample<'p>) {
        self.lines.branch(sample);
    }

    fn loss(&mut self, loss: &Loss) {
        self.lines.loss(loss);
    }

    #[inline]
    fn sample_with_extras(&mut self, sample: TraceSample<'_, 'p>, extras: &SampleExtras<'_, 'p>) {
        self.lines.sample_with_extras(sample, extras);
    }

    /// Records without times all come first.
    #[inline]
    fn next_insertion(&mut self) -> Option<RecordTime> {
        self.records.peek().map(|record| if self.records_have_time { record.moment } else { RecordTime(0) })
    }

    fn insert(&mut self) {
        if let Some(record) = self.records.next() {
            self.printer.print(self.lines.as_mut(), self.program, &record);
        }
    }
}

impl<C: AsMut<OutBuf>> AsMut<OutBuf> for WithEvents<'_, C> {
    #[inline]
    fn as_mut(&mut self) -> &mut OutBuf {
        self.lines.as_mut()
    }
}
