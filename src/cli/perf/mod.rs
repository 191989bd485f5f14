//! What is there for scripts that were written for perf: its forms of `report`, its settings, and its other options' names.

pub mod build_ids;
pub mod cache;
pub mod refusal;
pub mod report;
