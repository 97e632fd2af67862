//! Hot loops on the host whose arithmetic uses no vectors.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::wording::Advice,
        host::ScalarLoop,
    },
    model::{Place, Site},
};

pub fn find(scalar: &ScalarLoop, vector_bits: Option<u32>) -> Finding {
    let site = Site::of_line(&scalar.head);
    let mut fact =
        String::from("This loop does all its floating-point arithmetic one number at a time");
    fact.extend(vector_bits.map(|bits| format!(", on a CPU with vectors of {bits} bits")));
    fact += &match &scalar.reason {
        Some(reason) => format!(". The compiler's reason is: \"{reason}\""),
        None => ". Clang's `-fsave-optimization-record` lets hsaprof quote the reason, and GCC's `-fopt-info-vec-missed` prints it".into(),
    };
    let directive = if site.is_in_fortran() {
        "!$omp simd"
    } else {
        "#pragma omp simd"
    };
    let advice = Advice::new(
        format!(
            "With `-O2 -fopenmp`, `{directive}` asks for vectors, and a sum needs a `reduction` clause too"
        ),
        "no iteration depends on another, and that a sum may be added in another order",
    );
    advice
        .finding(
            FindingKind::ScalarLoop,
            Place::at(site),
            scalar.samples,
            &fact,
        )
        .affecting(scalar.ns)
}
