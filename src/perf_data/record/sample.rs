//! Ordinary samples: the records that an event writes each time it fires.

use super::kind::RecordKind;
use super::raw::RawRecord;
use super::sample_id::cpu_in;
use crate::base::{Address, Cpu, Pid, RecordTime, Tid};
use crate::perf_data::abi::{CpuMode, branch_option, chain_marker};
use crate::perf_data::event::{PerfEvent, PerfEvents, SampleType};
use crate::perf_data::field_reader::{FieldReader, words};

/// The size of `perf_branch_entry`.
pub const BRANCH_SIZE: usize = 24;

/// A sample. A field is `None`, or empty, unless its event's [`SampleType`] has it.
#[derive(Clone, Copy, Debug, Default)]
pub struct SampleRecord<'a> {
    /// Its event's place in [`PerfEvents`].
    pub event: usize,
    pub moment: RecordTime,
    pub misc: u16,
    pub id: Option<u64>,
    pub ip: Option<Address>,
    pub thread: Option<(Pid, Tid)>,
    pub time: Option<u64>,
    pub address: Option<Address>,
    pub stream_id: Option<u64>,
    pub cpu: Option<Cpu>,
    /// The sample's own period, or else its event's.
    pub period: u64,
    pub counters: Counters<'a>,
    /// Innermost first, with each [`chain_marker`](crate::perf_data::chain_marker) left in.
    pub call_chain: Words<'a>,
    /// The user's part of the call chain, where the kernel sent it later and it has been found.
    pub deferred_chain: Words<'a>,
    /// A tracepoint's fields, or whatever else the event recorded.
    pub raw: &'a [u8],
    pub branches: Branches<'a>,
    pub user_registers: Option<SampledRegisters<'a>>,
    /// The part of the copied stack that is in use.
    pub user_stack: &'a [u8],
    /// With [`SampleType::WEIGHT_STRUCT`], three numbers of 32, 16 and 16 bits.
    pub weight: Option<u64>,
    pub data_source: Option<u64>,
    pub transaction: Option<u64>,
    pub interrupt_registers: Option<SampledRegisters<'a>>,
    pub physical_address: Option<u64>,
    pub cgroup: Option<u64>,
    pub data_page_size: Option<u64>,
    pub code_page_size: Option<u64>,
    pub aux: &'a [u8],
}

/// A list of 64-bit numbers in a sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct Words<'a>(&'a [u8]);

impl<'a> Words<'a> {
    pub fn iter(self) -> impl ExactSizeIterator<Item = u64> + DoubleEndedIterator + Clone + 'a {
        words(self.0)
    }
}

/// The user's part of the call chain of each sample that a thread made in one visit to the kernel.
#[derive(Clone, Copy, Debug)]
pub struct DeferredChain<'a> {
    pub cookie: u64,
    pub addresses: Words<'a>,
}

impl<'a> DeferredChain<'a> {
    /// `None` unless it is a whole CALLCHAIN_DEFERRED record.
    pub fn parse(record: &RawRecord<'a>) -> Option<Self> {
        let mut fields = Some(record.fields()).filter(|_| record.kind == RecordKind::CALLCHAIN_DEFERRED)?;
        let cookie = fields.u64()?;
        let count = fields.u64()?;
        Some(Self { cookie, addresses: Words(fields.items(count, 8)?) })
    }
}

/// The values of some of a CPU's registers, as a sample has them.
#[derive(Clone, Copy, Debug)]
pub struct SampledRegisters<'a> {
    /// 1 for a 32-bit task, 2 for a 64-bit one.
    pub abi: u64,
    /// Which registers `values` has, lowest bit first.
    pub mask: u64,
    pub values: Words<'a>,
}

/// A branch stack, newest first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Branches<'a>(&'a [u8]);

/// One entry of a branch stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SampledBranch {
    pub from: Address,
    pub to: Address,
    /// The bit fields of `perf_branch_entry`: mispredicted, predicted, in a transaction, aborted,
    /// 16 bits of cycles, and the type.
    pub flags: u64,
}

impl<'a> Branches<'a> {
    pub fn iter(self) -> impl Iterator<Item = SampledBranch> + Clone + 'a {
        self.0.as_chunks::<BRANCH_SIZE>().0.iter().filter_map(|entry| {
            let mut fields = FieldReader(entry);
            Some(SampledBranch { from: Address(fields.u64()?), to: Address(fields.u64()?), flags: fields.u64()? })
        })
    }
}

/// The counters that were read with a sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters<'a> {
    pub time_enabled: Option<u64>,
    pub time_running: Option<u64>,
    /// Each starts with its value. Its ID and its count of lost samples may end it.
    entries: &'a [u8],
    entry_size: usize,
    format: u64,
}

/// One counter that was read with a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterValue {
    pub value: u64,
    pub id: Option<u64>,
    pub lost: Option<u64>,
}

/// A word that is there only if `is_present`. `None` if it should be there and is not.
fn word_if(fields: &mut FieldReader<'_>, is_present: bool) -> Option<Option<u64>> {
    if is_present { fields.u64().map(Some) } else { Some(None) }
}

impl<'a> Counters<'a> {
    const TIME_ENABLED: u64 = 1;
    const TIME_RUNNING: u64 = 2;
    const ID: u64 = 4;
    const GROUP: u64 = 8;
    const LOST: u64 = 16;

    fn read(fields: &mut FieldReader<'a>, format: u64) -> Option<Self> {
        let (start, first) = (*fields, fields.u64()?);
        let time_enabled = word_if(fields, format & Self::TIME_ENABLED != 0)?;
        let time_running = word_if(fields, format & Self::TIME_RUNNING != 0)?;
        let extras = 8 * u64::from((format & (Self::ID | Self::LOST)).count_ones());
        let (entries, entry_size) = if format & Self::GROUP == 0 {
            fields.take(extras)?;
            let size = start.0.len() - fields.0.len();
            (&start.0[..size], size)
        } else {
            (fields.items(first, 8 + extras)?, 8 + extras as usize)
        };
        Some(Self { time_enabled, time_running, entries, entry_size, format })
    }

    pub fn iter(self) -> impl Iterator<Item = CounterValue> + Clone + 'a {
        self.entries.chunks_exact(self.entry_size.max(1)).filter_map(move |entry| {
            let mut entry = words(entry);
            let [lost, id] = [Self::LOST, Self::ID].map(|bit| (self.format & bit != 0).then(|| entry.next_back())?);
            Some(CounterValue { value: entry.next()?, id, lost })
        })
    }
}

/// The fields of one sample, read in their order.
struct SampleFields<'a, 'e> {
    rest: FieldReader<'a>,
    event: &'e PerfEvent,
}

impl<'a> SampleFields<'a, '_> {
    fn has(&self, field: SampleType) -> bool {
        self.event.sample_type.has(field)
    }

    fn word(&mut self, field: SampleType) -> Option<Option<u64>> {
        let is_present = self.has(field);
        word_if(&mut self.rest, is_present)
    }

    /// Items of `size` bytes after their count.
    fn list(&mut self, field: SampleType, size: u64) -> Option<&'a [u8]> {
        let count = self.word(field)?.unwrap_or(0);
        self.rest.items(count, size)
    }

    fn branches(&mut self) -> Option<Branches<'a>> {
        let Some(count) = self.word(SampleType::BRANCH_STACK)? else { return Some(Branches::default()) };
        let options = self.event.branch_sample_type;
        word_if(&mut self.rest, options & branch_option::HARDWARE_INDEX != 0)?;
        let entries = self.rest.items(count, BRANCH_SIZE as u64)?;
        self.rest.items(count, if options & branch_option::COUNTERS == 0 { 0 } else { 8 })?;
        Some(Branches(entries))
    }

    fn registers(&mut self, field: SampleType, mask: u64) -> Option<Option<SampledRegisters<'a>>> {
        // A kernel thread has no user registers, and says so with the ABI 0.
        let Some(abi) = self.word(field)?.filter(|&abi| abi != 0) else { return Some(None) };
        Some(Some(SampledRegisters { abi, mask, values: Words(self.rest.items(mask.count_ones().into(), 8)?) }))
    }

    fn user_stack(&mut self) -> Option<&'a [u8]> {
        let copied = self.list(SampleType::STACK_USER, 1)?;
        let used = word_if(&mut self.rest, !copied.is_empty())?.unwrap_or(0);
        FieldReader(copied).take(used)
    }
}

impl<'a> SampleRecord<'a> {
    /// `None` if it is no sample, its event is unknown, or it is shorter than its fields. The
    /// moment is left for the caller.
    pub fn parse(record: &RawRecord<'a>, events: &PerfEvents) -> Option<Self> {
        use SampleType as S;
        let index =
            Some(record).filter(|record| record.kind == RecordKind::SAMPLE).and_then(|it| events.index_of(it))?;
        let event = events.get(index)?;
        let mut fields = SampleFields { rest: record.fields(), event };
        let identifier = fields.word(S::IDENTIFIER)?;
        // The fields below are evaluated in the order of the record.
        Some(Self {
            event: index,
            moment: RecordTime::default(),
            misc: record.misc,
            ip: fields.word(S::IP)?.map(Address),
            thread: if fields.has(S::TID) { Some(fields.rest.thread()?) } else { None },
            time: fields.word(S::TIME)?,
            address: fields.word(S::ADDR)?.map(Address),
            id: fields.word(S::ID)?.or(identifier),
            stream_id: fields.word(S::STREAM_ID)?,
            cpu: fields.word(S::CPU)?.and_then(cpu_in),
            period: fields.word(S::PERIOD)?.unwrap_or(event.period),
            counters: if fields.has(S::READ) {
                Counters::read(&mut fields.rest, event.read_format)?
            } else {
                Counters::default()
            },
            call_chain: Words(fields.list(S::CALLCHAIN, 8)?),
            deferred_chain: Words::default(),
            raw: if fields.has(S::RAW) { fields.rest.counted()? } else { &[] },
            branches: fields.branches()?,
            user_registers: fields.registers(S::REGS_USER, event.user_registers)?,
            user_stack: fields.user_stack()?,
            weight: fields.word(S::WEIGHT | S::WEIGHT_STRUCT)?,
            data_source: fields.word(S::DATA_SRC)?,
            transaction: fields.word(S::TRANSACTION)?,
            interrupt_registers: fields.registers(S::REGS_INTR, event.interrupt_registers)?,
            physical_address: fields.word(S::PHYS_ADDR)?,
            cgroup: fields.word(S::CGROUP)?,
            data_page_size: fields.word(S::DATA_PAGE_SIZE)?,
            code_page_size: fields.word(S::CODE_PAGE_SIZE)?,
            aux: fields.list(S::AUX, 1)?,
        })
    }

    /// What names the rest of its call chain, if the kernel put that off until the return to user code.
    pub fn deferred_cookie(&self) -> Option<u64> {
        self.call_chain.iter().skip_while(|&word| word != chain_marker::DEFERRED).nth(1)
    }

    pub fn cpu_mode(&self) -> CpuMode {
        CpuMode::of(self.misc)
    }
}
