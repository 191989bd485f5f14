//! The table of fields.

use super::view::{ColumnState, SampleView};
use super::{members, recent_instructions, text};
use crate::output::OutBuf;
use crate::perf_data::SampleType;

/// Everything that is known about one field.
pub struct FieldSpec {
    pub name: &'static str,
    pub meaning: &'static str,
    pub needs: Needs,
    pub availability: Availability,
    pub text: &'static [Column],
    pub json: &'static [Column],
}

/// What it takes to show a field on samples of trace, from the cheapest to the dearest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Needs {
    /// The fast path for text has the field too, or samples of trace lack it.
    FastPath,
    /// The table writes it, though the fast path has `disasm` where that ends every line.
    Table,
    /// It depends on earlier samples, so one thread writes all lines.
    Sequence,
    /// It also depends on the call stack.
    Stacks,
}

/// Which samples have a field.
#[derive(Clone, Copy)]
pub enum Availability {
    Always,
    TraceOnly,
    /// Samples of trace have it, and ordinary ones if their event recorded one of these.
    TraceOr(SampleType),
    /// Ordinary samples have it if their event recorded one of these.
    Recorded(SampleType),
    OrdinaryOnly,
}

/// A piece of a line. Fields that are written together name the same column.
#[derive(Clone, Copy)]
pub struct Column {
    /// Columns are written in the order of these numbers.
    pub position: u8,
    pub scope: Scope,
    pub write: WriteColumn,
}

/// Appends a column, or nothing if the sample has no value for it.
pub type WriteColumn = fn(&mut OutBuf, &SampleView<'_>, &mut ColumnState);

/// What a column's text depends on in a sample of trace, and so what it can be cached by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The context.
    Thread,
    /// The context, the time and the period.
    Time,
    Instruction,
    Sample,
}

const fn at(position: u8, scope: Scope, write: WriteColumn) -> Column {
    Column { position, scope, write }
}

/// No field names the call chain: `--itrace=g` or the recording asks for it.
pub const TEXT_CALL_CHAIN: Column = at(30, Sample, text::call_chain);
pub const JSON_CALL_CHAIN: Column = at(40, Sample, members::call_chain);

/// Declares [`Field`] and its rows together, so that neither can lack the other.
macro_rules! fields {
    ($($field:ident $name:literal, $meaning:literal, $needs:expr, $availability:expr, $text:expr, $json:expr;)*) => {
        /// A field of `-F`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Field { $($field),* }

        impl Field {
            pub const ALL: &[Self] = &[$(Self::$field),*];
        }

        const TABLE: &[FieldSpec] = &[$(FieldSpec {
            name: $name, meaning: $meaning, needs: $needs, availability: $availability, text: &$text, json: &$json,
        }),*];
    };
}

use Availability::{Always, OrdinaryOnly, Recorded, TraceOnly, TraceOr};
use Needs::{FastPath, Sequence, Stacks, Table};
use Scope::{Instruction, Sample, Thread, Time};

// Each row has the name, the meaning, the needs, the availability, the columns of text and those of JSON.
// The fields without columns are part of every address that a line shows.
fields! {
    Comm "comm", "the thread's name", FastPath, Always,
        [at(1, Thread, text::comm)], [at(1, Thread, members::comm)];
    Pid "pid", "the process ID", FastPath, TraceOr(SampleType::TID),
        [at(2, Thread, text::ids)], [at(2, Thread, members::pid)];
    Tid "tid", "the thread ID", FastPath, TraceOr(SampleType::TID),
        [at(2, Thread, text::ids)], [at(3, Thread, members::tid)];
    Cpu "cpu", "the CPU's number", FastPath, TraceOr(SampleType::CPU),
        [at(2, Thread, text::ids)], [at(4, Thread, members::cpu)];
    Time "time", "kernel time, if the trace has timestamps", FastPath, TraceOr(SampleType::TIME),
        [at(10, Time, text::time)], [at(10, Time, members::time)];
    Period "period", "how many instructions or events the sample stands for", FastPath, Always,
        [at(11, Time, text::period_and_event)], [at(11, Time, members::period)];
    Event "event", "the event's name", FastPath, Always,
        [at(11, Time, text::period_and_event)], [at(12, Time, members::event)];
    Flags "flags", "the kind of branch", FastPath, Always,
        [at(20, Sample, text::flags)], [at(20, Sample, members::flags)];
    Ip "ip", "the instruction's address", FastPath, TraceOr(SampleType::IP),
        [at(31, Instruction, text::ip)], [at(30, Instruction, members::ip)];
    Addr "addr", "a branch's target", FastPath, TraceOr(SampleType::ADDR),
        [at(23, Sample, text::data_address), at(32, Sample, text::target)], [at(42, Sample, members::addr)];
    Sym "sym", "the symbol at ip and addr", FastPath, Always, [], [];
    Symoff "symoff", "the offset in the symbol", FastPath, Always, [], [];
    Dso "dso", "the binary at ip and addr", FastPath, Always, [], [];
    Dsoff "dsoff", "the offset in the binary", FastPath, Always, [], [];
    Insn "insn", "the instruction's bytes", FastPath, TraceOr(SampleType::IP),
        [at(50, Instruction, text::opcode)], [at(34, Instruction, members::insn)];
    Insnlen "insnlen", "the instruction's length", FastPath, TraceOr(SampleType::IP),
        [at(50, Instruction, text::opcode)], [at(33, Instruction, members::insnlen)];
    Brstack "brstack", "the last taken branches, with --itrace=l", FastPath, Always,
        [at(42, Sample, text::branch_stack)], [at(41, Sample, members::branch_stack)];
    Brstacksym "brstacksym", "the same as symbols", FastPath, Always,
        [at(42, Sample, text::branch_stack)], [at(41, Sample, members::branch_stack)];
    Brstackoff "brstackoff", "the same as offsets in their binaries", FastPath, Always,
        [at(42, Sample, text::branch_stack)], [at(41, Sample, members::branch_stack)];
    Brstackinsn "brstackinsn", "every instruction from the oldest of those branches on", Table, TraceOnly,
        [at(53, Sample, recent_instructions::text)], [at(45, Sample, recent_instructions::members)];
    Srcline "srcline", "the source file and line at ip", Table, TraceOr(SampleType::IP),
        [at(34, Instruction, text::srcline)], [at(31, Instruction, members::srcline)];
    Srccode "srccode", "the text of that line, whenever a thread moves to another", Sequence, TraceOr(SampleType::IP),
        [at(99, Sample, text::srccode)], [at(32, Instruction, members::srccode)];
    Disasm "disasm", "the instruction, disassembled", Table, TraceOr(SampleType::IP),
        [at(51, Instruction, text::disasm)], [at(35, Instruction, members::disasm)];
    Callindent "callindent", "the function that is called or left, indented by the depth of the stack", Stacks, TraceOnly,
        [at(21, Sample, text::callindent)], [at(43, Sample, members::callindent)];
    Ipc "ipc", "instructions per cycle, if the trace has cycle counts", Sequence, TraceOnly,
        [at(33, Sample, text::branch_ipc), at(52, Sample, text::instruction_ipc)], [at(44, Sample, members::ipc)];
    Trace "trace", "a tracepoint's own fields", FastPath, Recorded(SampleType::RAW),
        [at(22, Sample, text::tracepoint)], [at(50, Sample, members::tracepoint)];
    Misc "misc", "letters for the mode of a sample or record, such as K for the kernel", Table, Always,
        [at(3, Thread, text::misc)], [at(5, Thread, members::misc)];
    DataSrc "data_src", "how a sampled access to memory was served", FastPath, Recorded(SampleType::DATA_SRC),
        [at(24, Sample, text::data_source)], [at(51, Sample, members::data_source)];
    Weight "weight", "a sample's cost, such as the latency of a load", FastPath,
        Recorded(SampleType(SampleType::WEIGHT.0 | SampleType::WEIGHT_STRUCT.0)),
        [at(25, Sample, text::weight::<0>)], [at(52, Sample, members::weight::<0>)];
    InsLat "ins_lat", "the sampled instruction's latency", FastPath, Recorded(SampleType::WEIGHT_STRUCT),
        [at(26, Sample, text::weight::<1>)], [at(53, Sample, members::weight::<1>)];
    RetireLat "retire_lat", "the latency of its retirement", FastPath, Recorded(SampleType::WEIGHT_STRUCT),
        [at(27, Sample, text::weight::<2>)], [at(54, Sample, members::weight::<2>)];
    Cgroup "cgroup", "the thread's control group", FastPath, Recorded(SampleType::CGROUP),
        [at(28, Sample, text::cgroup)], [at(55, Sample, members::cgroup)];
    Iregs "iregs", "the registers at the interrupt", FastPath, Recorded(SampleType::REGS_INTR),
        [at(40, Sample, text::interrupt_registers)], [at(56, Sample, members::interrupt_registers)];
    Uregs "uregs", "the registers of user code", FastPath, Recorded(SampleType::REGS_USER),
        [at(41, Sample, text::user_registers)], [at(57, Sample, members::user_registers)];
    PhysAddr "phys_addr", "the physical address of addr", FastPath, Recorded(SampleType::PHYS_ADDR),
        [at(61, Sample, text::physical_address)], [at(58, Sample, members::physical_address)];
    DataPageSize "data_page_size", "the size of the page at addr", FastPath, Recorded(SampleType::DATA_PAGE_SIZE),
        [at(62, Sample, text::data_page_size)], [at(59, Sample, members::data_page_size)];
    CodePageSize "code_page_size", "the size of the page at ip", FastPath, Recorded(SampleType::CODE_PAGE_SIZE),
        [at(63, Sample, text::code_page_size)], [at(60, Sample, members::code_page_size)];
    BpfOutput "bpf-output", "the bytes that a BPF program wrote", FastPath, OrdinaryOnly,
        [at(60, Sample, text::bpf_output)], [at(61, Sample, members::bpf_output)];
}

impl Field {
    pub(in crate::output) fn spec(self) -> &'static FieldSpec {
        &TABLE[self as usize]
    }

    pub fn name(self) -> &'static str {
        self.spec().name
    }

    pub fn meaning(self) -> &'static str {
        self.spec().meaning
    }

    /// Whether a sample of trace can have it.
    pub fn is_in_trace(self) -> bool {
        matches!(self.spec().availability, Always | TraceOnly | TraceOr(_))
    }
}
