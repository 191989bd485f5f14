//! Renders batches of samples on all workers, and writes them in order.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::iter;
use std::sync::Arc;

use super::OutBuf;
use crate::frontend::Batch;
use crate::workers::{Pending, Pool, Priority, Workers};

/// One thread writes, and this many make more than it can take. Further ones would only cost memory.
const MOST_BATCHES: usize = 16;

/// Turns a batch into bytes. One thread at a time uses it, so it may keep caches.
pub trait Renderer<'p>: Send + 'p {
    fn render(&mut self, batch: Batch<'p>, text: &mut OutBuf);
}

/// Returns how many bytes were written.
pub fn write_batches<'p, R: Renderer<'p>>(
    workers: &Workers<'p>,
    new_renderer: impl FnMut() -> R,
    batches: impl Iterator<Item = Batch<'p>>,
    out: &mut impl Write,
) -> io::Result<u64> {
    let mut written = 0;
    render_batches(workers, new_renderer, R::render, batches, |text: &mut OutBuf| {
        out.write_all(text.bytes())?;
        written += text.len() as u64;
        text.clear();
        Ok(())
    })?;
    Ok(written)
}

/// Hands each batch's result to `take`, in order. A result is used again as `take` leaves it.
pub fn render_batches<'p, R: Send + 'p, T: Default + Send + 'p>(
    workers: &Workers<'p>,
    new_renderer: impl FnMut() -> R,
    render: fn(&mut R, Batch<'p>, &mut T),
    mut batches: impl Iterator<Item = Batch<'p>>,
    mut take: impl FnMut(&mut T) -> io::Result<()>,
) -> io::Result<()> {
    let (renderers, results) = (Pool::<R>::default(), Pool::<T>::default());
    iter::repeat_with(new_renderer)
        .take(workers.count().min(MOST_BATCHES))
        .for_each(|renderer| renderers.give(renderer));
    let (shared, backlog) = (Arc::new((renderers, results)), workers.backlog().min(MOST_BATCHES));
    let mut under_way = VecDeque::<Pending<'p, T>>::new();
    loop {
        let batch = batches.next();
        let is_last = batch.is_none();
        if let Some(batch) = batch {
            let shared = Arc::clone(&shared);
            under_way.push_back(workers.start_as(Priority::FollowUp, move |_| {
                let mut renderer = shared.0.take().expect("no more jobs run at once than there are renderers");
                let mut result = shared.1.take().unwrap_or_default();
                render(&mut renderer, batch, &mut result);
                shared.0.give(renderer);
                result
            }));
        }
        while let is_due = (is_last || under_way.len() >= backlog)
            && let Some(oldest) = under_way.pop_front_if(|oldest| is_due || oldest.is_ready())
        {
            let mut result = oldest.wait();
            take(&mut result)?;
            shared.1.give(result);
        }
        if is_last {
            return Ok(());
        }
    }
}
