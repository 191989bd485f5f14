//! Builds x86 programs, Intel PT and recordings of it.

pub mod encoder;
pub mod program;
pub mod story;

/// What an x86 instruction does to the flow, as far as Intel PT cares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum X86Kind {
    Plain,
    Conditional,
    Jump,
    Call,
    IndirectJump,
    IndirectCall,
    Return,
    SystemCall,
    /// `sysret` or `iret`.
    KernelExit,
}

/// One instruction that ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct X86Step {
    pub at: u64,
    pub size: u8,
    pub kind: X86Kind,
    pub next: u64,
}

impl X86Step {
    /// The instruction that follows this one in memory.
    pub fn after(&self) -> u64 {
        self.at + u64::from(self.size)
    }

    pub fn is_taken_branch(&self) -> bool {
        match self.kind {
            X86Kind::Plain | X86Kind::SystemCall => false,
            X86Kind::Conditional => self.next != self.after(),
            _ => true,
        }
    }
}
