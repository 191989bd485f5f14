//! Fills in a template, as the kernel's `printf` does.

use super::evaluate::{Evaluated, truncated};

/// No width or precision is taken to be larger, and no text longer.
const WIDEST: usize = 256;
const LONGEST_TEXT: usize = 1 << 16;

/// Takes bytes off the front for as long as they are among `set`.
fn take<'t>(rest: &mut &'t [u8], set: impl Fn(&u8) -> bool) -> &'t [u8] {
    let (taken, after) = rest.split_at(rest.iter().take_while(|byte| set(byte)).count());
    *rest = after;
    taken
}

/// `None` if an argument is unknown or of the wrong kind, or a conversion is not understood.
pub fn fill<'a>(mut rest: &[u8], mut arguments: impl Iterator<Item = Option<Evaluated<'a>>>) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    loop {
        text.extend(take(&mut rest, |&byte| byte != b'%'));
        if rest.split_off_first().is_none() {
            return Some(text);
        }
        if rest.starts_with(b"%") {
            text.extend(rest.split_off_first());
        } else {
            text.extend(convert(&mut rest, &mut arguments)?);
        }
        if text.len() > LONGEST_TEXT {
            return None;
        }
    }
}

/// Reads a width or a precision, which is 0 if there is none.
fn size<'a>(rest: &mut &[u8], arguments: &mut impl Iterator<Item = Option<Evaluated<'a>>>) -> Option<usize> {
    if let Some(after) = rest.strip_prefix(b"*") {
        *rest = after;
        let Evaluated::Number(size) = arguments.next()?? else { return None };
        return Some(size.clamp(0, WIDEST as i128) as usize);
    }
    Some(
        take(rest, u8::is_ascii_digit)
            .iter()
            .fold(0, |size, digit| (10 * size + usize::from(digit - b'0')).min(WIDEST)),
    )
}

/// Reads one conversion after its `%`, and gives its text.
fn convert<'a>(rest: &mut &[u8], arguments: &mut impl Iterator<Item = Option<Evaluated<'a>>>) -> Option<Vec<u8>> {
    let flags = take(rest, |byte| b"-+ #0".contains(byte));
    let width = size(rest, arguments)?;
    let precision = if take(rest, |&byte| byte == b'.').is_empty() { None } else { Some(size(rest, arguments)?) };
    let bits = match take(rest, |byte| b"hlLzZt".contains(byte)) {
        b"" => 32,
        b"h" => 16,
        b"hh" => 8,
        _ => 64,
    };
    let has = |flag: u8| flags.contains(&flag);
    let digits = |prefix: &str, digits: String| {
        let padded = if has(b'0') && !has(b'-') { width.saturating_sub(prefix.len()) } else { 0 };
        format!("{prefix}{digits:0>0$}", padded.max(precision.unwrap_or(0))).into_bytes()
    };
    let mut text = match (*rest.split_off_first()?, arguments.next()??) {
        (b's', Evaluated::Text(text)) => text[..text.len().min(precision.unwrap_or(usize::MAX))].to_vec(),
        (b'c', Evaluated::Number(value)) => vec![value as u8],
        (b'd' | b'i', Evaluated::Number(value)) => {
            let value = truncated(value, bits, true);
            digits(
                if value < 0 {
                    "-"
                } else if has(b'+') {
                    "+"
                } else {
                    ""
                },
                value.unsigned_abs().to_string(),
            )
        }
        (letter @ (b'u' | b'o' | b'x' | b'X'), Evaluated::Number(value)) => {
            let (value, prefix) = (truncated(value, bits, false), |prefix| if has(b'#') { prefix } else { "" });
            match letter {
                b'u' => digits("", value.to_string()),
                b'o' => digits(prefix("0"), format!("{value:o}")),
                b'x' => digits(prefix("0x"), format!("{value:x}")),
                _ => digits(prefix("0X"), format!("{value:X}")),
            }
        }
        (b'p', value) => pointer(take(rest, u8::is_ascii_alphanumeric), &value)?.into_bytes(),
        _ => return None,
    };
    let padding = std::iter::repeat_n(b' ', width.saturating_sub(text.len()));
    let at = if has(b'-') { text.len() } else { 0 };
    text.splice(at..at, padding);
    Some(text)
}

/// `%p` with the letters after it. The address of a function is shown, where the kernel would show its name.
fn pointer(kind: &[u8], value: &Evaluated<'_>) -> Option<String> {
    let bytes = match value {
        Evaluated::Number(address) => return Some(format!("{:#x}", *address as u64)),
        Evaluated::Array(items) => Vec::from_iter(items.iter().map(|&item| item as u8)),
        Evaluated::Text(_) => return None,
    };
    Some(match kind {
        b"I4" => std::net::Ipv4Addr::from(*bytes.first_chunk::<4>()?).to_string(),
        b"I6c" => std::net::Ipv6Addr::from(*bytes.first_chunk::<16>()?).to_string(),
        b"M" => bytes.first_chunk::<6>()?.map(|byte| format!("{byte:02x}")).join(":"),
        _ => return None,
    })
}
