//! Names for addresses, chosen and spelled as perf does it.

mod from_elf;
mod from_recording;
mod from_text;
mod stubs;
mod table;
mod x86_stubs;

pub use from_elf::{SymbolOwner, of_elf};
pub use from_recording::{StoredSymbols, of_generated_code, of_jitdump};
pub use from_text::{KallsymsLine, kallsyms_lines, of_jit_map, of_kallsyms};
pub use table::{Symbol, SymbolTable, end_of_next_page};
