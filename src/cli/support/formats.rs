//! Writes variables so that whatever reads them gets each value back as text.

use crate::{failure::usage, text::join};
use anyhow::Result;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[value(aliases = ["bash", "zsh"])]
    Sh,
    Fish,
    #[value(aliases = ["pwsh", "ps1"])]
    Powershell,
    /// For a batch file
    Cmd,
    Dotenv,
    /// For $GITHUB_ENV; also suits docker's --env-file and GitLab's dotenv reports
    Github,
    Json,
    /// Shell-quoted arguments for `docker run`
    DockerRun,
    /// Shell-quoted arguments for `docker build`
    DockerBuild,
}

impl Format {
    pub fn write(self, variables: &[(String, String)]) -> Result<String> {
        let each = |entry: &dyn Fn(&str, &str) -> Result<String>| {
            variables.iter().map(|(name, value)| entry(name, value)).collect::<Result<Vec<_>>>()
        };
        let lines = |entry: &dyn Fn(&str, &str) -> Result<String>| {
            Ok(each(entry)?.into_iter().map(|line| line + "\n").collect())
        };
        let arguments = |flag: &str| {
            Ok(join(
                each(&|name, value| Ok(format!("{flag} {}", shell_word(&format!("{name}={value}"))?)))?,
                " ",
            ) + "\n")
        };
        match self {
            Self::Sh => lines(&|name, value| Ok(format!("export {name}={}", shell_word(value)?))),
            Self::Fish => lines(&|name, value| {
                Ok(format!("set -gx {name} '{}';", value.replace('\\', "\\\\").replace('\'', "\\'")))
            }),
            Self::Powershell => lines(&|name, value| {
                // PowerShell takes typographic quotes for quotes too.
                let doubled: String = value
                    .chars()
                    .flat_map(|c| std::iter::repeat_n(c, 1 + usize::from("'‘’‚‛".contains(c))))
                    .collect();
                Ok(format!("$env:{name} = '{doubled}'"))
            }),
            Self::Cmd => lines(&|name, value| {
                if value.contains(['"', '!', '\r', '\n']) {
                    usage!(
                        "{name} holds a quote, a ! or a line break, which cmd cannot be given safely; use --format powershell"
                    )
                } else {
                    Ok(format!("set \"{name}={}\"", value.replace('%', "%%")))
                }
            }),
            Self::Dotenv => lines(&|name, value| match value {
                _ if is_plain(value) => Ok(format!("{name}={value}")),
                _ if value.contains(['\'', '\\', '\r', '\n']) || value.contains("${") => {
                    usage!(
                        "{name} holds a quote, a backslash, a ${{ or a line break, on which dotenv readers disagree; use --format json"
                    )
                }
                _ => Ok(format!("{name}='{value}'")),
            }),
            Self::Github => lines(&|name, value| Ok(github_entry(name, value))),
            Self::Json => Ok(serde_json::to_string_pretty(&object(variables))? + "\n"),
            Self::DockerRun => arguments("-e"),
            Self::DockerBuild => arguments("--build-arg"),
        }
    }
}

pub fn object(variables: &[(String, String)]) -> serde_json::Map<String, serde_json::Value> {
    variables.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect()
}

fn is_plain(value: &str) -> bool {
    !value.is_empty() && value.chars().all(|c| c.is_ascii_alphanumeric() || "_.,+=/-".contains(c))
}

/// Plain words stay unquoted, so that simple output also works without `eval`.
fn shell_word(value: &str) -> Result<String> {
    Ok(if is_plain(value) { value.into() } else { shlex::try_quote(value)?.into_owned() })
}

fn github_entry(name: &str, value: &str) -> String {
    if !value.contains(['\r', '\n']) {
        return format!("{name}={value}");
    }
    let end = (0..)
        .map(|number| format!("BUILDPREP_END_{number}"))
        .find(|end| !value.contains(end))
        .unwrap_or_default();
    format!("{name}<<{end}\n{value}\n{end}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(format: Format, value: &str) -> Result<String> {
        format.write(&[("A".into(), value.into())])
    }

    #[test]
    fn a_value_cannot_end_its_own_entry() {
        assert_eq!(
            written(Format::Github, "x\nBUILDPREP_END_0\nB=1").unwrap(),
            "A<<BUILDPREP_END_1\nx\nBUILDPREP_END_0\nB=1\nBUILDPREP_END_1\n"
        );
        assert_eq!(written(Format::Powershell, "a'b’$(c)").unwrap(), "$env:A = 'a''b’’$(c)'\n");
        assert_eq!(written(Format::Cmd, "5% & more").unwrap(), "set \"A=5%% & more\"\n");
        assert_eq!(written(Format::Dotenv, "8.0;9.0").unwrap(), "A='8.0;9.0'\n");
        assert!(written(Format::Cmd, "\" & calc").is_err() && written(Format::Dotenv, "a\nB=1").is_err());
    }
}
