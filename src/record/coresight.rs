//! The options and the registers of CoreSight's trace units. The registers are those of Arm IHI 0064.

use anyhow::{Context, Result, bail};

use super::pmu::{Pmu, PmuConfig};
use crate::base::Cpu;
use crate::perf_data::coresight_magic;

/// The version of AUXTRACE_INFO in which the kernel's own records may replace the trace IDs.
const INFO_VERSION: u64 = 2;

/// An option of a trace unit.
struct UnitOption {
    term: &'static str,
    /// Its bits in TRCCONFIGR.
    configr: u64,
    /// Whether a unit with this TRCIDR0 and TRCIDR2 has it.
    is_supported: fn(u64, u64) -> bool,
}

const OPTIONS: [UnitOption; 6] = [
    UnitOption { term: "branch_broadcast", configr: 1 << 3, is_supported: |idr0, _| idr0 >> 5 & 1 == 1 },
    UnitOption { term: "cycacc", configr: 1 << 4, is_supported: |idr0, _| idr0 >> 7 & 1 == 1 },
    UnitOption { term: "contextid1", configr: 1 << 6, is_supported: |_, idr2| idr2 >> 5 & 0x1f == 4 },
    UnitOption { term: "timestamp", configr: 1 << 11, is_supported: |idr0, _| idr0 >> 24 & 0x1f != 0 },
    UnitOption { term: "retstack", configr: 1 << 12, is_supported: |idr0, _| idr0 >> 9 & 1 == 1 },
    UnitOption {
        term: "contextid2",
        configr: 1 << 7 | 1 << 15,
        is_supported: |_, idr2| idr2 >> 10 & 0x1f == 4 && idr2 >> 29 & 3 != 0,
    },
];

/// Whether a CPU has a trace unit that the driver knows.
pub fn has_unit(pmu: &Pmu, cpu: Cpu) -> bool {
    register(pmu, cpu, "trcidr/trcidr0").is_ok()
}

fn register(pmu: &Pmu, cpu: Cpu, name: &str) -> Result<u64> {
    pmu.number(&format!("cpu{}/{name}", cpu.0))
        .with_context(|| format!("CPU {} has no ETMv4 or ETE unit in sysfs", cpu.0))
}

/// Kernels before 5.12 have only `contextid`, which is what `contextid1` is now.
fn term_for<'t>(pmu: &Pmu, term: &'t str) -> &'t str {
    if term == "contextid1" && !pmu.has_term(term) { "contextid" } else { term }
}

fn is_on(pmu: &Pmu, config: &PmuConfig, option: &UnitOption) -> bool {
    pmu.value(config, term_for(pmu, option.term)) != 0
}

/// The first option that is on, and that a CPU's unit lacks.
fn unsupported(pmu: &Pmu, config: &PmuConfig, cpus: &[Cpu]) -> Result<Option<(&'static str, Cpu)>> {
    for &cpu in cpus {
        let (idr0, idr2) = (register(pmu, cpu, "trcidr/trcidr0")?, register(pmu, cpu, "trcidr/trcidr2")?);
        if let Some(option) = OPTIONS.iter().find(|it| is_on(pmu, config, it) && !(it.is_supported)(idr0, idr2)) {
            return Ok(Some((option.term, cpu)));
        }
    }
    Ok(None)
}

/// The configuration for the user's terms. With a ring for each CPU, it adds the thread IDs and the timestamps that
/// tell threads apart and put CPUs in order, where the units have them.
pub fn configure(pmu: &Pmu, terms: &str, cpus: &[Cpu], is_per_thread: bool) -> Result<PmuConfig> {
    let mut config = PmuConfig::default();
    pmu.apply(&mut config, terms)?;
    if let Some((term, cpu)) = unsupported(pmu, &config, cpus)? {
        bail!("the trace unit of CPU {} lacks '{term}'; leave that term out", cpu.0);
    }
    let defaults = ["contextid", "timestamp"].into_iter().filter(|_| !is_per_thread);
    for term in defaults.filter(|term| !config.named.iter().any(|named| named.starts_with(term))).collect::<Vec<_>>() {
        let mut with_term = config.clone();
        pmu.set_default(&mut with_term, term, 1)?;
        if unsupported(pmu, &with_term, cpus)?.is_none() {
            config = with_term;
        }
    }
    Ok(config)
}

/// The words of the AUXTRACE_INFO record.
pub fn describe(pmu: &Pmu, config: &PmuConfig, cpus: &[Cpu], is_snapshot: bool) -> Result<Vec<u64>> {
    let configr = OPTIONS.iter().filter(|option| is_on(pmu, config, option)).map(|option| option.configr).sum();
    let mut words = vec![INFO_VERSION, u64::from(pmu.kind) << 32 | cpus.len() as u64, is_snapshot.into()];
    for &cpu in cpus {
        // Kernels before 6.3 give each CPU this trace ID. Later ones announce theirs.
        let mut registers = vec![configr, 0x10 + 2 * u64::from(cpu.0)];
        for name in ["trcidr/trcidr0", "trcidr/trcidr1", "trcidr/trcidr2", "trcidr/trcidr8"] {
            registers.push(register(pmu, cpu, name)?);
        }
        registers.push(register(pmu, cpu, "mgmt/trcauthstatus").unwrap_or(0));
        let ete = register(pmu, cpu, "mgmt/trcdevarch").ok().filter(|devarch| devarch & 0xffff == 0x5a13);
        registers.extend(ete);
        // The source of timestamps is -1, or absent, where it is not known.
        registers.push(register(pmu, cpu, "ts_source").unwrap_or(u64::MAX));
        let magic = if ete.is_some() { coresight_magic::ETE } else { coresight_magic::ETM4 };
        words.extend([magic, cpu.0.into(), registers.len() as u64].into_iter().chain(registers));
    }
    Ok(words)
}
