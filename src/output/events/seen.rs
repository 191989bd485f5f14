//! A sample or record, with its thread and mappings as of its own time.

use std::fmt;
use std::sync::Arc;

use super::kinds::{Kind, OF_OPCODE};
use crate::analysis::events::mapping_at;
use crate::base::{Address, Cpu, Escaped};
use crate::code::Location;
use crate::code::Program;
use crate::image::SourceLine;
use crate::output::script::{Field, Fields, Sources};
use crate::perf_data::{CpuMode, FieldValue, Notation, Number, SampleRecord, chain_marker};
use crate::process::Thread;

/// The start of every line.
pub struct Origin {
    pub fields: Fields,
    pub thread: Thread,
    pub name: String,
    pub cpu: Option<Cpu>,
    pub time: Option<u64>,
}

pub struct SeenSample<'a> {
    pub origin: Origin,
    pub program: &'a Program,
    pub sources: &'a Sources,
    pub kind: &'a Kind,
    pub sample: &'a SampleRecord<'a>,
    pub cgroup: Option<&'a str>,
}

impl<'a> SeenSample<'a> {
    fn locate_in(&self, mode: CpuMode, address: Address) -> Location<'a> {
        let mapping = mapping_at(&self.program.history, &self.origin.thread, self.sample.moment, mode, address);
        Location { address, loaded_image: mapping.map(|mapping| &**self.program.loaded_image(mapping)) }
    }

    /// An address that may be on either side of a system call.
    pub fn locate(&self, address: Address) -> Location<'a> {
        let mode = self.sample.cpu_mode();
        self.locate_in(if mode.is_guest() { mode } else { CpuMode::Unknown }, address)
    }

    pub fn location(&self) -> Location<'a> {
        self.locate_in(self.sample.cpu_mode(), self.sample.ip.unwrap_or_default())
    }

    /// Where a branch sample went, if that is to be shown.
    pub fn target(&self) -> Option<Location<'a>> {
        let address = self.sample.address.filter(|_| self.kind.is_branch && self.origin.fields.has(Field::Addr))?;
        Some(self.locate(address))
    }

    /// The A64 instruction at `ip`, if a field shows it. Code of a 32-bit process has none.
    pub fn opcode(&self) -> Option<[u8; 4]> {
        let Location { address, loaded_image } = self.origin.fields.has_any(OF_OPCODE).then(|| self.location())?;
        let loaded_image =
            loaded_image.filter(|loaded_image| !loaded_image.file().is_ok_and(|image| image.is_aarch32()))?;
        let code = loaded_image.code_at(address)?;
        code.bytes.get(address.offset_from(code.start) as usize..)?.first_chunk().copied()
    }

    /// The line at `ip` and its text, if that is to be shown.
    pub fn source_code(&self) -> Option<(SourceLine, Arc<str>)> {
        let line = self.origin.fields.has(Field::Srccode).then(|| self.location().source_line())??;
        self.sources.text(&line).map(|text| (line, text))
    }

    /// Innermost first. A chain that is empty, as when the stack was copied instead, has just `ip`.
    pub fn call_chain(&self) -> Vec<Location<'a>> {
        let (mut mode, mut frames) = (self.sample.cpu_mode(), Vec::new());
        for word in self.sample.call_chain.iter().take_while(|&word| word != chain_marker::DEFERRED) {
            match word {
                chain_marker::KERNEL => mode = CpuMode::Kernel,
                chain_marker::USER => mode = CpuMode::User,
                chain_marker::LOWEST.. => mode = CpuMode::GuestUser,
                address => frames.push(self.locate_in(mode, Address(address))),
            }
        }
        if frames.is_empty() { vec![self.location()] } else { frames }
    }

    /// A tracepoint's fields. One that lies outside the sample has no value.
    pub fn values(&self) -> impl Iterator<Item = (&'a str, Option<FieldValue<'a>>)> {
        let fields = self.kind.format.iter().flat_map(|format| &format.fields);
        fields.map(|field| (field.name.as_str(), field.value(self.sample.raw)))
    }

    /// The weight, the instruction's latency and the latency of its retirement.
    pub fn weights(&self) -> [u64; 3] {
        let word = self.sample.weight.unwrap_or(0);
        if self.kind.has_split_weight { [word & 0xffff_ffff, word >> 32 & 0xffff, word >> 48] } else { [word, 0, 0] }
    }
}

pub fn shown_value(value: &FieldValue<'_>) -> impl fmt::Display {
    let number = |f: &mut fmt::Formatter<'_>, Number { value, notation }| match notation {
        Notation::Hex => write!(f, "{value:#x}"),
        Notation::Signed | Notation::Unsigned => write!(f, "{value}"),
    };
    fmt::from_fn(move |f| match value {
        FieldValue::Text(text) => write!(f, "{}", Escaped(text)),
        FieldValue::Number(value) => number(f, *value),
        FieldValue::Array(items) => {
            f.write_str("[")?;
            for (index, item) in items.iter().enumerate() {
                f.write_str(if index == 0 { "" } else { "," })?;
                number(f, *item)?;
            }
            f.write_str("]")
        }
    })
}
