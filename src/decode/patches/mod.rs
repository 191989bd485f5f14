//! Works out from the trace how the kernel and its modules patched themselves.
//!
//! Each CPU capability, static key and ftrace site is a *switch*: one unknown bit that decides some instructions. Between
//! two addresses, only some settings of the switches let the code take the trace's atoms and end where it says.
//!
//! ```text
//! sample ─► distinct stretches ─► search ─► inference ─► decisions ─► patched code ─► follower
//!                                    ▲                                                   │
//!                                    └───────────── a stretch that is refuted ───────────┘
//! ```
//!
//! It happens when a follower first needs kernel code, on that one thread, from a part of the trace that depends only
//! on the recording.

mod code;
mod decision;
mod inference;
mod sample;
mod search;

use self::code::{KernelCode, PatchedSpans};
use self::decision::Decisions;
pub use self::decision::{Decision, Evidence};
use self::inference::infer;
use super::DecodeInput;
use super::follow::{OtherForm, PatchedKernel, TracedStretch};
use crate::base::{Address, RecordTime};
use crate::image::{Code, PatchSwitch, PatchTables};
use crate::process::MappingId;

/// What is known of a recording's kernel patches.
pub struct KernelPatches {
    code: KernelCode,
    decisions: Decisions,
    /// How many bytes of trace the decisions were taken from.
    pub sampled_bytes: u64,
    patched: PatchedSpans,
}

impl KernelPatches {
    fn of(input: &DecodeInput) -> Self {
        let code = KernelCode::new(&input.program);
        let (decisions, sampled_bytes) =
            if code.kernel_has_sites(&input.program) { infer(input, &code) } else { (Decisions::default(), 0) };
        Self { code, decisions, sampled_bytes, patched: PatchedSpans::default() }
    }

    /// The mapping of the kernel itself.
    pub fn kernel(&self) -> Option<MappingId> {
        self.code.kernel
    }

    /// The tables of the kernel, and of each module that the trace has reached.
    pub fn tables(&self) -> impl Iterator<Item = (MappingId, &PatchTables)> {
        self.code.loaded_tables()
    }

    pub fn decision(&self, switch: PatchSwitch) -> Option<&Decision> {
        self.decisions.get(switch)
    }
}

impl DecodeInput {
    /// `None` if no kernel code has been decoded.
    pub fn kernel_patches(&self) -> Option<&KernelPatches> {
        self.patches.get()
    }

    fn inferred_patches(&self) -> &KernelPatches {
        self.patches.get_or_init(|| KernelPatches::of(self))
    }
}

impl PatchedKernel for DecodeInput {
    fn code_at(&self, mapping: MappingId, address: Address) -> Option<Code> {
        let KernelPatches { code, decisions, patched, .. } = self.inferred_patches();
        let Code { start, bytes } = patched.get(&code.span_in(&self.program, mapping, address)?, decisions);
        let sites = &decisions.deceptive_sites;
        let from = sites.range(start..=address).next_back().map_or(0, |site| site.offset_from(start) + 4);
        let to = sites.range(address..).next().map_or(u64::MAX, |site| site.offset_from(start));
        let part = bytes.at_most(from, to.checked_sub(from)?).filter(|_| from <= address.offset_from(start))?;
        Some(Code { start: start.plus(from), bytes: part })
    }

    fn is_left_out(&self, address: Address) -> bool {
        self.inferred_patches().decisions.deceptive_sites.contains(&address)
    }

    fn explain(&self, stretch: &TracedStretch, time: RecordTime) -> Option<Vec<OtherForm>> {
        let KernelPatches { code, decisions, patched, .. } = self.inferred_patches();
        let solution = search::SettingSearch::new(&self.program, code, decisions).likeliest(stretch, time)?;
        let form = |form: &search::ChangedOpcode| OtherForm {
            atoms_before: form.atoms_before,
            code: patched.lone_instruction(form.address, form.opcode),
        };
        (!solution.changed.is_empty()).then(|| solution.changed.iter().map(form).collect())
    }
}
