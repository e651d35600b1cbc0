//! The flags that were typed, by name, so that a command can point out those that it will not use.

use clap::{Arg, ArgMatches, Args, Command, Id, parser::ValueSource};
use std::ffi::{OsStr, OsString};

#[derive(Clone, Default)]
pub struct Typed(Vec<Flag>);

#[derive(Clone)]
struct Flag {
    id: Id,
    name: String,
    /// With each of its values, as in `--arch=9.0`.
    #[cfg_attr(windows, allow(dead_code))]
    words: Vec<OsString>,
}

impl Typed {
    pub fn read(definition: &Command, matches: &ArgMatches) -> Self {
        if let Some((name, inner)) = matches.subcommand() {
            return definition
                .find_subcommand(name)
                .map_or_else(Self::default, |command| Self::read(command, inner));
        }
        let typed = definition
            .get_arguments()
            .filter(|arg| matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine));
        let flag = |arg: &Arg| {
            let name = format!("--{}", arg.get_long()?);
            let with_value = |value: &OsStr| [name.as_ref(), value].join(OsStr::new("="));
            let words = if arg.get_action().takes_values() {
                matches.get_raw(arg.get_id().as_str())?.map(with_value).collect()
            } else {
                vec![name.clone().into()]
            };
            Some(Flag { id: arg.get_id().clone(), name, words })
        };
        Self(typed.filter_map(flag).collect())
    }

    /// The typed flags that fill the settings `S`, apart from those whose IDs are in `except`.
    pub fn of<S: Args>(&self, except: &[&str]) -> Vec<String> {
        let subject = S::augment_args(Command::new("subject"));
        let ids: Vec<_> = subject
            .get_arguments()
            .map(|arg| arg.get_id().as_str())
            .filter(|id| !except.contains(id))
            .collect();
        self.among(&ids)
    }

    /// The typed flags that have one of these IDs. An ID is the name of the flag's field, unless the
    /// field states another.
    pub fn among(&self, ids: &[&str]) -> Vec<String> {
        self.0.iter().filter(|flag| ids.contains(&flag.id.as_str())).map(|flag| flag.name.clone()).collect()
    }

    /// Those same flags as words for another command.
    #[cfg(target_os = "linux")]
    pub fn words_of(&self, ids: &[&str]) -> Vec<OsString> {
        self.0
            .iter()
            .filter(|flag| ids.contains(&flag.id.as_str()))
            .flat_map(|flag| flag.words.clone())
            .collect()
    }
}
