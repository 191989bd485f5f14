//! Ways into the private stages, for the fuzz targets and the benchmarks. This is no stable API.

#![allow(missing_docs)]

pub mod fuzzing;
pub mod stages;
