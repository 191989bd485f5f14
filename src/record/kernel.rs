//! Where the running kernel and its modules lie.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use walkdir::WalkDir;

use super::tasks::made_up;
use crate::base::text_file::number;
use crate::base::{Address, KERNEL_NAME, Pid, Tid};
use crate::perf_data::{CpuMode, MapRecord, PerfEvent};

/// A function is taken to end at the next symbol, or after this many bytes if that is further off.
const LONGEST_FUNCTION: u64 = 256 << 10;

/// The lines of `/proc/kallsyms`. There are none for a user from whom the addresses are hidden.
pub struct KernelSymbols {
    pub text: String,
    /// Each with whether it is code and where its name is in the text, by address.
    sorted: Vec<(u64, bool, Range<usize>)>,
}

impl KernelSymbols {
    pub fn read() -> Self {
        Self::parse(String::from_utf8_lossy(&fs::read("/proc/kallsyms").unwrap_or_default()).into_owned())
    }

    pub fn parse(text: String) -> Self {
        let symbol = |line: &str| {
            let mut columns = line.split_ascii_whitespace();
            let address = u64::from_str_radix(columns.next()?, 16).ok().filter(|&address| address != 0)?;
            let (kind, name) = (columns.next()?, columns.next()?);
            let name_at = name.as_ptr().addr() - text.as_ptr().addr();
            Some((address, "tTwW".contains(kind), name_at..name_at + name.len()))
        };
        let mut sorted: Vec<_> = text.lines().filter_map(symbol).collect();
        sorted.sort_by_key(|symbol| symbol.0);
        Self { text, sorted }
    }

    pub fn address_of(&self, name: &str) -> Option<u64> {
        self.sorted.iter().find(|symbol| self.text[symbol.2.clone()] == *name).map(|symbol| symbol.0)
    }

    /// The symbol that the kernel's code starts at, and its address.
    fn start(&self) -> Option<(&'static str, u64)> {
        ["_text", "_stext"].into_iter().find_map(|name| Some((name, self.address_of(name)?)))
    }

    /// The kernel's own code, without its modules.
    pub fn text(&self) -> Range<u64> {
        self.start().map_or(0, |(_, address)| address)..self.address_of("_etext").unwrap_or(0)
    }

    /// The name and the addresses of each function: the kernel's, its modules' and those of BPF programs.
    pub fn functions(&self) -> impl Iterator<Item = (&str, Range<u64>)> {
        self.sorted.iter().filter(|symbol| symbol.1).map(|(start, _, name)| {
            let next = self.sorted.get(self.sorted.partition_point(|symbol| symbol.0 <= *start));
            let limit = start.saturating_add(LONGEST_FUNCTION);
            (&self.text[name.clone()], *start..next.map_or(limit, |next| next.0.min(limit)))
        })
    }
}

/// A module that is loaded.
pub struct LoadedModule<'t> {
    pub name: &'t str,
    /// They start at its code. Their number is the size of all its parts, which need not lie together.
    pub addresses: Range<u64>,
}

/// The modules in the text of `/proc/modules`.
pub fn loaded_modules(text: &str) -> impl Iterator<Item = LoadedModule<'_>> {
    text.lines().filter_map(|line| {
        let columns: Vec<_> = line.split(' ').collect();
        let start = number(columns.get(5)?).filter(|&address| address != 0)?;
        Some(LoadedModule { name: columns[0], addresses: start..start.checked_add(number(columns[1])?)? })
    })
}

/// The files of the running kernel's modules, by the modules' names.
fn module_files() -> BTreeMap<String, PathBuf> {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let folders = [format!("/lib/modules/{release}"), "/vendor/lib/modules".into(), "/system/lib/modules".into()];
    let files = folders.iter().flat_map(WalkDir::new).flatten();
    let named = |file: walkdir::DirEntry| {
        let name = file.file_name().to_str()?.split_once(".ko")?.0.replace('-', "_");
        Some((name, file.into_path()))
    };
    files.filter_map(named).collect()
}

/// Appends the mappings of the kernel and its modules, in the form of `event`'s own records. It returns each one's name
/// among build IDs, with the file in sysfs that has its ELF notes, and nothing if the addresses are hidden.
pub fn describe_kernel(event: &PerfEvent, out: &mut Vec<u8>) -> Vec<(Vec<u8>, String)> {
    let mut map = |path: &[u8], addresses: Range<u64>, file_offset| {
        let (pid, tid, mode) = (Pid::NONE, Tid(0), CpuMode::Kernel);
        let (start, len) = (Address(addresses.start), addresses.end.saturating_sub(addresses.start));
        let record = MapRecord { mode, pid, tid, start, len, file_offset, details: None, executable: true, path };
        event.push_record(out, &record, &made_up(pid, tid));
    };
    let symbols = KernelSymbols::read();
    let Some((first_symbol, start)) = symbols.start() else { return Vec::new() };
    map(format!("{KERNEL_NAME}{first_symbol}").as_bytes(), symbols.text(), start);
    let mut notes = vec![(KERNEL_NAME.into(), "/sys/kernel/notes".to_owned())];

    let modules = fs::read_to_string("/proc/modules").unwrap_or_default();
    let mut modules: Vec<_> = loaded_modules(&modules).collect();
    modules.sort_by_key(|module| module.addresses.start);
    let files = if modules.is_empty() { BTreeMap::new() } else { module_files() };
    for (index, LoadedModule { name, addresses }) in modules.iter().enumerate() {
        let file = files.get(*name).map(|file| file.as_os_str().as_encoded_bytes().to_vec());
        let path = file.unwrap_or_else(|| format!("[{name}]").into());
        let next_start = modules.get(index + 1).map_or(u64::MAX, |next| next.addresses.start);
        map(&path, addresses.start..addresses.end.min(next_start), 0);
        notes.push((path, format!("/sys/module/{name}/notes/.note.gnu.build-id")));
    }
    notes
}
