//! The removal of one object, and how it is described to the user.

use super::inventory::Object;
use crate::units::Size;
use std::fmt;

/// In the order of removal: what is cheapest to lose first, and holders before what they hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Container,
    Builder,
    BuilderState,
    Network,
    DanglingImage,
    BuildCache,
    Image,
    Volume,
}

#[derive(Debug, Clone)]
pub struct Step {
    pub kind: Kind,
    pub object: Object,
    /// A reason to spare it that only root could rule out. Without root, the step is not taken.
    pub doubt: Option<&'static str>,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = self.object.name();
        match self.kind {
            Kind::Container => write!(f, "remove stopped container {name}"),
            Kind::Builder => write!(f, "remove orphaned builder {name}"),
            Kind::BuilderState => write!(f, "remove orphaned builder state {name}"),
            Kind::Network => write!(f, "remove network {name}"),
            Kind::DanglingImage => write!(f, "remove dangling image {name}"),
            Kind::BuildCache => write!(f, "remove build cache"),
            Kind::Image => write!(f, "remove image {name}"),
            Kind::Volume => write!(f, "remove volume {name}"),
        }?;
        if !matches!(self.kind, Kind::Builder | Kind::Network) {
            write!(f, ", {}", Size(self.object.bytes))?;
        }
        self.doubt.map_or(Ok(()), |doubt| write!(f, ", unless {doubt}"))
    }
}
