//! nvcc's options, from its own help. They are code and not a data file because every call reads them.

/// What an option means to the wrapper.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    /// It changes the object, and the option's text alone determines how.
    Plain,
    /// It does not affect the object, as with the linker's options.
    NoEffectOnObject,
    /// It makes nvcc do something other than write one object.
    Uncacheable,
    Compile,
    /// It has nvcc write the device code alone, in a file with the option's name for its ending.
    DeviceCodeOnly,
    Output,
    Language,
    Threads,
    Arch,
    Code,
    Gencode,
    IncludeFolder,
    PreInclude,
    HostCompiler,
    /// Its value is a list of options for the host compiler, or for another of nvcc's tools.
    ForHost,
    ForTool,
    /// The object records where it was compiled.
    Debug,
    Relocatable,
    OptionsFile,
    /// A dependency file is written beside the compile: with system headers, or without.
    Dependencies,
    OwnDependencies,
    DependencyFile,
    DependencyFormat,
}

/// The role, whether the options take a value, and their names without dashes.
const OPTIONS: &[(Role, bool, &str)] = &[
    (Role::Compile, false, "c compile dw device-w"),
    (Role::DeviceCodeOnly, false, "cubin fatbin ptx"),
    (Role::Output, true, "o output-file"),
    (Role::Language, true, "x"),
    (Role::Threads, true, "t threads"),
    (Role::Arch, true, "arch gpu-architecture"),
    (Role::Code, true, "code gpu-code"),
    (Role::Gencode, true, "gencode generate-code"),
    (Role::IncludeFolder, true, "I include-path isystem system-include"),
    (Role::PreInclude, true, "include pre-include"),
    (Role::HostCompiler, true, "ccbin compiler-bindir"),
    (Role::ForHost, true, "Xcompiler compiler-options"),
    (Role::ForTool, true, "Xptxas ptxas-options Xcudafe Xcicc Xfatbin Xnvlink nvlink-options"),
    (Role::Debug, false, "g debug G device-debug src-in-ptx source-in-ptx"),
    (Role::Relocatable, false, "dc device-c"),
    (Role::Relocatable, true, "rdc relocatable-device-code"),
    (Role::OptionsFile, true, "optf options-file"),
    (Role::Dependencies, false, "MD generate-dependencies-with-compile"),
    (Role::OwnDependencies, false, "MMD generate-nonsystem-dependencies-with-compile"),
    (Role::DependencyFile, true, "MF dependency-output"),
    (Role::DependencyFormat, true, "MT dependency-target-name"),
    (Role::DependencyFormat, false, "MP generate-dependency-targets"),
    (
        Role::NoEffectOnObject,
        true,
        "L library-path l library Xlinker linker-options Xarchive archive-options",
    ),
    (Role::NoEffectOnObject, false, "jobserver"),
    (
        Role::Plain,
        true,
        "D define-macro U undefine-macro O optimize m machine std Ofc Ofast-compile Werror brief-diag \
         brief-diagnostics compress-mode cudadevrt cudart default-stream device-entity-has-hidden-visibility \
         device-stack-protector diag-error diag-suppress diag-warn dopt e entries fmad frandom-seed ftz \
         ftemplate-backtrace-limit ftemplate-depth jtd jump-table-density maxrregcount opt-info optimization-info \
         prec-div prec-sqrt sanitize split-compile split-compile-extended static-global-template-stub",
    ),
    (
        Role::Plain,
        false,
        "Wdefault-stream-launch Wext-lambda-captures-this Wmissing-launch-bounds Wno-deprecated-declarations \
         Wno-deprecated-gpu-targets Wreorder allow-unsupported-compiler w disable-warnings err-no \
         display-error-number no-err-no no-display-error-number dlto dlink-time-opt lto gen-opt-lto \
         expt-extended-lambda expt-relaxed-constexpr extended-lambda ewp extensible-whole-program \
         extra-device-vectorization forward-unknown-opts forward-unknown-to-host-compiler \
         forward-unknown-to-host-linker lineinfo generate-line-info keep-device-functions m64 no-align-double \
         no-compress noeh no-exceptions nohdinitlist no-host-device-initializer-list nohdmoveforward \
         no-host-device-move-forward res-usage resource-usage restrict shared use_fast_math use-local-env",
    ),
    (
        Role::Uncacheable,
        true,
        "time fdevice-time-trace keep-dir odir output-directory run-args ldir libdevice-directory target-dir \
         target-directory arbin archiver-binary ddp dependency-drive-prefix dp drive-prefix idp \
         input-drive-prefix hls host-linker-script qpp-config",
    ),
    (
        Role::Uncacheable,
        false,
        "keep save-temps v verbose dryrun V version h help clean clean-targets pg profile noprof dont-use-profile \
         E preprocess M generate-dependencies MM generate-nonsystem-dependencies cuda ltoir \
         optix-ir dlink device-link link lib run r fdevice-syntax-only objtemp objdir-as-tempdir arch-ls \
         list-gpu-arch code-ls list-gpu-code",
    ),
];

/// Options of one letter whose value may follow with no space, as in `-Iinclude` or `-t8`.
pub const JOINED: &[&str] = &["I", "D", "U", "L", "l", "O", "t"];

pub const DEPENDENCY_ROLES: &[Role] =
    &[Role::Dependencies, Role::OwnDependencies, Role::DependencyFile, Role::DependencyFormat];

/// The role of the option of that name, and whether it takes a value.
pub fn named(name: &str) -> Option<(Role, bool)> {
    let found = OPTIONS.iter().find(|(_, _, names)| names.split(' ').any(|known| known == name));
    found.map(|(role, takes_value, _)| (*role, *takes_value))
}
