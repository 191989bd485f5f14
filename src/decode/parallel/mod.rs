mod group;
mod job;
mod scheduler;
mod split;
mod stitch;
pub use scheduler::Scheduler;
