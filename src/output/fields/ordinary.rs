//! An ordinary sample, with its thread and mappings as of its own time.

use super::Machine;
use crate::analysis::events::mapping_at;
use crate::base::Address;
use crate::code::{Location, Program};
use crate::perf_data::{CpuMode, FieldValue, SampleRecord, TracepointFormat, chain_marker};
use crate::process::Thread;

/// What all samples of one of the recording's own events have in common.
pub struct EventTraits {
    pub name: String,
    pub machine: Machine,
    pub format: Option<TracepointFormat>,
    /// Whether `addr` is the target of a branch at `ip`.
    pub is_branch: bool,
    /// Whether `addr` is worth looking up among symbols.
    pub is_fault: bool,
    pub is_bpf_output: bool,
    pub has_split_weight: bool,
}

/// A sample that the kernel recorded, with what it takes to look its addresses up.
pub struct OrdinarySample<'a> {
    pub program: &'a Program,
    pub thread: Thread,
    pub event: &'a EventTraits,
    pub record: &'a SampleRecord<'a>,
    pub cgroup: Option<&'a str>,
}

impl<'a> OrdinarySample<'a> {
    fn locate_in(&self, mode: CpuMode, address: Address) -> Location<'a> {
        let mapping = mapping_at(&self.program.history, &self.thread, self.record.moment, mode, address);
        Location { address, loaded_image: mapping.map(|mapping| &**self.program.loaded_image(mapping)) }
    }

    /// An address that may be on either side of a system call.
    pub fn locate(&self, address: Address) -> Location<'a> {
        let mode = self.record.cpu_mode();
        self.locate_in(if mode.is_guest() { mode } else { CpuMode::Unknown }, address)
    }

    pub fn location(&self) -> Location<'a> {
        self.locate_in(self.record.cpu_mode(), self.record.ip.unwrap_or_default())
    }

    /// Where a branch sample went.
    pub fn target(&self) -> Option<Location<'a>> {
        self.record.address.filter(|_| self.event.is_branch).map(|address| self.locate(address))
    }

    /// The memory that the sampled instruction touched.
    pub fn data_address(&self) -> Option<Address> {
        self.record.address.filter(|_| !self.event.is_branch)
    }

    /// The A64 instruction at `ip`. Code of a 32-bit process has none.
    pub fn opcode(&self) -> Option<[u8; 4]> {
        let Location { address, loaded_image } = self.location();
        let loaded_image =
            loaded_image.filter(|loaded_image| !loaded_image.file().is_ok_and(|image| image.is_aarch32()))?;
        let code = loaded_image.code_at(address)?;
        code.bytes.get(address.offset_from(code.start) as usize..)?.first_chunk().copied()
    }

    /// Innermost first. A chain that is empty, as when the stack was copied instead, has just `ip`.
    pub fn call_chain(&self) -> Vec<Location<'a>> {
        let (mut mode, mut frames) = (self.record.cpu_mode(), Vec::new());
        let at_once = self.record.call_chain.iter().take_while(|&word| word != chain_marker::DEFERRED);
        for word in at_once.chain([chain_marker::USER]).chain(self.record.deferred_chain.iter()) {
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
    pub fn tracepoint_values(&self) -> impl Iterator<Item = (&'a str, Option<FieldValue<'a>>)> {
        let fields = self.event.format.iter().flat_map(|format| &format.fields);
        fields.map(|field| (field.name.as_str(), field.value(self.record.raw)))
    }

    /// The weight, the instruction's latency and the latency of its retirement.
    pub fn weights(&self) -> [u64; 3] {
        let word = self.record.weight.unwrap_or(0);
        if self.event.has_split_weight { [word & 0xffff_ffff, word >> 32 & 0xffff, word >> 48] } else { [word, 0, 0] }
    }
}
