//! The addresses of a sample's call chain.

use super::view::{ColumnState, SampleView};
use crate::analysis::stacks::{Frame, FrameKind};
use crate::base::Address;
use crate::code::{Location, Program};
use crate::output::OutBuf;

/// One address of a call chain.
#[derive(Clone, Copy)]
pub struct ChainEntry<'p> {
    /// Where execution is, or will resume.
    pub location: Location<'p>,
    follows_call: bool,
}

/// Identifies a [`ChainEntry`] in a cache.
#[derive(PartialEq, Eq, Hash)]
pub struct ChainEntryKey {
    /// A loaded image stays where it is for as long as the program does, so its address identifies it.
    loaded_image: usize,
    address: Address,
    follows_call: bool,
}

impl<'p> ChainEntry<'p> {
    pub fn at(location: Location<'p>) -> Self {
        Self { location, follows_call: false }
    }

    #[inline]
    fn of_caller(program: &'p Program, frame: &Frame<'_>) -> Self {
        let loaded_image = frame.return_mapping.map(|mapping| &**program.loaded_image(mapping));
        let location = Location { address: frame.return_address, loaded_image };
        Self { location, follows_call: frame.kind == FrameKind::Call }
    }

    #[inline]
    fn key(self) -> ChainEntryKey {
        let loaded_image = self.location.loaded_image.map_or(0, |image| std::ptr::from_ref(image).addr());
        ChainEntryKey { loaded_image, address: self.location.address, follows_call: self.follows_call }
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

/// Appends what `separate` and `render` do for each entry, innermost first. For trace, `render` is cached.
#[inline]
pub fn write(
    out: &mut OutBuf,
    view: &SampleView<'_>,
    state: &mut ColumnState,
    separate: impl Fn(&mut OutBuf),
    render: impl Fn(&mut OutBuf, ChainEntry<'_>),
) {
    let most = view.style.max_stack.unwrap_or(usize::MAX);
    if let Some(sample) = view.ordinary() {
        for location in sample.call_chain().into_iter().take(most) {
            separate(out);
            render(out, ChainEntry::at(location));
        }
    } else if let Some(&site) = view.instruction() {
        let callers = view.extras.callers.iter().rev().map(|frame| ChainEntry::of_caller(view.program, frame));
        for entry in std::iter::once(ChainEntry::at(site.into())).chain(callers).take(most) {
            separate(out);
            state.chain_entries.write(out, entry.key(), |text| render(text, entry));
        }
    }
}
