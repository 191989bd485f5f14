//! Samples of trace with any field, as text or JSON. [`Lines`](super::Lines) writes common text faster.

use super::ScriptLayout;
use crate::code::Program;
use crate::frontend::{BranchSample, InstructionSample, SampleConsumer, SampleExtras, TraceSample};
use crate::output::OutBuf;
use crate::output::fields::{ColumnState, LineKind, LineWriter, SampleView, Subject, columns};
use crate::queue::{Context, Loss};

/// Writes each sample's line from the table of fields.
pub struct TableLines<'p> {
    program: &'p Program,
    layout: &'p ScriptLayout,
    text: OutBuf,
    context: Context,
    time: Option<u64>,
    instructions: LineWriter,
    branches: LineWriter,
    losses: LineWriter,
    state: ColumnState,
}

impl<'p> TableLines<'p> {
    pub fn new(program: &'p Program, layout: &'p ScriptLayout) -> Self {
        Self {
            program,
            layout,
            text: OutBuf::default(),
            context: Context::UNKNOWN,
            time: None,
            instructions: LineWriter::new(LineKind::Instruction, &layout.style),
            branches: LineWriter::new(LineKind::Branch, &layout.style),
            losses: LineWriter::new(LineKind::Loss, &layout.style),
            state: ColumnState::default(),
        }
    }
}

impl<'p> SampleConsumer<'p> for TableLines<'p> {
    #[inline]
    fn attribute(&mut self, context: &Context, time: u64) {
        self.context = *context;
        self.time = self.layout.time.of(time);
    }

    #[inline]
    fn instruction(&mut self, sample: &InstructionSample<'_, 'p>) {
        self.sample_with_extras(TraceSample::Instruction(sample), &SampleExtras::NONE);
    }

    #[inline]
    fn branch(&mut self, sample: &BranchSample<'p>) {
        self.sample_with_extras(TraceSample::Branch(sample), &SampleExtras::NONE);
    }

    fn loss(&mut self, loss: &Loss) {
        self.sample_with_extras(TraceSample::Loss(loss), &SampleExtras::NONE);
    }

    fn sample_with_extras(&mut self, sample: TraceSample<'_, 'p>, extras: &SampleExtras<'_, 'p>) {
        let layout = self.layout;
        let (writer, subject, event, period) = match sample {
            TraceSample::Instruction(sample) => {
                (&mut self.instructions, Subject::Instruction(sample), layout.instructions_name.as_str(), sample.period)
            }
            TraceSample::Branch(sample) => {
                (&mut self.branches, Subject::Branch(sample), layout.branches_name.as_str(), 1)
            }
            TraceSample::Loss(loss) if layout.style.is_json => (&mut self.losses, Subject::Loss(loss), "", 0),
            TraceSample::Loss(loss) => {
                return columns::loss(
                    &mut self.text,
                    self.program,
                    &self.context,
                    layout.style.shown_time(self.time),
                    loss,
                );
            }
        };
        let view = SampleView {
            style: &layout.style,
            program: self.program,
            context: &self.context,
            name: None,
            cpu: Some(self.context.cpu),
            time: layout.style.shown_time(self.time),
            event,
            period,
            subject,
            extras,
        };
        writer.write(&mut self.text, &view, &mut self.state);
    }
}

impl AsMut<OutBuf> for TableLines<'_> {
    fn as_mut(&mut self) -> &mut OutBuf {
        &mut self.text
    }
}
