fn main() -> std::process::ExitCode {
    clyde::main()
}
