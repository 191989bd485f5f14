//! Finds tracepoints in tracefs, and describes their fields for the recording.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use super::pmu::names_in;

/// One tracepoint of the running kernel.
pub struct Tracepoint {
    pub system: String,
    pub name: String,
    /// Its `config` in an attribute.
    pub id: u64,
    format: Vec<u8>,
}

/// The `events` folder of a mounted tracefs.
pub struct Tracefs(PathBuf);

impl Tracefs {
    pub fn find(sys: &Path) -> Result<Self> {
        for folder in ["kernel/tracing/events", "kernel/debug/tracing/events"].map(|folder| sys.join(folder)) {
            match fs::read_dir(&folder) {
                Ok(_) => return Ok(Self(folder)),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    bail!("{} may not be read; record tracepoints as root", folder.display())
                }
                Err(_) => {}
            }
        }
        bail!("tracefs is not mounted; run `mount -t tracefs none /sys/kernel/tracing` as root")
    }

    /// The tracepoints whose `SYSTEM:NAME` fits a pattern. There is at least one.
    pub fn matching(&self, pattern: &str) -> Result<Vec<Tracepoint>> {
        let wildcards =
            |part: &str| Regex::new(&format!("^{}$", regex::escape(part).replace(r"\*", ".*").replace(r"\?", ".")));
        let (systems, names) = pattern.split_once(':').unwrap_or((pattern, ""));
        let (systems, names) = (wildcards(systems)?, wildcards(names)?);
        let mut found = Vec::new();
        for system in names_in(&self.0).into_iter().filter(|system| systems.is_match(system)) {
            for name in names_in(&self.0.join(&system)).into_iter().filter(|name| names.is_match(name)) {
                let folder = self.0.join(&system).join(&name);
                if folder.join("id").exists() {
                    let read =
                        |file| fs::read(folder.join(file)).with_context(|| format!("cannot read {}", folder.display()));
                    let id = String::from_utf8_lossy(&read("id")?).trim().parse()?;
                    found.push(Tracepoint { system: system.clone(), name, id, format: read("format")? });
                }
            }
        }
        ensure!(
            !found.is_empty(),
            "this kernel has no tracepoint '{pattern}'; {} lists those it has",
            self.0.display()
        );
        Ok(found)
    }

    /// The section of tracing data, in version 0.6 of its format.
    pub fn describe(&self, tracepoints: &[Tracepoint]) -> Vec<u8> {
        const LITTLE_ENDIAN: u8 = 0;
        let push_file =
            |data: &mut Vec<u8>, text: &[u8]| data.extend((text.len() as u64).to_le_bytes().iter().chain(text));
        let mut data = b"\x17\x08\x44tracing0.6\0".to_vec();
        data.extend([LITTLE_ENDIAN, size_of::<usize>() as u8]);
        data.extend((rustix::param::page_size() as u32).to_le_bytes());
        for name in ["header_page", "header_event"] {
            data.extend(name.bytes().chain([0]));
            push_file(&mut data, &fs::read(self.0.join(name)).unwrap_or_default());
        }
        let mut systems = BTreeMap::<&str, Vec<&[u8]>>::new();
        for tracepoint in tracepoints {
            systems.entry(&tracepoint.system).or_default().push(&tracepoint.format);
        }
        let ftrace_formats = 0;
        data.extend([ftrace_formats, systems.len() as u32].map(u32::to_le_bytes).as_flattened());
        for (system, formats) in systems {
            data.extend(system.bytes().chain([0]).chain((formats.len() as u32).to_le_bytes()));
            formats.into_iter().for_each(|format| push_file(&mut data, format));
        }
        // The lists of kernel symbols, of printk formats and of command names are left empty.
        data.extend([0; 4 + 4 + 8]);
        data
    }
}
