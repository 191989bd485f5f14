//! Says how a trace's time was estimated, and how far to trust it.

use std::fmt;

use crate::analysis::clock_fit::ClockFit;
use crate::base::Nanoseconds;

impl fmt::Display for ClockFit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (records, span) = (self.records, Nanoseconds(self.span));
        if !self.is_frequency_fitted {
            return match self.scatter.map(Nanoseconds) {
                _ if records == 0 => write!(f, "times count from the zero of the trace's clock, not the kernel's"),
                Some(scatter) => {
                    write!(f, "at the given frequency, times lie within about {scatter} of {records} records")
                }
                None => write!(f, "at the given frequency, times are tied to kernel time by a single record"),
            };
        }
        let (unit, name) = if self.frequency < 1e9 { (1e6, "MHz") } else { (1e9, "GHz") };
        write!(f, "time is an estimate: the trace's clock was fitted to {records} records over {span}")?;
        write!(f, ", at {:.3}{name}", self.frequency / unit)?;
        match self.uncertainty() {
            Some(share) => write!(f, "; intervals are good to about {:.1}%", (1000.0 * share).ceil().max(1.0) / 10.0),
            None => write!(f, "; no further record checks it, so give --timestamp-frequency if you know it"),
        }
    }
}
