//! What the ways of writing a sample have in common.

use super::memo::{LocationKey, location_key};
use crate::base::Address;
use crate::code::Location;
use crate::frontend::{Ipc, SampleConsumer};
use crate::output::OutBuf;

/// Writes the samples that it is given into its text.
pub trait Format<'p>: SampleConsumer<'p> + Send + 'p {
    fn text(&mut self) -> &mut OutBuf;

    /// Where the notes on the next sample go, if the format shows any.
    fn notes(&mut self) -> Option<&mut Notes<'p>> {
        None
    }
}

/// What only the trace before a sample can tell about it.
#[derive(Clone, Default)]
pub struct Notes<'p> {
    /// Innermost first.
    pub callers: Vec<Caller<'p>>,
    /// How many calls are open.
    pub depth: usize,
    pub ipc: Option<Ipc>,
}

/// An entry of a call chain.
#[derive(Clone, Copy)]
pub struct Caller<'p> {
    /// Where execution is, or will resume.
    pub location: Location<'p>,
    pub follows_call: bool,
}

impl<'p> Caller<'p> {
    pub fn at(location: Location<'p>) -> Self {
        Self { location, follows_call: false }
    }

    pub fn key(self) -> (LocationKey, bool) {
        (location_key(self.location), self.follows_call)
    }

    /// Where its function and line are looked up. What follows a call may belong to other ones.
    pub fn within(self) -> Location<'p> {
        Location { address: Address(self.location.address.0.wrapping_sub(self.follows_call.into())), ..self.location }
    }

    /// Its function's name, and its offset there.
    pub fn symbol(self) -> Option<(&'p str, u64)> {
        let symbol = self.location.loaded_image?.symbol(self.within().address)?;
        Some((symbol.name, self.location.address.offset_from(symbol.start)))
    }
}
