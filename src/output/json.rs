//! Writes JSON Lines straight into a buffer. Whole documents are left to serde.
//!
//! A member starts with its comma unless it opens an object, so the text of some members can be
//! cached and appended to any object that already has one.

use serde::Serialize;

use super::OutBuf;

/// Opens a line's object with the member `type`.
#[inline]
pub fn start_line(out: &mut OutBuf, kind: &str) {
    out.push("{");
    word(out, "type", kind);
}

#[inline]
pub fn end_line(out: &mut OutBuf) {
    out.push("}\n");
}

/// Puts the members of the line that begins at `start` in the order of their keys, at every level.
pub fn sort_members(out: &mut OutBuf, start: usize) {
    if let Ok(line) = serde_json::from_slice::<serde_json::Value>(&out.bytes()[start..]) {
        out.truncate(start);
        serialize(out, &line);
        out.push("\n");
    }
}

/// Starts an element of an array.
#[inline]
pub fn element(out: &mut OutBuf) {
    if !matches!(out.bytes().last(), Some(b'{' | b'[')) {
        out.push(",");
    }
}

/// Starts a member, whose key must need no escaping.
#[inline]
pub fn key(out: &mut OutBuf, key: &str) {
    element(out);
    out.push("\"");
    out.push(key);
    out.push("\":");
}

#[inline]
pub fn object(out: &mut OutBuf, members: impl FnOnce(&mut OutBuf)) {
    out.push("{");
    members(out);
    out.push("}");
}

#[inline]
pub fn array(out: &mut OutBuf, name: &str, elements: impl FnOnce(&mut OutBuf)) {
    key(out, name);
    out.push("[");
    elements(out);
    out.push("]");
}

/// Writes an array with an object for each item.
pub fn list<T>(out: &mut OutBuf, name: &str, items: &[T], members: impl Fn(&mut OutBuf, &T)) {
    array(out, name, |out| {
        for item in items {
            element(out);
            object(out, |out| members(out, item));
        }
    });
}

#[inline]
pub fn number(out: &mut OutBuf, name: &str, number: impl itoa::Integer) {
    key(out, name);
    out.push(itoa::Buffer::new().format(number));
}

/// Addresses are strings, since many readers of JSON round numbers to 53 bits.
pub fn hex(out: &mut OutBuf, name: &str, number: u64) {
    key(out, name);
    out.push("\"0x");
    out.push_hex(number);
    out.push("\"");
}

/// Writes one of csdecode's own words, which need no escaping.
#[inline]
pub fn word(out: &mut OutBuf, name: &str, word: &str) {
    key(out, name);
    out.push("\"");
    out.push(word);
    out.push("\"");
}

/// Writes any value, escaped as it needs.
pub fn value(out: &mut OutBuf, name: &str, value: impl Serialize) {
    key(out, name);
    serialize(out, &value);
}

/// Leaves the member out if its value is unknown.
pub fn optional(out: &mut OutBuf, name: &str, known: Option<impl Serialize>) {
    if let Some(known) = known {
        value(out, name, known);
    }
}

fn serialize(out: &mut OutBuf, value: &impl Serialize) {
    out.push(serde_json::to_vec(value).expect("the keys of every map are strings"));
}
