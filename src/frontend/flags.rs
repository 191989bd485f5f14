//! What kind of branch a sample is, in perf's terms.

use crate::base::ExceptionClass;
use crate::code::{Ending, InstructionRef};
use crate::isa::{self, Isa, Kind, SystemTransfer};

/// What the `flags` field says of a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BranchFlags {
    pub kind: BranchKind,
    pub edge: TraceEdge,
}

/// What kind of branch was taken, as perf's `flags` field has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BranchKind {
    /// An unconditional direct jump. In x86 code, an indirect jump too.
    Jump,
    /// A conditional direct jump.
    Conditional,
    /// A direct or indirect call.
    Call,
    /// A return. In Arm code, any other indirect jump too.
    Return,
    /// A system call.
    Syscall,
    /// The return from a system call.
    SyscallReturn,
    /// A fault, a trap or a call to a hypervisor or a monitor.
    Trap,
    /// An interrupt.
    Interrupt,
    /// The return from a fault, a trap or an interrupt.
    InterruptReturn,
    /// Intel PT stopped between two instructions, as it does for an interrupt whose handler is not traced.
    Asynchronous,
    /// The abort of an x86 transaction.
    TransactionAbort,
    /// An x86 host's entry into a virtual machine.
    GuestEntry,
}

/// Whether trace starts or ends at a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TraceEdge {
    None,
    Start,
    End,
}

impl BranchKind {
    /// In the order of their numbers.
    pub(crate) const ALL: [Self; 12] = {
        use BranchKind::*;
        [
            Jump,
            Conditional,
            Call,
            Return,
            Syscall,
            SyscallReturn,
            Trap,
            Interrupt,
            InterruptReturn,
            Asynchronous,
            TransactionAbort,
            GuestEntry,
        ]
    };

    #[inline]
    pub(super) fn of(ending: Ending) -> Option<Self> {
        Self::of_instruction(ending.kind, ending.is_conditional, ending.target_isa)
    }

    #[inline]
    pub(super) fn of_instruction(kind: Kind, is_conditional: bool, isa: Isa) -> Option<Self> {
        match kind {
            Kind::Plain | Kind::Marker => None,
            Kind::Jump => Some(if is_conditional { Self::Conditional } else { Self::Jump }),
            Kind::Call | Kind::IndirectCall => Some(Self::Call),
            Kind::IndirectJump if isa.is_x86() => Some(Self::Jump),
            Kind::IndirectJump | Kind::Return => Some(Self::Return),
            Kind::ExceptionReturn => Some(Self::InterruptReturn),
        }
    }

    /// `last` is the last instruction before the exception.
    pub(super) fn of_exception(class: ExceptionClass, last: Option<InstructionRef<'_>>) -> Self {
        match class {
            ExceptionClass::Call => match last.and_then(system_transfer) {
                Some(SystemTransfer::SystemCall) => Self::Syscall,
                Some(SystemTransfer::GuestEntry) => Self::GuestEntry,
                _ => Self::Trap,
            },
            ExceptionClass::Fault => Self::Trap,
            ExceptionClass::Interrupt => Self::Interrupt,
            ExceptionClass::TransactionAbort => Self::TransactionAbort,
        }
    }

    /// A return from an exception is from a system call if it lands just after an SVC, or if it is x86's `sysret`.
    #[inline]
    pub(super) fn between(self, from: InstructionRef<'_>, to: Option<InstructionRef<'_>>) -> Self {
        if self == Self::InterruptReturn && ends_system_call(from, to) { Self::SyscallReturn } else { self }
    }

    /// perf's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Jump => "jmp",
            Self::Conditional => "jcc",
            Self::Call => "call",
            Self::Return => "return",
            Self::Syscall => "syscall",
            Self::SyscallReturn => "sysret",
            Self::Trap => "int",
            Self::Interrupt => "hw int",
            Self::InterruptReturn => "iret",
            Self::Asynchronous => "async",
            Self::TransactionAbort => "tx abrt",
            Self::GuestEntry => "vmentry",
        }
    }
}

fn system_transfer(site: InstructionRef<'_>) -> Option<SystemTransfer> {
    isa::system_transfer(site.view.isa, site.bytes())
}

#[cold]
fn ends_system_call(from: InstructionRef<'_>, to: Option<InstructionRef<'_>>) -> bool {
    system_transfer(from) == Some(SystemTransfer::SystemCallReturn) || to.is_some_and(follows_supervisor_call)
}

fn follows_supervisor_call(site: InstructionRef<'_>) -> bool {
    let table = &site.view.table;
    let size = if table.isa() == Isa::T32 { 2 } else { 4 };
    let before = site.offset.checked_sub(size).and_then(|offset| table.code().get(offset as usize..));
    before.is_some_and(|code| isa::is_supervisor_call(table.isa(), code))
}

impl TraceEdge {
    /// What perf writes before the kind.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Start => "tr strt ",
            Self::End => "tr end  ",
        }
    }
}
