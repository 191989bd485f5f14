//! Calls for other tools to draw: a timeline for Perfetto, and flame graphs.

mod flame;
mod interpolation;
mod perfetto;
mod timeline;

pub use flame::Flames;
pub use timeline::{Clock, Timeline};
