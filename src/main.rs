//! The `csdecode` command.

fn main() -> std::process::ExitCode {
    csdecode::main()
}
