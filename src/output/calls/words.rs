//! What tracks, marks and lines of source are called, in every format.

use rustc_hash::FxHashMap;

use crate::analysis::source::Sources;
use crate::analysis::timeline::{Coroutine, Mark, PauseCause, Track};
use crate::base::Address;
use crate::code::Location;

pub fn track_name(Track { thread, name, cpu, coroutine, .. }: &Track) -> String {
    let owner = match (thread.pid.0, thread.tid.0) {
        (_, ..0) => format!("CPU {}", cpu.0),
        (_, 0) => format!("{name} on CPU {}", cpu.0),
        (..0, tid) => format!("thread {tid}"),
        (pid, tid) => format!("{name} {pid}/{tid}"),
    };
    coroutine.map_or_else(|| owner.clone(), |coroutine| format!("{owner}, {}", coroutine_name(coroutine)))
}

pub fn coroutine_name(Coroutine { number, .. }: Coroutine) -> String {
    if number == 0 { "stacks that cannot be told apart".into() } else { format!("coroutine {number}") }
}

pub fn mark_name(mark: Mark<'_>) -> String {
    match mark {
        Mark::Exception(exception) | Mark::Pause { cause: PauseCause::Exception(exception), .. } => {
            exception.to_string()
        }
        Mark::Pause { cause: PauseCause::OtherThread, .. } => "another thread ran".into(),
        Mark::Pause { cause: PauseCause::OtherCoroutine, .. } => "another coroutine ran".into(),
        Mark::Pause { cause: PauseCause::NotTraced, .. } => "not traced".into(),
        Mark::Loss(cause) => format!("trace lost: {cause}"),
    }
}

/// Gives the `file:line` of addresses, looking each up once.
#[derive(Default)]
pub struct SourceNames {
    /// By where the loaded image lies in memory.
    known: FxHashMap<(usize, Address), Option<String>>,
}

impl SourceNames {
    pub fn of(&mut self, location: Location<'_>) -> Option<&str> {
        let key = (std::ptr::from_ref(location.loaded_image?).addr(), location.address);
        let look_up = || location.source_line().map(|line| Sources::default().name(&line));
        self.known.entry(key).or_insert_with(look_up).as_deref()
    }
}
