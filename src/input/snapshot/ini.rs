//! Reads `.ini` files as people and their editors write them.

use rustc_hash::FxHashMap;

use crate::base::text_file;

/// The sections of an `.ini` file.
#[derive(Debug, Default)]
pub struct Ini {
    pub sections: Vec<IniSection>,
    by_name: FxHashMap<String, usize>,
}

/// One `[section]` of an `.ini` file, with its keys and values.
#[derive(Debug, Default)]
pub struct IniSection {
    pub name: String,
    pub entries: Vec<(String, String)>,
}

static EMPTY: IniSection = IniSection { name: String::new(), entries: Vec::new() };

/// Also takes off the end-of-file mark of old editors.
fn trim(text: &str) -> &str {
    text.trim_matches(|character: char| character.is_whitespace() || character.is_control())
}

fn unquote(text: &str) -> &str {
    trim(trim(text).trim_matches(['"', '\'']))
}

/// A `#` inside a word, as in a file's name, starts no comment.
pub fn without_comment(line: &str) -> &str {
    let starts_word = |at: usize| line[..at].chars().next_back().is_none_or(char::is_whitespace);
    let start = line.match_indices([';', '#']).find(|&(at, mark)| mark == ";" || starts_word(at));
    trim(start.map_or(line, |(at, _)| &line[..at]))
}

impl Ini {
    pub fn parse(bytes: &[u8]) -> Self {
        let mut ini = Self::default();
        for line in text_file::decode(bytes).split(['\n', '\r']).map(trim).map(without_comment) {
            if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                let name = trim(name).to_lowercase();
                ini.by_name.entry(name.clone()).or_insert(ini.sections.len());
                ini.sections.push(IniSection { name, entries: Vec::new() });
            } else if let (Some((key, value)), Some(section)) = (line.split_once('='), ini.sections.last_mut()) {
                // What is in brackets after a key, such as a register's number, only describes it.
                let key = trim(key.split('(').next().unwrap_or(key)).to_lowercase();
                section.entries.push((key, unquote(trim(value).trim_end_matches(',')).to_owned()));
            }
        }
        ini
    }

    /// The first section of that name, or an empty one.
    pub fn section(&self, name: &str) -> &IniSection {
        self.by_name.get(&name.to_lowercase()).map_or(&EMPTY, |&index| &self.sections[index])
    }
}

impl IniSection {
    /// The last value that is given for `key`, which is in lower case.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.entries.iter().rev().find(|(name, value)| name == key && !value.is_empty()).map(|(_, value)| &**value)
    }

    /// A decimal or `0x` number. The error says which value is wrong.
    pub fn number(&self, key: &str) -> Result<Option<u64>, String> {
        let Some(text) = self.get(key) else { return Ok(None) };
        text_file::number(text).map(Some).ok_or_else(|| format!("{key}={text} in [{}] is not a number", self.name))
    }

    pub fn required_number(&self, key: &str) -> Result<u64, String> {
        self.number(key)?.ok_or_else(|| format!("[{}] has no {key}", self.name))
    }
}

/// The items of a value that is a list.
pub fn list(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(unquote).filter(|item| !item.is_empty())
}
