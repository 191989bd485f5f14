//! Lengths of time as text.

use std::fmt;

/// A length of time. Its text has the largest unit that fits, and three decimals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nanoseconds(pub u64);

impl fmt::Display for Nanoseconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (thousandths, unit) = match self.0 {
            0..1_000 => return f.pad(&format!("{}ns", self.0)),
            1_000..1_000_000 => (self.0, "us"),
            1_000_000..1_000_000_000 => (self.0 / 1_000, "ms"),
            _ => (self.0 / 1_000_000, "s"),
        };
        f.pad(&format!("{}.{:03}{unit}", thousandths / 1_000, thousandths % 1_000))
    }
}

impl Nanoseconds {
    /// In seconds with all nine decimals, as a point in time is shown.
    pub fn in_seconds(self) -> String {
        format!("{}.{:09}", self.0 / 1_000_000_000, self.0 % 1_000_000_000)
    }
}
