//! The `csdecode` command.

#[global_allocator]
static ALLOCATOR: csdecode::Allocator = csdecode::Allocator;

fn main() -> std::process::ExitCode {
    csdecode::main()
}
