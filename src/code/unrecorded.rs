//! Adds to the history the code that no record maps: modules that were loaded late, and what JIT compilers logged.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::base::{Mapping, RecordTime};
use crate::image::{Images, JitDump, JitFunction, announces_jitdump};
use crate::input::{Change, Recording};
use crate::perf_data::Feature;
use crate::process::{CompiledFunction, History};

/// A recording without trace is left as it is, so that its samples are named as perf names them.
pub fn add_unrecorded_code(history: &mut History, recording: &Recording, images: &Images) {
    if !recording.has_trace() {
        return;
    }
    let modifiers = &recording.trace_modifiers;
    if !modifiers.contains('u') || modifiers.contains(['k', 'h']) {
        for module in images.late_modules() {
            history.map_in_kernel(&Arc::new(module), RecordTime(0));
        }
    }

    let (mut compiled, mut seen) = (Vec::new(), FxHashSet::default());
    for record in &recording.side_band {
        let Change::Map(file) = &record.change else { continue };
        if !announces_jitdump(file) {
            continue;
        }
        let (thread, _) = history.thread(record.tid, record.moment);
        let is_new = thread.is_recorded() && seen.insert((thread.process, &file.path));
        let Some(dump) = is_new.then(|| images.jitdump(file)).flatten() else { continue };
        compiled.extend(dated_functions(&dump, recording, record.moment).map(|(moment, function)| {
            let JitFunction { start, len, file_offset, .. } = function;
            CompiledFunction {
                thread,
                moment,
                mapping: Arc::new(Mapping { start, len, file_offset, ..(**file).clone() }),
            }
        }));
    }
    history.add_compiled(compiled);
}

/// The functions of a jitdump file that was `announced` at some moment, each with the moment from which it was there.
fn dated_functions(
    dump: &JitDump,
    recording: &Recording,
    announced: RecordTime,
) -> impl Iterator<Item = (RecordTime, JitFunction)> {
    let features = recording.perf.as_ref().map(|perf| &perf.features);
    let has_same_clock = features.is_some_and(|features| {
        features.get(Feature::CLOCK_ID).is_some() || features.simpleperf_value("clockid") == Some(b"monotonic")
    });
    let date = move |time: u64| match (dump.has_counter_time, recording.time_conversion) {
        _ if !recording.has_time => None,
        (true, conversion) => Some(conversion?.nanoseconds(time)),
        (false, _) if has_same_clock => Some(time),
        // Both clocks count nanoseconds, and a compiler announces its file just as it starts it.
        (false, _) => (announced.0 != 0).then(|| announced.0.saturating_add(time.saturating_sub(dump.time))),
    };
    let functions = if date(dump.time).is_some() { dump.functions() } else { never_replaced(dump.functions()) };
    functions.into_iter().map(move |function| (date(function.time).map_or(announced, RecordTime), function))
}

/// The functions that had their addresses to themselves. For the others it would take a time to tell which one ran.
fn never_replaced(mut functions: Vec<JitFunction>) -> Vec<JitFunction> {
    functions.sort_by_key(|function| function.start);
    let (mut kept, mut furthest_end) = (Vec::<JitFunction>::new(), 0);
    let end_of = |function: &JitFunction| function.start.0.saturating_add(function.len);
    for function in functions {
        let (is_alone, end) = (function.start.0 >= furthest_end, end_of(&function));
        if is_alone {
            kept.push(function);
        } else {
            kept.pop_if(|earlier| end_of(earlier) > function.start.0);
        }
        furthest_end = furthest_end.max(end);
    }
    kept
}
