//! A file or folder for each question about the execution. Each yields plain data.

pub mod call_tree;
pub mod edges;
pub mod stacks;
