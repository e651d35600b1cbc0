//! What the settings of every subject share: switches, and lists as people type them.

use clap::Arg;

/// Lets `--flag=false` turn off what the config turns on.
pub trait Switch {
    fn switch(self) -> Self;
}

impl Switch for Arg {
    fn switch(self) -> Self {
        self.num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .value_name("BOOL")
            .value_parser(clap::builder::BoolishValueParser::new())
            .hide_possible_values(true)
    }
}

/// A switch is an `Option`, so that a flag which was not given leaves the config's value in force.
pub trait IsOn {
    fn is_on(&self) -> bool;
}

impl IsOn for Option<bool> {
    fn is_on(&self) -> bool {
        *self == Some(true)
    }
}

/// The items of a list, however they were separated.
pub fn words(items: &[String]) -> Vec<String> {
    items
        .iter()
        .flat_map(|item| item.split([',', ' ', '\t', '\r', '\n']))
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

/// As `words`, except that a path may have spaces in it.
pub fn words_or_paths(items: &[String]) -> Vec<String> {
    let lines = items.iter().flat_map(|item| item.lines()).map(|line| line.trim().to_owned());
    lines.flat_map(|line| if line.contains(['/', '\\']) { vec![line] } else { words(&[line]) }).collect()
}
