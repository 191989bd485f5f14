//! A tracepoint's `print fmt`, with which the kernel turns its fields into text.
//!
//! It is a `printf` template and its arguments, which are C expressions over the fields. The usual operators and the
//! kernel's helpers for flags and symbolic values are understood. A call to any other function of the kernel is not.

mod evaluate;
mod parse;
mod template;

use self::evaluate::TracepointSample;
use self::parse::Expression;
use super::TracepointField;

/// The way in which the kernel prints one tracepoint.
#[derive(Clone, Debug)]
pub struct PrintFormat {
    template: Vec<u8>,
    arguments: Vec<Expression>,
}

impl PrintFormat {
    /// `None` if the text is not understood.
    pub fn parse(text: &str) -> Option<Self> {
        let mut arguments = parse::list(text)?.into_iter();
        let Expression::Text(template) = arguments.next()? else { return None };
        Some(Self { template, arguments: arguments.collect() })
    }

    /// The text of a sample's raw data, not escaped. `None` if it takes more than the sample has.
    pub fn print(&self, fields: &[TracepointField], raw: &[u8]) -> Option<Vec<u8>> {
        let fields = TracepointSample { fields, raw };
        template::fill(&self.template, self.arguments.iter().map(|argument| fields.evaluate(argument)))
    }
}
