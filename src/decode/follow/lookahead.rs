//! Looks ahead, by holding elements back until it is known which time they belong to.
//!
//! The time of a stretch of trace is its first timestamp, which comes some way in. Where trace
//! time is not kernel time, the time is in the thread's turn if the switch records give that, and else the
//! fragment's end; unless the code was replaced during the fragment and only another state fits the trace.

use std::mem;

use super::switch_order::SwitchOrder;
use super::{CodeSource, FollowerConfig, FollowerOutput, TraceClock, Walker};
use crate::base::RecordTime;
use crate::decode::element::{Element, FlowEvent};
use crate::process::Interval;

/// How many elements, other than atoms, are held in wait for a timestamp.
const MOST_FOR_TIME: usize = 4096;
/// How many are enough to tell one program from another.
const MOST_FOR_FIT: usize = 128;
/// How many elements are held, with atoms.
const MOST_ELEMENTS: usize = 1 << 16;
/// How many earlier states of a process are tried.
const MOST_TRIALS: usize = 16;

/// Whether elements are held back, and what they wait for.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Lookahead {
    #[default]
    Off,
    ForTime(HeldElements),
    ForFit(HeldElements),
}

/// The elements that are held back, oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct HeldElements {
    elements: Vec<Element>,
    /// How atoms are grouped depends on where the trace was cut, so they do not count.
    weight: usize,
    has_run: bool,
}

impl HeldElements {
    /// Tells whether there is room for more.
    fn add(&mut self, element: Element, most: usize) -> bool {
        let is_atoms = matches!(element, Element::Atoms(_) | Element::InstructionAtoms(_));
        self.weight += usize::from(!is_atoms);
        self.has_run |= is_atoms || matches!(element, Element::Exception(_));
        self.elements.push(element);
        self.weight < most && self.elements.len() < MOST_ELEMENTS
    }
}

impl Lookahead {
    pub fn at_start(config: &FollowerConfig<'_>) -> Self {
        // A reader's code does not depend on the time, and its user wants each packet at once.
        if config.clock == TraceClock::None
            || config.code_source == CodeSource::Reader
            || config.protocol.states_time_first()
        {
            Self::once_timed(config)
        } else {
            Self::ForTime(HeldElements::default())
        }
    }

    fn once_timed(config: &FollowerConfig<'_>) -> Self {
        if config.needs_fitting() { Self::ForFit(HeldElements::default()) } else { Self::Off }
    }

    #[inline]
    pub fn is_off(&self) -> bool {
        matches!(self, Self::Off)
    }
}

fn starts_a_stretch(element: Element) -> bool {
    matches!(element, Element::TraceOn | Element::Gap(_) | Element::Flow(FlowEvent::Start(_)))
}

impl Walker<'_, '_> {
    #[inline(never)]
    pub(super) fn look_ahead_or_apply(&mut self, element: Element) {
        if let Lookahead::ForTime(held) = &mut self.state.lookahead {
            if let Element::Timestamp(counter) = element {
                self.set_time(counter);
                self.release_timed();
            } else if !held.add(element, MOST_FOR_TIME) {
                self.release_timed();
            }
        } else {
            self.fit_or_apply(element);
            if starts_a_stretch(element) {
                self.state.lookahead = Lookahead::at_start(self.config);
            }
        }
    }

    fn release_timed(&mut self) {
        let Lookahead::ForTime(held) = mem::replace(&mut self.state.lookahead, Lookahead::once_timed(self.config))
        else {
            return;
        };
        for element in held.elements {
            self.fit_or_apply(element);
            if starts_a_stretch(element) {
                self.state.lookahead = Lookahead::once_timed(self.config);
            }
        }
    }

    fn fit_or_apply(&mut self, element: Element) {
        if let Lookahead::ForFit(held) = &self.state.lookahead
            && (starts_a_stretch(element) || held.has_run && matches!(element, Element::Context(_)))
        {
            self.release_fitted();
        }
        if let (Lookahead::Off, Element::Context(context)) = (&self.state.lookahead, element)
            && self.state.pe_context.with(context, self.config) != self.state.pe_context
        {
            self.state.lookahead = Lookahead::once_timed(self.config);
        }
        let Lookahead::ForFit(held) = &mut self.state.lookahead else { return self.apply(element) };
        if !held.add(element, MOST_FOR_FIT) {
            self.release_fitted();
        }
    }

    fn release_fitted(&mut self) {
        let Lookahead::ForFit(held) = mem::take(&mut self.state.lookahead) else { return };
        let time = self.best_record_time(&held.elements);
        self.state.switch_order = self.state.switch_order.and_then(|order| order.reaching(time, self.config));
        self.replay(time, &held.elements);
    }

    pub(super) fn release_all(&mut self) {
        if matches!(self.state.lookahead, Lookahead::ForTime(_)) {
            self.release_timed();
        }
        self.release_fitted();
    }

    fn replay(&mut self, time: RecordTime, elements: &[Element]) {
        self.set_record_time(time);
        elements.iter().for_each(|&element| self.apply(element));
    }

    /// The likeliest time at which the code fits the elements as well as at any.
    fn best_record_time(&mut self, elements: &[Element]) -> RecordTime {
        let (config, mut pe_context) = (self.config, self.state.pe_context);
        pe_context.time = config.end();
        for element in elements {
            if let Element::Context(context) = *element {
                pe_context = pe_context.with(context, config);
                let order = self.state.switch_order.zip(pe_context.tid);
                self.state.switch_order = order.and_then(|(order, tid)| order.with(tid, pe_context.level, config));
            }
        }
        let dated = self.state.switch_order.and_then(|order| order.likeliest(pe_context.level, config));
        let likeliest = dated.unwrap_or(config.end());
        let (history, pid) = (&config.program.history, pe_context.thread(config).0.pid);
        if history.replacements(pid, config.interval).next().is_none() {
            return likeliest;
        }
        let turn_end = self.state.switch_order.and_then(SwitchOrder::turn_end);
        let replacements =
            history.replacements(pid, Interval { last: turn_end.unwrap_or(likeliest), ..config.interval });
        let earlier = replacements.take(MOST_TRIALS).map(|time| RecordTime(time.0.saturating_sub(1)));
        let mut others = turn_end.into_iter().chain(earlier).chain(turn_end.map(|_| config.end())).peekable();
        let mut best = (self.mismatch_count(likeliest, elements), likeliest);
        while let Some(time) = others.next_if(|_| best.0 > 0) {
            let mismatch_count = self.mismatch_count(time, elements);
            if mismatch_count < best.0 {
                best = (mismatch_count, time);
            }
        }
        best.1
    }

    /// How many losses and lost atoms the elements make with the code of that time.
    fn mismatch_count(&mut self, time: RecordTime, elements: &[Element]) -> u64 {
        let (mut state, mut views, mut output) = (self.state.clone(), self.views.clone(), FollowerOutput::default());
        state.stretch.restart(0);
        let mut trial = Walker {
            config: self.config,
            state: &mut state,
            views: &mut views,
            paths: self.paths,
            output: &mut output,
            reader: None,
        };
        trial.replay(time, elements);
        trial.give_up_refuted();
        output.totals.losses.values().map(|amount| amount.times + amount.atoms).sum()
    }
}
