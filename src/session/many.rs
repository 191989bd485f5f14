//! Shares the cores out among many recordings.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use crate::workers::{JobWindow, Pending, Workers};

/// A recording smaller than this is over before it can keep all cores busy.
const SMALL_RECORDING: u64 = 8 << 20;

/// Calls `decode` with each path and the number of threads that it may use, and gives the results
/// to `take` in order. Small recordings are decoded side by side, and a large one on all threads.
pub fn for_each_recording<T: Send, E>(
    paths: &[PathBuf],
    jobs: NonZeroUsize,
    decode: impl Fn(&Path, NonZeroUsize) -> T + Sync,
    mut take: impl FnMut(&Path, T) -> Result<(), E>,
) -> Result<(), E> {
    let decode = &decode;
    Workers::scoped(jobs, |workers| {
        let mut starts = paths.iter().map(|path| {
            if path.metadata().is_ok_and(|file| file.is_file() && file.len() < SMALL_RECORDING) {
                workers.start(move |_| decode(path, NonZeroUsize::MIN))
            } else {
                Pending::Deferred(Box::new(move |_| decode(path, jobs)))
            }
        });
        let mut window = JobWindow::new(workers.backlog());
        let results = std::iter::from_fn(|| window.next(|| starts.next()));
        paths.iter().zip(results).try_for_each(|(path, result)| take(path, result))
    })
}
