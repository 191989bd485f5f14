//! A file or folder for each question about the execution. Each yields plain data.

pub mod annotation;
pub mod call_tree;
pub mod calls;
pub mod clock_fit;
pub mod code_stats;
pub mod coverage;
pub mod diff;
pub mod edges;
pub mod endings;
pub mod events;
pub mod executions;
pub mod function_name;
pub mod profile;
pub mod report;
pub mod sample_table;
pub mod source;
pub mod stacks;
pub mod taken_exception;
pub mod timeline;
