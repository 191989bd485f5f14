//! Events other than trace, and the descriptions of tracepoints that a recorder copies from tracefs.

const HARDWARE: u32 = 0;
const TRACEPOINT: u32 = 2;
const CALL_CHAIN: u64 = 1 << 5;
const RAW: u64 = 1 << 10;
const COMMON_FIELDS: [(&str, usize); 4] = [
    ("unsigned short common_type", 2),
    ("unsigned char common_flags", 1),
    ("unsigned char common_preempt_count", 1),
    ("int common_pid", 4),
];

#[derive(Clone, Debug)]
pub struct Event {
    pub name: &'static str,
    pub kind: u32,
    pub config: u64,
    /// The bits of `sample_type` for what follows a sample's period.
    pub tail: u64,
    format: Option<String>,
}

impl Event {
    pub fn cycles() -> Self {
        Self { name: "cycles", kind: HARDWARE, config: 0, tail: 0, format: None }
    }

    pub fn with_call_chains(self) -> Self {
        Self { tail: self.tail | CALL_CHAIN, ..self }
    }

    /// `fields` are C declarations with their sizes, laid out without padding. `print` is the kernel's `print fmt`.
    pub fn tracepoint(name: &'static str, id: u16, fields: &[(&str, usize)], print: &str) -> Self {
        let (mut format, mut offset) = (format!("name: {}\nID: {id}\nformat:\n", system_and_name(name).1), 0);
        for group in [&COMMON_FIELDS, fields] {
            for (declaration, size) in group {
                let signed = u8::from(declaration.starts_with("int ") || declaration.starts_with("long "));
                format += &format!("\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{signed};\n");
                offset += size;
            }
            format += "\n";
        }
        Self {
            name,
            kind: TRACEPOINT,
            config: id.into(),
            tail: RAW,
            format: Some(format + &format!("print fmt: {print}\n")),
        }
    }

    /// What follows the period in a tracepoint's sample, given the bytes of its own fields.
    pub fn raw_data(&self, tid: i32, fields: &[u8]) -> Vec<u8> {
        let mut data = [&(self.config as u32).to_le_bytes(), &tid.to_le_bytes(), fields].concat();
        data.resize((data.len() + 4).next_multiple_of(8) - 4, 0);
        [&(data.len() as u32).to_le_bytes(), data.as_slice()].concat()
    }
}

fn system_and_name(name: &str) -> (&str, &str) {
    name.split_once(':').expect("a tracepoint is named SYSTEM:NAME")
}

/// `None` if no event is a tracepoint.
pub fn tracing_data(events: &[Event]) -> Option<Vec<u8>> {
    const LITTLE_ENDIAN_64_BIT_4_KIB_PAGES: [u8; 6] = [0, 8, 0, 0x10, 0, 0];
    const NO_SYMBOLS_STRINGS_OR_NAMES: [u8; 16] = [0; 16];
    const PAGE_HEADER: &str = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n\
        \tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n\
        \tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n\
        \tfield: char data;\toffset:16;\tsize:4080;\tsigned:0;\n";
    let file = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    let system_of_one = |event: &Event| {
        let format = file(event.format.as_ref()?);
        Some([system_and_name(event.name).0.as_bytes(), &[0], &1_u32.to_le_bytes(), &format].concat())
    };
    let systems: Vec<_> = events.iter().filter_map(system_of_one).collect();
    let mut data = [b"\x17\x08\x44tracing0.6\0".as_slice(), &LITTLE_ENDIAN_64_BIT_4_KIB_PAGES].concat();
    data.extend([b"header_page\0".as_slice(), &file(PAGE_HEADER), b"header_event\0", &file("")].concat());
    let ftrace_formats = 0;
    data.extend([ftrace_formats, systems.len() as u32].map(u32::to_le_bytes).as_flattened());
    data.extend(systems.concat().into_iter().chain(NO_SYMBOLS_STRINGS_OR_NAMES));
    (!systems.is_empty()).then_some(data)
}
