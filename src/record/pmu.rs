//! What sysfs says about a PMU, and the configuration that its terms make.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::base::text_file::number;

/// The attribute's words that terms go into.
const CONFIG_WORDS: [&str; 4] = ["config", "config1", "config2", "config3"];

/// A source of events, by its folder in sysfs.
pub struct Pmu {
    pub name: String,
    /// Its number in `perf_event_attr.type`.
    pub kind: u32,
    folder: PathBuf,
}

/// The words of an attribute that a PMU's terms set.
#[derive(Clone, Debug, Default)]
pub struct PmuConfig {
    pub words: [u64; 4],
    /// The terms that have been given a value, even if that is 0.
    pub named: BTreeSet<String>,
}

/// The bits that hold a term's value, the lowest first.
struct TermBits {
    word: usize,
    bits: Vec<u32>,
}

/// The names in a folder, in order.
pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    BTreeSet::from_iter(entries.filter_map(|entry| entry.file_name().into_string().ok())).into_iter().collect()
}

impl Pmu {
    pub fn find(devices: &Path, name: &str) -> Option<Self> {
        let pmu = Self { name: name.into(), kind: 0, folder: devices.join(name) };
        Some(Self { kind: pmu.number("type")?.try_into().ok()?, ..pmu })
    }

    pub fn text(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.folder.join(file)).ok().map(|text| text.trim().into())
    }

    pub fn number(&self, file: &str) -> Option<u64> {
        number(&self.text(file)?)
    }

    /// One of the files in `caps/`, which are hexadecimal without saying so. It is 0 if it is absent.
    pub fn capability(&self, name: &str) -> u64 {
        self.text(&format!("caps/{name}")).and_then(|text| u64::from_str_radix(&text, 16).ok()).unwrap_or(0)
    }

    /// Reads a format such as `config:14-17` or `config1:0,4-5`.
    fn term_bits(&self, term: &str) -> Option<TermBits> {
        if let Some(word) = CONFIG_WORDS.iter().position(|&word| word == term) {
            return Some(TermBits { word, bits: (0..64).collect() });
        }
        let format = self.text(&format!("format/{term}"))?;
        let (word, ranges) = format.split_once(':')?;
        let mut bits = Vec::new();
        for range in ranges.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            bits.extend(first.parse().ok()?..=last.parse().ok().filter(|&bit: &u32| bit < 64)?);
        }
        Some(TermBits { word: CONFIG_WORDS.iter().position(|&known| known == word)?, bits })
    }

    pub fn has_term(&self, term: &str) -> bool {
        self.term_bits(term).is_some()
    }

    /// The bits of its word that a term has, or 0 if there is no such term.
    pub fn mask(&self, term: &str) -> u64 {
        self.term_bits(term).map_or(0, |term| term.bits.iter().fold(0, |mask, bit| mask | 1 << bit))
    }

    /// A term's value, or 0 if there is no such term.
    pub fn value(&self, config: &PmuConfig, term: &str) -> u64 {
        let Some(TermBits { word, bits }) = self.term_bits(term) else { return 0 };
        bits.iter().rev().fold(0, |value, bit| value << 1 | config.words[word] >> bit & 1)
    }

    pub fn set(&self, config: &mut PmuConfig, term: &str, mut value: u64) -> Result<()> {
        let Some(TermBits { word, bits }) = self.term_bits(term) else {
            let known = [names_in(&self.folder.join("format")), names_in(&self.folder.join("events"))].concat();
            bail!("{} has no term '{term}' on this machine; it has: {}", self.name, known.join(", "));
        };
        for &bit in &bits {
            config.words[word] = config.words[word] & !(1 << bit) | (value & 1) << bit;
            value >>= 1;
        }
        ensure!(value == 0, "the value of {}'s term '{term}' does not fit in its {} bits", self.name, bits.len());
        config.named.insert(term.into());
        Ok(())
    }

    /// Sets a term that the PMU has, unless it has been given a value.
    pub fn set_default(&self, config: &mut PmuConfig, term: &str, value: u64) -> Result<()> {
        if config.named.contains(term) || !self.has_term(term) { Ok(()) } else { self.set(config, term, value) }
    }

    /// Applies a list of `NAME`, `NAME=VALUE` and `@SINK`. A name in `events/`, such as `autofdo`, stands for its own terms.
    pub fn apply(&self, config: &mut PmuConfig, terms: &str) -> Result<()> {
        for term in terms.split(',').map(str::trim).filter(|term| !term.is_empty()) {
            if let Some(sink) = term.strip_prefix('@') {
                let id = self.number(&format!("sinks/{sink}")).with_context(|| {
                    format!("there is no sink '{sink}'; there are: {}", names_in(&self.folder.join("sinks")).join(", "))
                })?;
                self.set(config, if self.has_term("sinkid") { "sinkid" } else { "config2" }, id)?;
            } else if let Some(own_terms) = self.text(&format!("events/{term}")) {
                own_terms.split(',').try_for_each(|term| self.assign(config, term))?;
            } else {
                self.assign(config, term)?;
            }
        }
        Ok(())
    }

    fn assign(&self, config: &mut PmuConfig, term: &str) -> Result<()> {
        let (name, value) = term.split_once('=').unwrap_or((term, "1"));
        self.set(
            config,
            name,
            number(value).with_context(|| format!("the term '{name}' takes a number, not '{value}'"))?,
        )
    }
}
