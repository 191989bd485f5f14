//! One view of whatever gets a line: a sample of trace, a loss, an ordinary sample or a record.

use std::borrow::Cow;
use std::sync::Arc;

use super::call_chain::ChainEntryKey;
use super::indent::CallIndent;
use super::source_listing::SourceListing;
use super::text_cache::{InstructionTexts, KeyedTexts};
use super::{Field, Fields, OrdinarySample, TimeOrigin};
use crate::analysis::source::Sources;
use crate::base::Cpu;
use crate::code::{InstructionRef, Location, Program};
use crate::frontend::{BranchFlags, BranchSample, InstructionSample, SampleExtras};
use crate::perf_data::TimedRecord;
use crate::queue::{Context, Loss};

/// The choices that all lines of one event share.
#[derive(Clone, Debug, Default)]
pub struct LineStyle {
    pub fields: Fields,
    pub is_json: bool,
    pub nanoseconds: bool,
    /// Whether a tracepoint's fields are shown as the kernel's own text.
    pub prints_as_kernel: bool,
    pub has_call_chain: bool,
    /// The length of the longest name of any event.
    pub name_width: usize,
    /// What a binary's name is padded to, before `callindent`.
    pub dso_width: usize,
    pub sources: Arc<Sources>,
    /// The most addresses that a call chain shows.
    pub max_stack: Option<usize>,
    /// With this, times count from an earlier line, so one thread must write all lines.
    pub time_origin: Option<Arc<TimeOrigin>>,
}

impl LineStyle {
    /// The time to show on the next line.
    #[inline]
    pub fn shown_time(&self, time: Option<u64>) -> Option<u64> {
        self.time_origin.as_ref().map_or(time, |origin| time.map(|time| origin.relative(time)))
    }
}

/// What a line is about.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Instruction(&'a InstructionSample<'a, 'a>),
    Branch(&'a BranchSample<'a>),
    Loss(&'a Loss),
    Ordinary(&'a OrdinarySample<'a>),
    Record(&'a TimedRecord<'a>),
}

/// The variants of [`Subject`], without their data.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LineKind {
    Instruction,
    Branch,
    Loss,
    Ordinary,
    Record,
}

/// All that a column may read.
pub struct SampleView<'a> {
    pub style: &'a LineStyle,
    pub program: &'a Program,
    /// For what is not trace, only the thread counts.
    pub context: &'a Context,
    /// The thread's name, where it is not the one that the history has.
    pub name: Option<&'a str>,
    pub cpu: Option<Cpu>,
    pub time: Option<u64>,
    pub event: &'a str,
    pub period: u64,
    pub subject: Subject<'a>,
    pub extras: &'a SampleExtras<'a, 'a>,
}

/// What columns keep from one line to the next.
#[derive(Default)]
pub struct ColumnState {
    pub(super) indent: CallIndent,
    pub(super) source_listing: SourceListing,
    /// The `data_src` column is as wide as its widest entry so far.
    pub(super) data_source_width: usize,
    /// The ends of branches.
    pub(super) branch_ends: InstructionTexts,
    /// The JSON of `callindent`.
    pub(super) functions: InstructionTexts,
    pub(super) chain_entries: KeyedTexts<ChainEntryKey>,
}

impl<'a> SampleView<'a> {
    #[inline]
    pub(super) fn has(&self, field: Field) -> bool {
        self.style.fields.has(field)
    }

    pub(super) fn thread_name(&self) -> Cow<'a, str> {
        self.name.map_or_else(|| self.program.history.name(&self.context.thread).into(), Cow::from)
    }

    #[inline]
    pub(super) fn ordinary(&self) -> Option<&'a OrdinarySample<'a>> {
        if let Subject::Ordinary(sample) = self.subject { Some(sample) } else { None }
    }

    /// The decoded instruction at `ip`.
    #[inline]
    pub(super) fn instruction(&self) -> Option<&'a InstructionRef<'a>> {
        match self.subject {
            Subject::Instruction(sample) => Some(&sample.site),
            Subject::Branch(sample) => sample.from.as_ref(),
            _ => None,
        }
    }

    /// Where `ip` is. The start of trace has no such place.
    pub(super) fn location(&self) -> Option<Location<'a>> {
        match self.subject {
            Subject::Branch(sample) => sample.source(),
            _ => self.instruction().map(|site| (*site).into()).or_else(|| Some(self.ordinary()?.location())),
        }
    }

    #[inline]
    pub(super) fn flags(&self) -> Option<BranchFlags> {
        match self.subject {
            Subject::Instruction(sample) => sample.flags(),
            Subject::Branch(sample) => Some(sample.flags),
            _ => None,
        }
    }

    /// The bytes of the instruction at `ip`.
    pub(super) fn opcode(&self) -> Option<Vec<u8>> {
        self.instruction().map(|site| site.bytes().to_vec()).or_else(|| Some(self.ordinary()?.opcode()?.to_vec()))
    }
}
