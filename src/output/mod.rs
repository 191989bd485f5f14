//! A file per format that csdecode writes.

pub mod profile;
