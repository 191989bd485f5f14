//! Tests that run the `csdecode` binary. They are one executable, since each executable is slow to link.

#[path = "../support/mod.rs"]
pub mod support;

pub mod command;
