//! The syntax of `-e`.

/// An event as the user names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EventSpec {
    Trace(TraceSpec),
    /// `SYSTEM:NAME`, where `*` and `?` are wildcards.
    Tracepoints(String),
}

/// `PMU/TERMS/MODIFIERS`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceSpec {
    /// All of it, which becomes the event's name.
    pub text: String,
    pub pmu: String,
    /// `NAME`, `NAME=VALUE` or `@SINK`, with commas between them.
    pub terms: String,
    pub modifiers: String,
}

impl EventSpec {
    /// Reads a list with commas between its events.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, String> {
        let mut is_in_terms = false;
        let is_separator = |character| {
            is_in_terms ^= character == '/';
            character == ',' && !is_in_terms
        };
        list.split(is_separator).map(Self::parse).collect()
    }

    fn parse(text: &str) -> Result<Self, String> {
        match text.split('/').collect::<Vec<_>>()[..] {
            [pmu, terms, modifiers] => {
                if let Some(unknown) = modifiers.chars().find(|&letter| !"ukhHG".contains(letter)) {
                    return Err(format!("the modifier '{unknown}' is not supported; u, k, h, H and G are"));
                }
                let [text, pmu, terms, modifiers] = [text, pmu, terms, modifiers].map(String::from);
                Ok(Self::Trace(TraceSpec { text, pmu, terms, modifiers }))
            }
            [name] if name.split_once(':').is_some_and(|(system, name)| !system.is_empty() && !name.is_empty()) => {
                Ok(Self::Tracepoints(name.into()))
            }
            _ => Err(format!(
                "'{text}' is neither trace, such as cs_etm//u or intel_pt//u, nor a tracepoint, such as \
                 sched:sched_switch; record counters with perf"
            )),
        }
    }
}
