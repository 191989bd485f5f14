//! Runs jobs on a fixed number of threads, and hands each result to whoever waits for it.
//!
//! The thread that starts the jobs is one of them: while it waits for a result, it runs jobs too.
//! Jobs never wait for one another, so no number of threads can deadlock.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{iter, thread};

use crossbeam_channel::{Receiver, Sender};

/// Which thread runs a job.
#[derive(Clone, Copy)]
pub struct WorkerId(usize);

impl WorkerId {
    /// The thread that starts the jobs.
    pub const STARTER: Self = Self(0);
}

type Job<'job, T = ()> = Box<dyn FnOnce(WorkerId) -> T + Send + 'job>;

/// A pool of threads that runs jobs.
pub struct Workers<'job> {
    /// `None` if the calling thread does all the work.
    queues: Option<([Sender<Job<'job>>; PRIORITIES], Waiting<'job>)>,
    count: usize,
}

/// Which of the jobs that wait is run first.
#[derive(Clone, Copy)]
pub enum Priority {
    /// It takes work off the starting thread, which all others wait for.
    Relief,
    /// It takes up what another job made. That is then still in a cache, and its memory is soon free.
    FollowUp,
    Fresh,
}

const PRIORITIES: usize = 3;

/// The jobs that have not started, by their urgency.
#[derive(Clone)]
pub struct Waiting<'job>([Receiver<Job<'job>>; PRIORITIES]);

impl<'job> Waiting<'job> {
    fn try_next(&self) -> Option<Job<'job>> {
        self.0.iter().find_map(|queue| queue.try_recv().ok())
    }

    /// `None` once no more can come.
    fn next(&self) -> Option<Job<'job>> {
        crossbeam_channel::select_biased! {
            recv(self.0[0]) -> job => job.ok(),
            recv(self.0[1]) -> job => job.ok(),
            recv(self.0[2]) -> job => job.ok(),
        }
    }
}

/// A job whose result can be waited for.
pub enum Pending<'job, T> {
    Deferred(Job<'job, T>),
    Running { result: Receiver<T>, others: Waiting<'job> },
}

impl<'job> Workers<'job> {
    /// No threads: a job runs when its result is waited for.
    pub const INLINE: &'job Self = &Self::NO_THREADS;
    const NO_THREADS: Self = Self { queues: None, count: 1 };

    /// Runs `body` with `jobs` threads in all. Jobs that have not started when it returns are dropped.
    pub fn scoped<T>(jobs: NonZeroUsize, body: impl FnOnce(&Self) -> T) -> T {
        let channels = [(); PRIORITIES].map(|()| crossbeam_channel::unbounded());
        let waiting = Waiting(channels.each_ref().map(|(_, receiver)| receiver.clone()));
        let queues = channels.map(|(sender, _)| sender);
        thread::scope(|scope| {
            // Where the system refuses a thread, the others do its share.
            let start = |&index: &usize| {
                let waiting = waiting.clone();
                let work = move || iter::from_fn(|| waiting.next()).for_each(|job| job(WorkerId(index)));
                thread::Builder::new().spawn_scoped(scope, work).is_ok()
            };
            let count = 1 + (1..jobs.get()).take_while(start).count();
            let result = body(&Self { queues: (count > 1).then(|| (queues, waiting.clone())), count });
            iter::from_fn(|| waiting.try_next()).for_each(drop);
            result
        })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// How many jobs of one kind to have under way, so that no thread runs dry.
    pub fn backlog(&self) -> usize {
        if self.queues.is_some() { 2 * self.count } else { 1 }
    }

    pub fn start<T: Send + 'job>(&self, job: impl FnOnce(WorkerId) -> T + Send + 'job) -> Pending<'job, T> {
        self.start_as(Priority::Fresh, job)
    }

    pub fn start_as<T: Send + 'job>(
        &self,
        priority: Priority,
        job: impl FnOnce(WorkerId) -> T + Send + 'job,
    ) -> Pending<'job, T> {
        let Some((queues, waiting)) = &self.queues else { return Pending::Deferred(Box::new(job)) };
        let (sender, result) = crossbeam_channel::bounded(1);
        // Either send fails only if the other side has stopped, and then nobody wants the result.
        let _ = queues[priority as usize].send(Box::new(move |worker| drop(sender.send(job(worker)))));
        Pending::Running { result, others: waiting.clone() }
    }
}

impl<T> Pending<'_, T> {
    /// Only the thread that started the job may wait for it.
    pub fn wait(self) -> T {
        match self {
            Self::Deferred(job) => job(WorkerId::STARTER),
            Self::Running { result, others } => {
                while result.is_empty()
                    && let Some(job) = others.try_next()
                {
                    job(WorkerId::STARTER);
                }
                result.recv().expect("a job ends with a result unless it panics")
            }
        }
    }

    pub fn is_ready(&self) -> bool {
        match self {
            Self::Deferred(_) => true,
            Self::Running { result, .. } => !result.is_empty(),
        }
    }
}

/// Keeps a bounded number of jobs under way, and gives their results in the order in which they started.
pub struct JobWindow<'job, T> {
    under_way: VecDeque<Pending<'job, T>>,
    size: usize,
}

impl<'job, T> JobWindow<'job, T> {
    pub fn new(size: usize) -> Self {
        Self { under_way: VecDeque::new(), size }
    }

    /// Adds the jobs that `start` starts, until it has so many `more` than its size.
    pub fn overfill(&mut self, more: usize, start: impl FnMut() -> Option<Pending<'job, T>>) {
        let room = (self.size + more).saturating_sub(self.under_way.len());
        self.under_way.extend(iter::from_fn(start).take(room));
    }

    /// Fills the window with the jobs that `start` starts, and waits for the oldest. `None` once all are done.
    pub fn next(&mut self, start: impl FnMut() -> Option<Pending<'job, T>>) -> Option<T> {
        self.overfill(0, start);
        self.under_way.pop_front().map(Pending::wait)
    }
}

/// A value for each worker, such as a cache or a set of counters.
pub struct PerWorker<T>(Box<[Mutex<T>]>);

impl<T> PerWorker<T> {
    pub fn new(count: usize, make: impl FnMut() -> T) -> Self {
        Self(iter::repeat_with(make).take(count).map(Mutex::new).collect())
    }

    pub fn get(&self, worker: WorkerId) -> MutexGuard<'_, T> {
        self.0[worker.0].lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn each(&self) -> impl Iterator<Item = MutexGuard<'_, T>> {
        (0..self.0.len()).map(|index| self.get(WorkerId(index)))
    }
}

/// Buffers that are kept for reuse. Fresh memory costs a page fault for every 4 KiB, which is more
/// than filling it does.
pub struct Pool<T>(Mutex<Vec<T>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Pool<T> {
    pub fn take(&self) -> Option<T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).pop()
    }

    pub fn give(&self, buffer: T) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(buffer);
    }
}
