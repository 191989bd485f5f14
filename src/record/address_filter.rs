//! Turns `filter work @ ./app` into the offsets that the kernel takes.

use std::fs;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use object::{Object, ObjectSegment, ObjectSymbol, SegmentFlags, SymbolKind};

use super::kernel::KernelSymbols;
use crate::base::text_file::number;

const ACTIONS: [&str; 4] = ["filter", "start", "stop", "tracestop"];

/// Whether a `--filter` is for the trace. Any other is an expression for the tracepoints.
pub fn is_address_filter(text: &str) -> bool {
    text.split_whitespace().next().is_some_and(|word| ACTIONS.contains(&word))
}

/// The functions of a file by offset, or those of the kernel by address.
struct FunctionRanges {
    named: Vec<(String, Range<u64>)>,
    all: Range<u64>,
    /// What to do about a name that is not among them.
    advice: &'static str,
}

impl FunctionRanges {
    fn of_file(bytes: &[u8]) -> Result<Self> {
        let file = object::File::parse(bytes)?;
        let is_code = |flags| matches!(flags, SegmentFlags::Elf { p_flags, .. } if p_flags.contains(object::elf::PF_X));
        let segments: Vec<_> = file.segments().filter(|segment| is_code(segment.flags())).collect();
        let functions = file.symbols().chain(file.dynamic_symbols()).filter(|symbol| symbol.kind() == SymbolKind::Text);
        let named = functions.filter_map(|symbol| {
            let segment = segments.iter().find(|it| symbol.address().wrapping_sub(it.address()) < it.size())?;
            let start = (symbol.address() - segment.address()).checked_add(segment.file_range().0)?;
            Some((symbol.name().ok()?.to_owned(), start..start.checked_add(symbol.size())?))
        });
        let starts = segments.iter().map(|segment| segment.file_range().0);
        let ends = segments.iter().map(|segment| segment.file_range().0.saturating_add(segment.file_range().1));
        let all = starts.min().unwrap_or(0)..ends.max().unwrap_or(0);
        Ok(Self { named: named.collect(), all, advice: "give a C++ or Rust name as `nm` prints it" })
    }

    fn of_kernel() -> Self {
        let symbols = KernelSymbols::read();
        let named = symbols.functions().map(|(name, range)| (name.into(), range)).collect();
        Self { named, all: symbols.text(), advice: "without `@ FILE` it is looked for in /proc/kallsyms" }
    }

    fn find(&self, name: &str) -> Result<Range<u64>> {
        let mut found: Vec<_> = self.named.iter().filter(|(known, _)| known == name).map(|(_, range)| range).collect();
        found.dedup();
        match found[..] {
            _ if name == "*" => Ok(self.all.clone()),
            [only] => Ok(only.clone()),
            [] => bail!("there is no function '{name}'; {}", self.advice),
            _ => bail!("{} functions are called '{name}'; give one as START / SIZE: {found:#x?}", found.len()),
        }
    }
}

/// Translates a list of `ACTION START [/ END] [@ FILE]`. START is a function, a number or `*`, and END a function or a size.
pub fn translate(list: &str) -> Result<String> {
    let filters = list.split(',').map(|filter| translate_one(filter).with_context(|| format!("--filter '{filter}'")));
    Ok(filters.collect::<Result<Vec<_>>>()?.join(","))
}

fn translate_one(filter: &str) -> Result<String> {
    let (places, file) = filter.split_once('@').map_or((filter, None), |(places, file)| (places, Some(file.trim())));
    let (action, start, end) = match places.split([' ', '/']).filter(|word| !word.is_empty()).collect::<Vec<_>>()[..] {
        [action, start] if ACTIONS.contains(&action) => (action, start, None),
        [action, start, end] if ACTIONS.contains(&action) => (action, start, Some(end)),
        _ => bail!("it is not of the form `filter|start|stop|tracestop START [/ END] [@ FILE]`"),
    };
    let file = file.map(|file| fs::canonicalize(file).with_context(|| format!("cannot open {file}"))).transpose()?;
    let functions = match &file {
        Some(file) => FunctionRanges::of_file(&fs::read(file)?)?,
        None => FunctionRanges::of_kernel(),
    };
    let first = number(start).map_or_else(|| functions.find(start), |address| Ok(address..address))?;
    let size = match end {
        Some(end) => {
            number(end).map_or_else(|| functions.find(end).map(|last| last.end.saturating_sub(first.start)), Ok)?
        }
        None => first.end - first.start,
    };
    let place = file.map(|file| format!("@{}", file.display())).unwrap_or_default();
    ensure!(!place.contains([' ', ',']), "the kernel takes no path with a space or a comma in it; move the file");
    if matches!(action, "start" | "stop") {
        return Ok(format!("{action} {:#x}{place}", first.start));
    }
    ensure!(size > 0, "the range is empty; give its size after a slash");
    // The kernel's word for a range in which tracing stops is `stop`.
    Ok(format!("{} {:#x}/{size:#x}{place}", action.trim_start_matches("trace"), first.start))
}
