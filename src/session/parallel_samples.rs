//! Consumes batches of samples on all workers, and hands the results on in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::{io, iter};

use crate::frontend::SampleBatch;
use crate::workers::{Pending, Pool, Priority, Workers};

/// One thread writes, and this many make more than it can take. Further ones would only cost memory.
const MOST_BATCHES: usize = 16;

/// Gives `write` each batch's buffer, in order. A buffer is used again as `write` leaves it.
///
/// One thread at a time uses a consumer, so it may keep caches.
pub fn consume_batches<'p, C: Send + 'p, B: Default + Send + 'p>(
    workers: &Workers<'p>,
    new_consumer: impl FnMut() -> C,
    consume: fn(&mut C, SampleBatch<'p>, &mut B),
    mut batches: impl Iterator<Item = SampleBatch<'p>>,
    mut write: impl FnMut(&mut B) -> io::Result<()>,
) -> io::Result<()> {
    let consumers = Arc::new(Pool::<C>::default());
    let buffers = Arc::new(Pool::<B>::default());
    for consumer in iter::repeat_with(new_consumer).take(workers.count().min(MOST_BATCHES)) {
        consumers.give(consumer);
    }
    let backlog = workers.backlog().min(MOST_BATCHES);
    let mut under_way = VecDeque::<Pending<'p, B>>::new();
    loop {
        let batch = batches.next();
        let is_last = batch.is_none();
        if let Some(batch) = batch {
            let consumers = Arc::clone(&consumers);
            let buffers = Arc::clone(&buffers);
            under_way.push_back(workers.start_as(Priority::FollowUp, move |_| {
                let mut consumer = consumers.take().expect("no more jobs run at once than there are consumers");
                let mut buffer = buffers.take().unwrap_or_default();
                consume(&mut consumer, batch, &mut buffer);
                consumers.give(consumer);
                buffer
            }));
        }
        while let is_due = (is_last || under_way.len() >= backlog)
            && let Some(oldest) = under_way.pop_front_if(|oldest| is_due || oldest.is_ready())
        {
            let mut buffer = oldest.wait();
            write(&mut buffer)?;
            buffers.give(buffer);
        }
        if is_last {
            return Ok(());
        }
    }
}
