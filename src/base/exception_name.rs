//! The architectural names of the exception numbers in trace.

use std::borrow::Cow;

use super::{CoreProfile, ExceptionClass, Protocol, intel_pt_exception_number};

/// The name of an exception, by the protocol's own number for it. `None` for a number that is reserved.
pub fn exception_name(protocol: &Protocol, number: u16) -> Option<Cow<'static, str>> {
    use CoreProfile::{Application, Microcontroller};
    match protocol {
        Protocol::Etm4(unit) | Protocol::Ete(unit) => match unit.profile {
            Application => etm4_application(number).map(Cow::from),
            Microcontroller => etm4_microcontroller(number),
        },
        Protocol::Etm3(unit) | Protocol::Ptm(unit) => match unit.profile {
            Application => etm3_application(number).map(Cow::from),
            Microcontroller => etm3_microcontroller(number),
        },
        Protocol::IntelPt(_) => {
            let names = [
                (ExceptionClass::Call, "System call"),
                (ExceptionClass::Interrupt, "Interrupt or fault"),
                (ExceptionClass::TransactionAbort, "Transaction abort"),
            ];
            names
                .into_iter()
                .find(|&(class, _)| intel_pt_exception_number(class) == number)
                .map(|(_, name)| name.into())
        }
    }
}

/// Whether an exception tells of an error, although no instruction is said to have faulted. A breakpoint is among them,
/// since compilers end a program with one.
pub fn names_an_error(name: &str) -> bool {
    matches!(name, "Instruction debug" | "Data debug" | "SError" | "Asynchronous Data Abort" | "Lockup")
}

/// The TYPE field of the Exception packet, in Arm IHI 0064.
fn etm4_application(number: u16) -> Option<&'static str> {
    Some(match number {
        0 => "Reset",
        1 => "Debug halt",
        2 => "System call",
        3 => "Trap",
        4 => "SError",
        6 => "Instruction debug",
        7 => "Data debug",
        10 => "Alignment fault",
        11 => "Instruction Abort",
        12 => "Data Abort",
        14 => "IRQ",
        15 => "FIQ",
        24 => "Transaction failure",
        _ => return None,
    })
}

fn etm4_microcontroller(number: u16) -> Option<Cow<'static, str>> {
    Some(Cow::from(match number {
        1 => "Reset",
        2 => "NMI",
        3 => "HardFault",
        4 => "MemManage",
        5 => "BusFault",
        6 => "UsageFault",
        7 => "SecureFault",
        11 => "SVCall",
        12 => "DebugMonitor",
        14 => "PendSV",
        15 => "SysTick",
        16..=23 => return external_interrupt(number - 16),
        24 => "Debug halt",
        25 => "Lazy FP push",
        26 => "Lockup",
        0x208..=0x3ef => return external_interrupt(number - 0x200),
        _ => return None,
    }))
}

/// The exception bytes of a branch packet, in Arm IHI 0014 and IHI 0035.
fn etm3_application(number: u16) -> Option<&'static str> {
    Some(match number {
        1 => "Debug halt",
        2 => "Secure Monitor Call",
        3 => "Hyp mode entry",
        4 => "Asynchronous Data Abort",
        5 => "ThumbEE check",
        8 => "Reset",
        9 => "Undefined Instruction",
        10 => "System call",
        11 => "Prefetch Abort",
        12 => "Data Abort",
        13 => "Generic exception",
        14 => "IRQ",
        15 => "FIQ",
        _ => return None,
    })
}

fn etm3_microcontroller(number: u16) -> Option<Cow<'static, str>> {
    Some(Cow::from(match number {
        1..=7 => return external_interrupt(number),
        8 => return external_interrupt(0),
        9 => "UsageFault",
        10 => "NMI",
        11 => "SVCall",
        12 => "DebugMonitor",
        13 => "MemManage",
        14 => "PendSV",
        15 => "SysTick",
        17 => "Reset",
        19 => "HardFault",
        21 => "BusFault",
        24.. => return external_interrupt(number - 16),
        _ => return None,
    }))
}

fn external_interrupt(line: u16) -> Option<Cow<'static, str>> {
    Some(format!("IRQ{line}").into())
}
