//! Reads a trace unit's registers from the command line, from a text file, or from a copy of its sysfs folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use super::crash_metadata::CrashMetadata;
use crate::base::{Escaped, text_file};
use crate::input::limits::{MAX_CPUS, MAX_INI_SIZE};
use crate::input::snapshot::ini::without_comment;
use crate::platform;

/// What decoding needs to know of a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Register {
    Etmcr,
    Etmidr,
    Etmccer,
    Trcconfigr,
    Trcidr0,
    Trcidr1,
    Trcidr2,
    Trcidr8,
    Trcdevarch,
    TraceId,
    /// It is no register, but sysfs has it beside them.
    Cpu,
}

/// The names that snapshots use, and then those that only sysfs does.
const NAMES: [(&str, Register); 14] = [
    ("ETMCR", Register::Etmcr),
    ("ETMIDR", Register::Etmidr),
    ("ETMCCER", Register::Etmccer),
    ("TRCCONFIGR", Register::Trcconfigr),
    ("TRCIDR0", Register::Trcidr0),
    ("TRCIDR1", Register::Trcidr1),
    ("TRCIDR2", Register::Trcidr2),
    ("TRCIDR8", Register::Trcidr8),
    ("TRCDEVARCH", Register::Trcdevarch),
    ("TRCTRACEIDR", Register::TraceId),
    ("ETMTRACEIDR", Register::TraceId),
    ("TRCCONFIG", Register::Trcconfigr),
    ("TRCTRACEID", Register::TraceId),
    ("CPU", Register::Cpu),
];

impl Register {
    fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|&(_, register)| register)
    }

    pub fn name(self) -> &'static str {
        NAMES.iter().find(|&&(_, register)| register == self).map_or("", |(name, _)| name)
    }
}

/// Whether snapshots list a register of this name, though decoding does not need it.
fn is_needless(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let is_id_register = name.strip_prefix("TRCIDR").is_some_and(|number| number.parse::<u8>().is_ok_and(|it| it < 14));
    is_id_register || ["TRCAUTHSTATUS", "ETMAUTHSTATUS", "ETMCCR", "ETMSCR", "ETMIDR2"].contains(&&*name)
}

/// The values of some of one unit's registers.
pub type RegisterValues = BTreeMap<Register, u32>;

/// All that was given with `--registers`.
#[derive(Clone, Debug, Default)]
pub struct GivenRegisters {
    /// What was typed. It holds for every unit.
    pub typed: RegisterValues,
    /// What each file or folder says.
    pub from_files: Vec<RegisterValues>,
    pub crash: Option<CrashMetadata>,
}

impl GivenRegisters {
    /// Reads a list whose items are `NAME=VALUE` or a path.
    pub fn parse(list: &str) -> Result<Self, String> {
        let mut given = Self::default();
        let items = if Path::new(list).exists() { vec![list] } else { list.split(',').map(str::trim).collect() };
        for item in items.into_iter().filter(|item| !item.is_empty()) {
            match item.split_once('=').filter(|_| !Path::new(item).exists()) {
                Some((name, value)) => given.add_typed(name.trim(), value.trim())?,
                None => given.add_path(Path::new(item)).map_err(|problem| format!("{item}: {problem}"))?,
            }
        }
        Ok(given)
    }

    /// Adds what a later `--registers` gave.
    #[must_use]
    pub fn and(mut self, later: &Self) -> Self {
        self.typed.extend(&later.typed);
        self.from_files.extend(later.from_files.iter().cloned());
        Self { crash: later.crash.or(self.crash), ..self }
    }

    /// The values for each unit. A file that has a trace ID is about one unit, and any other about all.
    pub(super) fn by_unit(&self) -> Vec<RegisterValues> {
        let (mut own, shared): (Vec<_>, Vec<_>) =
            self.from_files.iter().partition(|values| values.contains_key(&Register::TraceId));
        let none = RegisterValues::new();
        if own.is_empty() {
            own.push(&none);
        }
        let merge = |own: &RegisterValues| {
            let all = shared.iter().copied().flatten().chain(own).chain(&self.typed);
            all.map(|(&register, &value)| (register, value)).collect()
        };
        own.into_iter().map(merge).collect()
    }

    fn add_typed(&mut self, name: &str, value: &str) -> Result<(), String> {
        match Register::named(name) {
            Some(register) => self.typed.extend([(register, parse_value(name, value)?)]),
            None if is_needless(name) => {}
            None => {
                let names: Vec<_> = NAMES.iter().map(|(name, _)| *name).take_while(|&it| it != "TRCCONFIG").collect();
                return Err(format!("{name} is none of {}", names.join(", ")));
            }
        }
        Ok(())
    }

    fn add_path(&mut self, path: &Path) -> Result<(), String> {
        let mut units = Vec::new();
        if path.is_dir() {
            units = read_folders(path)?;
        } else {
            let bytes = read(path)?;
            if let Some(crash) = CrashMetadata::parse(&bytes) {
                self.crash = Some(crash);
                return Ok(());
            }
            units.push(read_lines(&text_file::decode(&bytes))?);
        }
        units.retain(is_of_a_unit);
        if units.is_empty() {
            return Err("it has no register of a trace unit, such as TRCCONFIGR=0x1 or ETMCR=0x800, and is not the \
                        metadata of a Linux panic"
                .into());
        }
        self.from_files.extend(units);
        Ok(())
    }
}

fn is_of_a_unit(values: &RegisterValues) -> bool {
    values.keys().any(|&register| register != Register::Cpu)
}

fn parse_value(name: &str, text: &str) -> Result<u32, String> {
    // Debuggers print hexadecimal numbers like this, and reading one as decimal would go unnoticed.
    let is_padded = text.len() > 1 && text.starts_with('0') && text.bytes().all(|digit| digit.is_ascii_digit());
    let value = text_file::number(text).filter(|&value| value == 0 || !is_padded);
    value.and_then(|value| u32::try_from(value).ok()).ok_or_else(|| {
        format!(
            "{name} is '{}', which is no 32-bit number; write 0x before a hexadecimal one",
            Escaped(text.as_bytes())
        )
    })
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| {
        platform::note_input(&file.metadata()?);
        file.take(MAX_INI_SIZE as u64 + 1).read_to_end(&mut bytes)
    });
    if read.map_err(|error| error.to_string())? > MAX_INI_SIZE {
        return Err(format!("it is larger than {} MiB, which is the limit", MAX_INI_SIZE >> 20));
    }
    Ok(bytes)
}

/// Reads names that are followed by their values, as in an `.ini` file or in `grep -r .` of sysfs.
fn read_lines(text: &str) -> Result<RegisterValues, String> {
    let mut values = RegisterValues::new();
    for (line, number) in text.lines().flat_map(|line| line.split('\r')).map(without_comment).zip(1..) {
        // What is in brackets after a name, such as the register's number, only describes it.
        let unbracketed = line.split('(').map(|part| part.split_once(')').map_or(part, |(_, after)| after));
        let is_separator = |character: char| character.is_whitespace() || "=:,/\\\"'".contains(character);
        let mut words = unbracketed.flat_map(|part| part.split(is_separator)).filter(|word| !word.is_empty());
        while let Some(name) = words.next() {
            let Some(register) = Register::named(name) else { continue };
            let value = match parse_value(name, words.next().unwrap_or_default()) {
                // The word is common in other senses.
                Err(_) if register == Register::Cpu => continue,
                value => value.map_err(|problem| format!("line {number}: {problem}"))?,
            };
            if values.insert(register, value).is_some_and(|earlier| earlier != value) {
                return Err(format!("line {number}: {name} has a second value; give each unit a file of its own"));
            }
        }
    }
    Ok(values)
}

/// Reads one unit's folder, or else each folder within, as `/sys/bus/coresight/devices` has them.
fn read_folders(folder: &Path) -> Result<Vec<RegisterValues>, String> {
    let own = read_unit_folder(folder)?;
    if is_of_a_unit(&own) {
        return Ok(vec![own]);
    }
    let entries = fs::read_dir(folder).map_err(|error| error.to_string())?;
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).take(4 * MAX_CPUS).collect();
    paths.sort();
    paths.iter().map(|path| read_unit_folder(path)).collect()
}

/// In sysfs, each register is a file that holds its value.
fn read_unit_folder(folder: &Path) -> Result<RegisterValues, String> {
    let mut values = RegisterValues::new();
    for (name, register) in NAMES {
        let places = ["", "mgmt", "trcidr"].map(|within| folder.join(within).join(name.to_ascii_lowercase()));
        if let Some(path) = places.iter().find(|path| path.is_file()) {
            let bytes = read(path)?;
            // A copy of a file that could not be read is empty.
            if let Some(text) = text_file::decode(&bytes).split_whitespace().next() {
                values.insert(register, parse_value(name, text)?);
            }
        }
    }
    Ok(values)
}
