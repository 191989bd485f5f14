//! What was worked out about the kernel's patches to itself, and what stayed open.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::base::Address;
use crate::code::Program;
use crate::decode::{Decision, DecodeInput, Evidence};
use crate::image::{PatchSwitch, TableProblem};
use crate::process::MappingId;
use crate::queue::DecodeTotals;

/// How the kernel and the modules that ran had patched themselves.
#[derive(Serialize)]
pub struct PatchInfo {
    /// How many bytes of the trace it was inferred from.
    pub sampled_bytes: u64,
    pub switches: Vec<SwitchCounts>,
    /// The switches that the trace shows both on and off.
    pub flipped: Vec<String>,
    /// The switches that were decided by the fewest changes, since the trace fits either way.
    pub open: Vec<String>,
    /// Stretches that were followed by trying both forms of some site.
    pub retried_stretches: u64,
    pub notes: Vec<String>,
}

/// What became of the switches of one kind.
#[derive(Default, Serialize)]
pub struct SwitchCounts {
    pub kind: &'static str,
    pub on: usize,
    pub off: usize,
    pub flipped: usize,
    pub open: usize,
    /// Those of which the trace shows nothing. Their sites are left as they are.
    pub untouched: usize,
}

/// Where a switch's first site is.
#[derive(Clone, Copy)]
struct FirstSite {
    mapping: MappingId,
    address: Address,
}

impl PatchInfo {
    /// `None` if no kernel with tables of patches ran.
    pub fn new(input: &DecodeInput, totals: &DecodeTotals) -> Option<Self> {
        let (patches, program) = (input.kernel_patches()?, &input.program);
        let (mut switches, mut notes) = (BTreeMap::new(), Vec::new());
        for (mapping, tables) in patches.tables() {
            for site in &tables.sites {
                switches.entry(site.switch).or_insert(FirstSite { mapping, address: site.address });
            }
            let name = program.loaded_image(mapping).name();
            notes.extend(tables.problems.iter().map(|&problem| format!("{name}: {}", explain(problem))));
        }
        let mut kinds = Vec::<SwitchCounts>::new();
        for &switch in switches.keys() {
            if kinds.last().is_none_or(|counts| counts.kind != kind(switch)) {
                kinds.push(SwitchCounts { kind: kind(switch), ..SwitchCounts::default() });
            }
            kinds.last_mut()?.add(patches.decision(switch));
        }
        let names = |evidence| {
            let has_it = |switch| patches.decision(switch).is_some_and(|decision| decision.evidence == evidence);
            let chosen = switches.iter().filter(|&(&switch, _)| has_it(switch));
            names(program, patches.kernel(), &chosen.map(|(&switch, &site)| (switch, site)).collect::<Vec<_>>())
        };
        (!kinds.is_empty() || !notes.is_empty()).then(|| Self {
            sampled_bytes: patches.sampled_bytes,
            switches: kinds,
            flipped: names(Evidence::Flipped),
            open: names(Evidence::Open),
            retried_stretches: totals.retried_stretches,
            notes,
        })
    }
}

impl SwitchCounts {
    fn add(&mut self, decision: Option<&Decision>) {
        *match decision.map(|decision| (decision.evidence, decision.is_on)) {
            Some((Evidence::Settled, true)) => &mut self.on,
            Some((Evidence::Settled, false)) => &mut self.off,
            Some((Evidence::Flipped, _)) => &mut self.flipped,
            Some((Evidence::Open, _)) => &mut self.open,
            None => &mut self.untouched,
        } += 1;
    }
}

fn kind(switch: PatchSwitch) -> &'static str {
    match switch {
        PatchSwitch::Capability(_) => "capability",
        PatchSwitch::Callback(_) => "callback",
        PatchSwitch::Key(_) | PatchSwitch::ModuleKey { .. } => "static key",
        PatchSwitch::FtraceSite(_) | PatchSwitch::FtraceHandler(_) => "ftrace site",
    }
}

/// A static key of the kernel is known by its variable, and any other switch by its first site.
fn names(program: &Program, kernel: Option<MappingId>, switches: &[(PatchSwitch, FirstSite)]) -> Vec<String> {
    let key =
        |&(switch, _): &(PatchSwitch, FirstSite)| if let PatchSwitch::Key(key) = switch { Some(key) } else { None };
    let keys: Vec<_> = switches.iter().filter_map(key).collect();
    let kernel = kernel.filter(|_| !keys.is_empty());
    let variables = kernel.map(|kernel| program.loaded_image(kernel).variable_names(&keys)).unwrap_or_default();
    let mut variables = variables.into_iter();
    let name = |entry: &(PatchSwitch, FirstSite)| {
        let (switch, FirstSite { mapping, address }) = *entry;
        key(entry).and_then(|_| variables.next()?).unwrap_or_else(|| {
            let symbol = program.loaded_image(mapping).symbol(address);
            let place = symbol.map(|symbol| format!("{}+{:#x}", symbol.name, address.offset_from(symbol.start)));
            format!("{} at {}", kind(switch), place.unwrap_or_else(|| format!("{address:#x}")))
        })
    };
    switches.iter().map(name).collect()
}

fn explain(problem: TableProblem) -> String {
    match problem {
        TableProblem::NotUnderstood(table) => format!("its table of {table} is not understood, and is left out"),
        TableProblem::NoSymbols => "it has no symbols, so its static keys and ftrace sites are unknown".into(),
        TableProblem::OtherArchitecture => "the tables of a 32-bit or big-endian kernel are not understood".into(),
        TableProblem::ComputedOperands(count) => {
            format!("{count} instructions that are no branches are rewritten at boot, and are shown as in the file")
        }
    }
}
