//! Encodes samples as records, and notes what a reader has to know before each.

use std::mem;

use super::events::OutputEvents;
use crate::analysis::stacks::Frame;
use crate::base::{Address, ExceptionLevel, MappingKind};
use crate::code::{CodeView, InstructionRef};
use crate::frontend::{BranchSample, InstructionSample, SampleConsumer, SampleExtras, TraceSample};
use crate::perf_data::{
    AuxTraceErrorRecord, CpuMode, NewSample, RecordOrigin, SampledBranch, chain_marker, push_record,
};
use crate::queue::{Context, Loss};

/// The records of one batch.
#[derive(Default)]
pub struct EncodedSamples<'p> {
    pub bytes: Vec<u8>,
    pub notes: Vec<SampleNote<'p>>,
    pub samples: u64,
}

impl AsRef<[u8]> for EncodedSamples<'_> {
    fn as_ref(&self) -> &[u8] {
        self.bytes.as_ref()
    }
}

impl EncodedSamples<'_> {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.notes.clear();
        self.samples = 0;
    }
}

/// Says that the records from `at` on are of this thread and time, and use this code.
pub struct SampleNote<'p> {
    pub at: usize,
    pub context: Context,
    pub time: u64,
    pub view: Option<&'p CodeView>,
    pub has_branch_stack: bool,
}

/// Encodes each sample as a record of the output.
pub struct SampleEncoder<'p> {
    events: &'p OutputEvents,
    encoded: EncodedSamples<'p>,
    /// That of the next instruction sample, or empty if they have none.
    call_chain: Vec<u64>,
    context: Context,
    time: u64,
    has_branch_stack: bool,
    /// The code that has been noted since one of those three changed.
    noted: Vec<Option<&'p CodeView>>,
}

impl RecordOrigin {
    #[inline]
    pub fn of(context: &Context, time: u64) -> Self {
        Self { pid: context.thread.pid, tid: context.thread.tid, time, cpu: Some(context.cpu) }
    }
}

impl<'p> SampleEncoder<'p> {
    pub fn new(events: &'p OutputEvents) -> Self {
        Self {
            events,
            encoded: EncodedSamples::default(),
            call_chain: Vec::new(),
            context: Context::UNKNOWN,
            time: 0,
            has_branch_stack: false,
            noted: Vec::new(),
        }
    }

    #[inline]
    fn set_has_branch_stack(&mut self, has_branch_stack: bool) {
        if mem::replace(&mut self.has_branch_stack, has_branch_stack) != has_branch_stack {
            self.noted.clear();
        }
    }

    fn set_call_chain(&mut self, ip: u64, callers: &[Frame<'p>]) {
        callers.iter().rev().for_each(|frame| self.note(Some(frame.site.view)));
        let returns = callers.iter().rev().map(|frame| (frame.level, frame.return_address.0));
        let mut last_marker = None;
        self.call_chain.clear();
        for (level, address) in [(self.context.level, ip)].into_iter().chain(returns) {
            let marker = if level == ExceptionLevel::El0 { chain_marker::USER } else { chain_marker::KERNEL };
            if last_marker.replace(marker) != Some(marker) {
                self.call_chain.push(marker);
            }
            self.call_chain.push(address);
        }
    }

    #[inline]
    fn note(&mut self, view: Option<&'p CodeView>) {
        let identity = |view: Option<&CodeView>| view.map(std::ptr::from_ref);
        if !self.noted.iter().rev().any(|&noted| identity(noted) == identity(view)) {
            // The list only saves work, so it may forget.
            if self.noted.len() == 16 {
                self.noted.clear();
            }
            self.noted.push(view);
            let Self { context, time, has_branch_stack, .. } = *self;
            self.encoded.notes.push(SampleNote { at: self.encoded.bytes.len(), context, time, view, has_branch_stack });
        }
    }

    /// Counts a sample at `site` and notes its code. Returns the mode that it ran in.
    #[inline]
    fn start_sample(&mut self, site: Option<InstructionRef<'p>>) -> CpuMode {
        self.note(site.map(|site| site.view));
        self.encoded.samples += 1;
        let is_user = match site {
            Some(site) => matches!(site.view.loaded_image.mapping().kind, MappingKind::User),
            None => self.context.level == ExceptionLevel::El0,
        };
        if is_user { CpuMode::User } else { CpuMode::Kernel }
    }
}

#[inline]
fn address(site: Option<InstructionRef<'_>>) -> Address {
    site.map_or(Address(0), |site| site.address())
}

impl<'p> AsMut<EncodedSamples<'p>> for SampleEncoder<'p> {
    fn as_mut(&mut self) -> &mut EncodedSamples<'p> {
        &mut self.encoded
    }
}

impl<'p> SampleConsumer<'p> for SampleEncoder<'p> {
    fn start_batch(&mut self) {
        self.noted.clear();
    }

    fn sample_with_extras(&mut self, sample: TraceSample<'_, 'p>, extras: &SampleExtras<'_, 'p>) {
        if let TraceSample::Instruction(sample) = sample
            && self.events.options.call_chain.is_some()
        {
            self.set_call_chain(sample.site.address().0, extras.callers);
        }
        sample.give_to(self);
    }

    #[inline]
    fn attribute(&mut self, context: &Context, time: u64) {
        // Samples without a time come after all of the recording's own records.
        let time = self.events.options.time.of(time).unwrap_or(u64::MAX);
        if (self.context, self.time) != (*context, time) {
            self.context = *context;
            self.time = time;
            self.noted.clear();
        }
    }

    #[inline]
    fn instruction(&mut self, sample: &InstructionSample<'_, 'p>) {
        let depth = sample.history.newest_first().len();
        self.set_has_branch_stack(depth > 0);
        for branch in sample.history.newest_first() {
            self.note(branch.from.map(|from| from.view));
            self.note(branch.to.map(|to| to.view));
        }
        let branches = sample.history.newest_first();
        let record = NewSample {
            mode: self.start_sample(Some(sample.site)),
            origin: RecordOrigin::of(&self.context, self.time),
            ip: sample.site.address(),
            address: Address(0),
            period: sample.period,
            call_chain: &self.call_chain,
            branches: branches.map(|branch| SampledBranch {
                from: address(branch.from),
                to: address(branch.to),
                flags: 0,
            }),
        };
        self.events.instructions().push_sample(&mut self.encoded.bytes, record);
    }

    #[inline]
    fn branch(&mut self, sample: &BranchSample<'p>) {
        self.set_has_branch_stack(false);
        self.note(sample.to.map(|to| to.view));
        let record = NewSample {
            mode: self.start_sample(sample.from),
            origin: RecordOrigin::of(&self.context, self.time),
            ip: sample.source().map_or(Address(0), |source| source.address),
            address: sample.target().map_or(Address(0), |target| target.address),
            period: 1,
            call_chain: &[],
            branches: std::iter::empty(),
        };
        self.events.branches().push_sample(&mut self.encoded.bytes, record);
    }

    fn loss(&mut self, loss: &Loss) {
        let record = AuxTraceErrorRecord {
            cpu: self.context.cpu,
            pid: self.context.thread.pid,
            tid: self.context.thread.tid,
            address: loss.address.unwrap_or_default(),
            time: if self.events.has_time() { self.time } else { 0 },
            message: &loss.cause.to_string(),
        };
        push_record(&mut self.encoded.bytes, &record);
    }
}
