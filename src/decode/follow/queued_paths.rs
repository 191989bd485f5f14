//! What the loops over remembered paths share: they queue paths in a row, and update the follower only at the end.

use super::{Position, Walker};
use crate::code::ViewId;
use crate::queue::{BlockPath, Packet, fetch_ahead};

/// The remembered paths that one loop has queued.
pub(super) struct QueuedPaths {
    /// The view of the last path.
    pub view: ViewId,
    instructions: u64,
    atoms: u64,
    /// How many packets there were when the trace last stated an address. It is 0 if it has not.
    pub confirmed: usize,
}

impl QueuedPaths {
    #[inline(always)]
    pub fn starting_in(view: ViewId) -> Self {
        Self { view, instructions: 0, atoms: 0, confirmed: 0 }
    }

    /// Whether a path can be queued without a call, which would cost the loop its registers.
    #[inline(always)]
    pub fn has_room(packets: &Vec<Packet>) -> bool {
        packets.len() < packets.capacity()
    }

    #[inline(always)]
    pub fn push(&mut self, packets: &mut Vec<Packet>, path: BlockPath) {
        packets.push(Packet::Path(path));
        fetch_ahead(packets, packets.len());
        self.view = path.view;
        self.instructions += u64::from(path.instructions);
        self.atoms += u64::from(path.count);
    }
}

impl Walker<'_, '_> {
    /// Brings the follower to where a loop has left off.
    #[inline(always)]
    pub(super) fn catch_up(&mut self, queued: QueuedPaths, position: Position) {
        if queued.confirmed > 0 {
            self.state.stretch.restart(queued.confirmed);
        }
        self.output.totals.instructions += queued.instructions;
        self.output.totals.atoms += queued.atoms;
        self.state.position = position;
        self.views.move_to(self.config.program, queued.view);
    }
}
