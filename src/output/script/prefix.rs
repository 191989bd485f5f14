//! The start of a line, which changes only with the thread, the CPU or the time.

use super::{Field, Layout, columns};
use crate::output::OutBuf;
use crate::process::History;
use crate::queue::Context;

/// The prefixes of one CPU's samples.
#[derive(Default)]
pub struct Prefix {
    context: Option<Context>,
    /// The time in the units that are shown.
    shown_time: u64,
    who_len: usize,
    /// The columns up to the time.
    pub stamp: OutBuf,
    pub instructions: OutBuf,
    pub branches: OutBuf,
}

impl Prefix {
    #[inline]
    pub fn update(&mut self, layout: &Layout, history: &History, context: &Context, time: u64) {
        let time = layout.time.of(time).filter(|_| layout.fields.has(Field::Time));
        let shown_time = time.map_or(0, |time| if layout.nanoseconds { time } else { time / 1000 });
        if self.context.as_ref() != Some(context) || self.shown_time != shown_time {
            self.shown_time = shown_time;
            self.render(layout, history, context, time);
        }
    }

    #[inline(never)]
    fn render(&mut self, layout: &Layout, history: &History, context: &Context, time: Option<u64>) {
        if self.context.replace(*context) != Some(*context) {
            self.stamp.clear();
            columns::who(&mut self.stamp, layout.fields, history, &context.thread, context.cpu);
            self.who_len = self.stamp.len();
        }
        self.stamp.truncate(self.who_len);
        if let Some(time) = time {
            columns::time(&mut self.stamp, time, layout.nanoseconds);
        }
        let instructions =
            layout.sampling.period.map(|period| (&mut self.instructions, period.get(), &layout.instructions_name));
        let branches = layout.sampling.branches.map(|_| (&mut self.branches, 1, &layout.branches_name));
        for (text, period, name) in instructions.into_iter().chain(branches) {
            text.clear();
            text.push(self.stamp.bytes());
            columns::what(text, layout.fields, period, name, layout.name_width);
        }
    }
}
