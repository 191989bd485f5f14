//! Writes a profile as the text that its consumer reads.

use std::io::{self, Write};

use crate::analysis::profile::{AddressOrigin, BoltTrace, Profile, ProfileFormat};
use crate::output::OutBuf;

/// The comment that marks [`AddressOrigin::FirstLoad`].
pub const FIRST_LOAD_NOTE: &str = "addresses: relative to the first PT_LOAD";
pub const BUILD_ID_NOTE: &str = "build_id: 0x";

impl Profile {
    /// Writes what the format's consumer takes unedited.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let mut printer = ProfilePrinter { text: OutBuf::default(), out };
        self.print_counts(&mut printer)?;
        // The other consumers refuse comments.
        if matches!(self.format, ProfileFormat::Autofdo(_)) {
            self.print_notes(&mut printer.text);
        }
        printer.flush()
    }

    fn print_counts(&self, printer: &mut ProfilePrinter<'_, impl Write>) -> io::Result<()> {
        let (ranges, branches) = (self.ranges.sums(), self.branches.sums());
        if self.format.is_bolt() {
            let mispredictions = self.mispredictions.sums();
            for &(BoltTrace { source, target, end, is_return }, count) in self.traces.sums().iter() {
                printer.text.push(if is_return { "R " } else { "T " });
                printer.text.push_hex(source);
                printer.pair([" ", " ", " ", "\n"], ((target, end), count))?;
            }
            ranges.iter().try_for_each(|&range| printer.pair(["F ", " ", " ", "\n"], range))?;
            self.returned_ranges.sums().iter().try_for_each(|&range| printer.pair(["f ", " ", " ", "\n"], range))?;
            return branches.iter().try_for_each(|&branch| {
                match mispredictions.binary_search_by_key(&branch.0, |entry| entry.0) {
                    Ok(at) => printer.pair(["B ", " ", " ", &format!(" {}\n", mispredictions[at].1)], branch),
                    Err(_) => printer.pair(["B ", " ", " ", " 0\n"], branch),
                }
            });
        }
        writeln!(printer.text, "{}", ranges.len());
        ranges.iter().try_for_each(|&range| printer.pair(["", "-", ":", "\n"], range))?;
        if self.format != ProfileFormat::Llvm {
            let addresses = self.addresses.sums();
            writeln!(printer.text, "{}", addresses.len());
            addresses.iter().for_each(|(address, count)| writeln!(printer.text, "{address:x}:{count}"));
        }
        writeln!(printer.text, "{}", branches.len());
        branches.iter().try_for_each(|&branch| printer.pair(["", "->", ":", "\n"], branch))
    }

    fn print_notes(&self, text: &mut OutBuf) {
        if self.format == ProfileFormat::Autofdo(AddressOrigin::FirstLoad) {
            writeln!(text, "// {FIRST_LOAD_NOTE}");
        }
        if let Some(name) = &self.name {
            let build_id = self.build_id.map(|id| id.to_string()).unwrap_or_default();
            writeln!(text, "// {BUILD_ID_NOTE}{build_id:0<40}\n// {name}");
        }
    }
}

/// Writes any number of profiles into one text, each followed by its build ID and path, as
/// `simpleperf inject` does.
pub fn write_like_simpleperf(mut profiles: Vec<&Profile>, out: &mut impl Write) -> io::Result<()> {
    let mut printer = ProfilePrinter { text: OutBuf::default(), out };
    if profiles.len() > 1 {
        printer.text.push("// Several binaries follow. Give the consumer one at a time.\n");
    }
    profiles.sort_by_key(|profile| &profile.name);
    for profile in profiles {
        profile.print_counts(&mut printer)?;
        profile.print_notes(&mut printer.text);
        if !profile.format.is_bolt() {
            printer.text.push("\n");
        }
    }
    printer.flush()
}

struct ProfilePrinter<'o, W> {
    text: OutBuf,
    out: &'o mut W,
}

impl<W: Write> ProfilePrinter<'_, W> {
    const BUFFER_SIZE: usize = 1 << 16;

    /// Prints two addresses and their count, with `around` before, between and after the three.
    #[inline(always)]
    fn pair(&mut self, around: [&str; 4], ((first, second), count): ((u64, u64), u64)) -> io::Result<()> {
        self.text.push(around[0]);
        self.text.push_hex(first);
        self.text.push(around[1]);
        self.text.push_hex(second);
        self.text.push(around[2]);
        self.text.push(itoa::Buffer::new().format(count));
        self.text.push(around[3]);
        if self.text.len() < Self::BUFFER_SIZE { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(self.text.bytes())?;
        self.text.clear();
        Ok(())
    }
}
