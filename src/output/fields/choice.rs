//! Sets of fields, and how the lists of `-F` are read.

use std::str::FromStr;

use super::{Field, Needs};

/// A set of fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fields(u64);

impl Fields {
    pub const BRANCH_STACKS: Self = Self::of(&[Field::Brstack, Field::Brstacksym, Field::Brstackoff]);

    #[inline]
    pub const fn of(fields: &[Field]) -> Self {
        let mut bits = 0;
        let mut index = 0;
        while index < fields.len() {
            bits |= 1 << fields[index] as u8;
            index += 1;
        }
        Self(bits)
    }

    #[inline]
    pub fn has(self, field: Field) -> bool {
        self.has_any(Self::of(&[field]))
    }

    #[inline]
    pub fn has_any(self, fields: Self) -> bool {
        self.0 & fields.0 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Field> {
        Field::ALL.iter().copied().filter(move |&field| self.has(field))
    }

    /// What the dearest of them needs.
    pub fn needs(self) -> Needs {
        self.iter().map(|field| field.spec().needs).max().unwrap_or(Needs::FastPath)
    }

    #[must_use]
    pub fn with(self, fields: Self) -> Self {
        Self(self.0 | fields.0)
    }

    #[must_use]
    pub fn without(self, fields: Self) -> Self {
        Self(self.0 & !fields.0)
    }
}

impl FromIterator<Field> for Fields {
    fn from_iter<I: IntoIterator<Item = Field>>(fields: I) -> Self {
        fields.into_iter().fold(Self::default(), |all, field| all.with(Self::of(&[field])))
    }
}

/// The kinds of event that a list of fields can be limited to. Samples of trace are `Hardware`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventClass {
    Hardware,
    Software,
    Tracepoint,
    Raw,
    /// Any other, which only a list without a prefix reaches.
    Other,
}

/// One `-F` argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FieldChange {
    /// `None` for all events.
    class: Option<EventClass>,
    edit: Edit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Edit {
    Set(Fields),
    Adjust { add: Fields, remove: Fields },
}

impl FromStr for FieldChange {
    type Err = String;

    fn from_str(argument: &str) -> Result<Self, String> {
        let (class, list) = match argument.split_once(':') {
            None => (None, argument),
            Some(("hw", list)) => (Some(EventClass::Hardware), list),
            Some(("sw", list)) => (Some(EventClass::Software), list),
            Some(("trace", list)) => (Some(EventClass::Tracepoint), list),
            Some(("raw", list)) => (Some(EventClass::Raw), list),
            Some((kind, _)) => return Err(format!("the event type '{kind}' is not one of hw, sw, trace and raw")),
        };
        let (mut set, mut add, mut remove) = <(Fields, Fields, Fields)>::default();
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let (fields, name) = match item.split_at_checked(1) {
                Some(("+", name)) => (&mut add, name),
                Some(("-", name)) => (&mut remove, name),
                _ => (&mut set, item),
            };
            let known = Field::ALL.iter().find(|field| field.name() == name);
            let field =
                known.ok_or_else(|| format!("the field '{name}' is not supported; -F ? lists those that are"))?;
            *fields = fields.with(Fields::of(&[*field]));
        }
        let edit = match (set == Fields::default(), add.with(remove) == Fields::default()) {
            (true, true) if class.is_none() => return Err("no field is named".into()),
            (true, false) => Edit::Adjust { add, remove },
            (_, true) => Edit::Set(set),
            (false, false) => return Err("a list of fields cannot be mixed with +field or -field".into()),
        };
        Ok(Self { class, edit })
    }
}

/// What all `-F` arguments come to for one class of event.
#[derive(Clone, Copy, Debug, Default)]
pub struct FieldChoice {
    /// `None` for the event's defaults.
    base: Option<Fields>,
    added: Fields,
    removed: Fields,
}

impl FieldChoice {
    pub fn new(changes: &[FieldChange], class: EventClass) -> Self {
        let changes = changes.iter().filter(|change| change.class.is_none_or(|only| only == class));
        changes.fold(Self::default(), |choice, change| match change.edit {
            Edit::Set(fields) => Self { base: Some(fields), ..Self::default() },
            Edit::Adjust { add, remove } => Self {
                added: choice.added.with(add).without(remove),
                removed: choice.removed.without(add).with(remove),
                ..choice
            },
        })
    }

    /// Whether the events are left out altogether, as by `-F sw:`.
    pub fn hides_events(&self) -> bool {
        self.base.is_some() && self.named() == Fields::default()
    }

    /// Whether any field but `flags` was added or removed.
    pub fn is_adjusted(&self) -> bool {
        self.added.with(self.removed).without(Fields::of(&[Field::Flags])) != Fields::default()
    }

    /// The fields that were asked for by name.
    pub fn named(&self) -> Fields {
        self.applied_to(Fields::default())
    }

    pub fn applied_to(&self, defaults: Fields) -> Fields {
        let fields = self.base.unwrap_or(defaults).with(self.added).without(self.removed);
        if fields.has(Field::Dsoff) { fields.with(Fields::of(&[Field::Dso])) } else { fields }
    }
}
