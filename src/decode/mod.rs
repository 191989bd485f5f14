//! Turns trace bytes into queue packets.

pub mod element;

pub mod protocol;
