//! An exception together with what it takes to name it.

use std::borrow::Cow;
use std::fmt;

use crate::base::{Cpu, ExceptionClass, Protocol, exception_name, names_an_error};
use crate::input::Recording;
use crate::queue::Exception;

/// An exception that a core took. Its text is its architectural name.
#[derive(Clone, Copy)]
pub struct TakenException<'p> {
    pub class: ExceptionClass,
    /// The protocol's own number for it.
    pub number: u16,
    protocol: Option<&'p Protocol>,
}

impl<'p> TakenException<'p> {
    pub fn new(recording: &'p Recording, cpu: Cpu, Exception { class, number, .. }: Exception) -> Self {
        Self { class, number, protocol: recording.units.iter().find(|unit| unit.cpu == cpu).map(|unit| &unit.protocol) }
    }

    /// Whether it may be the end of a program.
    pub fn is_fault(&self) -> bool {
        self.class == ExceptionClass::Fault || self.name().is_some_and(|name| names_an_error(&name))
    }

    /// Whether the trace does not tell if it is a fault or an interrupt, as Intel PT does not.
    pub fn is_fault_or_interrupt(&self) -> bool {
        self.class == ExceptionClass::Interrupt && matches!(self.protocol, Some(Protocol::IntelPt(_)))
    }

    fn name(&self) -> Option<Cow<'static, str>> {
        exception_name(self.protocol?, self.number)
    }

    /// A short name of its class, for scripts.
    pub fn class_name(&self) -> &'static str {
        match self.class {
            ExceptionClass::Call => "call",
            ExceptionClass::Interrupt => "interrupt",
            ExceptionClass::Fault => "fault",
            ExceptionClass::TransactionAbort => "transaction-abort",
        }
    }
}

impl fmt::Display for TakenException<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.write_str(&name),
            None => write!(f, "Exception {:#x}", self.number),
        }
    }
}
