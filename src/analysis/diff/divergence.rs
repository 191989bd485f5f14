//! Finds the first place at which two runs take different paths.
//!
//! No path is kept whole. A first replay of each run hashes every thread's steps, with a checkpoint after each window.
//! If threads differ, a second keeps the steps of the first window that differs, and a third describes the one step.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{ComparedCode, Step};
use crate::analysis::stacks::StackId;
use crate::base::Tid;
use crate::code::{InstructionRef, Location, Program};
use crate::image::SourceLine;
use crate::process::Thread;

/// How many steps lie between two checkpoints.
const WINDOW: u64 = 4096;

/// A run whose steps can be gone through again and again.
pub trait PathReplay<'p> {
    fn program(&self) -> &'p Program;

    /// Returns the [blocks that were cut short](super::StepObserver::cut_blocks) at the end.
    fn for_each_step(&mut self, compared: ComparedCode, take: impl FnMut(&Step<'_, 'p>)) -> Vec<Option<u64>>;
}

/// One of the two runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Run {
    Old,
    New,
}

/// An instruction, in words that do not depend on where its binary was loaded.
#[derive(Clone)]
pub struct CodePosition {
    pub binary: String,
    pub function: Option<String>,
    /// From the start of the function, or else of the file.
    pub offset: u64,
    pub line: Option<SourceLine>,
}

impl CodePosition {
    fn of(site: InstructionRef<'_>) -> Self {
        let (image, address) = (&site.view.loaded_image, site.address());
        let symbol = image.symbol(address);
        Self {
            binary: image.name().to_owned(),
            function: symbol.map(|symbol| symbol.name.to_owned()),
            offset: symbol.map_or_else(|| image.dso_offset(address), |symbol| address.offset_from(symbol.start)),
            line: Location::from(site).source_line(),
        }
    }
}

/// What a thread of one run does where the runs part.
pub struct Continuation {
    pub name: String,
    pub tid: Tid,
    /// Its next instruction and then the calls that led there, innermost first. Empty if its trace ends here.
    pub stack: Vec<CodePosition>,
}

/// The place at which two runs part.
pub struct Divergence {
    /// How many instructions the thread had run in both.
    pub instructions: u64,
    /// The last instruction that both ran, unless they differ from the start.
    pub last_common: Option<CodePosition>,
    /// `None` if the run has no such thread.
    pub old: Option<Continuation>,
    pub new: Option<Continuation>,
    /// How many threads differ, this one included.
    pub threads: usize,
}

impl Divergence {
    pub fn continuation(&self, run: Run) -> Option<&Continuation> {
        if run == Run::Old { self.old.as_ref() } else { self.new.as_ref() }
    }
}

/// A thread's path, as hashes.
struct PathDigest {
    stack: StackId,
    thread: Thread,
    steps: u64,
    hash: u64,
    checkpoints: Vec<u64>,
    /// How many instructions of its last block ran, if it ends within that, as it does in a crash.
    cut_block: Option<u64>,
}

/// Threads that stand for each other, and differ. One is `None` if its run has fewer threads.
struct ThreadPair {
    threads: [Option<PathDigest>; 2],
    /// No earlier step differs.
    step: u64,
}

/// One step in words.
struct DescribedStep {
    /// Its place among the steps of all threads.
    serial: u64,
    instructions: u64,
    from: Option<CodePosition>,
    stack: Vec<CodePosition>,
}

impl DescribedStep {
    fn of(step: &Step<'_, '_>, serial: u64) -> Self {
        let sites = std::iter::once(step.to).chain(step.frames.iter().rev().map(|frame| frame.site));
        let (from, stack) = (step.from.map(CodePosition::of), sites.map(CodePosition::of).collect());
        Self { serial, instructions: step.instructions, from, stack }
    }
}

/// `None` if each thread of one run has a thread in the other that took the very same path.
pub fn first_divergence<'p>(runs: &mut [impl PathReplay<'p>; 2]) -> Option<Divergence> {
    let mut compared = ComparedCode::User;
    let mut digests = runs.each_mut().map(|run| digest(run, compared));
    if digests.iter().all(Vec::is_empty) {
        compared = ComparedCode::AnyLevel;
        digests = runs.each_mut().map(|run| digest(run, compared));
    }
    let programs = runs.each_ref().map(PathReplay::program);
    let mut pairs = pair_threads(digests, programs);
    if pairs.is_empty() {
        return None;
    }

    let [old, new] = [0, 1].map(|side| windows(&mut runs[side], compared, &pairs, side));
    for (pair, (old, new)) in pairs.iter_mut().zip(old.iter().zip(&new)) {
        pair.step += common_prefix(old, new);
    }

    let [old, new] = [0, 1].map(|side| describe(&mut runs[side], compared, &pairs, side));
    let threads = pairs.len();
    // A thread that only ends early or is missing is more likely an effect than the cause.
    let order = |steps: &[Option<DescribedStep>; 2]| {
        (steps.iter().any(Option::is_none), steps.iter().flatten().next().map(|step| step.serial))
    };
    let described = old.into_iter().zip(new).map(|(old, new)| [old, new]);
    let (pair, steps) = pairs.into_iter().zip(described).min_by_key(|(_, steps)| order(steps))?;
    let steps = describe_within_block(runs, compared, &pair).unwrap_or(steps);
    let [old, new] = [0, 1].map(|side| {
        let thread = pair.threads[side].as_ref()?.thread;
        let stack = steps[side].as_ref().map(|step| step.stack.clone()).unwrap_or_default();
        Some(Continuation { name: programs[side].history.name(&thread), tid: thread.tid, stack })
    });
    let step = steps.into_iter().flatten().next()?;
    Some(Divergence { instructions: step.instructions, last_common: step.from, old, new, threads })
}

fn common_prefix(old: &[u64], new: &[u64]) -> u64 {
    old.iter().zip(new).take_while(|(old, new)| old == new).count() as u64
}

/// The threads' paths in the order of their IDs, which is usually that in which they were made.
fn digest<'p>(run: &mut impl PathReplay<'p>, compared: ComparedCode) -> Vec<PathDigest> {
    const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    let mut digests: Vec<Option<PathDigest>> = Vec::new();
    let cut_blocks = run.for_each_step(compared, |&Step { stack, context, place, .. }| {
        let thread = context.thread;
        let new = || PathDigest { stack, thread, steps: 0, hash: 0, checkpoints: Vec::new(), cut_block: None };
        let digest = stack.entry(&mut digests).get_or_insert_with(new);
        digest.thread = thread;
        digest.hash = (digest.hash ^ place).wrapping_mul(MULTIPLIER).rotate_left(29);
        digest.steps += 1;
        if digest.steps.is_multiple_of(WINDOW) {
            digest.checkpoints.push(digest.hash);
        }
    });
    let with_cut = |(digest, cut_block): (Option<PathDigest>, _)| Some(PathDigest { cut_block, ..digest? });
    let mut digests: Vec<_> = digests.into_iter().zip(cut_blocks).filter_map(with_cut).collect();
    digests.sort_by_key(|digest| digest.thread.tid);
    digests
}

/// Sets aside the threads with equal paths. The others are paired by name, and then in order.
fn pair_threads([old, new]: [Vec<PathDigest>; 2], programs: [&Program; 2]) -> Vec<ThreadPair> {
    let (_, rest) = pair_by([old, new], |_, digest| (digest.steps, digest.hash, digest.cut_block));
    let (named, [old, new]) = pair_by(rest, |side, digest| programs[side].history.name(&digest.thread));
    let (mut old, mut new) = (old.into_iter(), new.into_iter());
    let others = std::iter::from_fn(|| Some([old.next(), new.next()]).filter(|pair| pair.iter().any(Option::is_some)));
    let pair = |threads: [Option<PathDigest>; 2]| {
        let equal_windows = match &threads {
            [Some(old), Some(new)] => common_prefix(&old.checkpoints, &new.checkpoints),
            _ => 0,
        };
        ThreadPair { threads, step: equal_windows * WINDOW }
    };
    named.into_iter().map(|threads| threads.map(Some)).chain(others).map(pair).collect()
}

/// The pairs of threads with equal keys, and each run's other threads.
fn pair_by<K: Ord>(
    [old, new]: [Vec<PathDigest>; 2],
    key: impl Fn(usize, &PathDigest) -> K,
) -> (Vec<[PathDigest; 2]>, [Vec<PathDigest>; 2]) {
    let mut waiting = BTreeMap::<K, Vec<PathDigest>>::new();
    new.into_iter().rev().for_each(|digest| waiting.entry(key(1, &digest)).or_default().push(digest));
    let (mut pairs, mut other_old) = (Vec::new(), Vec::new());
    for digest in old {
        match waiting.get_mut(&key(0, &digest)).and_then(Vec::pop) {
            Some(partner) => pairs.push([digest, partner]),
            None => other_old.push(digest),
        }
    }
    let mut other_new: Vec<_> = waiting.into_values().flatten().collect();
    other_new.sort_by_key(|digest| digest.thread.tid);
    (pairs, [other_old, other_new])
}

/// Gives `take` the `count` steps from each pair's own on, with the pair's index and the step's serial.
fn for_each_step_of<'p>(
    run: &mut impl PathReplay<'p>,
    compared: ComparedCode,
    wanted: impl Iterator<Item = (Option<StackId>, u64)>,
    count: u64,
    mut take: impl FnMut(usize, u64, &Step<'_, 'p>),
) {
    let by_stack: FxHashMap<_, _> =
        wanted.enumerate().filter_map(|(index, (stack, first))| Some((stack?.index(), (index, first)))).collect();
    let stacks = by_stack.keys().max().map_or(0, |last| last + 1);
    let by_stack: Vec<_> = (0..stacks).map(|stack| by_stack.get(&stack).copied()).collect();
    let mut serial = 0;
    run.for_each_step(compared, |step| {
        serial += 1;
        if let Some(&Some((index, first))) = by_stack.get(step.stack.index())
            && step.number.wrapping_sub(first) < count
        {
            take(index, serial, step);
        }
    });
}

fn first_steps(pairs: &[ThreadPair], side: usize) -> impl Iterator<Item = (Option<StackId>, u64)> {
    pairs.iter().map(move |pair| (pair.threads[side].as_ref().map(|digest| digest.stack), pair.step))
}

fn windows<'p>(
    run: &mut impl PathReplay<'p>,
    compared: ComparedCode,
    pairs: &[ThreadPair],
    side: usize,
) -> Vec<Vec<u64>> {
    let mut windows = vec![Vec::new(); pairs.len()];
    for_each_step_of(run, compared, first_steps(pairs, side), WINDOW, |pair, _, step| windows[pair].push(step.place));
    windows
}

fn describe<'p>(
    run: &mut impl PathReplay<'p>,
    compared: ComparedCode,
    pairs: &[ThreadPair],
    side: usize,
) -> Vec<Option<DescribedStep>> {
    let mut steps: Vec<_> = pairs.iter().map(|_| None).collect();
    for_each_step_of(run, compared, first_steps(pairs, side), 1, |pair, serial, step| {
        steps[pair] = Some(DescribedStep::of(step, serial));
    });
    steps
}

/// Where the runs part, if one of them ends within the last block that both have entered.
fn describe_within_block<'p>(
    runs: &mut [impl PathReplay<'p>; 2],
    compared: ComparedCode,
    pair: &ThreadPair,
) -> Option<[Option<DescribedStep>; 2]> {
    let cuts = pair.threads.each_ref().map(|digest| digest.as_ref().filter(|it| it.steps == pair.step)?.cut_block);
    let common = cuts.into_iter().flatten().min()?;
    let goes_on = usize::from(cuts[0] == Some(common));
    let wanted = std::iter::once((Some(pair.threads[goes_on].as_ref()?.stack), pair.step - 1));
    let mut steps = [None, None];
    for_each_step_of(&mut runs[goes_on], compared, wanted, 1, |_, serial, step| {
        steps[goes_on] = step.within_block(common).map(|step| DescribedStep::of(&step, serial));
    });
    steps[goes_on].is_some().then_some(steps)
}
