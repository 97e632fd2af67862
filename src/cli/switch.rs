//! Kinds of options that several subcommands share.

use crate::model::Named;
use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};

/// One of rocprofv3's switches, which take an optional value, as in `--kernel-trace false`.
pub trait Switch {
    fn switch(self) -> Self;
}

impl Switch for clap::Arg {
    fn switch(self) -> Self {
        let optional = self
            .num_args(0..=1)
            .default_missing_value("true")
            .value_name("BOOL");
        optional
            .value_parser(BoolishValueParser::new())
            .hide_possible_values(true)
    }
}

pub fn is_on(switch: Option<bool>) -> bool {
    switch == Some(true)
}

/// Takes the names of an enumeration's values.
pub fn one_of<T: Named + Send + Sync>() -> impl TypedValueParser<Value = T> {
    let names = PossibleValuesParser::new(T::ALL.iter().map(|value| value.name()));
    names.try_map(|name| {
        let mut values = T::ALL.iter().copied();
        values
            .find(|value| value.name().eq_ignore_ascii_case(&name))
            .ok_or("unknown name")
    })
}
