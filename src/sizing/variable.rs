//! What sizing comes to: variables with their reasons, and what it found wrong.

#[derive(Debug, Clone)]
pub struct Variable {
    pub name: String,
    pub value: String,
    pub reason: String,
    /// Chosen by buildprep, so a later step may choose again.
    pub(super) picked: bool,
}

impl Variable {
    pub fn picked(name: &str, value: impl ToString, reason: impl Into<String>) -> Self {
        Self { name: name.into(), value: value.to_string(), reason: reason.into(), picked: true }
    }

    pub fn stated(name: &str, value: impl ToString, reason: impl Into<String>) -> Self {
        Self { picked: false, ..Self::picked(name, value, reason) }
    }
}

#[derive(Debug, Default)]
pub struct Findings {
    pub warnings: Vec<String>,
    /// The build would fail, or its result would not run.
    pub conflicts: Vec<String>,
}

#[derive(Debug)]
pub struct Sizing {
    pub variables: Vec<Variable>,
    pub findings: Findings,
    pub compile_memory: u64,
}
