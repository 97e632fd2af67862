//! Which launches are counted, and with which set.

use crate::sys::{
    counting::{Counting, LaunchFilter, hash_of_symbol},
    libraries::is_collective_kernel,
};
use regex_lite::Regex;
use rustc_hash::FxHashMap;

/// Where sets take turns, each gets so many launches of one shape, which shows how they vary.
const ROUNDS: usize = 3;
/// Where sets take turns, a kernel's counted launches are at most those of so many whole shapes.
const MOST_SHAPES: usize = 8;

/// Launches of one kernel that have the same shape are taken to do the same work.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    pub grid: [u32; 3],
    pub workgroup: [u16; 3],
    pub trip_count: u64,
}

/// Tells by their symbols which kernels the user wants counted.
pub struct KernelChoice<'a> {
    filter: &'a LaunchFilter,
    include: Option<Regex>,
    exclude: Option<Regex>,
}

impl<'a> KernelChoice<'a> {
    pub fn new(filter: &'a LaunchFilter) -> Self {
        // hsaprof has checked both expressions.
        let compile = |text: &Option<String>| Regex::new(text.as_ref()?).ok();
        Self {
            filter,
            include: compile(&filter.include),
            exclude: compile(&filter.exclude),
        }
    }

    pub fn has(&self, symbol: &str) -> bool {
        let symbol = symbol.strip_suffix(".kd").unwrap_or(symbol);
        let demangle = || {
            cpp_demangle::Symbol::new(symbol)
                .ok()?
                .demangle(&Default::default())
                .ok()
        };
        let demangled = symbol.starts_with("_Z").then(demangle).flatten();
        let demangled = demangled.as_deref().unwrap_or(symbol);
        let name = if self.filter.matches_mangled_names {
            symbol
        } else {
            demangled
        };
        let kernels = &self.filter.kernels;
        !is_collective_kernel(demangled)
            && (kernels.is_empty() || kernels.contains(&hash_of_symbol(symbol)))
            && self
                .include
                .as_ref()
                .is_none_or(|include| include.is_match(name))
            && !self
                .exclude
                .as_ref()
                .is_some_and(|exclude| exclude.is_match(name))
    }
}

/// The launches of one kernel that is to be counted.
#[derive(Default)]
pub struct KernelTurns {
    launches: u32,
    counted: usize,
    counted_by_shape: FxHashMap<Shape, usize>,
}

impl KernelTurns {
    /// Numbers a new launch, and returns whether the user's range of iterations has it.
    pub fn add_launch(&mut self, plan: &Counting) -> bool {
        self.launches = self.launches.saturating_add(1);
        let iterations = &plan.filter.iterations;
        iterations.is_empty() || iterations.contains(self.launches)
    }

    /// The index of the set for the next launch of this shape. `None` if enough have been counted.
    pub fn next_set(&self, plan: &Counting, set_count: usize, shape: &Shape) -> Option<usize> {
        if !plan.takes_turns {
            return Some(0);
        }
        let most_of_shape = ROUNDS * set_count;
        let of_shape = self.counted_by_shape.get(shape).copied().unwrap_or(0);
        let has_turn = of_shape < most_of_shape && self.counted < MOST_SHAPES * most_of_shape;
        has_turn.then(|| (plan.pass as usize + of_shape) % set_count)
    }

    pub fn add_counted(&mut self, plan: &Counting, shape: Shape) {
        if plan.takes_turns {
            self.counted += 1;
            *self.counted_by_shape.entry(shape).or_default() += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Counting, KernelChoice, KernelTurns, LaunchFilter, Shape, hash_of_symbol};

    /// The set of each launch with these trip counts, or a dot.
    fn sets(plan: &Counting, trip_counts: impl IntoIterator<Item = u64>) -> String {
        let mut turns = KernelTurns::default();
        let launch = |trip_count| {
            let shape = Shape {
                grid: [256, 1, 1],
                workgroup: [64, 1, 1],
                trip_count,
            };
            let is_wanted = turns.add_launch(plan);
            let set = turns.next_set(plan, 3, &shape).filter(|_| is_wanted);
            set.inspect(|_| turns.add_counted(plan, shape))
                .map_or(".".into(), |set| set.to_string())
        };
        trip_counts.into_iter().map(launch).collect()
    }

    #[test]
    fn each_shape_goes_through_the_sets_and_a_kernels_turns_are_bounded() {
        let mut plan = Counting {
            takes_turns: true,
            ..Counting::default()
        };
        assert_eq!(sets(&plan, [7; 12]), "012012012...");
        assert_eq!(sets(&plan, [7, 8, 7, 8, 7, 8]), "001122");
        assert_eq!(sets(&plan, 0..1000).trim_end_matches('.'), "0".repeat(72));
        plan.pass = 2;
        assert_eq!(sets(&plan, [7; 2]), "20");
    }

    #[test]
    fn named_counters_take_every_launch_in_the_range() {
        let mut plan = Counting::default();
        assert_eq!(sets(&plan, [7; 100]), "0".repeat(100));
        plan.filter.iterations = "2,4-5".parse().unwrap();
        assert_eq!(sets(&plan, [7; 6]), ".0.00.");
    }

    #[test]
    fn kernels_are_chosen_by_their_demangled_names_and_collectives_never() {
        let symbols = [
            "_Z4axpyPfi.kd",
            "_Z5scalePd.kd",
            "_Z21ncclDevKernel_GenericPv.kd",
        ];
        let chosen =
            |filter: &LaunchFilter| symbols.map(|symbol| KernelChoice::new(filter).has(symbol));
        let mut filter = LaunchFilter::default();
        assert_eq!(chosen(&filter), [true, true, false]);
        filter.include = Some(r"\((float|double|void)".into());
        filter.exclude = Some("^scale".into());
        assert_eq!(chosen(&filter), [true, false, false]);
        filter.matches_mangled_names = true;
        assert_eq!(chosen(&filter), [false; 3]);
        let kernels = vec![hash_of_symbol("_Z5scalePd")];
        assert_eq!(
            chosen(&LaunchFilter {
                kernels,
                ..LaunchFilter::default()
            }),
            [false, true, false]
        );
    }
}
