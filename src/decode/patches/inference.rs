//! Decides the switches from the solutions of many stretches.
//!
//! 1. A setting that all solutions of a stretch share gets that stretch's votes. Each decision leaves other stretches
//!    with fewer solutions, so this goes on for some rounds. Voting keeps one damaged stretch from deciding anything.
//! 2. A call that is still open at the end of a stretch returns later, to an address that the trace then states. That
//!    tells apart paths that only differ in where they make an indirect call from, as the security hooks do.
//! 3. Where several solutions are still left, the one with the fewest changes is taken, and its switches stay open.
//! 4. A stretch that the decisions do not fit shows a key that flipped.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use super::code::KernelCode;
use super::decision::{Decision, Decisions, Evidence};
use super::sample::{CountedStretch, StretchSample};
use super::search::{Doubt, SettingSearch, Solution};
use crate::base::Address;
use crate::code::Program;
use crate::decode::DecodeInput;
use crate::image::PatchSwitch;

/// How many rounds of voting there are at most. Real kernels need three or four.
const MOST_ROUNDS: usize = 8;
/// How often trace with a return stack is read. Each time, more of the stack is known.
const MOST_READINGS: usize = 8;

/// The decisions, and how many bytes of trace they were taken from.
pub fn infer(input: &DecodeInput, code: &KernelCode) -> (Decisions, u64) {
    let program = &input.program;
    let Some(tables) = code.kernel_tables(program) else { return (Decisions::default(), 0) };
    let (mut decisions, mut readings) = (Decisions::default(), 0);
    loop {
        let mut sample = StretchSample::of(input, &SettingSearch::new(program, code, &decisions));
        let count_before = decisions.count();
        let is_in_ftrace = |address| tables.ftrace_entry.as_ref().is_some_and(|entry| entry.contains(address));
        decisions.has_ftrace_run = sample.addresses.iter().any(is_in_ftrace);
        if !input.has_return_stacks() {
            decisions.stated_addresses = std::mem::take(&mut sample.addresses);
        }
        let mut inference = Inference {
            program,
            code,
            sample: &sample,
            decisions: &mut decisions,
            unsolved: sample.stretches.iter().collect(),
            explained_returns: FxHashSet::default(),
        };
        inference.vote_in_rounds(Returns::Ignored);
        // A copy of the running kernel is better evidence than all but a contradiction.
        if !tables.is_from_kcore {
            inference.vote_in_rounds(Returns::MustBeStated);
            inference.choose_among_the_rest();
        }
        inference.find_flips();
        readings += 1;
        if !input.has_return_stacks() || readings == MOST_READINGS || inference.decisions.count() == count_before {
            decisions.deceptive_sites = inference.deceptive_sites();
            let authentication = tables.shadow_call_stack_unless.and_then(|switch| decisions.get(switch));
            decisions.has_shadow_call_stack = authentication.is_some_and(|decision| !decision.is_on);
            return (decisions, sample.bytes);
        }
    }
}

/// What is asked of the calls that a solution leaves open.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Returns {
    Ignored,
    /// The trace must have their return addresses, unless that rules out all solutions.
    MustBeStated,
}

/// How many stretches need a switch to be off, and how many need it to be on.
#[derive(Default)]
struct Votes(BTreeMap<PatchSwitch, [u64; 2]>);

impl Votes {
    fn add(&mut self, (switch, is_on): (PatchSwitch, bool), count: u64) {
        self.0.entry(switch).or_default()[usize::from(is_on)] += count;
    }

    /// Adds the votes to those that each switch's decision already has, and lets the majority decide.
    fn decide(self, decisions: &mut Decisions) {
        for (switch, mut votes) in self.0 {
            let earlier = decisions.get(switch).copied();
            if let Some(earlier) = earlier {
                votes[usize::from(earlier.is_on)] += earlier.support;
            }
            let [off, on] = votes;
            let had_flipped = earlier.is_some_and(|earlier| earlier.evidence == Evidence::Flipped);
            let has_flipped = had_flipped || switch.can_flip() && off > 0 && on > 0;
            let evidence = if has_flipped { Evidence::Flipped } else { Evidence::Settled };
            decisions.set(switch, Decision { is_on: on > off, evidence, support: on.max(off) });
        }
    }
}

/// One pass through the four steps.
struct Inference<'a> {
    program: &'a Program,
    code: &'a KernelCode,
    sample: &'a StretchSample,
    decisions: &'a mut Decisions,
    /// The stretches that still have several solutions.
    unsolved: Vec<&'a CountedStretch>,
    /// The return addresses of the calls that solved stretches leave open.
    explained_returns: FxHashSet<Address>,
}

impl Inference<'_> {
    fn search(&self) -> SettingSearch<'_> {
        SettingSearch::new(self.program, self.code, self.decisions)
    }

    fn solutions(&self, counted: &CountedStretch, returns: Returns) -> Option<Vec<Solution>> {
        let mut solutions = self.search().best_solutions(&counted.stretch, counted.time)?;
        let is_stated = |solution: &Solution| self.search().are_returns_stated(solution);
        if returns == Returns::MustBeStated && solutions.iter().any(is_stated) {
            solutions.retain(is_stated);
        }
        Some(solutions)
    }

    fn vote_in_rounds(&mut self, returns: Returns) {
        for _ in 0..MOST_ROUNDS {
            let (mut votes, count_before) = (Votes::default(), self.decisions.count());
            for counted in std::mem::take(&mut self.unsolved) {
                let Some(solutions) = self.solutions(counted, returns) else {
                    self.unsolved.push(counted);
                    continue;
                };
                let Some((first, others)) = solutions.split_first() else { continue };
                for &setting in &first.settings {
                    if others.iter().all(|other| other.settings.contains(&setting)) {
                        votes.add(setting, counted.count);
                    }
                }
                if others.is_empty() {
                    self.explained_returns.extend(&first.open_calls);
                } else {
                    self.unsolved.push(counted);
                }
            }
            votes.decide(self.decisions);
            if self.decisions.count() == count_before {
                return;
            }
        }
    }

    /// Prefers the solution that accounts for return addresses that nothing else does.
    fn choose_among_the_rest(&mut self) {
        let mut unsolved = std::mem::take(&mut self.unsolved);
        unsolved.sort_by_key(|counted| Reverse(counted.count));
        for counted in unsolved {
            let solutions = self.solutions(counted, Returns::MustBeStated).unwrap_or_default();
            let merit = |solution: &Solution| {
                let is_unexplained = |to: &&Address| {
                    self.decisions.stated_addresses.contains(to) && !self.explained_returns.contains(to)
                };
                solution.open_calls.iter().filter(is_unexplained).count()
            };
            // A return stack hides which of a row of hooks was called. Linux fills such a row from its start, so then
            // the earliest key is taken to be on, rather than the fewest.
            let has_return_stack = counted.stretch.return_stack.is_some();
            let is_about_keys = |solution: &Solution| {
                solution.settings.iter().all(|&(switch, is_on)| !is_on || matches!(switch, PatchSwitch::Key(_)))
            };
            let rank = |solution: &&Solution| {
                let is_hook = has_return_stack && is_about_keys(solution) && !solution.open_calls.is_empty();
                (Reverse(merit(solution)), solution.is_cut_short, if is_hook { 0 } else { solution.cost })
            };
            let Some(best) = solutions.iter().min_by_key(rank) else { continue };
            let rivals: Vec<_> = solutions.iter().filter(|other| merit(other) == merit(best)).collect();
            for &(switch, is_on) in &best.settings {
                let is_shared = rivals.iter().all(|rival| rival.settings.contains(&(switch, is_on)));
                let (evidence, support) =
                    if is_shared { (Evidence::Settled, counted.count) } else { (Evidence::Open, 0) };
                if self.decisions.get(switch).is_none() {
                    self.decisions.set(switch, Decision { is_on, evidence, support });
                }
            }
            self.explained_returns.extend(&best.open_calls);
        }
    }

    /// Lets each stretch that the decisions do not fit vote for the settings that would explain it.
    fn find_flips(&mut self) {
        let (search, mut votes) = (self.search(), Votes::default());
        for CountedStretch { stretch, time, count } in &self.sample.stretches {
            let fits = |solutions: Vec<Solution>| solutions.iter().any(|solution| solution.doubt == Doubt::None);
            if search.best_solutions(stretch, *time).is_none_or(fits) {
                continue;
            }
            let Some(solution) = search.likeliest(stretch, *time) else { continue };
            for &(switch, is_on) in solution.settings.iter().filter(|_| solution.doubt == Doubt::None) {
                if self.decisions.get(switch).is_some_and(|decision| decision.is_on != is_on) {
                    votes.add((switch, is_on), *count);
                }
            }
        }
        votes.decide(self.decisions);
    }

    /// The sites at which the likeliest path differs from the decided code, though that fits the atoms too.
    fn deceptive_sites(&self) -> BTreeSet<Address> {
        let (search, mut sites) = (self.search(), BTreeSet::new());
        if !self.decisions.has_flips() {
            return sites;
        }
        for CountedStretch { stretch, time, .. } in &self.sample.stretches {
            if let Some(solution) = search.likeliest(stretch, *time)
                && solution.cost > 0
                && search.fits_unchanged(stretch, *time)
            {
                sites.extend(solution.changed.iter().map(|changed| changed.address));
            }
        }
        sites
    }
}
