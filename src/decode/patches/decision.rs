//! What has been made of each switch.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::Address;
use crate::image::{PatchSite, PatchSwitch};

/// The setting of a switch that the code is patched with.
#[derive(Clone, Copy, Debug)]
pub struct Decision {
    pub is_on: bool,
    pub evidence: Evidence,
    /// How many stretches need this setting.
    pub(super) support: u64,
}

/// How sure a decision is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// The trace fits only this setting.
    Settled,
    /// Some of the trace fits only this setting, and less of it only the other.
    Flipped,
    /// The trace fits the other setting too, if further switches change with it.
    Open,
}

/// The decisions so far. A switch without one is as the code has it.
#[derive(Default)]
pub struct Decisions {
    by_switch: FxHashMap<PatchSwitch, Decision>,
    /// The kernel addresses that the sampled trace states. With a return stack, which hides most, it is empty.
    pub stated_addresses: FxHashSet<Address>,
    /// The sites of flipping keys whose wrong form can fit the atoms by chance. Every stretch through one is searched.
    pub deceptive_sites: BTreeSet<Address>,
    /// Whether the trace has an address in ftrace's entry code. If not, no function was traced.
    pub has_ftrace_run: bool,
    /// Whether pointer authentication was turned into a shadow call stack.
    pub has_shadow_call_stack: bool,
}

impl Decisions {
    pub fn get(&self, switch: PatchSwitch) -> Option<&Decision> {
        self.by_switch.get(&switch)
    }

    pub fn set(&mut self, switch: PatchSwitch, decision: Decision) {
        self.by_switch.insert(switch, decision);
    }

    pub fn count(&self) -> usize {
        self.by_switch.len()
    }

    pub fn has_flips(&self) -> bool {
        self.by_switch.values().any(|decision| decision.evidence == Evidence::Flipped)
    }

    /// Whether a site's switch is taken to be on.
    pub fn is_on(&self, site: &PatchSite) -> bool {
        let is_on_in_code = site.off.is_some() && site.on == site.original;
        self.get(site.switch).map_or(is_on_in_code, |decision| decision.is_on)
    }

    /// The opcode that these sites, which share an address, leave there.
    pub fn opcode(&self, sites: &[PatchSite]) -> Option<u32> {
        let written = sites.iter().rev().find_map(|site| if self.is_on(site) { Some(site.on) } else { site.off });
        written.or(sites.first().map(|site| site.original))
    }
}
