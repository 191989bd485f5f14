//! Looks ahead, by holding elements back until it is known which moment they belong to.
//!
//! The time of a stretch of trace is its first timestamp, which comes some way in. Where trace
//! time is not kernel time, the moment is the fragment's end, unless the code was replaced during
//! the fragment and only an earlier state fits the trace.

use std::mem;

use super::{Clock, FollowerConfig, Output, Walker};
use crate::base::RecordTime;
use crate::decode::element::Element;

/// How many elements, other than atoms, are held in wait for a timestamp.
const MOST_FOR_TIME: usize = 4096;
/// How many are enough to tell one program from another.
const MOST_FOR_FIT: usize = 128;
/// How many elements are held, with atoms.
const MOST_ELEMENTS: usize = 1 << 16;
/// How many earlier states of a process are tried.
const MOST_TRIALS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Hold {
    #[default]
    Off,
    ForTime(Held),
    ForFit(Held),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Held {
    elements: Vec<Element>,
    /// How atoms are grouped depends on where the trace was cut, so they do not count.
    weight: usize,
    has_run: bool,
}

impl Held {
    /// Tells whether there is room for more.
    fn add(&mut self, element: Element, most: usize) -> bool {
        let is_atoms = matches!(element, Element::Atoms(_) | Element::InstructionAtoms(_));
        self.weight += usize::from(!is_atoms);
        self.has_run |= is_atoms || matches!(element, Element::Exception(_));
        self.elements.push(element);
        self.weight < most && self.elements.len() < MOST_ELEMENTS
    }
}

impl Hold {
    pub fn at_start(setting: &FollowerConfig<'_>) -> Self {
        if setting.clock == Clock::None { Self::once_timed(setting) } else { Self::ForTime(Held::default()) }
    }

    fn once_timed(setting: &FollowerConfig<'_>) -> Self {
        if setting.needs_fitting() { Self::ForFit(Held::default()) } else { Self::Off }
    }

    #[inline]
    pub fn is_off(&self) -> bool {
        matches!(self, Self::Off)
    }
}

fn starts_a_stretch(element: Element) -> bool {
    matches!(element, Element::TraceOn | Element::Gap(_))
}

impl Walker<'_, '_> {
    #[inline(never)]
    pub(super) fn hold_or_apply(&mut self, element: Element) {
        if let Hold::ForTime(held) = &mut self.state.hold {
            if let Element::Timestamp(counter) = element {
                self.set_time(counter);
                self.release_timed();
            } else if !held.add(element, MOST_FOR_TIME) {
                self.release_timed();
            }
        } else {
            self.fit_or_apply(element);
            if starts_a_stretch(element) {
                self.state.hold = Hold::at_start(self.setting);
            }
        }
    }

    fn release_timed(&mut self) {
        let Hold::ForTime(held) = mem::replace(&mut self.state.hold, Hold::once_timed(self.setting)) else { return };
        for element in held.elements {
            self.fit_or_apply(element);
            if starts_a_stretch(element) {
                self.state.hold = Hold::once_timed(self.setting);
            }
        }
    }

    fn fit_or_apply(&mut self, element: Element) {
        if let Hold::ForFit(held) = &self.state.hold
            && (starts_a_stretch(element) || held.has_run && matches!(element, Element::Context(_)))
        {
            self.release_fitted();
        }
        if let (Hold::Off, Element::Context(context)) = (&self.state.hold, element)
            && self.state.surroundings.with(context, self.setting) != self.state.surroundings
        {
            self.state.hold = Hold::once_timed(self.setting);
        }
        let Hold::ForFit(held) = &mut self.state.hold else { return self.apply(element) };
        if !held.add(element, MOST_FOR_FIT) {
            self.release_fitted();
        }
    }

    fn release_fitted(&mut self) {
        let Hold::ForFit(held) = mem::take(&mut self.state.hold) else { return };
        let moment = self.best_moment(&held.elements);
        self.replay(moment, &held.elements);
    }

    pub(super) fn release_all(&mut self) {
        if matches!(self.state.hold, Hold::ForTime(_)) {
            self.release_timed();
        }
        self.release_fitted();
    }

    fn replay(&mut self, moment: RecordTime, elements: &[Element]) {
        self.set_moment(moment);
        elements.iter().for_each(|&element| self.apply(element));
    }

    /// The latest moment at which the code fits the elements as well as at any.
    fn best_moment(&mut self, elements: &[Element]) -> RecordTime {
        let (setting, mut surroundings) = (self.setting, self.state.surroundings);
        surroundings.moment = setting.end();
        for element in elements {
            if let Element::Context(context) = *element {
                surroundings = surroundings.with(context, setting);
            }
        }
        let replacements = setting.program.history.replacements(surroundings.thread(setting).0.pid, setting.interval);
        let mut earlier =
            replacements.take(MOST_TRIALS).map(|moment| RecordTime(moment.0.saturating_sub(1))).peekable();
        if earlier.peek().is_none() {
            return setting.end();
        }
        let mut best = (self.misfit(setting.end(), elements), setting.end());
        while let Some(moment) = earlier.next_if(|_| best.0 > 0) {
            let misfit = self.misfit(moment, elements);
            if misfit < best.0 {
                best = (misfit, moment);
            }
        }
        best.1
    }

    fn misfit(&mut self, moment: RecordTime, elements: &[Element]) -> u64 {
        let (mut state, mut views, mut output) = (self.state.clone(), self.views.clone(), Output::default());
        Walker { setting: self.setting, state: &mut state, views: &mut views, paths: self.paths, output: &mut output }
            .replay(moment, elements);
        output.totals.losses.values().map(|amount| amount.times + amount.atoms).sum()
    }
}
