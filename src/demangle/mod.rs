//! Turns linker names into source names.

mod itanium;

use crate::base::Escaped;

/// Whether symbols are shown as in the source code or as in the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Demangling {
    Demangled,
    #[default]
    Mangled,
}

impl Demangling {
    /// The name as it is shown, escaped.
    pub fn spell(self, name: &[u8]) -> String {
        let demangled = str::from_utf8(name).ok().filter(|_| self == Self::Demangled).and_then(demangle);
        Escaped(demangled.as_ref().map_or(name, String::as_bytes)).to_string()
    }
}

fn demangle(name: &str) -> Option<String> {
    if !name.starts_with("_Z") && !name.starts_with("_R") {
        return None;
    }
    match rustc_demangle::try_demangle(name) {
        Ok(rust) => Some(format!("{rust:#}")),
        Err(_) => itanium::demangle(name),
    }
}
