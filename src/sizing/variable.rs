//! A build variable, and the reason for its value.

#[derive(Debug, Clone)]
pub struct Variable {
    pub name: String,
    pub value: String,
    pub reason: String,
    /// For a job count: what a builder gets in its place, once a governor is known to hold that builder.
    pub raised: Option<u32>,
    /// Chosen by buildprep, so a later step may choose again.
    pub(super) picked: bool,
    /// How many bytes at the start of the value are the user's own.
    pub(super) users_length: usize,
}

impl Variable {
    pub fn picked(name: &str, value: impl ToString, reason: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            value: value.to_string(),
            reason: reason.into(),
            raised: None,
            picked: true,
            users_length: 0,
        }
    }

    pub fn stated(name: &str, value: impl ToString, reason: impl Into<String>) -> Self {
        Self { picked: false, ..Self::picked(name, value, reason) }
    }
}
