//! A decoder for Arm CoreSight processor trace.

mod base;

mod decode;

mod image;

mod input;

mod isa;

mod output;

mod platform;
