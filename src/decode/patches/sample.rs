//! Gathers the distinct stretches of kernel code from the trace, or from evenly spread parts of a long one.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::search::{SettingSearch, Solution};
use crate::base::{Address, ExceptionLevel, RecordTime};
use crate::decode::DecodeInput;
use crate::decode::element::{Element, ElementSink};
use crate::decode::follow::{MOST_RETRIED_ATOMS, StretchEnd, TracedStretch, is_in_a64_kernel};
use crate::decode::frames::{self, Deformatter, UNNAMED};
use crate::decode::protocol::ElementDecoder;
use crate::input::{Framing, UnitId};
use crate::isa::Isa;

/// How much of the trace is read. What it misses is rare, and is left to the follower's second try.
const SAMPLE_BYTES: u64 = 8 << 20;
/// With a return stack few stretches recur, and the trace is read several times.
const SAMPLE_BYTES_WITH_RETURN_STACK: u64 = 1 << 20;
/// The size of the parts that are read or skipped. It is many times the distance between sync points.
const WINDOW: usize = 64 << 10;
/// No trace unit's return stack is deeper.
const RETURN_STACK_DEPTH: usize = 16;

/// One distinct stretch.
pub struct CountedStretch {
    pub stretch: TracedStretch,
    /// The time of the fragment that first had it.
    pub time: RecordTime,
    pub count: u64,
}

/// What a part of the trace says about the kernel.
#[derive(Default)]
pub struct StretchSample {
    /// In the order in which they first came.
    pub stretches: Vec<CountedStretch>,
    /// The kernel addresses that the trace states.
    pub addresses: FxHashSet<Address>,
    pub bytes: u64,
    /// For each stretch, its place in the list, and the return stack that it leaves.
    index: FxHashMap<TracedStretch, (usize, Vec<Address>)>,
}

impl StretchSample {
    /// `search` follows the return stack, if a trace unit has one.
    pub fn of(input: &DecodeInput, search: &SettingSearch<'_>) -> Self {
        let recording = &input.recording;
        let most = if input.has_return_stacks() { SAMPLE_BYTES_WITH_RETURN_STACK } else { SAMPLE_BYTES };
        let total: u64 = recording.fragments.iter().map(|fragment| fragment.len() as u64).sum();
        let stride = total.div_ceil(most).max(1);
        let mut reader = SampleReader { input, search, sample: Self::default(), sources: BTreeMap::new(), fragment: 0 };
        let (mut deformatter, mut offset) = (Deformatter::default(), 0);
        for (index, fragment) in recording.fragments.iter().enumerate() {
            reader.fragment = index;
            let mut id = UNNAMED;
            for window in fragment.parts.iter().flat_map(|part| part.chunks(WINDOW)) {
                let is_read = (offset / WINDOW as u64).is_multiple_of(stride);
                offset += window.len() as u64;
                if !is_read {
                    reader.close();
                    id = UNNAMED;
                    continue;
                }
                reader.sample.bytes += window.len() as u64;
                if let Framing::Raw(unit) = fragment.framing {
                    reader.feed(unit, window);
                    continue;
                }
                let (mut rest, mut first_id) = (Some(window), id);
                while let Some(frames) = rest {
                    rest = deformatter.split(frames, first_id);
                    for &unit in &recording.sinks[fragment.sink.0 as usize].units {
                        let id = recording.units[unit.0 as usize].trace_id.filter(|id| id.can_be_a_source());
                        reader.feed(unit, id.map_or(&[], |id| deformatter.of(id)));
                    }
                    if rest.is_some() {
                        reader.close();
                        first_id = UNNAMED;
                    }
                }
                id = frames::last_id(window).unwrap_or(id);
            }
            reader.close();
        }
        reader.sample
    }

    /// Counts a stretch, and returns what is known of the return stack after it.
    fn add(&mut self, stretch: &TracedStretch, time: RecordTime, search: &SettingSearch<'_>) -> Vec<Address> {
        if let Some((place, return_stack)) = self.index.get(stretch) {
            self.stretches[*place].count += 1;
            return return_stack.clone();
        }
        let return_stack = return_stack_after(stretch, time, search).unwrap_or_default();
        self.index.insert(stretch.clone(), (self.stretches.len(), return_stack.clone()));
        self.stretches.push(CountedStretch { stretch: stretch.clone(), time, count: 1 });
        return_stack
    }
}

/// The return stack that all solutions of a stretch leave, if they agree.
fn return_stack_after(stretch: &TracedStretch, time: RecordTime, search: &SettingSearch<'_>) -> Option<Vec<Address>> {
    let before = stretch.return_stack.as_ref()?;
    let after = |solution: &Solution| {
        let kept = &before[..before.len().saturating_sub(solution.outer_returns)];
        let all = [kept, &solution.open_calls].concat();
        (!solution.is_cut_short).then(|| all[all.len().saturating_sub(RETURN_STACK_DEPTH)..].to_vec())
    };
    let solutions = search.best_solutions(stretch, time)?;
    let first = after(solutions.first()?)?;
    solutions[1..].iter().all(|other| after(other).as_ref() == Some(&first)).then_some(first)
}

/// Reads the sources of one fragment at a time into a sample.
struct SampleReader<'a> {
    input: &'a DecodeInput,
    search: &'a SettingSearch<'a>,
    sample: StretchSample,
    sources: BTreeMap<UnitId, (ElementDecoder, SourceState)>,
    fragment: usize,
}

impl SampleReader<'_> {
    fn feed(&mut self, unit: UnitId, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let (decoder, state) = self.sources.entry(unit).or_insert_with(|| {
            let config = self.input.setting(self.fragment, unit);
            let stretch = TracedStretch {
                start: Address(0),
                atoms: Vec::new(),
                end: StretchEnd::Unknown,
                return_stack: config.has_return_stack.then(Vec::new),
                waypoints: config.table_options(Isa::A64).waypoints,
            };
            let state = SourceState {
                stretch,
                time: config.end(),
                is_in_kernel: false,
                may_restate: false,
                always_restates: config.protocol.has_branch_broadcast(),
                is_stack_flushed: false,
                level: None,
                host_is_at_el2: config.protocol.has_thread_in_vmid(),
            };
            (ElementDecoder::new(config.protocol), state)
        });
        decoder.feed(bytes, &mut StretchSink { state, sample: &mut self.sample, search: self.search });
    }

    /// Ends all sources, since what comes next does not follow on.
    fn close(&mut self) {
        while let Some((_, (mut decoder, mut state))) = self.sources.pop_first() {
            let mut sink = StretchSink { state: &mut state, sample: &mut self.sample, search: self.search };
            decoder.finish(&mut sink);
            sink.end(StretchEnd::Unknown);
        }
    }
}

/// How far the elements of one source have been divided into stretches.
struct SourceState {
    stretch: TracedStretch,
    time: RecordTime,
    /// Whether the stretch started at a known address in the host's kernel.
    is_in_kernel: bool,
    /// Whether a sync point or a context has come since the last atom.
    may_restate: bool,
    always_restates: bool,
    /// Whether the trace unit has emptied its return stack since the stretch started.
    is_stack_flushed: bool,
    level: Option<ExceptionLevel>,
    host_is_at_el2: bool,
}

/// Takes one source's elements.
struct StretchSink<'a> {
    state: &'a mut SourceState,
    sample: &'a mut StretchSample,
    search: &'a SettingSearch<'a>,
}

impl StretchSink<'_> {
    fn start(&mut self, address: Address) {
        let state = &mut *self.state;
        let is_kernel_address = is_in_a64_kernel(address);
        state.host_is_at_el2 |= is_kernel_address && state.level == Some(ExceptionLevel::El2);
        let is_guest = state.host_is_at_el2 && state.level == Some(ExceptionLevel::El1);
        state.is_in_kernel = is_kernel_address && !is_guest;
        state.stretch.start = address;
        if state.is_in_kernel {
            self.sample.addresses.insert(address);
        }
    }

    fn end(&mut self, end: StretchEnd) {
        let state = &mut *self.state;
        let says_something = !state.stretch.atoms.is_empty() || matches!(end, StretchEnd::Exception(_));
        if says_something || state.is_stack_flushed {
            state.stretch.end = end;
            let is_counted = state.is_in_kernel && says_something;
            let after = is_counted.then(|| self.sample.add(&state.stretch, state.time, self.search));
            if let Some(return_stack) = &mut state.stretch.return_stack {
                *return_stack = after.filter(|_| !state.is_stack_flushed).unwrap_or_default();
            }
        }
        state.stretch.atoms.clear();
        state.is_in_kernel = false;
        state.is_stack_flushed = false;
        state.may_restate = false;
    }
}

impl ElementSink for StretchSink<'_> {
    fn push(&mut self, element: Element) {
        match element {
            Element::Atoms(atoms) if self.state.is_in_kernel => {
                self.state.stretch.atoms.extend((0..atoms.count).map(|index| atoms.bits >> index & 1 == 1));
                self.state.may_restate = false;
                if self.state.stretch.atoms.len() > MOST_RETRIED_ATOMS {
                    self.end(StretchEnd::Unknown);
                }
            }
            // Calls and returns that are not followed leave the return stack unknown.
            Element::Atoms(_) => self.state.is_stack_flushed = true,
            Element::Address(target) => {
                let is_restated = self.state.may_restate || self.state.always_restates;
                self.end(if is_restated { StretchEnd::Restated } else { StretchEnd::Target }(target.address));
                self.start(target.address);
            }
            Element::Context(context) => {
                self.state.level = context.level.or(self.state.level);
                self.state.may_restate = true;
            }
            Element::ReturnStackFlush => {
                self.state.is_stack_flushed = true;
                self.state.may_restate = true;
            }
            Element::Exception(exception) => self.end(StretchEnd::at_exception(exception.place)),
            Element::ExceptionReturn | Element::Timestamp(_) | Element::Cycles(_) => {}
            _ => {
                self.state.is_stack_flushed = true;
                self.end(StretchEnd::Unknown);
            }
        }
    }

    fn needs_every_timestamp(&self) -> bool {
        false
    }
}
