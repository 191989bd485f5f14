//! Encodes samples as records, and notes what a reader has to know before each.

use std::mem;

use super::events::OutputEvents;
use super::record::{MISC_KERNEL, MISC_USER, RecordOrigin, header, pair, push_record, push_words};
use crate::base::{ExceptionLevel, MappingKind};
use crate::code::{CodeView, InstructionRef};
use crate::frontend::{Batch, BranchSample, InstructionSample, SampleConsumer};
use crate::output::OutBuf;
use crate::perf_data::{RECORD_HEADER_SIZE, RecordKind};
use crate::queue::{Context, Loss};

const BRANCH_WORDS: usize = 3;
const MESSAGE_SIZE: usize = 64;

/// The records of one batch.
#[derive(Default)]
pub struct EncodedSamples<'p> {
    pub bytes: OutBuf,
    pub notes: Vec<SampleNote<'p>>,
    pub samples: u64,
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

pub struct SampleEncoder<'p> {
    events: &'p OutputEvents,
    pub encoded: EncodedSamples<'p>,
    /// That of the next instruction sample, or empty if they have none.
    pub call_chain: Vec<u64>,
    context: Context,
    time: u64,
    has_branch_stack: bool,
    /// What has had a cue since one of those three changed.
    noted: Vec<Option<&'p CodeView>>,
}

/// Adds to the time of each sample among records that an [`SampleEncoder`] made with times.
pub fn delay(mut records: &mut [u8], nanoseconds: u64) {
    const TIME_AT: usize = 32;
    while let Some(&[kind, .., low, high]) = records.first_chunk::<RECORD_HEADER_SIZE>()
        && let Some(record) = records.split_off_mut(..usize::from(u16::from_le_bytes([low, high])))
    {
        if let Some(time) =
            record[TIME_AT..].first_chunk_mut().filter(|_| RecordKind(kind.into()) == RecordKind::SAMPLE)
        {
            *time = u64::from_le_bytes(*time).saturating_add(nanoseconds).to_le_bytes();
        }
    }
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

    pub fn encode(&mut self, batch: Batch<'p>, encoded: &mut EncodedSamples<'p>) {
        self.noted.clear();
        mem::swap(&mut self.encoded, encoded);
        batch.play(self);
        mem::swap(&mut self.encoded, encoded);
    }

    #[inline]
    fn set_has_branch_stack(&mut self, has_branch_stack: bool) {
        if mem::replace(&mut self.has_branch_stack, has_branch_stack) != has_branch_stack {
            self.noted.clear();
        }
    }

    pub fn level(&self) -> ExceptionLevel {
        self.context.level
    }

    #[inline]
    pub fn note(&mut self, view: Option<&'p CodeView>) {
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

    /// Appends a sample up to its period. `more_words` are to follow.
    #[inline]
    fn sample(
        &mut self,
        id: u64,
        site: Option<InstructionRef<'p>>,
        target: Option<u64>,
        period: u64,
        more_words: usize,
    ) {
        self.note(site.map(|site| site.view));
        let is_user = match site {
            Some(site) => matches!(site.view.loaded_image.mapping().kind, MappingKind::User),
            None => self.context.level == ExceptionLevel::El0,
        };
        let (origin, has_time) = (RecordOrigin::of(&self.context, self.time), self.events.has_time());
        let size = 8 * (6 + usize::from(has_time) + usize::from(target.is_some()) + more_words);
        let header = header(RecordKind::SAMPLE, if is_user { MISC_USER } else { MISC_KERNEL }, size as u16);
        let out = &mut self.encoded.bytes;
        push_words(out, [header, id, address(site), origin.thread_word()]);
        if has_time {
            push_words(out, [origin.time]);
        }
        if let Some(target) = target {
            push_words(out, [target]);
        }
        push_words(out, [origin.cpu_word(), period]);
        self.encoded.samples += 1;
    }
}

#[inline]
fn address(site: Option<InstructionRef<'_>>) -> u64 {
    site.map_or(0, |site| site.address().0)
}

impl<'p> SampleConsumer<'p> for SampleEncoder<'p> {
    #[inline]
    fn attribute(&mut self, context: &Context, time: u64) {
        // Samples without a time come after all of the recording's own records.
        let time = self.events.options.time.of(time).unwrap_or(u64::MAX);
        if (self.context, self.time) != (*context, time) {
            (self.context, self.time) = (*context, time);
            self.noted.clear();
        }
    }

    #[inline]
    fn instruction(&mut self, sample: &InstructionSample<'_, 'p>) {
        let depth = sample.history.newest_first().len();
        self.set_has_branch_stack(depth > 0);
        for branch in sample.history.newest_first() {
            self.note(Some(branch.from.view));
            self.note(Some(branch.to.view));
        }
        let (chain_len, has_history) = (self.call_chain.len(), self.events.options.sampling.history.is_some());
        let more_words = usize::from(chain_len > 0) + chain_len + usize::from(has_history) + BRANCH_WORDS * depth;
        self.sample(self.events.instructions_id, Some(sample.site), None, sample.period, more_words);
        if chain_len > 0 {
            push_words(&mut self.encoded.bytes, [chain_len as u64]);
            self.call_chain.iter().for_each(|&word| push_words(&mut self.encoded.bytes, [word]));
        }
        if !has_history {
            return;
        }
        // perf puts a hardware index after the depth, which AutoFDO 0.19 cannot read.
        push_words(&mut self.encoded.bytes, [depth as u64]);
        for branch in sample.history.newest_first() {
            push_words::<BRANCH_WORDS>(&mut self.encoded.bytes, [branch.from.address().0, branch.to.address().0, 0]);
        }
    }

    #[inline]
    fn branch(&mut self, sample: &BranchSample<'p>) {
        self.set_has_branch_stack(false);
        self.note(sample.to.map(|to| to.view));
        self.sample(self.events.branches_id, sample.from, Some(address(sample.to)), 1, 0);
    }

    /// An AUXTRACE_ERROR record, in the form that has a time.
    fn loss(&mut self, loss: &Loss) {
        const INSTRUCTION_TRACE: u32 = 1;
        const WITH_TIME: u32 = 1;
        let Context { thread, cpu, .. } = self.context;
        let (pid, tid) = (thread.pid.0.cast_unsigned(), thread.tid.0.cast_unsigned());
        let time = if self.events.has_time() { self.time } else { 0 };
        let mut body = OutBuf::default();
        push_words(&mut body, [pair(INSTRUCTION_TRACE, 0), pair(cpu.0, pid), pair(tid, WITH_TIME)]);
        push_words(&mut body, [loss.address.0, time]);
        let mut message = loss.cause.to_string().into_bytes();
        message.truncate(MESSAGE_SIZE - 1);
        message.resize(MESSAGE_SIZE, 0);
        body.push(message);
        push_record(&mut self.encoded.bytes, RecordKind::AUXTRACE_ERROR, 0, body.bytes());
    }
}
