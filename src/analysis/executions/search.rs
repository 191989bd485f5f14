//! Looks for a function by its name, in the code that ran and in the code that did not.

use rustc_hash::FxHashSet;

use super::Executions;
use crate::analysis::function_name::{FunctionName, NearestNames};
use crate::base::Address;
use crate::code::Program;
use crate::image::{Image, LoadedImage, Symbol};

/// What an execution says about a function's name.
pub enum FunctionPresence {
    Ran {
        instructions: u64,
    },
    /// The binaries have it, as a symbol or inlined, and none of its instructions ran.
    NeverRan,
    Unknown(NearestNames),
}

/// The symbols in `len` bytes of a mapping, in the order of their addresses.
pub fn functions_in(image: &LoadedImage, start: Address, len: u64) -> impl Iterator<Item = Symbol<'_>> {
    /// Between symbols, the search goes on by the size of Arm's shortest instruction.
    const STEP: u64 = 2;
    let mut offset = 0;
    std::iter::from_fn(move || {
        while offset < len {
            let address = start.plus(offset);
            let symbol = image.symbol(address);
            let rest = symbol.map_or(STEP, |symbol| symbol.end.offset_from(address).max(1));
            offset = offset.saturating_add(rest);
            if symbol.is_some() {
                return symbol;
            }
        }
        None
    })
}

/// The names of the functions that were inlined at an ELF address.
fn inlined_at(image: &Image, address: u64) -> impl Iterator<Item = String> {
    image.source_frames(address).into_iter().rev().skip(1).filter_map(|frame| frame.function)
}

impl<'p> Executions<'p> {
    /// Copies that a compiler cloned or inlined count as the function.
    pub fn presence(&self, program: &'p Program, name: &FunctionName) -> FunctionPresence {
        let instructions = self.instructions_of(name);
        if instructions > 0 {
            return FunctionPresence::Ran { instructions };
        }
        let mapped = mapped_binaries(program);
        let in_views = self.views().flat_map(|view| functions_in(&view.loaded_image, view.start, view.len.into()));
        let in_mappings = mapped.iter().filter_map(|&image| Some((image, image.code_at(image.mapping().start)?)));
        let in_mappings =
            in_mappings.flat_map(|(image, code)| functions_in(image, code.start, code.bytes.len() as u64));
        let symbols: Vec<&str> = in_views.chain(in_mappings).map(|symbol| symbol.name).collect();
        let is_inlined_in = |image: &Image| {
            let mut addresses = image.line_rows().rows.into_iter().map(|row| row.address);
            addresses.any(|address| inlined_at(image, address).any(|inlined| name.matches(&inlined)))
        };
        if symbols.iter().any(|symbol| name.matches_with_clones(symbol))
            || mapped.iter().any(|mapped| mapped.image().is_ok_and(|image| is_inlined_in(image)))
        {
            return FunctionPresence::NeverRan;
        }
        FunctionPresence::Unknown(name.nearest(symbols))
    }

    fn instructions_of(&self, name: &FunctionName) -> u64 {
        let mut instructions = 0;
        for part in &self.0 {
            let loaded_image = &part.view.loaded_image;
            let is_named = part.function.is_some_and(|function| name.matches_with_clones(function.name));
            let image = loaded_image.image().ok().filter(|image| image.has_line_table());
            let is_inlined_at = |address| {
                let place = image.zip(loaded_image.elf_address(address));
                place.is_some_and(|(image, address)| inlined_at(image, address).any(|inlined| name.matches(&inlined)))
            };
            let own = part.instructions.iter().filter(|counted| is_named || is_inlined_at(counted.site.address()));
            instructions += own.map(|counted| counted.counts.executed).sum::<u64>();
        }
        instructions
    }
}

/// One mapping of each piece of code that the recording names.
fn mapped_binaries<'p>(program: &'p Program) -> Vec<&'p LoadedImage> {
    let mut seen = FxHashSet::default();
    let is_new = |&image: &&'p LoadedImage| {
        let mapping = image.mapping();
        mapping.executable && seen.insert((&mapping.path, mapping.build_id, mapping.file_offset))
    };
    program.loaded_images().filter(is_new).collect()
}
