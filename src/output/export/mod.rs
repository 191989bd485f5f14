//! Calls for other tools to draw: a timeline for Perfetto, and flame graphs.

mod flame;
mod perfetto;
mod perfetto_messages;
mod perfetto_stream;

pub use flame::Flames;
pub use perfetto::PerfettoWriter;
