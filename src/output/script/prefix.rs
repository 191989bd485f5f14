//! The start of a line, which changes only with the thread, the CPU or the time.

use super::ScriptLayout;
use crate::output::OutBuf;
use crate::output::fields::{Field, columns};
use crate::process::History;
use crate::queue::Context;

/// The prefixes of one CPU's samples.
#[derive(Default)]
pub struct LinePrefix {
    context: Option<Context>,
    /// The time in the units that are shown.
    shown_time: u64,
    thread_len: usize,
    /// The columns up to the time.
    pub heading: OutBuf,
    pub instructions: OutBuf,
    pub branches: OutBuf,
}

impl LinePrefix {
    #[inline]
    pub fn update(&mut self, layout: &ScriptLayout, history: &History, context: &Context, time: u64) {
        let time = layout.time.of(time).filter(|_| layout.style.fields.has(Field::Time));
        let shown_time = time.map_or(0, |time| if layout.style.nanoseconds { time } else { time / 1000 });
        if self.context.as_ref() != Some(context) || self.shown_time != shown_time {
            self.shown_time = shown_time;
            self.render(layout, history, context, time);
        }
    }

    #[inline(never)]
    fn render(&mut self, layout: &ScriptLayout, history: &History, context: &Context, time: Option<u64>) {
        if self.context.replace(*context) != Some(*context) {
            self.heading.clear();
            columns::thread(&mut self.heading, layout.style.fields, history, &context.thread, context.cpu);
            self.thread_len = self.heading.len();
        }
        self.heading.truncate(self.thread_len);
        if let Some(time) = time {
            columns::time(&mut self.heading, time, layout.style.nanoseconds);
        }
        let instructions =
            layout.sampling.period.map(|period| (&mut self.instructions, period.get(), &layout.instructions_name));
        let branches = layout.sampling.branches.map(|_| (&mut self.branches, 1, &layout.branches_name));
        for (text, period, name) in instructions.into_iter().chain(branches) {
            text.clear();
            text.push(self.heading.bytes());
            columns::period_and_event(text, layout.style.fields, period, name, layout.style.name_width);
        }
    }
}
