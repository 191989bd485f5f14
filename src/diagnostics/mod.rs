//! Words every loss and defect, with advice on what to do about it.

mod advice;
mod causes;
mod conclusion;
mod findings;
pub mod info;
pub mod profile;

pub use conclusion::Conclusion;
pub use findings::Finding;

use self::conclusion::why_nothing_decoded;
use self::findings::{findings, input_findings};
