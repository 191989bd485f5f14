//! The comment lines of `script --header`, under perf's labels.

use crate::base::Escaped;
use crate::input::Recording;
use crate::output::OutBuf;
use crate::perf_data::Feature;

pub fn write_header(text: &mut OutBuf, recording: &Recording) {
    text.push("# ========\n");
    if let Some(perf) = &recording.perf {
        let (features, formats) = (&perf.features, perf.formats());
        let string = |bytes: Option<&[u8]>| bytes.map(|bytes| Escaped(bytes).to_string());
        let command_line = features.command_line().join(&b' ');
        let facts = [
            ("hostname", string(features.text(Feature::HOSTNAME))),
            ("os release", string(features.text(Feature::OS_RELEASE))),
            ("perf version", string(features.recorder_version())),
            ("arch", string(features.text(Feature::ARCH))),
            ("nrcpus online", features.cpu_counts().map(|(_, online)| online.to_string())),
            ("nrcpus avail", features.cpu_counts().map(|(available, _)| available.to_string())),
            ("cpudesc", string(features.text(Feature::CPU_DESCRIPTION))),
            ("cpuid", string(features.text(Feature::CPU_ID))),
            ("total memory", features.word(Feature::TOTAL_MEMORY, 0).map(|size| format!("{size} kB"))),
            ("cmdline", string(Some(&command_line[..]).filter(|line| !line.is_empty()))),
        ];
        for (label, value) in facts {
            if let Some(value) = value {
                writeln!(text, "# {label} : {value}");
            }
        }
        for event in perf.events.iter() {
            let ids: Vec<_> = event.ids.iter().map(u64::to_string).collect();
            write!(text, "# event : name = {}, , id = {{ {} }}", event.shown_name(&formats), ids.join(", "));
            write!(text, ", type = {}, size = {}, config = {:#x}", event.pmu_type, event.attr.len(), event.config);
            write!(text, ", {{ sample_period, sample_freq }} = {}", event.period);
            let frequency = if event.is_frequency() { ", freq = 1" } else { "" };
            writeln!(text, ", sample_type = {}{frequency}", event.sample_type.names().join("|"));
        }
        for (index, which) in ["first", "last"].into_iter().enumerate() {
            if let Some(time) = features.word(Feature::SAMPLE_TIMES, index) {
                writeln!(text, "# time of {which} sample : {}.{:06}", time / 1_000_000_000, time / 1000 % 1_000_000);
            }
        }
    }
    for unit in &recording.units {
        writeln!(text, "# trace unit : cpu = {}, protocol = {}", unit.cpu.0, unit.protocol.name());
    }
    text.push("# ========\n#\n");
}
