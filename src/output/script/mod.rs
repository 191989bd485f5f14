//! Samples of trace as the lines of `perf script`, or as JSON.

mod bulk;
mod layout;
mod lines;
mod location_cache;
mod prefix;
mod print;
mod table_lines;

pub use layout::ScriptLayout;
pub use print::print_samples;

use self::lines::Lines;
use self::table_lines::TableLines;
