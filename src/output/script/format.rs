//! What the ways of writing a sample have in common.

use super::columns::Location;
use super::memo::{LocationKey, location_key};
use crate::base::Address;
use crate::frontend::{Pace, SampleSink};
use crate::output::Text;

/// Writes the samples that it is given into its text.
pub trait Format<'p>: SampleSink<'p> + Send + 'p {
    fn text(&mut self) -> &mut Text;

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
    pub pace: Option<Pace>,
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
        let symbol = self.location.placement?.symbol(self.within().address)?;
        Some((symbol.name, self.location.address.offset_from(symbol.start)))
    }
}
