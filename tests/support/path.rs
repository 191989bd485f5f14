//! What a CPU did, an instruction at a time: the input of every encoder and the truth for every decoder.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isa {
    A64,
    A32,
    T32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub address: u64,
    pub isa: Isa,
}

impl Location {
    pub fn plus(self, bytes: u8) -> Self {
        Self { address: self.address + u64::from(bytes), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    SystemCall,
    /// `isb`, a waypoint that does not branch.
    Barrier,
    Jump,
    Call,
    IndirectJump,
    IndirectCall,
    Return,
    ExceptionReturn,
}

impl Kind {
    pub fn is_waypoint(self) -> bool {
        !matches!(self, Self::Plain | Self::SystemCall)
    }

    pub fn is_branch(self) -> bool {
        self.is_waypoint() && self != Self::Barrier
    }

    pub fn is_indirect(self) -> bool {
        matches!(self, Self::IndirectJump | Self::IndirectCall | Self::Return | Self::ExceptionReturn)
    }

    pub fn is_call(self) -> bool {
        matches!(self, Self::Call | Self::IndirectCall)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub at: Location,
    pub size: u8,
    pub kind: Kind,
    /// Whether the instruction passed its condition.
    pub passed: bool,
    pub next: Location,
}

impl Step {
    pub fn is_taken_branch(&self) -> bool {
        self.passed && self.kind.is_branch()
    }

    /// The instruction that follows this one in memory.
    pub fn after(&self) -> Location {
        self.at.plus(self.size)
    }
}
