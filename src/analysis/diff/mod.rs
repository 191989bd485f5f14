//! How two executions differ: in the counts of their functions, and in the path that they took.

mod counts;
mod divergence;
mod steps;

pub use counts::{CountDiff, FunctionChange, FunctionProfile, GrowthLimit};
pub use divergence::{CodePosition, Continuation, Divergence, PathReplay, Run, first_divergence};
pub use steps::{ComparedCode, Step, StepObserver};
