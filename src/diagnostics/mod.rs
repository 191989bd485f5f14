//! Words every loss and defect, with advice on what to do about it.

mod advice;
mod causes;
mod clock;
mod code_advice;
mod conclusion;
mod findings;
pub mod info;
mod no_samples;
pub mod profile;
#[cfg(feature = "cli")]
#[cfg(all(any(target_os = "linux", target_os = "android"), any(target_arch = "aarch64", target_arch = "x86_64")))]
pub mod recording;
mod settings;

pub use conclusion::Conclusion;
pub use findings::Finding;
pub use no_samples::{why_no_events, why_no_samples};

use self::conclusion::why_nothing_decoded;
use self::findings::{findings, input_findings};
