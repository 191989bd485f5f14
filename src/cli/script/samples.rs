//! Writes the samples of a trace, by the quickest way that gives what was asked for.

use std::io::{self, Write};

use crate::decode::DecodeInput;
use crate::frontend::{Batcher, SerialSampler};
use crate::output::script::{
    EventSource, Excerpt, Field, Fields, Filtered, Format, JsonLines, Layout, Lines, RichLines, Sequence, Sources,
};
use crate::output::{Renderer, write_batches};
use crate::queue::{DecodeTotals, Order};
use crate::session::Filter;
use crate::workers::Workers;

/// The fields that depend on earlier samples.
const SEQUENTIAL: Fields = Fields::of(&[Field::Callindent, Field::Srccode, Field::Ipc]);
/// The other fields that [`Lines`] lacks.
const RICH: Fields = Fields::of(&[Field::Srcline, Field::Disasm, Field::Misc]);

pub struct Job<'p> {
    pub trace: &'p DecodeInput,
    pub order: Order,
    pub layout: &'p Layout,
    pub filter: &'p Filter,
    pub sources: &'p Sources,
    pub excerpt: Excerpt,
    pub json: bool,
}

/// How many bytes were written, and the totals of the decode.
type Written = io::Result<(u64, DecodeTotals)>;

impl<'p> Job<'p> {
    pub fn run(&self, workers: &Workers<'p>, events: Option<&mut dyn EventSource>, out: &mut impl Write) -> Written {
        let (program, layout, sources) = (&self.trace.program, self.layout, self.sources);
        if self.json {
            self.write(workers, || JsonLines::new(program, layout, sources), events, out)
        } else if layout.fields.has_any(RICH.with(SEQUENTIAL)) || layout.call_chain.is_some() {
            self.write(workers, || RichLines::new(program, layout, sources), events, out)
        } else if self.filter.is_open() && events.is_none() && !self.is_sequential() {
            self.in_parallel(workers, || Lines::new(program, layout.clone()), out)
        } else {
            self.write(workers, || Lines::new(program, layout.clone()), events, out)
        }
    }

    fn is_sequential(&self) -> bool {
        self.layout.fields.has_any(SEQUENTIAL) || self.layout.call_chain.is_some() || self.excerpt != Excerpt::default()
    }

    fn write<F: Format<'p>>(
        &self,
        workers: &Workers<'p>,
        format: impl Fn() -> F,
        events: Option<&mut dyn EventSource>,
        out: &mut impl Write,
    ) -> Written {
        let (program, layout) = (&self.trace.program, self.layout);
        if events.is_none() && !self.is_sequential() {
            return self.in_parallel(workers, || Filtered::new(program, self.filter, format()), out);
        }
        let events = events.map(|events| events as &mut dyn EventSource);
        let mut sequence = Sequence::new((program, layout, self.filter), self.excerpt, format(), events, out);
        let keeps_stacks = layout.call_chain.is_some() || layout.fields.has(Field::Callindent);
        let mut player = SerialSampler::new(program, layout.sampling, keeps_stacks);
        if let Excerpt { skip: 0, last: Some(count) } = self.excerpt
            && !(self.filter.tests_locations() || self.filter.tests_times() || layout.fields.has(Field::Ipc))
        {
            player.want_only_last(count.get() as u64);
        }
        let mut drain = self.trace.drain(workers, self.order);
        while !sequence.has_failed() && drain.turn(|turn| player.take_turn(turn, &mut sequence)).is_some() {}
        player.finish(&mut sequence);
        Ok((sequence.finish()?, drain.supply().totals().clone()))
    }

    fn in_parallel<R: Renderer<'p>>(
        &self,
        workers: &Workers<'p>,
        renderer: impl FnMut() -> R,
        out: &mut impl Write,
    ) -> Written {
        let trace = self.trace;
        let (mut drain, mut batcher) =
            (trace.drain(workers, self.order), Batcher::new(&trace.program, self.layout.sampling));
        let batches = std::iter::from_fn(|| batcher.next(&mut drain));
        Ok((write_batches(workers, renderer, batches, out)?, drain.supply().totals().clone()))
    }
}
