//! Finds the settings of the switches under which the code fits one stretch.
//!
//! The search walks the code as the follower does. At a site whose switch is free it goes both ways, and it drops a path
//! as soon as the trace contradicts it.

use smallvec::SmallVec;

use super::code::{KernelCode, UnpatchedSpan};
use super::decision::{Decisions, Evidence};
use crate::base::{Address, RecordTime};
use crate::code::Program;
use crate::decode::follow::{StretchEnd, TracedStretch};
use crate::image::{PatchSite, PatchSwitch};
use crate::isa::{self, DecodedInstruction, Isa, Kind};

/// How many instructions one search may look at, and how many more for each atom.
const EFFORT: usize = 20_000;
const EFFORT_PER_ATOM: usize = 64;

/// The most that the changes may cost by which a refuted stretch is explained. With more, chance could explain anything.
const MOST_COST: u32 = 6;
/// A doubtful solution is as unlikely as one that changes a key of which nothing is known.
const COST_OF_DOUBT: u32 = 2;

/// Which switches a search may set either way.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Freedom {
    None,
    /// Those that have no decision yet, and those that flip.
    Undecided,
    /// Also those that could flip, each at a cost that says how unlikely that is.
    Unlikely,
}

/// What speaks against a solution, from nothing to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    #[default]
    None,
    /// A lone indirect branch fits any address, so it says less than a direct one to just the address that is restated.
    UncheckedTarget,
    /// The trace gives an address where the code has no need of one.
    NeedlessAddress,
    /// A function returns to another place than its call, as only a few in the kernel do.
    WrongReturn,
}

/// An instruction on a path that the patched code has otherwise, or leaves out.
#[derive(Clone, Copy, Debug)]
pub struct ChangedOpcode {
    pub atoms_before: usize,
    pub address: Address,
    pub opcode: u32,
}

/// A path that fits a stretch, or has done so far.
#[derive(Clone, Debug, Default)]
pub struct Solution {
    address: Address,
    atoms_used: usize,
    /// The free switches that it has passed, and whether each is on.
    pub settings: SmallVec<[(PatchSwitch, bool); 4]>,
    pub changed: Vec<ChangedOpcode>,
    /// The return addresses of its calls that have not returned, oldest first.
    pub open_calls: SmallVec<[Address; 8]>,
    /// How many addresses it took from the return stack that the stretch started with.
    pub outer_returns: usize,
    pub cost: u32,
    pub doubt: Doubt,
    /// Whether it leaves the known code, or returns to an unknown place, so that the rest could not be checked.
    pub is_cut_short: bool,
}

impl Solution {
    fn setting(&self, switch: PatchSwitch) -> Option<bool> {
        self.settings.iter().find(|setting| setting.0 == switch).map(|setting| setting.1)
    }
}

/// What became of a path at one instruction.
enum PathProgress {
    GoesOn,
    Fits,
    Fails,
}

/// Searches the code as some decisions have it.
pub struct SettingSearch<'a> {
    program: &'a Program,
    code: &'a KernelCode,
    decisions: &'a Decisions,
}

impl<'a> SettingSearch<'a> {
    pub fn new(program: &'a Program, code: &'a KernelCode, decisions: &'a Decisions) -> Self {
        Self { program, code, decisions }
    }

    /// The solutions with the least doubt. Those that change an earlier site come first. `None` if there are too many
    /// paths to try.
    pub fn best_solutions(&self, stretch: &TracedStretch, time: RecordTime) -> Option<Vec<Solution>> {
        let mut solutions = self.solutions(stretch, time, Freedom::Undecided)?;
        let least = solutions.iter().map(|solution| solution.doubt).min();
        solutions.retain(|solution| Some(solution.doubt) == least);
        Some(solutions)
    }

    /// The solution whose changes and doubts cost least. `None` if two are tied, or there are too many paths to try.
    pub fn likeliest(&self, stretch: &TracedStretch, time: RecordTime) -> Option<Solution> {
        let mut solutions = self.solutions(stretch, time, Freedom::Unlikely)?;
        // A change has to be borne out by the whole stretch.
        let is_borne_out =
            |it: &Solution| !it.is_cut_short && it.doubt != Doubt::WrongReturn && stretch.end != StretchEnd::Unknown;
        solutions.retain(|solution| solution.cost == 0 || is_borne_out(solution));
        let rank = |solution: &Solution| {
            let is_doubtful = solution.doubt != Doubt::None || !self.are_returns_stated(solution);
            solution.cost + if is_doubtful { COST_OF_DOUBT } else { 0 }
        };
        solutions.sort_by_key(rank);
        let is_tied = matches!(&solutions[..], [first, second, ..] if rank(first) == rank(second));
        solutions.into_iter().next().filter(|_| !is_tied)
    }

    /// Whether the code fits a stretch just as the decisions have it, so that the follower would notice nothing.
    pub fn fits_unchanged(&self, stretch: &TracedStretch, time: RecordTime) -> bool {
        self.solutions(stretch, time, Freedom::None).is_some_and(|solutions| !solutions.is_empty())
    }

    /// Whether the trace has the return address of each call that a solution leaves open, as far as can be told.
    pub fn are_returns_stated(&self, solution: &Solution) -> bool {
        let stated = &self.decisions.stated_addresses;
        stated.is_empty() || solution.open_calls.iter().all(|address| stated.contains(address))
    }

    fn solutions(&self, stretch: &TracedStretch, time: RecordTime, freedom: Freedom) -> Option<Vec<Solution>> {
        let effort = EFFORT + EFFORT_PER_ATOM * stretch.atoms.len();
        let untried = vec![Solution { address: stretch.start, ..Solution::default() }];
        let mut walk = StretchWalk { search: self, stretch, time, freedom, effort, untried, span: None };
        let mut solutions = Vec::new();
        while let Some(mut path) = walk.untried.pop() {
            if walk.fits(&mut path)? {
                solutions.push(path);
            }
        }
        Some(solutions)
    }

    /// What it costs to set a switch otherwise than it is taken to be, or `None` if it is not free.
    fn cost_of_change(&self, switch: PatchSwitch, freedom: Freedom) -> Option<u32> {
        let is_idle_ftrace = switch.is_ftrace() && !self.decisions.has_ftrace_run;
        match (freedom, self.decisions.get(switch).map(|decision| decision.evidence)) {
            (Freedom::None, _) => None,
            (_, Some(Evidence::Flipped)) => Some(1),
            (Freedom::Undecided, None) if !is_idle_ftrace => Some(1),
            (Freedom::Undecided, _) => None,
            (Freedom::Unlikely, _) if is_idle_ftrace => Some(MOST_COST),
            (Freedom::Unlikely, None | Some(Evidence::Open)) if !switch.is_ftrace() => Some(2),
            (Freedom::Unlikely, _) => switch.can_flip().then_some(3),
        }
    }
}

/// One search under way.
struct StretchWalk<'a> {
    search: &'a SettingSearch<'a>,
    stretch: &'a TracedStretch,
    time: RecordTime,
    freedom: Freedom,
    /// How many more instructions may be looked at.
    effort: usize,
    /// The paths that have branched off, the latest last.
    untried: Vec<Solution>,
    span: Option<UnpatchedSpan<'a>>,
}

impl<'a> StretchWalk<'a> {
    /// Follows a path to its end. `None` if the effort runs out.
    fn fits(&mut self, path: &mut Solution) -> Option<bool> {
        loop {
            let known = self.span.take().filter(|span| span.offset_of(path.address).is_some());
            let span = known.or_else(|| self.search.code.span_at(self.search.program, path.address, self.time));
            let Some((span, offset)) = span.and_then(|span| span.offset_of(path.address).map(|offset| (span, offset)))
            else {
                path.is_cut_short = !self.has_arrived(path);
                return Some(true);
            };
            let progress = self.run_block(path, &span, offset);
            self.span = Some(span);
            match progress? {
                PathProgress::GoesOn => {}
                PathProgress::Fits => return Some(true),
                PathProgress::Fails => return Some(false),
            }
        }
    }

    /// Runs through the next waypoint, or to the end of the span.
    fn run_block(&mut self, path: &mut Solution, span: &UnpatchedSpan<'a>, offset: usize) -> Option<PathProgress> {
        let mut later_sites = span.sites_from(offset);
        for (offset, word) in (offset as u64..).step_by(4).zip(span.code.bytes[offset..].as_chunks().0) {
            if self.has_arrived(path) {
                return Some(PathProgress::Fits);
            }
            self.effort = self.effort.checked_sub(1)?;
            let count = later_sites.iter().take_while(|site| span.offset_of_site(site.address) <= offset).count();
            let (sites, rest) = later_sites.split_at(count);
            later_sites = rest;
            let opcode = if sites.is_empty() { u32::from_le_bytes(*word) } else { self.choose_opcode(path, sites) };
            let Some(instruction) = self.classify(opcode, path.address) else { return Some(PathProgress::Fails) };
            path.address = path.address.plus(4);
            if instruction.kind != Kind::Plain {
                return Some(self.take_waypoint(path, &instruction));
            }
        }
        Some(PathProgress::GoesOn)
    }

    fn classify(&self, opcode: u32, address: Address) -> Option<DecodedInstruction> {
        isa::classify(Isa::A64, &opcode.to_le_bytes(), address, self.stretch.waypoints)
    }

    /// Whether a path has used all atoms, and is where the stretch ends.
    fn has_arrived(&self, path: &mut Solution) -> bool {
        if path.atoms_used < self.stretch.atoms.len() {
            return false;
        }
        match self.stretch.end {
            StretchEnd::Target(end) if end == path.address => {
                path.doubt = path.doubt.max(Doubt::NeedlessAddress);
                true
            }
            StretchEnd::Target(end) | StretchEnd::Restated(end) | StretchEnd::Exception(end) => end == path.address,
            StretchEnd::Unknown => true,
        }
    }

    /// The opcode that a path has at the sites of one address.
    fn choose_opcode(&mut self, path: &mut Solution, sites: &[PatchSite]) -> u32 {
        let (original, address) = (sites[0].original, path.address);
        let decided = self.search.decisions.opcode(sites).unwrap_or(original);
        let is_waypoint = |opcode| self.classify(opcode, address).is_some_and(|it| it.kind != Kind::Plain);
        let shows_in_trace = |site: &PatchSite| is_waypoint(site.on) || site.off.is_some_and(is_waypoint);
        if !is_waypoint(original) && !sites.iter().any(shows_in_trace) {
            return decided;
        }
        let written = sites.iter().rev().find_map(|site| if self.is_on(path, site) { Some(site.on) } else { site.off });
        let opcode = written.unwrap_or(original);
        if opcode != decided || self.search.decisions.deceptive_sites.contains(&address) {
            path.changed.push(ChangedOpcode { atoms_before: path.atoms_used, address, opcode });
        }
        opcode
    }

    /// Whether a site's switch is on for a path. If it is free, this path changes it, and a copy goes on without that.
    fn is_on(&mut self, path: &mut Solution, site: &PatchSite) -> bool {
        if let Some(is_on) = path.setting(site.switch) {
            return is_on;
        }
        let assumed = self.search.decisions.is_on(site);
        let is_affordable = |cost: &u32| self.freedom == Freedom::Undecided || path.cost + cost <= MOST_COST;
        let Some(cost) = self.search.cost_of_change(site.switch, self.freedom).filter(is_affordable) else {
            return assumed;
        };
        let mut unchanged = path.clone();
        unchanged.settings.push((site.switch, assumed));
        self.effort = self.effort.saturating_sub(unchanged.settings.len() + unchanged.changed.len());
        self.untried.push(unchanged);
        path.settings.push((site.switch, !assumed));
        path.cost += cost;
        !assumed
    }

    /// Gives a waypoint the next atom. The path is just past the waypoint.
    fn take_waypoint(&self, path: &mut Solution, instruction: &DecodedInstruction) -> PathProgress {
        let Some(&is_executed) = self.stretch.atoms.get(path.atoms_used) else { return PathProgress::Fails };
        path.atoms_used += 1;
        let (kind, after) = (instruction.kind, path.address);
        let target = instruction.target.map(|target| target.address);
        let jumps_to_next = kind == Kind::Jump && target == Some(after);
        if kind == Kind::Marker || jumps_to_next || instruction.is_conditional && !is_executed {
            return PathProgress::GoesOn;
        }
        if !is_executed {
            return PathProgress::Fails;
        }
        let progress = match target {
            Some(target) => {
                path.address = target;
                PathProgress::GoesOn
            }
            None => self.take_indirect_branch(path, kind),
        };
        if matches!(kind, Kind::Call | Kind::IndirectCall) {
            path.open_calls.push(after);
        }
        progress
    }

    fn take_indirect_branch(&self, path: &mut Solution, kind: Kind) -> PathProgress {
        let is_last = path.atoms_used == self.stretch.atoms.len();
        match (self.stretch.end, &self.stretch.return_stack) {
            (StretchEnd::Target(target) | StretchEnd::Restated(target), _) if is_last => {
                if path.atoms_used == 1 && matches!(self.stretch.end, StretchEnd::Restated(_)) {
                    path.doubt = Doubt::UncheckedTarget;
                } else if kind == Kind::Return && path.open_calls.last().is_some_and(|&expected| expected != target) {
                    path.doubt = Doubt::WrongReturn;
                } else if kind == Kind::Return {
                    path.open_calls.pop();
                }
                PathProgress::Fits
            }
            (StretchEnd::Unknown, _) if is_last => {
                path.is_cut_short = true;
                PathProgress::Fits
            }
            (_, Some(outer)) if matches!(kind, Kind::Return | Kind::IndirectJump) => {
                let target = path.open_calls.pop().or_else(|| {
                    path.outer_returns += 1;
                    outer.iter().rev().nth(path.outer_returns - 1).copied()
                });
                path.is_cut_short = target.is_none();
                path.address = target.unwrap_or(path.address);
                if path.is_cut_short { PathProgress::Fits } else { PathProgress::GoesOn }
            }
            _ => PathProgress::Fails,
        }
    }
}
