//! nvcc's command line, taken apart so that it can be put together again word for word.

use super::options::{self, JOINED, Role};
use crate::build_tools::response_file::{self, Quoting};
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

const DEEPEST_OPTIONS_FILE: u32 = 8;
const MOST_ARGUMENTS: usize = 100_000;

#[derive(Debug, Clone, PartialEq)]
pub struct Argument {
    /// `None` for an input file, and for an option that nvcc's help does not list.
    pub role: Option<Role>,
    /// An option's name without its dashes. Empty for an input file.
    pub name: String,
    pub value: String,
    /// The argument's words, exactly as they were written.
    pub words: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct CommandLine(pub Vec<Argument>);

impl Argument {
    pub fn option(name: &str, value: &str) -> Self {
        let role = options::named(name).map(|(role, _)| role);
        Self { role, name: name.into(), value: value.into(), words: vec![format!("-{name}"), value.into()] }
    }

    pub fn is(&self, role: Role) -> bool {
        self.role == Some(role)
    }
}

impl CommandLine {
    /// `words` come after nvcc's own name. Options files are read in. `None` if it is not understood.
    pub fn parse(words: &[OsString]) -> Option<Self> {
        let words: Option<Vec<String>> = words.iter().map(|word| Some(word.to_str()?.to_owned())).collect();
        let mut line = Self::default();
        line.add(words?, 0)?;
        Some(line)
    }

    /// The flags in a variable such as NVCC_APPEND_FLAGS.
    pub fn of_variable(name: &str) -> Option<Self> {
        let mut line = Self::default();
        line.add(
            response_file::split(std::env::var_os(name).unwrap_or_default().to_str()?, Quoting::Nvcc)?,
            0,
        )?;
        Some(line)
    }

    /// The command line as nvcc will see it: after NVCC_PREPEND_FLAGS and before NVCC_APPEND_FLAGS.
    pub fn with_variables(&self) -> Option<Self> {
        let before = Self::of_variable("NVCC_PREPEND_FLAGS")?;
        let after = Self::of_variable("NVCC_APPEND_FLAGS")?;
        Some(Self([before.0, self.0.clone(), after.0].concat()))
    }

    fn add(&mut self, words: Vec<String>, depth: u32) -> Option<()> {
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let argument = read(word, &mut words)?;
            if self.0.len() > MOST_ARGUMENTS || depth > DEEPEST_OPTIONS_FILE {
                return None;
            }
            if !argument.is(Role::OptionsFile) {
                self.0.push(argument);
                continue;
            }
            for file in argument.value.split(',').map(Path::new) {
                self.add(response_file::read(file, Quoting::Nvcc)?, depth + 1)?;
            }
        }
        Some(())
    }

    pub fn words(&self) -> Vec<String> {
        self.0.iter().flat_map(|argument| argument.words.clone()).collect()
    }

    pub fn all(&self, role: Role) -> impl DoubleEndedIterator<Item = &Argument> {
        self.0.iter().filter(move |argument| argument.is(role))
    }

    pub fn has(&self, role: Role) -> bool {
        self.all(role).next().is_some()
    }

    /// Where an option is repeated, nvcc obeys the last.
    pub fn value(&self, role: Role) -> Option<&str> {
        self.all(role).next_back().map(|argument| argument.value.as_str())
    }

    pub fn without(&self, roles: &[Role]) -> Self {
        Self(self.0.iter().filter(|argument| !roles.iter().any(|role| argument.is(*role))).cloned().collect())
    }

    pub fn inputs(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|argument| argument.name.is_empty()).map(|argument| argument.value.as_str())
    }

    /// The inputs that hold device code.
    pub fn cuda_sources(&self) -> impl Iterator<Item = &str> {
        let language = self.value(Role::Language);
        self.inputs()
            .filter(move |input| language.map_or(input.ends_with(".cu"), |language| language == "cu"))
    }

    pub fn makes_an_object(&self) -> bool {
        let compiles =
            |argument: &Argument| argument.is(Role::Compile) || ["dc", "device-c"].contains(&&*argument.name);
        self.0.iter().any(compiles)
    }

    pub fn is_relocatable(&self) -> bool {
        self.value(Role::Relocatable).is_some_and(|value| value != "false")
    }

    /// The files that a command with CUDA sources writes, as far as a build system would know them.
    pub fn outputs(&self) -> Vec<PathBuf> {
        if let Some(output) = self.value(Role::Output) {
            return vec![output.into()];
        }
        let device_code = self.all(Role::DeviceCodeOnly).next().map(|argument| argument.name.as_str());
        if !self.makes_an_object() && device_code.is_none() {
            return vec![if cfg!(windows) { "a.exe" } else { "a.out" }.into()];
        }
        let folder = self.0.iter().rfind(|argument| ["odir", "output-directory"].contains(&&*argument.name));
        let folder = Path::new(folder.map_or("", |folder| &folder.value));
        let object = |source: &str| folder.join(Path::new(source).file_name().unwrap_or_default());
        let extension = device_code.unwrap_or(if cfg!(windows) { "obj" } else { "o" });
        self.cuda_sources().map(|source| object(source).with_extension(extension)).collect()
    }

    /// Whether this call is a build system's test of the compiler, which must see nvcc unchanged.
    pub fn is_probe(&self) -> bool {
        const QUERIES: &[&str] = &["V", "version", "h", "help", "dryrun"];
        self.inputs().next().is_none()
            || self.0.iter().any(|argument| QUERIES.contains(&&*argument.name))
            || self.inputs().chain(self.value(Role::Output)).any(Self::is_probe_file)
    }

    pub fn is_probe_file(path: &str) -> bool {
        const MARKS: &[&str] = &[
            "CMakeCUDACompiler",
            "CompilerIdCUDA",
            "CMakeScratch",
            "CMakeTmp",
            "cmTC_",
            "meson-private",
            "sanity_check_for_cuda",
            "sanitycheckcuda",
            "conftest",
        ];
        MARKS.iter().any(|mark| path.contains(mark))
    }

    pub fn only_preprocesses(&self) -> bool {
        self.0.iter().any(|argument| ["E", "M", "MM"].contains(&&*argument.name))
    }

    pub fn set_threads(&mut self, threads: u32, has_several_targets: bool) {
        let now = self.value(Role::Threads);
        let wanted = threads.to_string();
        if now != Some(&wanted) && (now.is_some() || (threads > 1 && has_several_targets)) {
            *self = self.without(&[Role::Threads]);
            self.0.push(Argument {
                words: vec!["--threads".into(), wanted.clone()],
                ..Argument::option("threads", &wanted)
            });
        }
    }
}

fn read(word: String, rest: &mut impl Iterator<Item = String>) -> Option<Argument> {
    let Some(body) = word.strip_prefix("--").or(word.strip_prefix('-')).filter(|body| !body.is_empty())
    else {
        return Some(Argument { role: None, name: String::new(), value: word.clone(), words: vec![word] });
    };
    let (name, attached) = body.split_once('=').map_or((body, None), |(name, value)| (name, Some(value)));
    let joined = || JOINED.iter().find_map(|name| Some((*name, word[1..].strip_prefix(name)?)));
    let mut words = vec![word.clone()];
    let (name, value) = match (options::named(name), attached) {
        (Some((_, true)), None) => {
            words.push(rest.next()?);
            (name, words[1].as_str())
        }
        (Some(_), attached) => (name, attached.unwrap_or("")),
        // -t is followed by digits; -traditional is some other option.
        _ => joined()
            .filter(|(name, value)| *name != "t" || value.parse::<u32>().is_ok())
            .unwrap_or((body, "")),
    };
    let role = options::named(name).map(|(role, _)| role);
    let name = name.into();
    let value = value.into();
    Some(Argument { role, name, value, words })
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use proptest::prelude::*;

    pub fn line(text: &str) -> CommandLine {
        CommandLine::parse(&text.split_whitespace().map(Into::into).collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn a_value_is_never_taken_for_an_option_or_an_input() {
        let line =
            line("-Xcompiler -t8 -Iinc -I inc2 -DA=b.cu -lineinfo -lm --threads=4 -fPIC -o x.cu -c a.cu");
        assert_eq!(line.inputs().collect::<Vec<_>>(), ["a.cu"]);
        assert_eq!(
            line.all(Role::IncludeFolder).map(|folder| &*folder.value).collect::<Vec<_>>(),
            ["inc", "inc2"]
        );
        assert_eq!((line.value(Role::Threads), line.value(Role::NoEffectOnObject)), (Some("4"), Some("m")));
        assert_eq!(CommandLine::parse(&["-o".into()]), None);
    }

    #[test]
    fn threads_are_replaced_in_every_spelling_and_added_only_where_they_help() {
        for (before, threads, after) in [
            ("-t8 a.cu -t 2 --threads=0", 1, "a.cu --threads 1"),
            ("-t 2 a.cu", 2, "-t 2 a.cu"),
            ("a.cu", 1, "a.cu"),
            ("a.cu", 2, "a.cu --threads 2"),
        ] {
            let mut line = line(before);
            line.set_threads(threads, true);
            assert_eq!(line.words().join(" "), after);
        }
    }

    #[test]
    fn options_files_are_read_in_and_a_loop_of_them_is_not_understood() {
        let folder = crate::testing::folder_with(&[("inner", "-I\"my dir\"\r\n-DA")]);
        let [inner, outer] =
            ["inner", "outer"].map(|name| folder.path().join(name).display().to_string().replace('\\', "/"));
        std::fs::write(&outer, format!("-optf {inner} -O2")).unwrap();
        assert_eq!(line(&format!("--options-file={outer} a.cu")).words(), ["-Imy dir", "-DA", "-O2", "a.cu"]);
        std::fs::write(&inner, format!("-optf {outer}")).unwrap();
        assert_eq!(CommandLine::parse(&["-optf".into(), outer.into()]), None);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn whatever_is_understood_is_put_together_word_for_word(
            words in prop::collection::vec("-{0,2}(o|I|t|arch|gencode|Xptxas|c|é)?=?\\PC{0,4}", 0..8),
        ) {
            let line = CommandLine::parse(&words.iter().map(Into::into).collect::<Vec<_>>());
            prop_assert!(line.is_none_or(|line| line.words() == words));
        }
    }
}
