//! What a core's name says: its profile and, for common cores, the ID registers of its trace unit.

use crate::base::CoreProfile;

/// The protocols that a raw capture can be in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnitKind {
    Etm3,
    Ptm,
    Etm4,
    Ete,
}

impl UnitKind {
    /// As the command line spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Etm3 => "etm3",
            Self::Ptm => "ptm",
            Self::Etm4 => "etm4",
            Self::Ete => "ete",
        }
    }

    /// Whether it has the registers of ETMv3, rather than those of ETMv4.
    pub fn is_like_etm3(self) -> bool {
        matches!(self, Self::Etm3 | Self::Ptm)
    }
}

/// The trace unit that a core comes with.
#[derive(Debug)]
pub struct UsualUnit {
    pub core: &'static str,
    pub kind: UnitKind,
    /// ETMIDR and ETMCCER; or TRCIDR0, TRCIDR1, TRCIDR2 and TRCIDR8.
    pub id_registers: &'static [u32],
}

const fn unit(core: &'static str, kind: UnitKind, id_registers: &'static [u32]) -> UsualUnit {
    UsualUnit { core, kind, id_registers }
}

/// Values that chips and Arm's models report. The first of each kind and profile stands in for an unnamed core.
static USUAL_UNITS: [UsualUnit; 12] = [
    unit("cortex-m4", UnitKind::Etm3, &[0x4114_f250, 0x1854_1800]),
    unit("cortex-m3", UnitKind::Etm3, &[0x4114_f253, 0x1854_1800]),
    unit("cortex-m33", UnitKind::Etm4, &[0x2800_06e1, 0x4100_f421, 0x4, 0]),
    unit("cortex-m7", UnitKind::Etm4, &[0x0800_06e1, 0x4100_f401, 0x4, 1]),
    unit("cortex-m55", UnitKind::Etm4, &[0x2800_06e1, 0x4100_f454, 0x4, 0]),
    unit("cortex-a7", UnitKind::Etm3, &[0x410c_f250, 0x3440_08f2]),
    unit("cortex-r5", UnitKind::Etm3, &[0x4104_f230, 0x9ba]),
    unit("cortex-a15", UnitKind::Ptm, &[0x411c_f312, 0x34c0_1ac2]),
    unit("neoverse-n1", UnitKind::Etm4, &[0x2800_0ea1, 0x4100_f421, 0x2000_1088, 0]),
    unit("cortex-a53", UnitKind::Etm4, &[0x2800_0ea1, 0x4100_f403, 0x488, 0]),
    unit("cortex-a57", UnitKind::Etm4, &[0x2800_0ea1, 0x4100_f402, 0x488, 0]),
    unit("armv9-a", UnitKind::Ete, &[0x2801_cea1, 0x4100_fff0, 0xd000_1088, 0]),
];

/// The profile of a core, or of an architecture that is named as in `ARMv8.1-M`. `None` if it is neither.
pub fn profile_of(name: &str) -> Option<CoreProfile> {
    let name = name.to_ascii_lowercase();
    let starts_with = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    if starts_with(&["cortex-m", "sc000", "sc300", "star-mc"]) || name.starts_with("arm") && name.contains("-m") {
        Some(CoreProfile::Microcontroller)
    } else {
        starts_with(&["cortex-a", "cortex-r", "cortex-x", "neoverse-", "arm"]).then_some(CoreProfile::Application)
    }
}

/// A core that the user named.
#[derive(Clone, Copy, Debug)]
pub struct NamedCore {
    pub profile: CoreProfile,
    pub unit: Option<&'static UsualUnit>,
}

impl NamedCore {
    pub fn parse(name: &str) -> Result<Self, String> {
        let Some(profile) = profile_of(name) else {
            let known: Vec<_> = USUAL_UNITS.iter().map(|unit| unit.core).collect();
            return Err(format!(
                "give a name such as cortex-m85 or armv8-a; the ID registers are known for {}",
                known.join(", ")
            ));
        };
        // An F marks a floating-point unit, which makes no difference to trace.
        let plain = name.trim_end_matches(['f', 'F']);
        Ok(Self { profile, unit: USUAL_UNITS.iter().find(|unit| unit.core.eq_ignore_ascii_case(plain)) })
    }
}

/// A unit to take the ID registers from, where the core's own are not known.
pub fn typical_unit(kind: UnitKind, profile: CoreProfile) -> &'static UsualUnit {
    let of_kind = USUAL_UNITS.iter().filter(|unit| unit.kind == kind);
    of_kind.min_by_key(|unit| profile_of(unit.core) != Some(profile)).expect("the table has a unit of each kind")
}
