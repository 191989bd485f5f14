//! The formats of tracepoints, as tracefs describes them, and the values of their fields.

use std::collections::BTreeMap;
use std::fmt;

use rustc_hash::FxHashSet;

use super::field_reader::FieldReader;
use super::print_format::PrintFormat;
use crate::base::{Escaped, until_nul};

const MAGIC: &[u8] = b"\x17\x08\x44tracing";
/// A sample has under 64 KiB, and its fields may overlap. This keeps a line's length in proportion.
const MOST_FIELDS: usize = 256;

/// The formats in a recording's tracing data, by the `config` of their events.
#[derive(Clone, Debug, Default)]
pub struct TracepointFormats(BTreeMap<u64, TracepointFormat>);

/// The name of one tracepoint, and the fields that its samples have.
#[derive(Clone, Debug)]
pub struct TracepointFormat {
    /// Such as `sched:sched_switch`.
    pub name: String,
    /// Without the `common_` ones that all tracepoints have.
    pub fields: Vec<TracepointField>,
    /// `None` if it is not understood.
    print_format: Option<PrintFormat>,
}

/// One field of a tracepoint: its name, and how to find its value in a sample's raw data.
#[derive(Clone, Debug)]
pub struct TracepointField {
    pub name: String,
    offset: usize,
    size: usize,
    place: FieldPlace,
    shape: FieldShape,
}

/// Where a field's bytes are.
#[derive(Clone, Copy, Debug)]
enum FieldPlace {
    Inline,
    /// From its offset to the end of the sample.
    Rest,
    /// The field holds a length, and an offset from the start of the sample.
    Absolute,
    /// The field holds a length, and an offset from its own end.
    Relative,
}

/// What a field's bytes hold. An array has the size of its items.
#[derive(Clone, Copy, Debug)]
enum FieldShape {
    Text,
    Number(Notation),
    Array(usize, Notation),
}

/// How a number in a tracepoint's field is read and shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Notation {
    Signed,
    Unsigned,
    /// For pointers, and for what the kernel itself prints in hex.
    Hex,
}

/// A number in a tracepoint's field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Number {
    pub value: i128,
    pub notation: Notation,
}

/// What a tracepoint's field holds in one sample.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FieldValue<'a> {
    Text(&'a [u8]),
    Number(Number),
    Array(Vec<Number>),
}

impl TracepointFormats {
    /// Reads the formats up to any damage.
    pub fn parse(tracing_data: &[u8]) -> Self {
        let mut formats = Self::default();
        formats.read(FieldReader(tracing_data));
        formats
    }

    pub fn get(&self, config: u64) -> Option<&TracepointFormat> {
        self.0.get(&config)
    }

    fn read(&mut self, mut data: FieldReader<'_>) -> Option<()> {
        data.take(MAGIC.len() as u64).filter(|magic| *magic == MAGIC)?;
        let _version = terminated(&mut data)?;
        let (_is_big_endian, long_size, _page_size) = (data.take(1)?, data.take(1)?[0], data.u32()?);
        for _description_of_the_ring_buffer in 0..2 {
            terminated(&mut data).and_then(|_| file(&mut data))?;
        }
        let long_size = if long_size == 4 { 4 } else { 8 };
        self.read_system(b"ftrace", &mut data, long_size)?;
        (0..data.u32()?).try_for_each(|_| self.read_system(terminated(&mut data)?, &mut data, long_size))
    }

    fn read_system(&mut self, system: &[u8], data: &mut FieldReader<'_>, long_size: usize) -> Option<()> {
        let system = String::from_utf8_lossy(&system[..system.len().min(255)]);
        for _ in 0..data.u32()? {
            self.0.extend(TracepointFormat::parse(&system, &String::from_utf8_lossy(file(data)?), long_size));
        }
        Some(())
    }
}

fn terminated<'a>(data: &mut FieldReader<'a>) -> Option<&'a [u8]> {
    let text = until_nul(data.0);
    data.take(text.len() as u64 + 1).map(|_| text)
}

fn file<'a>(data: &mut FieldReader<'a>) -> Option<&'a [u8]> {
    let len = data.u64()?;
    data.take(len)
}

impl TracepointFormat {
    /// A sample's raw data as the kernel prints it, not escaped. `None` if that takes more than the recording has.
    pub fn kernel_text(&self, raw: &[u8]) -> Option<Vec<u8>> {
        self.print_format.as_ref()?.print(&self.fields, raw)
    }

    fn parse(system: &str, text: &str, long_size: usize) -> Option<(u64, Self)> {
        let (text, print) = text.split_once("\nprint fmt:").unwrap_or((text, ""));
        let after = |key| text.lines().filter_map(move |line| line.trim_start().strip_prefix(key)).map(str::trim);
        let in_hex = printed_in_hex(print);
        let fields = after("field:").filter_map(|line| TracepointField::parse(line, long_size, &in_hex));
        let fields = fields.filter(|field| !field.name.starts_with("common_")).take(MOST_FIELDS).collect();
        Some((
            after("ID:").next()?.parse().ok()?,
            Self {
                name: format!("{system}:{}", after("name:").next()?),
                fields,
                print_format: PrintFormat::parse(print),
            },
        ))
    }
}

/// The fields that a `printf` format and its arguments show as they are, with `%x` or `%p`.
fn printed_in_hex(print: &str) -> FxHashSet<&str> {
    let (template, arguments) = print.split_once("\", ").unwrap_or_default();
    let template = template.replace("%%", "");
    let conversions = template.split('%').skip(1).flat_map(|rest| {
        let letter = rest.trim_start_matches(|c: char| c.is_ascii_digit() || "#-+ .*hlLzjt".contains(c));
        // Each star takes an argument of its own.
        let stars = rest[..rest.len() - letter.len()].matches('*').map(|_| false);
        stars.chain([letter.starts_with(['x', 'X', 'p'])])
    });
    let mut depth = 0;
    let arguments = arguments.split(|character| {
        depth += i64::from(character == '(') - i64::from(character == ')');
        character == ',' && depth == 0
    });
    let fields = arguments.zip(conversions).filter(|&(_, is_hex)| is_hex);
    fields.filter_map(|(argument, _)| argument.split_once("REC->")?.1.trim_end().split('[').next()).collect()
}

/// The size of a C type, for arrays whose length does not tell.
pub(super) fn size_of_type(name: &str, long_size: usize) -> usize {
    let has = |wanted: &str| name.split_whitespace().filter(|word| word.trim_start_matches('_') == wanted).count();
    let has_bits =
        |bits: u32| [format!("u{bits}"), format!("s{bits}"), format!("uint{bits}_t"), format!("int{bits}_t")];
    let stated = [8, 16, 32, 64].into_iter().find(|&bits| has_bits(bits).iter().any(|word| has(word) > 0));
    match stated {
        _ if name.contains('*') => long_size,
        Some(bits) => bits as usize / 8,
        None if has("long") > 1 => 8,
        None if has("long") + has("size_t") + has("cpumask_t") > 0 => long_size,
        None if has("short") > 0 => 2,
        None if has("char") == 0 && has("int") + has("unsigned") + has("pid_t") > 0 => 4,
        None => 1,
    }
}

impl TracepointField {
    /// Reads a line such as `char comm[16]; offset:8; size:16; signed:0;`.
    fn parse(line: &str, long_size: usize, in_hex: &FxHashSet<&str>) -> Option<Self> {
        let (declaration, numbers) = line.split_once(';')?;
        let number = |key| numbers.split(';').find_map(|part| part.trim().strip_prefix(key)?.parse::<u16>().ok());
        let (offset, size) = (usize::from(number("offset:")?), usize::from(number("size:")?));
        let (declaration, length) = match declaration.trim_end().strip_suffix(']') {
            Some(array) => array.split_once('[').map(|(before, length)| (before, Some(length)))?,
            None => (declaration.trim_end(), None),
        };
        let (kind, name) = declaration.split_at(declaration.rfind([' ', '*'])? + 1);
        let (place, kind) = match kind.split_once(' ') {
            Some(("__data_loc", kind)) => (FieldPlace::Absolute, kind),
            Some(("__rel_loc", kind)) => (FieldPlace::Relative, kind),
            _ => (if size == 0 { FieldPlace::Rest } else { FieldPlace::Inline }, kind),
        };
        let kind = kind.trim_end().trim_end_matches("[]").trim_start_matches("const ").trim_end();
        let notation = match number("signed:") {
            _ if kind.contains('*') || kind == "cpumask_t" || in_hex.contains(name) => Notation::Hex,
            Some(1) => Notation::Signed,
            _ => Notation::Unsigned,
        };
        let is_number = |size| matches!(size, 1 | 2 | 4 | 8);
        let shape = match (place, length) {
            (FieldPlace::Inline, None) if is_number(size) => FieldShape::Number(notation),
            (FieldPlace::Inline, None) => FieldShape::Array(1, Notation::Hex),
            _ if kind == "char" => FieldShape::Text,
            _ => {
                let stated = length.and_then(|length| size.checked_div(length.parse().ok()?));
                FieldShape::Array(
                    stated.filter(|&size| is_number(size)).unwrap_or(size_of_type(kind, long_size)),
                    notation,
                )
            }
        };
        Some(Self { name: name.into(), offset, size, place, shape })
    }

    /// The field's value in a sample's raw data. `None` if that is too short.
    pub fn value<'a>(&self, raw: &'a [u8]) -> Option<FieldValue<'a>> {
        let own = raw.get(self.offset..self.offset + self.size)?;
        let located = |base| {
            let mut location = FieldReader(own);
            FieldReader::at(raw, base + usize::from(location.u16()?)).take(location.u16()?.into())
        };
        let bytes = match self.place {
            FieldPlace::Inline => own,
            FieldPlace::Rest => &raw[self.offset..],
            FieldPlace::Absolute => located(0)?,
            FieldPlace::Relative => located(self.offset + self.size)?,
        };
        Some(match self.shape {
            FieldShape::Text => FieldValue::Text(until_nul(bytes)),
            FieldShape::Number(notation) => FieldValue::Number(Number::read(bytes, notation)),
            FieldShape::Array(size, notation) => {
                FieldValue::Array(bytes.chunks_exact(size).map(|item| Number::read(item, notation)).collect())
            }
        })
    }
}

/// Text is escaped.
impl fmt::Display for FieldValue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => Escaped(text).fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Array(items) => write!(f, "[{}]", Vec::from_iter(items.iter().map(Number::to_string)).join(",")),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.notation == Notation::Hex { write!(f, "{:#x}", self.value) } else { self.value.fmt(f) }
    }
}

impl Number {
    fn read(bytes: &[u8], notation: Notation) -> Self {
        let is_negative = notation == Notation::Signed && bytes.last().is_some_and(|byte| byte >> 7 == 1);
        let value = bytes.iter().rfold(-i128::from(is_negative), |value, &byte| value << 8 | i128::from(byte));
        Self { value, notation }
    }
}
