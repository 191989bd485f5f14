//! The name and the words of each cause of loss.

use crate::queue::LossCause;

impl LossCause {
    /// A short name for scripts.
    pub fn name(self) -> &'static str {
        self.words().0
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Overflow => ("overflow", "the trace unit overflowed"),
            Self::Truncated => ("truncated", "the trace buffer was truncated or overwritten"),
            Self::Damage => ("damage", "the trace is damaged"),
            Self::NoSync => ("no-sync", "the trace has no sync point to start from"),
            Self::MissingCode => ("missing-code", "the code is missing"),
            Self::Unmapped => ("unmapped", "no recorded mapping holds the address"),
            Self::UnknownThread => ("unknown-thread", "the recording has no mappings for the thread"),
            Self::StaleTime => ("stale-time", "user code ran at a time when the records have the CPU idle"),
            Self::Guest => ("guest", "a guest's code ran"),
            Self::Mismatch => ("mismatch", "the code does not match the trace"),
            Self::EndlessCode => ("endless-code", "the code runs on too long without a branch"),
            Self::UnknownReturn => ("unknown-return", "the return stack lacks a return's target"),
            Self::MissingAddress => ("missing-address", "the trace gives no address after an indirect branch"),
            Self::Untraced => ("untraced", "the path was not traced (Q element)"),
            Self::UnsupportedState => (
                "unsupported-state",
                "the trace is of a kind that is not decoded (Jazelle, ThumbEE, 16-bit x86 or data)",
            ),
        }
    }
}

impl std::fmt::Display for LossCause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.words().1)
    }
}
