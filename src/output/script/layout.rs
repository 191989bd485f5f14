//! What is the same for every line of a run.

use crate::base::Architecture;
use crate::frontend::{SampleTime, Sampling};
use crate::input::Recording;
use crate::output::fields::{Field, FieldChoice, Fields, LineStyle};

/// Which samples of trace get a line, and how those lines look.
#[derive(Clone, Debug)]
pub struct ScriptLayout {
    pub sampling: Sampling,
    pub style: LineStyle,
    pub time: SampleTime,
    pub(super) instructions_name: String,
    pub(super) branches_name: String,
}

const DEFAULT_FIELDS: Fields = {
    use Field::{Addr, Comm, Cpu, Dso, Event, Ip, Period, Sym, Symoff, Tid, Time};
    Fields::of(&[Comm, Tid, Cpu, Time, Period, Event, Ip, Addr, Sym, Symoff, Dso])
};

const ALSO_IN_JSON: Fields = Fields::of(&[Field::Pid, Field::Flags, Field::Addr]);

impl ScriptLayout {
    /// The fields and the width of names in `style` are worked out here.
    pub fn new(
        recording: &Recording,
        mut sampling: Sampling,
        time: SampleTime,
        choice: &FieldChoice,
        mut style: LineStyle,
    ) -> Self {
        let modifiers = &recording.trace_modifiers;
        let name = |event: &str| if modifiers.is_empty() { event.to_owned() } else { format!("{event}:{modifiers}") };
        let instructions_name = name("instructions");
        let branches_name = name("branches");
        let own_events = recording.perf.iter().flat_map(|perf| perf.events.iter());
        style.name_width = own_events
            .map(|event| event.name.as_ref().map_or(0, Vec::len))
            .chain(sampling.period.map(|_| instructions_name.len()))
            .chain(sampling.branches.map(|_| branches_name.len()))
            .fold(0, usize::max);

        // As in perf, a branch's target has to be asked for once the fields are changed.
        let unasked = Fields::of(if choice.is_adjusted() { &[Field::Addr] } else { &[] });
        let mut usual = DEFAULT_FIELDS.without(unasked);
        // perf shows the times of Intel PT only if the other records have times too.
        if recording.architecture() == Architecture::X86 && !(recording.has_time && time == SampleTime::Traced) {
            usual = usual.without(Fields::of(&[Field::Time]));
        }
        style.fields = choice.applied_to(usual);
        if !recording.knows_cpus() {
            style.fields = style.fields.without(Fields::of(&[Field::Cpu]));
        }
        if time == SampleTime::None {
            style.fields = style.fields.without(Fields::of(&[Field::Time]));
        }
        if style.is_json {
            style.fields = style.fields.with(choice.applied_to(ALSO_IN_JSON));
        }
        // In text, the call chain takes the place of `ip`.
        style.has_call_chain &= style.is_json || style.fields.has(Field::Ip);
        if choice.hides_events() {
            sampling = Sampling { losses: sampling.losses, ..Sampling::default() };
        }
        Self { sampling, style, time, instructions_name, branches_name }
    }
}
