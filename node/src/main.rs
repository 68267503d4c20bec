fn main() -> std::process::ExitCode {
    orca_node::main()
}
