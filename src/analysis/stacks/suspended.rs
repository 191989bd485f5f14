//! The stacks that coroutines have left, and which of them a switch resumes.
//!
//! Trace has no stack pointer. All that tells which stack was resumed is where the returns after the switch go. So
//! every suspended stack that fits them is a candidate, and only the frames on which all candidates agree are known.
//!
//! Any thread of a process may resume its stacks. One that fits may still be the wrong one if others were never seen,
//! so they are dropped for good after a gap or a loss, and once the process has resumed a stack that was never seen.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::frame::shared_depth;
use super::{Frame, SuspensionId};
use crate::base::Address;

/// A switch shows only at the first return that does not fit the old stack, so it may lie this deep in the new one.
const DEEPEST_SWITCH: usize = 8;
/// A suspended stack keeps only so many of its innermost frames.
const MOST_FRAMES: usize = 1 << 10;
/// With more different stacks than this in one process, none is kept.
const MOST_CHAINS: usize = 1 << 10;

/// The suspended stacks of one process.
#[derive(Default)]
pub(super) struct SuspendedStacks<'p> {
    /// By the suspension that first had these frames.
    chains: FxHashMap<SuspensionId, Chain<'p>>,
    /// By the return addresses of their innermost frames.
    index: FxHashMap<Address, Vec<SuspensionId>>,
    /// Whether some stacks are not here, so that one that fits may still be the wrong one.
    is_incomplete: bool,
}

/// All suspended stacks that have the same frames.
struct Chain<'p> {
    frames: Vec<Frame<'p>>,
    /// The oldest first.
    suspensions: VecDeque<SuspensionId>,
}

/// A suspended stack that may be the one that runs.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    chain: SuspensionId,
    /// How many of its frames have been neither returned to nor revealed.
    depth: usize,
}

/// What the candidates say of the stack that runs.
pub(super) struct Agreement<'p> {
    /// Outermost first.
    pub frames: Vec<Frame<'p>>,
    /// Which stack it is, if only one fits. That is then no longer suspended.
    pub resumed: Option<SuspensionId>,
}

fn innermost_addresses(frames: &[Frame<'_>]) -> impl Iterator<Item = Address> {
    frames.iter().rev().take(DEEPEST_SWITCH).map(|frame| frame.return_address)
}

impl<'p> SuspendedStacks<'p> {
    pub fn suspend(&mut self, id: SuspensionId, frames: &[Frame<'p>]) {
        if self.chains.len() == MOST_CHAINS {
            self.give_up();
        }
        let frames = &frames[frames.len().saturating_sub(MOST_FRAMES)..];
        let Some(innermost) = frames.last().filter(|_| !self.is_incomplete) else { return };
        let is_same = |other: &[Frame<'p>]| other.len() == frames.len() && shared_depth(other, frames) == frames.len();
        let mut alike = self.index.get(&innermost.return_address).into_iter().flatten();
        let chain = alike.find(|chain| is_same(&self.chains[chain].frames)).copied().unwrap_or(id);
        if chain == id {
            innermost_addresses(frames).for_each(|address| self.index.entry(address).or_default().push(id));
        }
        let new = || Chain { frames: frames.to_vec(), suspensions: VecDeque::new() };
        let suspensions = &mut self.chains.entry(chain).or_insert_with(new).suspensions;
        // Stacks that are never resumed must not pile up.
        suspensions.truncate(u16::MAX.into());
        suspensions.push_back(id);
    }

    /// Drops all stacks, and keeps no more, since some are unknown.
    pub fn give_up(&mut self) {
        *self = Self { is_incomplete: true, ..Self::default() };
    }

    /// The stacks on which a switch may return to an address.
    pub fn returning_to(&self, address: Address) -> Vec<Candidate> {
        let mut chains = self.index.get(&address).cloned().unwrap_or_default();
        chains.dedup();
        let candidate = |chain| {
            let depth = self.chains[&chain].frames.iter().rposition(|frame| frame.return_address == address)?;
            Some(Candidate { chain, depth })
        };
        chains.into_iter().filter_map(candidate).collect()
    }

    /// Keeps the candidates that fit one more return. One whose outer frames are unknown fits any.
    pub fn narrow(&self, candidates: &mut Vec<Candidate>, address: Address) {
        candidates.retain_mut(|Candidate { chain, depth }| {
            let Some(chain) = self.chains.get(chain) else { return false };
            let fits = chain.frames[..*depth].last().is_none_or(|frame| frame.return_address == address);
            *depth = depth.saturating_sub(1);
            fits
        });
    }

    /// Takes the frames that all candidates have next.
    pub fn agree(&mut self, candidates: &mut Vec<Candidate>) -> Agreement<'p> {
        candidates.retain(|candidate| self.chains.contains_key(&candidate.chain));
        let mut rests = candidates.iter().map(|candidate| &self.chains[&candidate.chain].frames[..candidate.depth]);
        let first = rests.next().unwrap_or_default();
        let shared = rests.map(|rest| shared_depth(first, rest)).min().unwrap_or(first.len());
        let frames = first[first.len() - shared..].to_vec();
        candidates.iter_mut().for_each(|candidate| candidate.depth -= shared);
        let resumed = if let [only] = candidates[..] { self.take(only.chain) } else { None };
        Agreement { frames, resumed }
    }

    /// Of stacks with the same frames, the one that has waited longest is taken to run.
    fn take(&mut self, id: SuspensionId) -> Option<SuspensionId> {
        let chain = self.chains.get_mut(&id)?;
        let oldest = chain.suspensions.pop_front();
        if chain.suspensions.is_empty() {
            for address in innermost_addresses(&self.chains.remove(&id)?.frames) {
                self.index.entry(address).or_default().retain(|&other| other != id);
            }
        }
        oldest
    }
}
