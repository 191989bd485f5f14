//! States of a core, which both the trace and the samples speak of.

/// A level of privilege.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ExceptionLevel {
    /// Applications.
    El0,
    /// A kernel.
    El1,
    /// A hypervisor, or a kernel that is one.
    El2,
    /// The secure monitor.
    El3,
}

/// What caused an exception.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ExceptionClass {
    /// SVC, HVC or SMC, or x86's `syscall`, `int` and their like.
    Call,
    /// An interrupt, or another cause outside the program, such as a reset or a debugger. Intel PT does not tell
    /// faults from interrupts, so its faults are among these.
    Interrupt,
    /// A fault or a trap that an instruction caused.
    Fault,
    /// An x86 transaction was aborted.
    TransactionAbort,
}

/// Intel PT gives an exception no number, so one is made of its class.
pub fn intel_pt_exception_number(class: ExceptionClass) -> u16 {
    class as u16
}

/// The family of processors that was traced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Architecture {
    #[default]
    Arm,
    X86,
}

impl std::fmt::Display for Architecture {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Arm => "Arm",
            Self::X86 => "x86",
        })
    }
}
