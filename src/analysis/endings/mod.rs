//! How the trace of each thread ends, or that of each core where there are no threads.

mod recent;
mod scene;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

pub use scene::{FaultSite, Scene, StackEntry};

use self::recent::{LaggingStack, RecentExecution};
use self::scene::SceneParts;
use crate::analysis::stacks::{BranchTarget, FlowObserver, Frame, StackBreak, StackId};
use crate::analysis::taken_exception::TakenException;
use crate::base::{ExceptionLevel, Tid};
use crate::code::{Location, Program};
use crate::input::{Change, Recording};
use crate::process::ProcessId;
use crate::queue::{Chunk, Context, Exception, Packet, Range, ThreadKey};

/// How the trace of one thread or one core ends.
pub struct ThreadEnding<'p> {
    /// Who ran last, and where.
    pub context: Context,
    /// Whether it stands for a core, whichever threads ran on that.
    pub is_core: bool,
    /// Whether a record says that the thread exited.
    pub has_exited: bool,
    /// The last timestamp while it ran.
    pub timestamp: Option<u64>,
    /// The first fault that it never came back from.
    pub fault: Option<Scene<'p>>,
    /// Its last instruction, unless that is the one before the fault.
    pub last: Option<Scene<'p>>,
}

/// A fault that has not been returned from so far.
struct OpenFault<'p> {
    parts: SceneParts<'p>,
    /// How many frames there were.
    depth: usize,
    has_handler: bool,
    /// Whether it may as well be the interrupt at which the recording ended. Then it counts only if the thread exited.
    needs_exit: bool,
    /// Whether a core has lost its stack in the handler, so that only an exception return tells that it is back.
    is_depth_lost: bool,
}

/// What is kept of one thread. Where there are no threads, each core counts as one.
struct ThreadState<'p> {
    context: Context,
    stack: StackId,
    timestamp: Option<u64>,
    recent: RecentExecution<'p>,
    fault: Option<OpenFault<'p>>,
    /// A core's last callers, once their thread has moved on to another core.
    left_callers: Option<Vec<Frame<'p>>>,
}

/// Follows the execution, and keeps the end of each thread's.
pub struct Endings<'p> {
    recording: &'p Recording,
    program: &'p Program,
    /// How many of the last calls, lines and instructions are wanted.
    count: usize,
    threads: Vec<ThreadState<'p>>,
    places: FxHashMap<ThreadKey, usize>,
    /// By stack, with the thread that ran on it last.
    stacks: Vec<(LaggingStack<'p>, Option<usize>)>,
    /// For each queue, its last timestamp.
    timestamps: Vec<Option<u64>>,
    queue: usize,
    context: Context,
    stack: StackId,
    thread: Option<usize>,
    /// Whether the current thread has run since anything else happened.
    is_running: bool,
}

impl<'p> Endings<'p> {
    pub fn new(recording: &'p Recording, program: &'p Program, count: usize) -> Self {
        Self {
            recording,
            program,
            count,
            threads: Vec::new(),
            places: FxHashMap::default(),
            stacks: Vec::new(),
            timestamps: Vec::new(),
            queue: 0,
            context: Context::UNKNOWN,
            stack: StackId::default(),
            thread: None,
            is_running: false,
        }
    }

    /// Faults come first, and among them those of threads that exited.
    pub fn finish(self) -> Vec<ThreadEnding<'p>> {
        let exits = self.last_exits();
        let is_by_core = self.is_by_core();
        let ending = |thread: ThreadState<'p>| {
            let ThreadState { context, timestamp, recent, fault, .. } = thread;
            let has_exited = exits.get(&context.thread.tid).is_some_and(|&process| process >= context.thread.process);
            let fault = fault.filter(|fault| has_exited || !fault.needs_exit);
            let callers = thread.left_callers.as_deref().unwrap_or(self.stacks[thread.stack.index()].0.at_last_range());
            let last =
                fault.as_ref().is_none_or(|fault| fault.has_handler).then(|| SceneParts::at_end(recent, callers));
            ThreadEnding {
                context,
                is_core: is_by_core || context.thread.tid.0 <= 0,
                has_exited,
                timestamp,
                fault: fault.and_then(|fault| fault.parts.into_scene(self.count)),
                last: last.and_then(|parts| parts.into_scene(self.count)),
            }
        };
        let mut endings: Vec<_> = self.threads.into_iter().map(ending).collect();
        endings.sort_by_key(|ending| {
            let order = if is_by_core { ThreadKey::Unknown(ending.context.cpu) } else { ending.context.thread_key() };
            (Reverse(ending.fault.as_ref().map(|_| ending.has_exited)), order)
        });
        endings
    }

    /// For each thread ID, the process in which it last exited. A thread of a later process has only been given that ID.
    fn last_exits(&self) -> FxHashMap<Tid, ProcessId> {
        let exits = self.recording.side_band.iter().filter(|record| matches!(record.change, Change::Exit { .. }));
        exits.map(|exit| (exit.tid, self.program.history.thread(exit.tid, exit.moment).0.process)).collect()
    }

    fn is_by_core(&self) -> bool {
        self.recording.perf.is_none()
    }

    fn key(&self) -> ThreadKey {
        if self.is_by_core() { ThreadKey::Unknown(self.context.cpu) } else { self.context.thread_key() }
    }

    /// The place of the current thread. An earlier thread with the same ID keeps its own if that has a fault.
    fn own_thread(&self) -> Option<usize> {
        let is_of_another = |&place: &usize| {
            let old = &self.threads[place];
            !self.is_by_core() && old.fault.is_some() && old.context.thread.process != self.context.thread.process
        };
        self.thread.filter(|place| !is_of_another(place))
    }

    /// Brings the current thread up to date, before it runs again.
    fn start_running(&mut self) -> usize {
        let place = self.own_thread().unwrap_or_else(|| self.add_thread());
        let (stack, last_runner) = &mut self.stacks[self.stack.index()];
        if let Some(other) = last_runner.replace(place).filter(|&other| other != place)
            && self.threads[other].stack == self.stack
        {
            self.threads[other].left_callers = Some(stack.at_last_range().to_vec());
        }
        stack.catch_up();
        let (thread, level, depth) = (&mut self.threads[place], self.context.level, stack.at_last_range().len());
        thread.context = self.context;
        thread.stack = self.stack;
        thread.left_callers = None;
        thread.timestamp = self.timestamps[self.queue];
        thread.recent.go_on();
        thread.go_on_at(level, depth);
        self.is_running = true;
        place
    }

    #[cold]
    fn add_thread(&mut self) -> usize {
        let (context, stack, recent) = (self.context, self.stack, RecentExecution::new(self.count));
        self.places.insert(self.key(), self.threads.len());
        self.threads.push(ThreadState { context, stack, timestamp: None, recent, fault: None, left_callers: None });
        *self.thread.insert(self.threads.len() - 1)
    }

    fn take_exception(&mut self, place: usize, exception: Exception) {
        let taken = TakenException::new(self.recording, self.context.cpu, exception);
        let may_be_fault = taken.is_fault() || taken.is_fault_or_interrupt();
        let site = exception.return_address.filter(|_| may_be_fault).map(|address| {
            FaultSite::new(self.program, &self.context, address, self.threads[place].recent.last_range())
        });
        let (thread, stack) = (&mut self.threads[place], &self.stacks[self.stack.index()].0);
        thread.recent.exception = Some(taken);
        // Without a handler in between, an exception means that the one before it was dealt with.
        thread.fault.take_if(|fault| {
            !fault.has_handler && self.context.level == ExceptionLevel::El0 && thread.recent.has_paused
        });
        thread.recent.has_paused = false;
        if may_be_fault && thread.fault.is_none() {
            let needs_exit = !taken.is_fault() && !site.is_some_and(|site| site.is_bad_target());
            let parts = SceneParts::at_fault(thread.recent.clone(), stack, site, thread.context.level);
            thread.fault =
                Some(OpenFault { parts, depth: stack.depth(), has_handler: false, needs_exit, is_depth_lost: false });
        }
    }

    fn note_call(&mut self, callee: &BranchTarget<'p>, is_jump: bool) {
        let Some(place) = self.thread else { return };
        let loaded_image = callee.mapping().map(|mapping| &**self.program.loaded_image(mapping));
        let depth = self.stacks[self.stack.index()].0.depth();
        self.threads[place].recent.call(Location { address: callee.address(), loaded_image }, depth, is_jump);
    }

    fn stack_mut(&mut self, stack: StackId) -> &mut LaggingStack<'p> {
        self.is_running = false;
        self.stacks.resize_with(self.stacks.len().max(stack.index() + 1), Default::default);
        &mut self.stacks[stack.index()].0
    }
}

impl ThreadState<'_> {
    /// What runs after a fault either is back from it, or is its handler.
    fn go_on_at(&mut self, level: ExceptionLevel, depth: usize) {
        self.fault.take_if(|fault| fault.is_over(level, depth));
        if let Some(fault) = &mut self.fault {
            fault.has_handler = true;
        }
    }
}

impl OpenFault<'_> {
    fn is_over(&self, level: ExceptionLevel, depth: usize) -> bool {
        level < self.parts.level || level == self.parts.level && depth <= self.depth && !self.is_depth_lost
    }
}

impl<'p> FlowObserver<'p> for Endings<'p> {
    const WATCHES_JUMPS: bool = true;
    const WATCHES_ALL_FRAMES: bool = true;

    fn chunk(&mut self, chunk: &Chunk) {
        self.queue = chunk.queue.index();
        self.timestamps.resize(self.timestamps.len().max(self.queue + 1), None);
        self.thread = None;
        self.is_running = false;
    }

    fn attribute(&mut self, stack: StackId, context: &Context) {
        self.stack_mut(stack);
        self.stack = stack;
        self.context = *context;
        self.thread = self.places.get(&self.key()).copied();
    }

    #[inline]
    fn range(&mut self, range: &Range<'p>, _: &[Frame<'p>]) {
        let place = self.thread.filter(|_| self.is_running).unwrap_or_else(|| self.start_running());
        self.threads[place].recent.run(range);
    }

    fn filtered_range(&mut self, _: &Range<'p>) {
        self.is_running = false;
        let Some(place) = self.own_thread() else { return };
        let thread = &mut self.threads[place];
        thread.recent.leave_filter();
        thread.go_on_at(self.context.level, self.stacks[self.stack.index()].0.depth());
    }

    fn event(&mut self, packet: &Packet) {
        self.is_running = false;
        if let Packet::Timestamp(timestamp) = *packet {
            self.timestamps[self.queue] = Some(timestamp);
        }
        let Some(place) = self.thread else { return };
        let thread = &mut self.threads[place];
        match *packet {
            Packet::Exception(exception) if !thread.recent.has_left_filter => self.take_exception(place, exception),
            Packet::ExceptionReturn => _ = thread.fault.take_if(|fault| fault.is_depth_lost),
            Packet::Pause => thread.recent.has_paused = true,
            Packet::Loss(loss) if thread.context.cpu == self.context.cpu => {
                thread.recent.loss.get_or_insert(loss);
            }
            _ => {}
        }
    }

    fn push(&mut self, stack: StackId, frame: &Frame<'p>) {
        self.stack_mut(stack).push(frame);
    }

    fn pop(&mut self, stack: StackId) {
        self.stack_mut(stack).pop();
    }

    fn forget(&mut self, _: StackId, _: StackBreak) {
        let thread = self.thread.filter(|_| self.is_by_core()).map(|place| &mut self.threads[place]);
        if let Some(thread) = thread
            && let Some(fault) = &mut thread.fault
        {
            fault.is_depth_lost |= fault.has_handler && thread.context.level == fault.parts.level;
        }
    }

    fn call(&mut self, _: StackId, callee: &BranchTarget<'p>) {
        self.note_call(callee, false);
    }

    fn call_from_untraced(&mut self, _: StackId, callee: &BranchTarget<'p>) {
        self.note_call(callee, false);
    }

    fn tail_call(&mut self, _: StackId, callee: &BranchTarget<'p>) {
        self.note_call(callee, true);
    }
}
