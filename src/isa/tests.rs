use super::Kind::{Call, ExceptionReturn, IndirectCall, IndirectJump, Jump, Marker, Plain, Return};
use super::*;

const HERE: Address = Address(0x4000_0000);
const ALL_WAYPOINTS: Waypoints = Waypoints { waits: true, data_barriers: true };

/// A T32 opcode is written as disassemblers show it, with its first halfword on top.
fn bytes(isa: Isa, opcode: u32) -> Vec<u8> {
    match isa {
        Isa::T32 if opcode <= 0xffff => opcode.to_le_bytes()[..2].to_vec(),
        Isa::T32 => opcode.rotate_left(16).to_le_bytes().to_vec(),
        _ => opcode.to_le_bytes().to_vec(),
    }
}

fn instruction(isa: Isa, opcode: u32, waypoints: Waypoints) -> DecodedInstruction {
    let code = bytes(isa, opcode);
    let instruction = classify(isa, &code, HERE, waypoints).unwrap();
    assert_eq!(usize::from(instruction.size), code.len());
    instruction
}

fn assert_kind(isa: Isa, kind: Kind, opcodes: &[(u32, &str)]) {
    for &(opcode, text) in opcodes {
        let found = instruction(isa, opcode, Waypoints::default());
        assert_eq!((found.kind, found.target), (kind, None), "{text}");
    }
}

#[test]
fn direct_branches_have_their_targets() {
    use Isa::{A32, A64, T32};
    let cases: &[(Isa, u32, &str, Kind, bool, i64, Isa)] = &[
        (A64, 0x17ff_fffe, "b", Jump, false, -8, A64),
        (A64, 0x95ff_ffff, "bl", Call, false, 0x7ff_fffc, A64),
        (A64, 0x54ff_ffe1, "b.ne", Jump, true, -4, A64),
        (A64, 0x5400_0050, "bc.eq", Jump, true, 8, A64),
        (A64, 0xb480_0001, "cbz", Jump, true, -0x10_0000, A64),
        (A64, 0xb743_ffe3, "tbnz", Jump, true, 0x7ffc, A64),
        (A64, 0xf401_3fe0, "cbgt", Jump, true, -4, A64),
        (A64, 0x74c1_c040, "cbheq", Jump, true, 8, A64),
        (A64, 0x75ff_9fe0, "cbne with an immediate", Jump, true, 0x3fc, A64),
        (A32, 0xeaff_fffc, "b", Jump, false, -8, A32),
        (A32, 0x0b00_0002, "bleq", Call, true, 16, A32),
        (A32, 0xfb00_0000, "blx", Call, false, 10, T32),
        (T32, 0xd0fc, "beq", Jump, true, -4, T32),
        (T32, 0xe400, "b", Jump, false, -0x7fc, T32),
        (T32, 0xbbf8, "cbnz", Jump, true, 130, T32),
        (T32, 0xf440_a000, "bne.w", Jump, true, -0xb_fffc, T32),
        (T32, 0xf3ff_9ffe, "b.w", Jump, false, 0xc0_0000, T32),
        (T32, 0xf7ff_f7fe, "bl", Call, false, -0x40_0000, T32),
        (T32, 0xf000_e87e, "blx", Call, false, 0x100, A32),
        (T32, 0xf00f_c005, "le lr", Jump, true, -4, T32),
        (T32, 0xf02f_c005, "le", Jump, false, -4, T32),
        (T32, 0xf01f_c803, "letp", Jump, true, -2, T32),
        (T32, 0xf044_c803, "wls", Jump, true, 10, T32),
        (T32, 0xf001_c005, "wlstp", Jump, true, 12, T32),
    ];
    for &(isa, opcode, text, kind, is_conditional, offset, target_isa) in cases {
        let found = instruction(isa, opcode, Waypoints::default());
        let target = Some(Target { address: HERE.plus(offset.cast_unsigned()), isa: target_isa });
        assert_eq!((found.kind, found.is_conditional, found.target), (kind, is_conditional, target), "{text}");
    }
}

#[test]
fn a64_branches_to_registers() {
    let check = |kind, opcodes: &[_]| assert_kind(Isa::A64, kind, opcodes);
    check(IndirectJump, &[(0xd61f_0020, "br"), (0xd71f_0822, "braa"), (0xd61f_0c3f, "brabz"), (0xd6ff_03e0, "texit")]);
    check(IndirectCall, &[(0xd63f_0020, "blr"), (0xd73f_0822, "blraa"), (0xd63f_083f, "blraaz")]);
    check(Return, &[(0xd65f_03c0, "ret"), (0xd65f_0fff, "retab")]);
    check(Return, &[(0x5500_003f, "retaasppc"), (0xd65f_0fe3, "retabsppcr")]);
    check(ExceptionReturn, &[(0xd69f_03e0, "eret"), (0xd69f_0bff, "eretaa")]);
    check(Marker, &[(0xd503_3fdf, "isb"), (0xd523_3060, "tstart")]);
    check(Plain, &[(0xd503_307f, "tcommit"), (0xd400_0021, "svc"), (0xd503_245f, "bti"), (0x7480_0000, "unallocated")]);
}

#[test]
fn a32_writes_to_the_pc() {
    let check = |kind, opcodes: &[_]| assert_kind(Isa::A32, kind, opcodes);
    check(Return, &[(0xe12f_ff1e, "bx lr"), (0xe1a0_f00e, "mov pc, lr"), (0xe8bd_8010, "pop {r4, pc}")]);
    check(Return, &[(0xe49d_f004, "pop {pc}"), (0xe91b_a800, "ldmdb fp, {fp, sp, pc}")]);
    check(IndirectJump, &[(0x112f_ff13, "bxne"), (0xe12f_ff20, "bxj"), (0xe1a0_f001, "mov"), (0xe08f_f100, "add")]);
    check(IndirectJump, &[(0xe790_f101, "ldr"), (0xe51f_f004, "ldr from a literal"), (0xe890_8002, "ldm")]);
    check(IndirectCall, &[(0xe12f_ff33, "blx")]);
    check(ExceptionReturn, &[(0xe25e_f004, "subs"), (0xe1b0_f00e, "movs"), (0xe160_006e, "eret")]);
    check(ExceptionReturn, &[(0xf8bd_0a00, "rfe"), (0xe8fd_8000, "ldm with ^")]);
    check(Marker, &[(0xf57f_f06f, "isb"), (0xee07_0f95, "isb by CP15")]);
    // These have 15 where other instructions have their destination.
    check(Plain, &[(0xe328_f000, "msr"), (0xe121_f000, "msr"), (0xf5d0_f000, "pld"), (0xe710_f211, "sdiv")]);
    check(Plain, &[(0xe58d_f000, "str pc"), (0xeef1_fa10, "vmrs"), (0xe320_f000, "nop")]);
}

#[test]
fn t32_writes_to_the_pc() {
    let check = |kind, opcodes: &[_]| assert_kind(Isa::T32, kind, opcodes);
    check(Return, &[(0x4770, "bx lr"), (0x4774, "bxns lr"), (0x46f7, "mov pc, lr"), (0xbd10, "pop")]);
    check(Return, &[(0xe8bd_8100, "pop.w"), (0xf85d_fb04, "pop {pc}"), (0xfb5e_cf1d, "bxaut")]);
    check(IndirectJump, &[(0x4718, "bx"), (0x448f, "add"), (0xf8d0_f004, "ldr"), (0xf850_f001, "ldr")]);
    check(IndirectJump, &[(0xe910_8002, "ldmdb"), (0xe8df_f000, "tbb"), (0xe8df_f010, "tbh")]);
    check(IndirectCall, &[(0x4798, "blx"), (0x478c, "blxns")]);
    check(ExceptionReturn, &[(0xf3de_8f04, "subs"), (0xe9bd_c000, "rfe")]);
    check(Marker, &[(0xf3bf_8f6f, "isb")]);
    check(Plain, &[(0xf890_f000, "pld"), (0xe8d1_0f4f, "ldrexb"), (0xde01, "udf"), (0xdf00, "svc")]);
    check(Plain, &[(0xf040_e001, "dls"), (0xf00f_e001, "lctp"), (0xf161_e001, "bfx"), (0xe89f_8001, "clrm")]);
    check(Plain, &[(0xfb5e_cf0d, "autg"), (0xe97f_e97f, "sg")]);
}

#[test]
fn waits_and_data_barriers_are_waypoints_only_if_the_unit_says_so() {
    let a64 = [0xd503_207f, 0xd503_1000, 0xd503_3bbf].map(|opcode| (Isa::A64, opcode));
    let a32 = [0xe320_f003, 0xf57f_f04f].map(|opcode| (Isa::A32, opcode));
    let t32 = [0xbf20, 0xf3af_8003, 0xf3bf_8f5b].map(|opcode| (Isa::T32, opcode));
    for (isa, opcode) in [&a64[..], &a32, &t32].concat() {
        assert_eq!(instruction(isa, opcode, Waypoints::default()).kind, Plain, "{opcode:x}");
        assert_eq!(instruction(isa, opcode, ALL_WAYPOINTS).kind, Marker, "{opcode:x}");
    }
}

#[test]
fn it_gives_the_length_of_its_block() {
    let lengths =
        [0xbf08, 0xbf04, 0xbf0e, 0xbf01, 0xbf00].map(|it| instruction(Isa::T32, it, ALL_WAYPOINTS).it_block_len);
    assert_eq!(lengths, [1, 2, 3, 4, 0]);
}

#[test]
fn aarch32_targets_wrap_and_blx_aligns() {
    let target = |isa, opcode, address| classify(isa, &bytes(isa, opcode), Address(address), ALL_WAYPOINTS)?.target;
    assert_eq!(target(Isa::A32, 0xeaff_fffc, 0).unwrap().address, Address(0xffff_fff8));
    assert_eq!(target(Isa::T32, 0xf000_e87e, 0x1002).unwrap().address, Address(0x1100));
}

#[test]
fn a_cut_instruction_is_not_classified() {
    for (isa, code) in [(Isa::A64, &[0, 0, 0][..]), (Isa::A32, &[]), (Isa::T32, &[0]), (Isa::T32, &[0, 0xf0, 0])] {
        assert_eq!(classify(isa, code, HERE, ALL_WAYPOINTS), None);
    }
}

#[test]
fn only_svc_is_a_supervisor_call() {
    for (isa, svc, other) in
        [(Isa::A64, 0xd400_0021, 0xd400_0022), (Isa::A32, 0xef00_0000, 0xff00_0000), (Isa::T32, 0xdf00, 0xde00)]
    {
        assert!(is_supervisor_call(isa, &bytes(isa, svc)));
        assert!(!is_supervisor_call(isa, &bytes(isa, other)));
    }
}
