//! Renders batches of samples on all workers, and writes them in order.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

use super::Text;
use crate::frontend::Batch;
use crate::workers::{Pending, PerWorker, Spares, Workers};

/// Turns a batch into bytes. Each worker has its own, so it may keep caches.
pub trait Renderer<'p>: Send + 'p {
    fn render(&mut self, batch: Batch<'p>, text: &mut Text);
}

/// Returns how many bytes were written.
pub fn write_batches<'p, R: Renderer<'p>>(
    workers: &Workers<'p>,
    new_renderer: impl FnMut() -> R,
    mut batches: impl Iterator<Item = Batch<'p>>,
    out: &mut impl Write,
) -> io::Result<u64> {
    let shared = Arc::new((PerWorker::new(workers.count(), new_renderer), Spares::<Text>::default()));
    let (mut under_way, mut written) = (VecDeque::<Pending<'p, Text>>::new(), 0);
    loop {
        let batch = batches.next();
        let is_last = batch.is_none();
        if let Some(batch) = batch {
            let shared = Arc::clone(&shared);
            under_way.push_back(workers.start(move |worker| {
                let mut text = shared.1.take().unwrap_or_default();
                shared.0.get(worker).render(batch, &mut text);
                text
            }));
        }
        while let is_due = (is_last || under_way.len() >= workers.backlog())
            && let Some(oldest) = under_way.pop_front_if(|oldest| is_due || oldest.is_ready())
        {
            let mut text = oldest.wait();
            out.write_all(text.bytes())?;
            written += text.len() as u64;
            text.clear();
            shared.1.give(text);
        }
        if is_last {
            return Ok(written);
        }
    }
}
