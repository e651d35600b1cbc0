fn main() -> std::process::ExitCode {
    buildprep::main()
}
