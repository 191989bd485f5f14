//! What rows can be told apart by, and each key's value.

use crate::analysis::call_tree::{Place, PlaceDetail};
use crate::base::{Escaped, ExceptionLevel};
use crate::process::History;
use crate::queue::Context;

/// Something that tells the rows of a report apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SortKey {
    Comm,
    Pid,
    Tid,
    Cpu,
    Dso,
    Sym,
    Srcline,
    El,
}

/// The values of the keys that depend on who ran the code. The others are left at their defaults.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct OwnerKeys {
    comm: String,
    pid: i32,
    tid: i32,
    cpu: u32,
}

/// A row's value for one key. All text is escaped.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum KeyValue {
    Number(i64),
    Text(String),
    Line { path: String, line: u32 },
    Unknown,
}

pub fn detail(keys: &[SortKey]) -> PlaceDetail {
    let [binary, symbol, line] = [SortKey::Dso, SortKey::Sym, SortKey::Srcline].map(|key| keys.contains(&key));
    PlaceDetail::Chosen { binary, symbol, line }
}

impl OwnerKeys {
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

    pub(super) fn value(self, owner: &OwnerKeys, place: &Place<'_>, level: Option<ExceptionLevel>) -> KeyValue {
        let text = |text: Option<&str>| text.map_or(KeyValue::Unknown, |text| KeyValue::Text(text.to_owned()));
        match self {
            Self::Comm => text(Some(&owner.comm)),
            Self::Pid => KeyValue::Number(owner.pid.into()),
            Self::Tid => KeyValue::Number(owner.tid.into()),
            Self::Cpu => KeyValue::Number(owner.cpu.into()),
            Self::Dso => text(place.binary),
            Self::Sym => place.known_function_name().map_or(KeyValue::Unknown, KeyValue::Text),
            Self::Srcline => place.line.as_ref().map_or(KeyValue::Unknown, |source| KeyValue::Line {
                path: Escaped::path(source.path.strip_prefix(".").unwrap_or(&source.path)).to_string(),
                line: source.line,
            }),
            Self::El => level.map_or(KeyValue::Unknown, |level| KeyValue::Number(level as i64)),
        }
    }
}
