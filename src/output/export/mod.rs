//! Calls for other tools to draw: a timeline for Perfetto, and flame graphs.

mod flame;
mod perfetto;

pub use flame::Flames;
pub use perfetto::PerfettoWriter;
