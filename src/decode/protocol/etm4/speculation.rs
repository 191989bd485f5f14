//! Holds elements back until the trace says whether they happened.
//!
//! A unit that speculates counts its *P0 elements* (atoms, exceptions and a few others), and later
//! commits the oldest or cancels the newest. Other elements share the fate of the P0 before them,
//! except that time passes regardless.

use std::collections::VecDeque;

use crate::decode::element::{Atoms, Element, ElementSink};
use crate::decode::protocol::cursor::Stop;

/// Far more elements than any core has in flight. Past this many, the trace is damaged.
const HOLD_LIMIT: usize = 1 << 12;

/// An element that waits to be committed or cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpeculativeElement {
    Atom {
        is_taken: bool,
    },
    /// A P0 element that is no atom. Some mean nothing to the follower, or came before the sync point.
    P0(Option<Element>),
    Dependent(Element),
}

impl SpeculativeElement {
    pub fn element(self) -> Option<Element> {
        match self {
            Self::Atom { is_taken } => Some(Element::Atoms(Atoms { bits: is_taken.into(), count: 1 })),
            Self::P0(element) => element,
            Self::Dependent(element) => Some(element),
        }
    }

    fn is_p0(self) -> bool {
        !matches!(self, Self::Dependent(_))
    }

    fn survives_cancelling(self) -> bool {
        matches!(self, Self::Dependent(Element::Timestamp(_) | Element::Cycles(_) | Element::ReturnStackFlush))
    }
}

/// The elements of one trace unit that are not yet committed or cancelled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Speculation {
    /// The elements, the oldest first, which is always a P0 element.
    held: VecDeque<SpeculativeElement>,
    /// How many of them are P0 elements.
    depth: u32,
    most: u32,
}

impl Speculation {
    pub fn new(most: u32) -> Self {
        Self { held: VecDeque::new(), depth: 0, most }
    }

    /// Notes P0 elements that were traced before the decoder started.
    pub fn start(&mut self, unresolved: u32, sink: &mut dyn ElementSink) -> Result<(), Stop> {
        (0..unresolved.min(self.most)).try_for_each(|_| self.push(SpeculativeElement::P0(None), sink))
    }

    pub fn push(&mut self, held: SpeculativeElement, sink: &mut dyn ElementSink) -> Result<(), Stop> {
        if self.held.len() == HOLD_LIMIT {
            return Err(Stop::Malformed);
        }
        self.held.push_back(held);
        self.depth += u32::from(held.is_p0());
        self.commit(self.depth.saturating_sub(self.most), sink)
    }

    pub fn commit(&mut self, count: u32, sink: &mut dyn ElementSink) -> Result<(), Stop> {
        self.depth = self.depth.checked_sub(count).ok_or(Stop::Malformed)?;
        let mut left = count;
        while let Some(held) = self.held.pop_front_if(|held| left > 0 || !held.is_p0()) {
            left -= u32::from(held.is_p0());
            if let Some(element) = held.element() {
                sink.push(element);
            }
        }
        Ok(())
    }

    pub fn cancel(&mut self, count: u32, sink: &mut dyn ElementSink) -> Result<(), Stop> {
        self.depth = self.depth.checked_sub(count).ok_or(Stop::Malformed)?;
        let (mut left, mut survivors) = (count, Vec::new());
        while let Some(held) = self.held.pop_back_if(|_| left > 0) {
            left -= u32::from(held.is_p0());
            survivors.extend(held.survives_cancelling().then_some(held));
        }
        self.held.extend(survivors.into_iter().rev());
        self.commit(0, sink)
    }

    /// Inverts the newest atom, and drops the target that it was thought to have.
    pub fn mispredict(&mut self) -> Result<(), Stop> {
        for index in (0..self.held.len()).rev() {
            match &mut self.held[index] {
                SpeculativeElement::Atom { is_taken } => {
                    *is_taken = !*is_taken;
                    return Ok(());
                }
                SpeculativeElement::Dependent(Element::Address(_)) => _ = self.held.remove(index),
                _ => {}
            }
        }
        // The atom may be one of those from before the sync point.
        if self.depth > 0 { Ok(()) } else { Err(Stop::Malformed) }
    }

    /// Cancels everything.
    pub fn discard(&mut self, sink: &mut dyn ElementSink) {
        self.depth = 0;
        let survivors = self.held.drain(..).filter(|held| held.survives_cancelling());
        survivors.filter_map(SpeculativeElement::element).for_each(|element| sink.push(element));
    }
}
