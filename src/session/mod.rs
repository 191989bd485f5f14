//! The one way to run a decode.

mod filter;

pub use filter::{Criteria, Filter};
