//! What a kernel's counters come to, for its mean launch.
//!
//! Each shape's figures are worked out from its own means. The shapes that have a figure then weigh in by their launches.

use super::{
    formulas::{Ratio, Values},
    roofs::Roofs,
    shapes::{Shape, ShapeCounts, WrongWaves},
};
use crate::model::{Roof, named_enum};
use std::collections::{BTreeMap, BTreeSet};

/// A kernel is bound by the roof that it is nearest to, if it reaches this share of it.
const BINDING_SHARE: f64 = 0.5;

named_enum! {
    Bound {
        Memory = "memory",
        Compute = "compute",
        /// The kernel is far from both roofs.
        Latency = "latency",
    }
}

/// What is `None` lacks a counter, a time or a roof.
#[derive(Clone, Default)]
pub struct Metrics {
    pub read_bytes: Option<f64>,
    pub written_bytes: Option<f64>,
    pub bytes_per_iteration: Option<f64>,
    pub flops_fp64: Option<f64>,
    pub flops_fp32: Option<f64>,
    pub flops_fp16: Option<f64>,
    pub flops_bf16: Option<f64>,
    pub flops_fp8: Option<f64>,
    /// The operations of 16 bits or more, which the intensity and the rate are of too.
    pub flops: Option<f64>,
    pub intensity: Option<f64>,
    pub fp64_intensity: Option<f64>,
    /// The time of a counted launch, which the rates are by.
    pub ns: Option<f64>,
    pub bytes_per_second: Option<f64>,
    pub flops_per_second: Option<f64>,
    pub bandwidth_share: Option<f64>,
    pub compute_share: Option<f64>,
    /// The least share of the time in which the vector units were at work, on anything.
    pub vector_busy_share: Option<f64>,
    pub l2_hit_rate: Option<f64>,
    pub lanes_in_use: Option<f64>,
    pub lds_conflicts_per_access: Option<f64>,
    /// The least share of the time that LDS spent on conflicts.
    pub lds_conflict_share: Option<f64>,
    /// How many times the construct's arrays were read, or written if that is more.
    pub passes_over_arrays: Option<f64>,
    pub array_bytes: Option<f64>,
    pub bound: Option<Bound>,
    pub variation: Option<f64>,
}

/// Some shapes of one kernel or construct.
pub struct Launches<'a>(pub Vec<(&'a Shape, &'a ShapeCounts)>);

/// One shape, and the means of its counters.
struct MeanLaunch<'a> {
    shape: &'a Shape,
    counts: &'a ShapeCounts,
    values: Values<'a>,
}

impl MeanLaunch<'_> {
    fn seconds(&self) -> Option<f64> {
        Some(self.counts.counted_ns.mean()? / 1e9)
    }

    /// The time that the load of one roof takes at that roof.
    fn seconds_at(&self, roof: Roof) -> Option<f64> {
        let load = self.values.load_of(roof)?;
        if load == 0.0 {
            Some(0.0)
        } else {
            Some(load / self.counts.roofs.rates.get(&roof)?)
        }
    }

    /// Vector and matrix units work side by side.
    fn seconds_of_arithmetic(&self) -> Option<f64> {
        let is_vector =
            |roof: &Roof| [Roof::VectorFp64, Roof::VectorFp32, Roof::VectorFp16].contains(roof);
        let (vector, matrix): (Vec<_>, Vec<_>) =
            Values::wide_arithmetic().into_iter().partition(is_vector);
        let sum = |roofs: Vec<Roof>| {
            roofs
                .into_iter()
                .map(|roof| self.seconds_at(roof))
                .sum::<Option<f64>>()
        };
        Some(sum(vector)?.max(sum(matrix)? + self.seconds_at(Roof::MatrixFp8).unwrap_or(0.0)))
    }

    /// The time of so many cycles of single compute units, were all units at work at the greatest clock.
    fn seconds_of_cycles(&self, counter: &str) -> Option<f64> {
        Some(self.values.total(counter)? / self.counts.roofs.unit_cycles_per_second?)
    }
}

impl<'a> Launches<'a> {
    /// Each shape's figure, with its weight.
    fn each<Figure>(&self, figure: impl Fn(&MeanLaunch) -> Option<Figure>) -> Vec<(f64, Figure)> {
        let of_shape = |&(shape, counts): &(&Shape, &ShapeCounts)| {
            let by_name = |name: &str| counts.mean_of(name);
            let values = Values {
                arch: &shape.arch,
                by_name: &by_name,
            };
            Some((
                counts.launches as f64,
                figure(&MeanLaunch {
                    shape,
                    counts,
                    values,
                })?,
            ))
        };
        self.0
            .iter()
            .filter(|(_, counts)| counts.counted > 0)
            .filter_map(of_shape)
            .collect()
    }

    fn ratio(&self, ratio: impl Fn(&MeanLaunch) -> Option<Ratio>) -> Option<f64> {
        let ratios = self.each(ratio);
        let part: f64 = ratios
            .iter()
            .map(|(weight, ratio)| weight * ratio.part)
            .sum();
        let whole: f64 = ratios
            .iter()
            .map(|(weight, ratio)| weight * ratio.whole)
            .sum();
        (whole > 0.0).then(|| part / whole)
    }

    fn quotient(
        &self,
        part: impl Fn(&MeanLaunch) -> Option<f64>,
        whole: impl Fn(&MeanLaunch) -> Option<f64>,
    ) -> Option<f64> {
        self.ratio(|launch| {
            Some(Ratio {
                part: part(launch)?,
                whole: whole(launch)?,
            })
        })
    }

    fn mean(&self, figure: impl Fn(&MeanLaunch) -> Option<f64>) -> Option<f64> {
        self.quotient(figure, |_| Some(1.0))
    }

    fn total(&self, figure: fn(&ShapeCounts) -> u64) -> u64 {
        self.0
            .iter()
            .map(|(_, counts)| figure(counts))
            .fold(0, u64::saturating_add)
    }

    /// The launches that have values.
    pub fn counted(&self) -> u64 {
        self.total(|counts| counts.counted)
    }

    /// The launches that have the shape of one with values.
    pub fn described(&self) -> u64 {
        self.total(|counts| {
            if counts.counted > 0 {
                counts.launches
            } else {
                0
            }
        })
    }

    pub fn ns(&self) -> u64 {
        self.total(|counts| counts.ns)
    }

    pub fn unchecked(&self) -> u64 {
        self.total(|counts| counts.counted.saturating_sub(counts.checked))
    }

    pub fn wrong_waves(&self) -> Option<WrongWaves> {
        self.0.iter().find_map(|(_, counts)| counts.wrong_waves)
    }

    /// The roofs of the GPU that most of the time was spent on.
    pub fn roofs(&self) -> Option<&'a Roofs> {
        let (_, counts) = self.0.iter().max_by_key(|(_, counts)| counts.ns)?;
        Some(&counts.roofs).filter(|roofs| !roofs.rates.is_empty())
    }

    pub fn may_halve_reads(&self) -> bool {
        self.each(|launch| Some(launch.values.may_halve_reads()))
            .iter()
            .any(|(_, may)| *may)
    }

    pub fn lacks_wide_reads(&self) -> bool {
        self.each(|launch| Some(launch.values.lacks_wide_reads()))
            .iter()
            .any(|(_, lacks)| *lacks)
    }

    /// Whether a shape that was counted lacks what other launches with its GPU's remaining sets would give.
    pub fn lacks_a_set(&self) -> bool {
        let is_whole = |launch: &MeanLaunch| {
            let has_operations = launch.shape.arch == "gfx908"
                || launch.values.sum_of(&Values::wide_arithmetic()).is_some();
            Some(has_operations && launch.values.load_of(Roof::Memory).is_some())
        };
        self.each(is_whole).iter().any(|(_, is_whole)| !is_whole)
    }

    /// Each counter's mean, by its name.
    pub fn counters(&self) -> BTreeMap<&'a str, f64> {
        let names: BTreeSet<_> = self
            .0
            .iter()
            .flat_map(|(_, counts)| counts.values.keys())
            .collect();
        let mean = |name: &'a String| {
            Some((
                &**name,
                self.mean(|launch| launch.counts.values.get(name)?.mean())?,
            ))
        };
        names.into_iter().filter_map(mean).collect()
    }

    /// Nothing is known of a kernel that failed its check.
    pub fn metrics(&self) -> Metrics {
        if self.wrong_waves().is_some() {
            return Metrics::default();
        }
        const FP64: &[Roof] = &[Roof::VectorFp64, Roof::MatrixFp64];
        let wide = Values::wide_arithmetic();
        let flops = |launch: &MeanLaunch| launch.values.sum_of(&wide);
        let bytes = |launch: &MeanLaunch| launch.values.load_of(Roof::Memory);
        let seconds = |launch: &MeanLaunch| launch.seconds();
        let array_bytes = |launch: &MeanLaunch| Some(launch.counts.array_bytes? as f64);
        let busier_direction = |launch: &MeanLaunch| {
            Some(
                launch
                    .values
                    .read_bytes()?
                    .max(launch.values.written_bytes()?),
            )
        };
        let mean_sum = |roofs: &[Roof]| self.mean(|launch| launch.values.sum_of(roofs));
        let mut metrics = Metrics {
            read_bytes: self.mean(|launch| launch.values.read_bytes()),
            written_bytes: self.mean(|launch| launch.values.written_bytes()),
            bytes_per_iteration: self
                .quotient(bytes, |launch| Some(launch.shape.trip_count? as f64)),
            flops_fp64: mean_sum(FP64),
            flops_fp32: mean_sum(&[Roof::VectorFp32, Roof::MatrixFp32]),
            flops_fp16: mean_sum(&[Roof::VectorFp16, Roof::MatrixFp16]),
            flops_bf16: mean_sum(&[Roof::MatrixBf16]),
            flops_fp8: mean_sum(&[Roof::MatrixFp8]),
            flops: self.mean(flops),
            intensity: self.quotient(flops, bytes),
            fp64_intensity: self.quotient(|launch| launch.values.sum_of(FP64), bytes),
            ns: self.mean(|launch| launch.counts.counted_ns.mean()),
            bytes_per_second: self.quotient(bytes, seconds),
            flops_per_second: self.quotient(flops, seconds),
            bandwidth_share: self.quotient(|launch| launch.seconds_at(Roof::Memory), seconds),
            compute_share: self.quotient(|launch| launch.seconds_of_arithmetic(), seconds),
            vector_busy_share: self.quotient(
                |launch| launch.seconds_of_cycles("SQ_ACTIVE_INST_VALU"),
                seconds,
            ),
            l2_hit_rate: self.ratio(|launch| launch.values.l2_hits()),
            lanes_in_use: self.ratio(|launch| launch.values.lanes_in_use()),
            lds_conflicts_per_access: self.ratio(|launch| launch.values.lds_conflicts()),
            lds_conflict_share: self.quotient(
                |launch| launch.seconds_of_cycles("SQ_LDS_BANK_CONFLICT"),
                seconds,
            ),
            passes_over_arrays: self.quotient(busier_direction, array_bytes),
            array_bytes: self.mean(array_bytes),
            bound: None,
            variation: self
                .0
                .iter()
                .filter_map(|(_, counts)| counts.variation())
                .reduce(f64::max),
        };
        if self.roofs().is_none() {
            metrics.bandwidth_share = None;
            metrics.compute_share = None;
        }
        metrics.bound = metrics.find_bound();
        metrics
    }
}

impl Metrics {
    /// Integer work has no roof here, but keeps the vector units busy.
    fn find_bound(&self) -> Option<Bound> {
        let arithmetic = [self.compute_share, self.vector_busy_share]
            .into_iter()
            .flatten()
            .reduce(f64::max);
        if self.bandwidth_share >= Some(BINDING_SHARE) && self.bandwidth_share >= arithmetic {
            Some(Bound::Memory)
        } else if arithmetic >= Some(BINDING_SHARE) {
            Some(Bound::Compute)
        } else {
            self.bandwidth_share
                .and(self.compute_share)
                .map(|_| Bound::Latency)
        }
    }

    /// The figures that depend on no time, under their names in the JSON report.
    pub fn of_work(&self) -> [(&'static str, Option<f64>); 14] {
        [
            ("hbm_read_bytes", self.read_bytes),
            ("hbm_write_bytes", self.written_bytes),
            ("hbm_bytes_per_iteration", self.bytes_per_iteration),
            ("flops_fp64", self.flops_fp64),
            ("flops_fp32", self.flops_fp32),
            ("flops_fp16", self.flops_fp16),
            ("flops_bf16", self.flops_bf16),
            ("flops_fp8", self.flops_fp8),
            ("flops", self.flops),
            ("arithmetic_intensity", self.intensity),
            ("fp64_intensity", self.fp64_intensity),
            ("l2_hit_rate", self.l2_hit_rate),
            ("lanes_in_use", self.lanes_in_use),
            ("lds_conflicts_per_access", self.lds_conflicts_per_access),
        ]
    }
}
