//! Leaves whole processes out of what is counted.

use rustc_hash::FxHashSet;

use crate::base::{Pid, Tid};
use crate::process::History;
use crate::queue::{Chunk, Context, Packet, QueueId};

/// Says whether a process is left out, given its ID and the name of its main thread.
pub type ProcessTest<'t> = &'t dyn Fn(Pid, &str) -> bool;

/// Knows which queues are running a process that is left out.
pub(super) struct ExcludedProcesses<'s, 't> {
    history: &'s History,
    test: ProcessTest<'t>,
    queues: FxHashSet<QueueId>,
}

impl<'s, 't> ExcludedProcesses<'s, 't> {
    pub fn new(history: &'s History, test: ProcessTest<'t>) -> Self {
        Self { history, test, queues: FxHashSet::default() }
    }

    /// Puts a pause in the place of all that they ran.
    pub fn remove_from(&mut self, chunk: &mut Chunk) {
        let mut is_excluded = self.queues.remove(&chunk.queue);
        for packet in &mut chunk.packets {
            match *packet {
                Packet::Context(Context { thread, .. }) => {
                    let main_id = Tid(thread.pid.0);
                    let main =
                        if thread.tid == main_id { thread } else { self.history.thread(main_id, chunk.recorded).0 };
                    is_excluded = thread.is_recorded() && (self.test)(thread.pid, &self.history.name(&main));
                }
                Packet::Path(_) | Packet::Partial(_) if is_excluded => *packet = Packet::Pause,
                _ => {}
            }
        }
        self.queues.extend(is_excluded.then_some(chunk.queue));
    }
}
