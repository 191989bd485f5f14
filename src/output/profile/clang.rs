//! Writes LLVM's text format for sample profiles, which `-fprofile-sample-use` reads.

use std::cmp::Reverse;
use std::io::{self, BufWriter, Write};

use crate::analysis::profile::{BodyProfile, LineKey, SourceProfile};

/// Writes the hottest function first.
pub fn write_for_clang(profile: &SourceProfile, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    let mut functions: Vec<_> = profile.functions.iter().collect();
    functions.sort_by_key(|(_, body)| Reverse(body.bytes_run));
    for (name, body) in functions {
        writeln!(out, "{name}:{}:{}", body.bytes_run, body.entries)?;
        write_body(body, 1, &mut out)?;
    }
    out.flush()
}

fn write_body(body: &BodyProfile, depth: usize, out: &mut impl Write) -> io::Result<()> {
    for (&key, line) in &body.lines {
        write_key(key, depth, out)?;
        write!(out, "{}", line.count)?;
        let mut calls: Vec<_> = line.calls.iter().collect();
        calls.sort_by_key(|&(_, count)| Reverse(count));
        calls.iter().try_for_each(|(callee, count)| write!(out, " {callee}:{count}"))?;
        writeln!(out)?;
    }
    for ((key, callee), inlined) in &body.inlined {
        write_key(*key, depth, out)?;
        writeln!(out, "{callee}:{}", inlined.bytes_run)?;
        write_body(inlined, depth + 1, out)?;
    }
    Ok(())
}

/// The indentation says how deeply the line is inlined.
fn write_key(LineKey { offset, discriminator }: LineKey, depth: usize, out: &mut impl Write) -> io::Result<()> {
    match discriminator {
        0 => write!(out, "{:depth$}{offset}: ", ""),
        _ => write!(out, "{:depth$}{offset}.{discriminator}: ", ""),
    }
}
