//! What a device's `.ini` file says: a core and its memory, or a source of trace.

use std::sync::Arc;

use super::folder::Folder;
use super::ini::{Ini, IniSection};
use crate::base::{Address, CoreProfile, Cpu, Etm3Registers, Etm4Registers, Mapping, MappingKind, Protocol, TraceId};
use crate::input::{Dump, DumpedElf, MemorySpace, cores};

/// How far a dump is taken to reach if neither its file nor its length is there.
const UNKNOWN_DUMP_LEN: u64 = 1 << 28;

/// A core or a trace source, as its `.ini` file describes it.
pub struct Device {
    pub file: String,
    pub name: String,
    /// Such as `CORTEX-A53` or `ETM4.1`, in upper case.
    model: String,
    pub is_core: bool,
    ini: Ini,
}

impl Device {
    pub fn new(file: &str, ini: Ini) -> Result<Self, String> {
        let section = ini.section("device");
        let name = section.get("name").ok_or("[device] has no name")?.to_owned();
        let model = section.get("type").unwrap_or_default().to_ascii_uppercase();
        let is_core = section.get("class").is_some_and(|class| class.eq_ignore_ascii_case("core"));
        Ok(Self { file: file.to_owned(), name, model, is_core, ini })
    }

    pub fn profile(&self) -> CoreProfile {
        cores::profile_of(&self.model).unwrap_or_default()
    }

    fn is_a(&self, models: &[&str]) -> bool {
        models.iter().any(|model| self.model.starts_with(model))
    }

    /// Whether it is a source of instruction trace.
    pub fn traces_a_core(&self) -> bool {
        self.is_a(&["ETM", "ETE", "PTM", "PFT"])
    }

    pub fn protocol(&self, profile: CoreProfile) -> Result<Protocol, String> {
        let registers = self.ini.section("regs");
        let required = |name| registers.required_number(name).map(|value| value as u32);
        let optional = |name, usual| registers.number(name).map(|value| value.map_or(usual, |value| value as u32));
        if self.is_a(&["ETM3", "ETMV3", "PTM", "PFT"]) {
            let (cr, idr, ccer) = (required("etmcr")?, required("etmidr")?, optional("etmccer", 0)?);
            return Ok(Protocol::from_etm3(Etm3Registers { cr, ccer, idr, profile }));
        }
        let is_labelled_ete = self.is_a(&["ETE"]);
        let unit = Etm4Registers {
            configr: required("trcconfigr")?,
            idr0: required("trcidr0")?,
            idr1: optional("trcidr1", if is_labelled_ete { 0x4100_fff0 } else { 0x4100_f400 })?,
            idr2: required("trcidr2")?,
            idr8: optional("trcidr8", 0)?,
            devarch: optional("trcdevarch", 0)?,
            profile,
        };
        Ok(Protocol::from_etm4(unit, is_labelled_ete))
    }

    pub fn trace_id(&self) -> Result<Option<TraceId>, String> {
        let places = [("trctraceidr", 0), ("etmtraceidr", 0), ("stmtcsr", 16), ("itmtcr", 16), ("itm_tcr", 16)];
        for (register, shift) in places {
            if let Some(value) = self.ini.section("regs").number(register)? {
                return Ok(TraceId::of_source(value >> shift));
            }
        }
        Ok(None)
    }

    pub fn dumps(&self, cpu: Cpu, folder: &mut Folder) -> Vec<Result<Dump, String>> {
        let sections = self.ini.sections.iter().filter(|section| section.name.starts_with("dump"));
        sections.map(|section| dump(section, cpu, folder)).collect()
    }
}

fn dump(section: &IniSection, cpu: Cpu, folder: &mut Folder) -> Result<Dump, String> {
    let file = section.get("file").ok_or_else(|| format!("[{}] has no file", section.name))?;
    let stated_offset = section.number("offset")?;
    let offset = stated_offset.unwrap_or(0);
    let length = section.number("length")?.filter(|&length| length > 0);
    let whole = folder.map(file).ok();
    let elf = whole.clone().filter(|whole| whole.starts_with(b"\x7fELF"));
    let elf = elf.zip(folder.find(file)).map(|(file, path)| DumpedElf { file, path, offset: stated_offset });
    // An ELF file has addresses of its own.
    let start = Address(match elf {
        Some(DumpedElf { offset: None, .. }) => section.number("address")?.unwrap_or(0),
        _ => section.required_number("address")?,
    });
    let bytes =
        whole.and_then(|whole| whole.at_most(offset, length.unwrap_or(u64::MAX))).filter(|part| !part.is_empty());
    let len = bytes.as_ref().map_or(length.unwrap_or(UNKNOWN_DUMP_LEN), |bytes| bytes.len() as u64);
    let mapping = Mapping {
        start,
        len: len.min(u64::MAX - start.0),
        // The bytes already start at the dump's offset.
        file_offset: 0,
        path: file.as_bytes().into(),
        build_id: None,
        executable: true,
        kind: MappingKind::Dump(bytes),
    };
    Ok(Dump { cpu, space: memory_space(section.get("space").unwrap_or_default()), mapping: Arc::new(mapping), elf })
}

/// A name that is not known, like none, stands for every space.
fn memory_space(name: &str) -> MemorySpace {
    const NON_SECURE: u8 = 1;
    const SECURE: u8 = 2;
    const REALM: u8 = 4;
    const ROOT: u8 = 8;
    let (levels, states) = match &*name.to_ascii_uppercase() {
        "EL1N" | "NP" | "P" => (0b0011, NON_SECURE),
        "EL1S" | "SP" => (0b0011, SECURE),
        "EL1R" => (0b0011, REALM),
        "EL2" | "EL2N" | "H" => (0b0100, NON_SECURE),
        "EL2S" => (0b0100, SECURE),
        "EL2R" => (0b0100, REALM),
        "EL3" => (0b1000, SECURE | ROOT),
        "ROOT" => (0b1000, ROOT),
        "N" => (0b1111, NON_SECURE),
        "S" => (0b1111, SECURE),
        "R" => (0b1111, REALM),
        _ => return MemorySpace::ALL,
    };
    MemorySpace { levels, states }
}
