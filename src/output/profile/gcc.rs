//! Writes the file that `-fauto-profile` reads in GCC 12 to 15.
//!
//! It is made of little-endian words of 32 bits and counts of 64. A header is followed by three
//! sections, each with a tag, a length and a number of entries: names, functions and modules.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::analysis::profile::{BodyProfile, LineKey, SourceProfile};

const MAGIC: u32 = u32::from_be_bytes(*b"gcda");
const VERSION: u32 = 2;
const NAMES_TAG: u32 = 0xaa00_0000;
const FUNCTIONS_TAG: u32 = 0xac00_0000;
const MODULES_TAG: u32 = 0xae00_0000;
/// The kind of histogram that holds the targets of an indirect call.
const INDIRECT_CALL: u32 = 3;

/// GCC's counts have 61 bits, and it adds up those of a function.
const GREATEST_COUNT: u64 = 1 << 52;

/// Writes the functions in order of name.
pub fn write_for_gcc(profile: &SourceProfile, mut out: impl Write) -> io::Result<()> {
    // GCC takes the index 0 for no name.
    let mut names = BTreeMap::from([("", 0)]);
    for (name, body) in &profile.functions {
        names.insert(name, 0);
        gather_names(body, &mut names);
    }
    names.values_mut().zip(0..).for_each(|(index, place)| *index = place);

    let mut file = GcovWords::default();
    file.words([MAGIC, VERSION, 0]);
    file.section(NAMES_TAG, names.len(), |section| {
        for name in names.keys() {
            section.words([name.len() as u32 + 1]);
            section.0.extend(name.bytes().chain([0]));
        }
    });
    file.section(FUNCTIONS_TAG, profile.functions.len(), |section| {
        for (name, body) in &profile.functions {
            section.count(body.entries);
            section.body(name, body, &names);
        }
    });
    file.section(MODULES_TAG, 0, |_| {});
    out.write_all(&file.0)
}

fn gather_names<'p>(body: &'p BodyProfile, names: &mut BTreeMap<&'p str, u32>) {
    names.extend(body.lines.values().flat_map(|line| line.calls.keys()).map(|callee| (&**callee, 0)));
    for ((_, callee), inlined) in &body.inlined {
        names.insert(callee, 0);
        gather_names(inlined, names);
    }
}

fn location(key: LineKey) -> u32 {
    u32::from(key.offset) << 16 | key.discriminator
}

#[derive(Default)]
struct GcovWords(Vec<u8>);

impl GcovWords {
    fn words<const N: usize>(&mut self, words: [u32; N]) {
        self.0.extend(words.map(u32::to_le_bytes).as_flattened());
    }

    fn count(&mut self, count: u64) {
        self.0.extend(count.min(GREATEST_COUNT).to_le_bytes());
    }

    fn section(&mut self, tag: u32, entries: usize, fill: impl FnOnce(&mut Self)) {
        let mut section = Self::default();
        section.words([entries as u32]);
        fill(&mut section);
        self.words([tag, section.0.len() as u32]);
        self.0.append(&mut section.0);
    }

    fn body(&mut self, name: &str, body: &BodyProfile, names: &BTreeMap<&str, u32>) {
        self.words([names[name], body.lines.len() as u32, body.inlined.len() as u32]);
        for (&key, line) in &body.lines {
            self.words([location(key), line.calls.len() as u32]);
            self.count(line.count);
            for (callee, &count) in &line.calls {
                self.words([INDIRECT_CALL]);
                self.count(names[&**callee].into());
                self.count(count);
            }
        }
        for ((key, callee), inlined) in &body.inlined {
            self.words([location(*key)]);
            self.body(callee, inlined, names);
        }
    }
}
