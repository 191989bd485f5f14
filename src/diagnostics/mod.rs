//! Words every loss and defect, with advice on what to do about it.

mod findings;

pub use findings::{Finding, findings, input_findings};
