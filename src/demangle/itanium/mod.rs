//! Demangles C++ names (the Itanium ABI) in the spelling of the GNU tools, which is what perf prints.
//!
//! The `cpp_demangle` crate spells about one name in thirteen of a large C++ library differently,
//! and people match these names in scripts.

mod expressions;
mod names;
mod parser;
mod print;
#[cfg(test)]
mod tests;
mod tree;
mod types;

use parser::{NameParser, ScopeSyntax};

/// `None` if `name` is not a mangled name, or is too deep or too long to show.
pub fn demangle(name: &str) -> Option<String> {
    let encoding = name.strip_prefix("_Z").filter(|rest| !rest.contains(char::is_control))?;
    [ScopeSyntax::Terminated, ScopeSyntax::Type].into_iter().find_map(|syntax| {
        let mut parser = NameParser::new(encoding, syntax);
        let root = parser.whole_name()?;
        print::print(&parser.tree, root)
    })
}
