//! A file or folder for each question about the execution. Each yields plain data.

pub mod call_tree;
pub mod code_stats;
pub mod edges;
pub mod events;
pub mod function_name;
pub mod profile;
pub mod report;
pub mod source;
pub mod stacks;
pub mod timeline;
