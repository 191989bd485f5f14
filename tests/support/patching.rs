//! A small kernel that patches itself, with the tables that Linux would have for it.

use object::elf::{EM_AARCH64, R_AARCH64_PREL32, R_AARCH64_PREL64};

use super::elf::{CODE, CODE_OFFSET, ElfBuilder, FUNCTION, LABEL, LOADED, SPACING};
use super::opcodes::Operation;
use super::program::Program;

/// The kind and binding of a global variable.
const OBJECT: u8 = 0x11;
const KEY_SIZE: u64 = 16;

/// An instruction of an alternative, and the label that it branches to.
pub type Patched<'a> = (Operation, Option<&'a str>);

struct Alternative<'a> {
    site: String,
    capability: u16,
    size: usize,
    /// `None` if the kernel's callback writes NOPs.
    replacement: Option<&'a [Patched<'a>]>,
}

struct KeySite<'a> {
    site: String,
    target: String,
    key: &'a str,
    jumps_while_off: bool,
}

/// Builds a kernel or a module as it is while some switches are on. With none on, it is as in its file.
pub struct PatchingKernel<'a> {
    program: Program,
    /// The names of the static keys and the traced functions, and the numbers of the capabilities.
    on: &'a [&'a str],
    functions: Vec<String>,
    alternatives: Vec<Alternative<'a>>,
    key_sites: Vec<KeySite<'a>>,
    ftrace_sites: Vec<String>,
}

impl<'a> PatchingKernel<'a> {
    pub fn at(base: u64, on: &'a [&'a str]) -> Self {
        let program = Program::at(base);
        Self { program, on, functions: vec![], alternatives: vec![], key_sites: vec![], ftrace_sites: vec![] }
    }

    pub fn code(mut self, write: impl FnOnce(Program) -> Program) -> Self {
        self.program = write(self.program);
        self
    }

    pub fn function(mut self, name: &str) -> Self {
        self.functions.push(name.into());
        self.code(|code| code.function(name))
    }

    /// A function with room for a call to `ftrace_caller`.
    pub fn traceable_function(mut self, name: &str) -> Self {
        self.ftrace_sites.push(name.into());
        let is_traced = self.on.contains(&name);
        self.function(name).code(|code| if is_traced { code.nops(1).call("ftrace_caller") } else { code.nops(2) })
    }

    pub fn jump_while_on(self, key: &'a str, target: &str) -> Self {
        self.key_site(key, target, false)
    }

    pub fn jump_while_off(self, key: &'a str, target: &str) -> Self {
        self.key_site(key, target, true)
    }

    fn key_site(mut self, key: &'a str, target: &str, jumps_while_off: bool) -> Self {
        let (site, jumps) = (format!("key site {}", self.key_sites.len()), self.on.contains(&key) != jumps_while_off);
        self.key_sites.push(KeySite { site: site.clone(), target: target.into(), key, jumps_while_off });
        self.code(|code| if jumps { code.label(&site).jump(target) } else { code.label(&site).nops(1) })
    }

    /// `original`, or with the capability `replacement`, or if there is none NOPs.
    pub fn alternative(
        mut self,
        capability: u16,
        original: &[Patched],
        replacement: Option<&'a [Patched<'a>]>,
    ) -> Self {
        let (site, size) = (format!("alternative {}", self.alternatives.len()), original.len());
        self.alternatives.push(Alternative { site: site.clone(), capability, size, replacement });
        let nops = vec![(Operation::Nop, None); size];
        let is_on = self.on.contains(&capability.to_string().as_str());
        self.code(|code| append(code.label(&site), if is_on { replacement.unwrap_or(&nops) } else { original }))
    }

    /// The code, followed by the callback and the replacements.
    pub fn program(&self) -> Program {
        let program = self.program.clone().function("alt_cb_patch_nops").ret();
        self.alternatives.iter().fold(program, |program, it| {
            append(program.label(&format!("new {}", it.site)), it.replacement.unwrap_or_default())
        })
    }

    /// The file, whose tables are after the code and are found as they are in Linux.
    pub fn vmlinux(&self) -> Vec<u8> {
        let program = self.program();
        let after = |start: u64, size: usize| start + (size as u64).next_multiple_of(SPACING);
        let table_at = after(program.base, program.code().len());
        let mut alternatives = Vec::new();
        for it in &self.alternatives {
            let at = table_at + alternatives.len() as u64;
            let source = if it.replacement.is_some() { format!("new {}", it.site) } else { "alt_cb_patch_nops".into() };
            alternatives.extend(distance::<4>(at, program.address(&it.site)));
            alternatives.extend(distance::<4>(at + 4, program.address(&source)));
            alternatives.extend(it.capability_and_sizes());
        }

        let data_at = after(table_at, alternatives.len());
        let keys = self.keys();
        let mut data = vec![0; keys.len() * KEY_SIZE as usize];
        let jump_table = data.len() as u64;
        for it in &self.key_sites {
            let at = data_at + data.len() as u64;
            data.extend(distance::<4>(at, program.address(&it.site)));
            data.extend(distance::<4>(at + 4, program.address(&it.target)));
            data.extend(distance::<8>(at + 8, data_at + it.key_offset(&keys)));
        }
        let ftrace_table = data.len() as u64;
        data.extend(self.ftrace_sites.iter().flat_map(|site| program.address(site).to_le_bytes()));

        let file =
            self.text(Some(program.base - CODE_OFFSET), &program).section(".altinstructions", LOADED, &alternatives);
        let mut file = file.section(".rodata", LOADED, &data);
        for (key, index) in keys.iter().zip(0..) {
            file = file.symbol(key, OBJECT, index * KEY_SIZE, KEY_SIZE);
        }
        (file.symbol("__start___jump_table", LABEL, jump_table, 0))
            .symbol("__stop___jump_table", LABEL, ftrace_table, 0)
            .symbol("__start_mcount_loc", LABEL, ftrace_table, 0)
            .symbol("__stop_mcount_loc", LABEL, data.len() as u64, 0)
            .whole_build_id(program.build_id())
            .build()
    }

    /// The file of a module with keys of its own. Each field of its tables is a relocation against a symbol of its own.
    pub fn module(&self) -> Vec<u8> {
        let (program, keys) = (self.program(), self.keys());
        let mut file = self.text(None, &program);
        let mut symbols = self.functions.len() as u64 + 1;
        let mut next_symbol = || {
            symbols += 1;
            symbols
        };
        let (mut jumps, mut alternatives) = (Vec::new(), Vec::new());
        let mut place = |file: ElfBuilder, label: &str| {
            (file.symbol("", LABEL, program.address(label) - program.base, 0), next_symbol())
        };
        let key_labels = self
            .key_sites
            .iter()
            .zip((0..).step_by(16))
            .flat_map(|(it, at)| [(at, it.site.clone()), (at + 4, it.target.clone())]);
        for (at, label) in key_labels {
            let (extended, symbol) = place(file, &label);
            jumps.push((at, symbol, R_AARCH64_PREL32));
            file = extended;
        }
        for (it, at) in self.alternatives.iter().zip((0..).step_by(12)) {
            let (extended, site) = place(file, &it.site);
            let (extended, source) = place(extended, &format!("new {}", it.site));
            alternatives.extend([(at, site, R_AARCH64_PREL32), (at + 4, source, R_AARCH64_PREL32)]);
            file = extended;
        }
        file = file.section(".data", LOADED, &vec![0; keys.len() * KEY_SIZE as usize]);
        for (it, at) in self.key_sites.iter().zip((0..).step_by(16)) {
            file = file.symbol("", LABEL, it.key_offset(&keys), 0);
            jumps.push((at + 8, next_symbol(), R_AARCH64_PREL64));
        }
        let entry = |it: &Alternative| [0; 8].into_iter().chain(it.capability_and_sizes());
        (file.section("__jump_table", LOADED, &vec![0; 16 * self.key_sites.len()]))
            .relocations(".rela__jump_table", &jumps)
            .section(".altinstructions", LOADED, &self.alternatives.iter().flat_map(entry).collect::<Vec<_>>())
            .relocations(".rela.altinstructions", &alternatives)
            .whole_build_id(program.build_id())
            .build()
    }

    fn text(&self, base: Option<u64>, program: &Program) -> ElfBuilder {
        let file = ElfBuilder::new(EM_AARCH64, base).section(".text", CODE, &program.code());
        let names = self.functions.iter().map(String::as_str).chain(["alt_cb_patch_nops"]);
        names.fold(file, |file, name| file.symbol(name, FUNCTION, program.address(name) - program.base, 0))
    }

    fn keys(&self) -> Vec<&'a str> {
        let keys: std::collections::BTreeSet<_> = self.key_sites.iter().map(|site| site.key).collect();
        keys.into_iter().collect()
    }
}

impl Alternative<'_> {
    fn capability_and_sizes(&self) -> [u8; 4] {
        let ([low, high], size) = (self.capability.to_le_bytes(), 4 * self.size as u8);
        if self.replacement.is_some() { [low, high, size, size] } else { [low, high | 0x80, size, 0] }
    }
}

impl KeySite<'_> {
    /// Where its key is among `keys`, with the flag that the table has in the lowest bit.
    fn key_offset(&self, keys: &[&str]) -> u64 {
        keys.iter().position(|&key| key == self.key).unwrap() as u64 * KEY_SIZE + u64::from(self.jumps_while_off)
    }
}

fn append(program: Program, instructions: &[Patched]) -> Program {
    let add = |program: Program, &(operation, target): &Patched| {
        program.spelt(operation, 0, target.into_iter().map(String::from).collect())
    };
    instructions.iter().fold(program, add)
}

fn distance<const SIZE: usize>(from: u64, to: u64) -> [u8; SIZE] {
    *to.wrapping_sub(from).to_le_bytes().first_chunk().unwrap()
}
