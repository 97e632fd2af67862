//! What the benchmarks share.

/// The lower quartile, the median and the upper quartile.
pub fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}

/// The parts that the arguments name. With none, all.
pub fn chosen_parts<'a, T>(parts: &'a [(&str, T)]) -> impl Iterator<Item = &'a T> {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    parts
        .iter()
        .filter(move |(name, _)| chosen.is_empty() || chosen.iter().any(|word| word == name))
        .map(|(_, part)| part)
}
