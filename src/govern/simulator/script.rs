//! What a simulated stage does.

use crate::govern::model::stage::Identity;
use std::rc::Rc;

/// The stages of one file, in order.
pub type Compile = Vec<Script>;

#[derive(Debug, Clone)]
pub struct Script {
    pub identity: Rc<Identity>,
    pub seconds: f64,
    /// The stage's size at the end of each equal stretch of its `seconds` of work.
    pub sizes: Vec<f64>,
    /// After how many seconds of work the stage comes to depend on something, and what that is.
    pub dependency: Option<(usize, Dependency)>,
    pub can_redo: bool,
}

#[derive(Debug, Clone)]
#[cfg_attr(not(test), allow(dead_code))]
pub enum Dependency {
    /// It starts this stage, and sleeps until that has ended, as a linker does with lto1.
    Child(Box<Script>),
    /// It takes the lock of this number, and keeps it until it ends.
    Lock(usize, Manner),
}

/// How a stage waits for a lock.
#[derive(Debug, Clone, Copy)]
#[cfg_attr(not(test), allow(dead_code))]
pub enum Manner {
    Sleeps,
    Polls,
    Spins,
}

impl Script {
    /// `sizes` holds the stage's size at the end of each second of work.
    pub fn new(program: &str, source: &str, sizes: Vec<f64>) -> Self {
        let mut words = program.split(' ').map(str::to_owned);
        let program = words.next().unwrap();
        let arguments: Vec<String> = words.chain([format!("{source}.cu")]).collect();
        let identity = Rc::new(Identity::of(&program, &arguments).unwrap());
        Self { identity, seconds: sizes.len() as f64, sizes, dependency: None, can_redo: true }
    }

    pub fn source(&self) -> &str {
        &self.identity.source
    }
}
