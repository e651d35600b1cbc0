//! The flags that were typed, by name, so that a command can point out those that it will not use.

use clap::{ArgMatches, Args, Command, Id, parser::ValueSource};

#[derive(Clone, Default)]
pub struct Typed(Vec<(Id, String)>);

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
        Self(typed.filter_map(|arg| Some((arg.get_id().clone(), format!("--{}", arg.get_long()?)))).collect())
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
        self.0.iter().filter(|(id, _)| ids.contains(&id.as_str())).map(|(_, flag)| flag.clone()).collect()
    }
}
