//! Hands the stack of a thread that forks to its child.

use rustc_hash::FxHashMap;

use super::Frame;
use super::frame::shared_depth;
use crate::base::Address;

/// The forks whose children have not run yet, by the address at which those will start.
#[derive(Default)]
pub(super) struct Forks<'p>(FxHashMap<Address, WaitingChildren<'p>>);

struct WaitingChildren<'p> {
    count: usize,
    /// The innermost frames that their parents share, since the trace does not tell whose a child is.
    frames: Vec<Frame<'p>>,
}

impl<'p> Forks<'p> {
    pub fn add(&mut self, return_address: Address, frames: &[Frame<'p>]) {
        let waiting =
            self.0.entry(return_address).or_insert_with(|| WaitingChildren { count: 0, frames: frames.to_vec() });
        waiting.frames.drain(..waiting.frames.len() - shared_depth(&waiting.frames, frames));
        waiting.count += 1;
    }

    /// The frames that a new thread inherits if it starts at an address.
    pub fn inherit(&mut self, address: Address) -> Vec<Frame<'p>> {
        match self.0.get_mut(&address) {
            Some(waiting) if waiting.count > 1 => {
                waiting.count -= 1;
                waiting.frames.clone()
            }
            _ => self.0.remove(&address).map(|waiting| waiting.frames).unwrap_or_default(),
        }
    }
}
