//! What can be wrong with a program, and where.

/// Lines and columns count from 1, and a column is one character.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    /// The program's own file is 0.
    pub file: usize,
    pub line: u32,
    pub column: u32,
}

/// Where something happens, and the last place in the program's own file on the way there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Origin {
    pub place: Place,
    pub caller: Option<Place>,
}

impl Origin {
    pub fn then(self, place: Place) -> Self {
        Self { place, caller: if place.file == 0 { Some(place) } else { self.caller } }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// X_eTaL would stop here too, or Overtake does not know the construct.
    Error,
    Limit,
    /// No device can do it, though the host can.
    Outside,
    /// A function that was tried on all items at once needs them one at a time.
    NotItemwise,
}

#[derive(Clone, Debug)]
pub(super) struct Details {
    pub kind: Kind,
    pub message: String,
    pub origin: Option<Origin>,
}

/// Boxed, so that the interpreter's frames stay small.
pub(super) type Fault = Box<Details>;

pub(super) type Tried<T> = Result<T, Fault>;

impl Kind {
    pub fn because(self, message: impl Into<String>) -> Fault {
        Box::new(Details { kind: self, message: message.into(), origin: None })
    }
}

impl Place {
    pub fn error(self, message: impl Into<String>) -> Fault {
        Kind::Error.because(message).at(Origin::default().then(self))
    }
}

impl Details {
    /// The innermost place stays.
    pub fn at(mut self: Box<Self>, origin: Origin) -> Fault {
        self.origin.get_or_insert(origin);
        self
    }

    /// Names the construct, unless the fault has come up from within another.
    pub fn within(mut self: Box<Self>, construct: &str) -> Fault {
        if self.origin.is_none() {
            self.message = format!("{construct}: {}", self.message);
        }
        self
    }
}

/// Returns an error unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::xetal::fault::Kind::Error.because(format!($($message)+)));
        }
    };
}
pub(super) use require;

pub(super) fn error<T>(message: impl Into<String>) -> Tried<T> {
    Err(Kind::Error.because(message))
}
