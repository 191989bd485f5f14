//! A binary, a function or a line of source, and what it is called.

use std::fmt;

use crate::base::Address;
use crate::image::{LoadedImage, SourceLine};

/// What tells places apart.
#[derive(Clone, Copy)]
pub enum PlaceDetail {
    Chosen {
        binary: bool,
        symbol: bool,
        line: bool,
    },
    /// The function, or the binary where none is known.
    Function,
}

/// A binary, a function or a line of source. What is not asked for, or not known, is `None`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Place<'p> {
    pub binary: Option<&'p str>,
    pub symbol: Option<&'p str>,
    pub line: Option<SourceLine>,
    /// Where its function starts, if that has no name or shares it with another in the binary.
    pub entry: Option<FunctionEntry<'p>>,
    /// The place that its code was inlined at.
    pub(super) inlined_at: Option<PlaceId>,
}

/// The first instruction of a function.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FunctionEntry<'p> {
    binary: &'p str,
    /// In the ELF file, as `objdump` and `addr2line` have it.
    address: u64,
}

/// A place's number in its [`Symbolizer`](super::Symbolizer).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PlaceId(pub(super) u32);

impl PlaceId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A binary's name without its folders or brackets.
fn file_name(binary: &str) -> &str {
    let bracketed = binary.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
    bracketed.or(binary.rsplit('/').next()).unwrap_or(binary)
}

impl fmt::Display for FunctionEntry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}@{:#x}]", file_name(self.binary), self.address)
    }
}

impl<'p> Place<'p> {
    /// The place of an address. `tells_functions_apart` says whether it may get an [entry](Self::entry).
    pub(super) fn at(
        loaded_image: &'p LoadedImage,
        address: Address,
        detail: PlaceDetail,
        tells_functions_apart: bool,
    ) -> Self {
        let mut place = Self::default();
        if detail.has_symbol() {
            let symbol = loaded_image.symbol(address);
            let start = match symbol {
                _ if !tells_functions_apart => None,
                Some(symbol) => symbol.has_namesake().then_some(symbol.start),
                None => loaded_image.nameless_function(address).map(|function| function.start),
            };
            place.symbol = symbol.map(|symbol| symbol.name);
            place.entry = start.map(|start| FunctionEntry {
                binary: loaded_image.name(),
                address: loaded_image.elf_address(start).unwrap_or(start.0),
            });
        }
        let has_binary = match detail {
            PlaceDetail::Chosen { binary, .. } => binary,
            PlaceDetail::Function => place.symbol.is_none(),
        };
        place.binary = has_binary.then(|| loaded_image.name());
        place.line = detail.has_line().then(|| loaded_image.source_line(address)).flatten();
        place
    }

    /// What tells its function from all others of its binary, if the function is known.
    pub fn known_function_name(&self) -> Option<String> {
        match (self.symbol, self.entry) {
            (Some(symbol), Some(entry)) => Some(format!("{symbol} {entry}")),
            (None, Some(entry)) => Some(entry.to_string()),
            (symbol, None) => symbol.map(str::to_owned),
        }
    }

    /// For [`PlaceDetail::Function`]: the function's name, or the binary's file name in brackets.
    pub fn function_name(&self) -> String {
        self.known_function_name().unwrap_or_else(|| format!("[{}]", self.binary.map_or("unknown", file_name)))
    }
}

impl PlaceDetail {
    /// All code is one place.
    pub const NONE: Self = Self::Chosen { binary: false, symbol: false, line: false };

    pub(super) fn has_symbol(self) -> bool {
        matches!(self, Self::Function | Self::Chosen { symbol: true, .. })
    }

    pub(super) fn has_line(self) -> bool {
        matches!(self, Self::Chosen { line: true, .. })
    }
}
