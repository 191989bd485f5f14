//! What rows can be told apart by, and each key's value.

use std::fmt;

use crate::analysis::call_tree::{Detail, Place};
use crate::base::{Escaped, ExceptionLevel};
use crate::process::History;
use crate::queue::Context;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum SortKey {
    /// The thread's name
    Comm,
    /// The process ID
    Pid,
    /// The thread ID
    Tid,
    /// The CPU's number
    Cpu,
    /// The binary
    Dso,
    /// The symbol
    #[value(alias = "symbol")]
    Sym,
    /// The source file and line
    Srcline,
    /// The exception level
    El,
}

/// The values of the keys that depend on who ran the code. The others are left at their defaults.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    comm: String,
    pid: i32,
    tid: i32,
    cpu: u32,
}

/// All text is escaped.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Number(i64),
    Text(String),
    Line { path: String, line: u32 },
    Unknown,
}

pub fn detail(keys: &[SortKey]) -> Detail {
    let [binary, symbol, line] = [SortKey::Dso, SortKey::Sym, SortKey::Srcline].map(|key| keys.contains(&key));
    Detail::Chosen { binary, symbol, line }
}

impl Owner {
    pub fn new(keys: &[SortKey], history: &History, Context { thread, cpu, .. }: &Context) -> Self {
        keys.iter().fold(Self::default(), |owner, key| match key {
            SortKey::Comm => Self { comm: history.name(thread), ..owner },
            SortKey::Pid => Self { pid: thread.pid.0, ..owner },
            SortKey::Tid => Self { tid: thread.tid.0, ..owner },
            SortKey::Cpu => Self { cpu: cpu.0, ..owner },
            SortKey::Dso | SortKey::Sym | SortKey::Srcline | SortKey::El => owner,
        })
    }
}

impl SortKey {
    pub fn name(self) -> &'static str {
        match self {
            Self::Comm => "comm",
            Self::Pid => "pid",
            Self::Tid => "tid",
            Self::Cpu => "cpu",
            Self::Dso => "dso",
            Self::Sym => "sym",
            Self::Srcline => "srcline",
            Self::El => "el",
        }
    }

    pub(super) fn value(self, owner: &Owner, place: &Place<'_>, level: Option<ExceptionLevel>) -> Value {
        let text = |text: Option<&str>| text.map_or(Value::Unknown, |text| Value::Text(text.to_owned()));
        match self {
            Self::Comm => text(Some(&owner.comm)),
            Self::Pid => Value::Number(owner.pid.into()),
            Self::Tid => Value::Number(owner.tid.into()),
            Self::Cpu => Value::Number(owner.cpu.into()),
            Self::Dso => text(place.binary),
            Self::Sym => text(place.symbol),
            Self::Srcline => place.line.as_ref().map_or(Value::Unknown, |source| Value::Line {
                path: Escaped(source.path.strip_prefix(".").unwrap_or(&source.path).as_os_str().as_encoded_bytes())
                    .to_string(),
                line: source.line,
            }),
            Self::El => level.map_or(Value::Unknown, |level| Value::Number(level as i64)),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Text(text) => f.write_str(text),
            Self::Line { path, line } => write!(f, "{path}:{line}"),
            Self::Unknown => f.write_str("[unknown]"),
        }
    }
}

impl serde::Serialize for Value {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Number(number) => serializer.serialize_i64(*number),
            Self::Unknown => serializer.serialize_none(),
            _ => serializer.collect_str(self),
        }
    }
}
