fn main() -> std::process::ExitCode {
    hsaprof::main()
}
