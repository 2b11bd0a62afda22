//! Shorthand for what nearly every file declares or says.

use reconvoy::{Input, Inputs};

/// Declares a struct of a sub-reconciler's inputs, and the function `declare` that makes them.
macro_rules! inputs {
    ($(#[$doc:meta])* $vis:vis struct $name:ident($($argument:ident: $kind:ty),*) {
        $($(#[$field_doc:meta])* $field_vis:vis $field:ident: $given:ty = $input:expr,)+
    }) => {
        $(#[$doc])*
        $vis struct $name { $($(#[$field_doc])* $field_vis $field: $given,)+ }

        impl $name {
            $vis fn declare($($argument: $kind),*) -> reconvoy::Input<Self> {
                let make = |inputs!(@pairs $($field),+)| Self { $($field),+ };
                reconvoy::Inputs::given_as(inputs!(@pairs $($input),+), make)
            }
        }
    };
    (@pairs $last:tt) => { $last };
    (@pairs $first:tt, $($rest:tt),+) => { ($first, inputs!(@pairs $($rest),+)) };
}

/// An input that is the same in every pass.
pub(crate) fn constant<T: Clone + Send + Sync + 'static>(value: T) -> Input<T> {
    ().given_as(move |()| value.clone())
}

/// Declares the parts of an object's JSON that are decoded at all. Any of them may be missing.
macro_rules! shapes {
    ($($item:item)+) => {$(
        #[derive(Default, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $item
    )+};
}

macro_rules! ready {
    ($reason:expr, $($text:tt)+) => { reconvoy::Outcome::ready_with($reason, format!($($text)+)) };
}

macro_rules! waiting {
    ($reason:expr, $($text:tt)+) => { reconvoy::Outcome::waiting($reason, format!($($text)+)) };
}

macro_rules! blocked {
    ($reason:expr, $($text:tt)+) => { reconvoy::Outcome::blocked($reason, format!($($text)+)) };
}

/// Ends the pass as Blocked.
macro_rules! block {
    ($($words:tt)+) => { return Err(blocked!($($words)+).into()) };
}

/// Fails with a message.
macro_rules! fail {
    ($($text:tt)+) => { return Err(reconvoy::Error::msg(format!($($text)+))) };
}
