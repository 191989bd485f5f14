//! `csdecode info` for people.

use std::fmt::{self, Display, Formatter};

use crate::diagnostics::Finding;
use crate::diagnostics::info::{Binary, Info, PatchInfo, SourceInfo};
use crate::output::table::Table;

const MARGIN: &str = "  ";
/// How many switches of the kernel are named in a line. The JSON has all.
const MOST_NAMES: usize = 8;

impl Display for Info {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "Recording")?;
        for (label, fact) in self.facts().into_iter().filter(|(_, fact)| !fact.is_empty()) {
            writeln!(f, "{MARGIN}{label:10}{fact}")?;
        }
        for (title, table) in self.tables().into_iter().filter(|(_, table)| !table.is_empty()) {
            write!(f, "\n{title}\n{table}")?;
        }
        if let Some(patches) = &self.kernel_patches {
            write!(f, "\nKernel patches\n{patches}")?;
        }
        if self.losses.is_empty() {
            writeln!(f, "\nNothing was lost.")?;
        }
        if let Some(reason) = &self.why_empty {
            writeln!(f, "\nWhy no instruction is decoded\n{MARGIN}{reason}")?;
        }
        writeln!(f, "\nWhat to do next")?;
        let has_samples = self.events.iter().any(|event| event.samples > 0);
        let commands = [
            (
                self.trace.instructions > 0,
                "`csdecode report` counts what ran, and `csdecode script --itrace=b` lists its branches",
            ),
            (
                self.losses.iter().any(|loss| loss.amount.is_some()),
                "`csdecode script --itrace=e` shows where each loss is",
            ),
            (has_samples, "`csdecode script --no-itrace` prints the ordinary samples and tracepoints"),
            (
                self.trace.instructions == 0 && !has_samples,
                "`csdecode dump` lists the records and trace packets that there are",
            ),
        ];
        let commands = commands.into_iter().filter(|command| command.0).map(|command| command.1);
        self.advice.iter().map(String::as_str).chain(commands).try_for_each(|step| writeln!(f, "{MARGIN}- {step}"))
    }
}

impl Display for PatchInfo {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let rows = self.switches.iter().map(|it| {
            let counts = [it.on, it.off, it.flipped, it.open, it.untouched].map(|count| count.to_string());
            counts.into_iter().chain([it.kind.to_owned()]).collect()
        });
        let table = Table::new(MARGIN, &[">on", ">off", ">flipped", ">open", ">untouched", "kind"], rows);
        if !table.is_empty() {
            write!(f, "{table}")?;
            writeln!(f, "{MARGIN}Inferred from {} bytes of trace.", self.sampled_bytes)?;
        }
        for (label, names) in [("Flipped", &self.flipped), ("Open", &self.open)] {
            let (shown, rest) = names.split_at(names.len().min(MOST_NAMES));
            let more = if rest.is_empty() { String::new() } else { format!(", and {} more", rest.len()) };
            if !shown.is_empty() {
                writeln!(f, "{MARGIN}{label}: {}{more}", shown.join(", "))?;
            }
        }
        if self.retried_stretches > 0 {
            writeln!(
                f,
                "{MARGIN}Stretches that were followed by trying both forms of a site: {}",
                self.retried_stretches
            )?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "{MARGIN}{note}"))
    }
}

fn joined<'a>(parts: impl IntoIterator<Item = Option<&'a str>>, separator: &str) -> String {
    parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}

impl Info {
    fn facts(&self) -> Vec<(&'static str, String)> {
        let (recording, trace) = (&self.recording, &self.trace);
        let mut facts = vec![
            ("Recorder", joined([Some(recording.recorder), recording.version.as_deref()], " ")),
            (
                "Machine",
                joined([&recording.host, &recording.kernel, &recording.architecture].map(Option::as_deref), ", "),
            ),
            ("Command", recording.command.join(" ")),
            ("Mode", joined([recording.mode, recording.snapshot_mode.then_some("snapshots (-S)")], ", ")),
        ];
        facts.extend(recording.assumptions.iter().map(|assumption| ("Assumed", assumption.clone())));
        if trace.bytes > 0 {
            let (bytes, fragments, unsynced) = (trace.bytes, trace.fragments, trace.unsynced_bytes);
            let plural = if fragments == 1 { "" } else { "s" };
            let time = match trace.time {
                "kernel" => "timestamps in kernel time",
                "counter" => "timestamps that order the trace, but are not known to be kernel time",
                _ => "no timestamps",
            };
            facts.extend([
                (
                    "Trace",
                    format!(
                        "{bytes} bytes in {fragments} fragment{plural}; {unsynced} bytes precede a first sync point"
                    ),
                ),
                ("Time", time.into()),
                ("Decoded", format!("{} instructions, {} branches taken or not", trace.instructions, trace.branches)),
            ]);
            if trace.gaps > 0 {
                let gaps = trace.gaps;
                facts.push((
                    "Gaps",
                    format!("{gaps}, where trace was off while a thread ran on; its stack starts afresh"),
                ));
            }
        }
        facts
    }

    fn tables(&self) -> [(&'static str, Table); 5] {
        let events = self.events.iter().map(|event| vec![event.samples.to_string(), event.name.clone()]);
        let units = self.units.iter().map(|unit| {
            let id = id_cell(unit.trace_id);
            vec![unit.cpu.to_string(), unit.protocol.into(), id, unit.instructions.to_string(), unit.options.join(",")]
        });
        let sources = self.sources.iter().map(source_row);
        let binaries = self.binaries.iter().map(|binary| self.binary_row(binary));
        let binary_headings = &[">share", ">branches", ">lost", ">instructions", ">samples", "name", "file"];
        let losses = self.losses.iter().map(|loss| self.loss_row(loss));
        [
            ("Events", Table::new(MARGIN, &[">samples", "name"], events)),
            ("Trace units", Table::new(MARGIN, &[">cpu", "protocol", ">id", ">instructions", "options"], units)),
            ("Bytes by trace ID", Table::new(MARGIN, &[">sink", ">id", ">bytes", "source"], sources)),
            ("Binaries", Table::new(MARGIN, binary_headings, binaries)),
            ("Losses", Table::new(MARGIN, &[">share", ">branches", ">places", "cause", "what"], losses)),
        ]
    }

    /// As a part of all branches in the trace.
    fn share(&self, branches: u64) -> String {
        match self.trace.branches + self.trace.lost_branches {
            0 => "-".into(),
            all => format!("{:.1}%", 100.0 * branches as f64 / all as f64),
        }
    }

    fn binary_row(&self, binary: &Binary) -> Vec<String> {
        let counts = [binary.branches, binary.lost_branches, binary.instructions, binary.samples];
        let build_id = binary.build_id.as_ref().map(|id| format!(" (build ID {id})")).unwrap_or_default();
        let problem = || format!("MISSING{build_id}: {}", binary.problem.as_deref().unwrap_or_default());
        let mut row = vec![self.share(binary.branches + binary.lost_branches)];
        row.extend(counts.map(|count| count.to_string()));
        row.extend([binary.name.clone(), binary.found.clone().unwrap_or_else(problem)]);
        row
    }

    fn loss_row(&self, loss: &Finding) -> Vec<String> {
        let known = |number: Option<String>| number.unwrap_or_else(|| "-".into());
        let branches = loss.amount.map(|amount| amount.atoms).filter(|&atoms| atoms > 0);
        vec![
            known(branches.map(|branches| self.share(branches))),
            known(branches.map(|branches| branches.to_string())),
            known(loss.amount.map(|amount| amount.times.to_string())),
            loss.cause.into(),
            loss.what.clone(),
        ]
    }
}

fn id_cell(trace_id: Option<u8>) -> String {
    trace_id.map_or("-".into(), |id| format!("{id:#x}"))
}

fn source_row(source: &SourceInfo) -> Vec<String> {
    let whose = match (source.cpu, &source.name) {
        (Some(cpu), _) => format!("CPU {cpu}"),
        (_, Some(name)) => format!("{name}, which is not decoded"),
        _ => source.kind.into(),
    };
    vec![source.sink.to_string(), id_cell(source.trace_id), source.bytes.to_string(), whose]
}
