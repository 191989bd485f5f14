//! Reads back profiles that were written as text.

use std::iter::Peekable;

use super::text::{BUILD_ID_NOTE, FIRST_LOAD_NOTE};
use crate::analysis::profile::{AddressOrigin, BoltTrace, Profile, ProfileFormat, parse_build_id};
use crate::base::{Escaped, text_file};

/// Why a text is no profile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("it holds no profile")]
    Empty,
    #[error("line {line}: expected {expected}, found `{found}`")]
    Unexpected { line: usize, expected: &'static str, found: String },
    #[error("it is cut short: expected {expected} after line {line}")]
    Cut { line: usize, expected: &'static str },
}

const BOLT_RECORDS: &str = "`F|f START END COUNT`, `B FROM TO COUNT MISPREDICTED` or `T|R FROM TO END COUNT`";

/// How much of a bad line an error quotes.
const QUOTED_BYTES: usize = 40;

/// Reads an AutoFDO, llvm-profgen or BOLT text, telling the format from the content. There is more
/// than one profile only in simpleperf's layout.
pub fn read_profiles(text: &[u8]) -> Result<Vec<Profile>, ReadError> {
    let numbered = (1..).zip(text.split(|&byte| byte == b'\n'));
    let lines = numbered.flat_map(|(number, line)| text_file::lines(line).map(move |line| (number, line)));
    let mut reader = ProfileReader { lines: lines.peekable(), line: 0 };
    while reader.comment().is_some() {}
    let mut profiles = Vec::new();
    while let Some(first) = reader.peek() {
        let mut profile = if is_bolt(first) { reader.bolt()? } else { reader.lists()? };
        reader.notes(&mut profile)?;
        profiles.push(profile);
    }
    if profiles.is_empty() { Err(ReadError::Empty) } else { Ok(profiles) }
}

fn is_bolt(line: &[u8]) -> bool {
    matches!(line, [b'F' | b'f' | b'B' | b'T' | b'R', b' ' | b'\t', ..])
}

fn hex(field: &str) -> Option<u64> {
    u64::from_str_radix(field.strip_prefix("0x").unwrap_or(field), 16).ok()
}

/// Reads `A<separator>B:COUNT`.
fn counted_pair(line: &str, separator: &str) -> Option<((u64, u64), u64)> {
    let (pair, count) = line.split_once(':')?;
    let (first, second) = pair.split_once(separator)?;
    Some(((hex(first)?, hex(second)?), count.parse().ok()?))
}

struct ProfileReader<I: Iterator> {
    /// Those that are not blank, with their numbers.
    lines: Peekable<I>,
    /// The number of the last one taken.
    line: usize,
}

impl<'a, I: Iterator<Item = (usize, &'a [u8])>> ProfileReader<I> {
    fn peek(&mut self) -> Option<&'a [u8]> {
        self.lines.peek().map(|&(_, line)| line)
    }

    fn take<T>(&mut self, expected: &'static str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T, ReadError> {
        let (line, text) = self.lines.next().ok_or(ReadError::Cut { line: self.line, expected })?;
        self.line = line;
        str::from_utf8(text).ok().and_then(parse).ok_or_else(|| ReadError::Unexpected {
            line,
            expected,
            found: Escaped(&text[..text.len().min(QUOTED_BYTES)]).to_string(),
        })
    }

    fn comment(&mut self) -> Option<&'a [u8]> {
        let (line, text) = self.lines.next_if(|(_, text)| text.starts_with(b"//"))?;
        self.line = line;
        Some(text[2..].trim_ascii())
    }

    fn length(&mut self, expected: &'static str) -> Result<u64, ReadError> {
        self.take(expected, |line| line.parse().ok())
    }

    fn bolt(&mut self) -> Result<Profile, ReadError> {
        let mut profile = Profile::new(ProfileFormat::Bolt);
        while self.peek().is_some_and(|line| !line.starts_with(b"//")) {
            self.take(BOLT_RECORDS, |line| {
                let fields: Vec<_> = line.split_ascii_whitespace().take(6).collect();
                let key = (hex(fields.get(1)?)?, hex(fields.get(2)?)?);
                match fields[..] {
                    ["F", _, _, count] => profile.ranges.add(key, count.parse().ok()?),
                    ["f", _, _, count] => profile.returned_ranges.add(key, count.parse().ok()?),
                    [kind @ ("T" | "R"), _, _, end, count] => {
                        let trace = BoltTrace { source: key.0, target: key.1, end: hex(end)?, is_return: kind == "R" };
                        profile.traces.add(trace, count.parse().ok()?);
                        profile.format = ProfileFormat::BoltTrace;
                    }
                    ["B", _, _, count, mispredicted] => {
                        profile.branches.add(key, count.parse().ok()?);
                        if let mispredicted @ 1.. = mispredicted.parse().ok()? {
                            profile.mispredictions.add(key, mispredicted);
                        }
                    }
                    _ => return None,
                }
                Some(())
            })?;
        }
        Ok(profile)
    }

    /// AutoFDO's text is llvm-profgen's with a list of addresses between the ranges and the branches.
    fn lists(&mut self) -> Result<Profile, ReadError> {
        let mut profile = Profile::new(ProfileFormat::Llvm);
        for _ in 0..self.length("the start of an autofdo, llvm or bolt profile")? {
            let (range, count) = self.take("a range, `START-END:COUNT`", |line| counted_pair(line, "-"))?;
            profile.ranges.add(range, count);
        }
        let mut length = self.length("the length of the list after the ranges")?;
        let has_addresses = self.peek().is_some_and(|next| match length {
            0 => !next.starts_with(b"//"),
            _ => !next.contains(&b'>'),
        });
        if has_addresses {
            profile.format = ProfileFormat::Autofdo(AddressOrigin::File);
            for _ in 0..length {
                let (address, count) = self.take("`ADDRESS:COUNT`", |line| {
                    line.split_once(':').and_then(|(address, count)| hex(address).zip(count.parse().ok()))
                })?;
                profile.addresses.add(address, count);
            }
            length = self.length("the number of branches")?;
        }
        for _ in 0..length {
            let (branch, count) = self.take("a branch, `FROM->TO:COUNT`", |line| counted_pair(line, "->"))?;
            profile.branches.add(branch, count);
        }
        Ok(profile)
    }

    /// The comments after a profile. The one after the build ID is the path.
    fn notes(&mut self, profile: &mut Profile) -> Result<(), ReadError> {
        let build_id_prefix = format!("// {BUILD_ID_NOTE}");
        while let Some(line) = self.peek().filter(|line| line.starts_with(b"//")) {
            if line.starts_with(build_id_prefix.as_bytes()) {
                profile.build_id =
                    self.take("a build ID in hexadecimal", |line| parse_build_id(&line[build_id_prefix.len()..]))?;
                profile.name = self.comment().map(|path| Escaped(path).to_string());
            } else if self.comment() == Some(FIRST_LOAD_NOTE.as_bytes())
                && matches!(profile.format, ProfileFormat::Autofdo(_))
            {
                profile.format = ProfileFormat::Autofdo(AddressOrigin::FirstLoad);
            }
        }
        Ok(())
    }
}
