//! Writes one program from a seed: its frame, the faults that are planted in it, and its control.

use super::presence::{ARRAYS, DEVICES, LENGTH, Presence, Section};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

/// What every program of a batch shares. On the host target `PEEK` reads through a device address, as MPI would.
pub const PRELUDE: &str = r#"#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#define N 64
typedef unsigned long word;
struct deep { word w[8]; word *p; word v[8]; };
struct flat { word w[8]; word v[8]; };
static word out;
static void show(const word *x, int count) {
  for (int i = 0; i < count; i++) out = out * 1099511628211UL + x[i];
}
static void fill(word *x, int count) {
  static word next;
  for (int i = 0; i < count; i++) x[i] = ++next * 2654435761UL;
}
static word *fresh(void) {
  word *x = malloc(N * sizeof *x);
  fill(x, N);
  return x;
}
#ifdef ON_HOST
#define PEEK(x, count) show(x, count)
#else
static const word *volatile peeked;
#define PEEK(x, count) (peeked = (x))
#endif
"#;

/// A kind of needless copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    MappedThenUpdated,
    UpdatedTwice,
    OverwrittenInHalves,
    UpdatedAfterLastKernel,
    MappedWithoutKernel,
    /// Kernels run while the array is mapped, and none of them uses it.
    IgnoredByKernels,
}

pub struct PlantedFault {
    pub fault: Fault,
    pub line: usize,
}

pub struct Generated {
    pub text: String,
    /// The same program with one edit that takes away a copy which it needs.
    pub wrongly_edited: String,
    pub faults: Vec<PlantedFault>,
}

pub struct Writer {
    pub seed: u64,
    pub random: Xoshiro256PlusPlus,
    pub presence: Presence,
    pub device_count: usize,
    pub has_nowait: bool,
    lines: Vec<String>,
    faults: Vec<PlantedFault>,
    /// The index of the control's line, and what takes its place.
    wrong_edit: Option<(usize, String)>,
}

impl Writer {
    pub fn program(seed: u64) -> Generated {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut writer = Self {
            seed,
            device_count: random.random_range(1..=DEVICES),
            has_nowait: random.random_bool(0.25),
            random,
            presence: Presence::default(),
            lines: Vec::new(),
            faults: Vec::new(),
            wrong_edit: None,
        };
        writer.helpers();
        writer.main();
        let text = writer.lines.join("\n") + "\n";
        let (index, wrong) = writer.wrong_edit.expect("every program has a control");
        writer.lines[index] = wrong;
        Generated {
            text,
            wrongly_edited: writer.lines.join("\n") + "\n",
            faults: writer.faults,
        }
    }

    pub fn line(&mut self, text: impl Into<String>) {
        self.lines.push(text.into());
    }

    /// A long directive is continued on further lines, at times.
    pub fn directive(&mut self, construct: &str, device: usize, clauses: &[String]) {
        self.line(format!("#pragma omp {construct} device({device})"));
        for clause in clauses {
            let is_continued = self.random.random_bool(0.15);
            let last = self.lines.last_mut().expect("a line was just added");
            if is_continued {
                *last += " \\";
                self.line(format!("    {clause}"));
            } else {
                *last += &format!(" {clause}");
            }
        }
    }

    pub fn pick<Item: Copy>(&mut self, items: &[Item]) -> Item {
        items[self.random.random_range(0..items.len())]
    }

    pub fn device(&mut self) -> usize {
        self.random.random_range(0..self.device_count)
    }

    /// Directives that several callers share.
    fn helpers(&mut self) {
        let seed = self.seed;
        for (name, directive) in [
            ("send", "update to(x[0:n])"),
            ("enter", "enter data map(to: x[0:n])"),
        ] {
            self.line(format!(
                "static void {name}_{seed}(word *x, int n, int device) {{"
            ));
            self.line(format!("#pragma omp target {directive} device(device)"));
            self.line("}");
        }
    }

    fn main(&mut self) {
        // The GPU's build needs -O1, and the host's code would take most of its time.
        self.line("__attribute__((noinline, optnone))");
        self.line(format!("static void program_{}(void) {{", self.seed));
        self.line("word *a = fresh(), *b = fresh(), *c = fresh(), *alias, sum = 0;");
        self.line("int step = 0;");
        self.line("struct deep s = {.p = fresh()};");
        self.line("struct flat t;");
        self.line("fill(s.w, 8), fill(s.v, 8), fill(t.w, 8), fill(t.v, 8);");
        let mut parts: Vec<fn(&mut Self)> = vec![Self::control, Self::plant_fault];
        for _ in 0..2 {
            parts.insert(self.random.random_range(0..=parts.len()), |writer| {
                writer.block(0)
            });
        }
        for part in parts {
            part(self);
        }
        self.line("show(a, N), show(b, N), show(c, N), show(&sum, 1);");
        self.line("show(s.w, 8), show(s.p, N), show(s.v, 8), show(t.w, 8), show(t.v, 8);");
        self.line("}");
    }

    /// A kernel that adds a section, which is mapped, to the output.
    fn reader(&mut self, device: usize, section: Section) {
        self.kernel(device, &[section], &[format!("map({section})")]);
    }

    fn update(&mut self, device: usize, section: Section) {
        self.line(format!(
            "fill({} + {}, {});",
            section.array,
            section.start,
            section.len()
        ));
        self.directive("target update", device, &[format!("to({section})")]);
    }

    fn mark(&mut self, fault: Fault) {
        self.faults.push(PlantedFault {
            fault,
            line: self.lines.len() + 1,
        });
    }

    fn needless_update(&mut self, fault: Fault, device: usize, section: Section) {
        self.mark(fault);
        self.directive("target update", device, &[format!("to({section})")]);
    }

    /// Nothing is mapped when this is called.
    fn plant_fault(&mut self) {
        let device = self.device();
        let x = Section::whole(self.pick(&ARRAYS[..2]));
        let fault = self.pick(&[
            Fault::MappedThenUpdated,
            Fault::UpdatedTwice,
            Fault::OverwrittenInHalves,
            Fault::UpdatedAfterLastKernel,
            Fault::MappedWithoutKernel,
            Fault::IgnoredByKernels,
        ]);
        let is_in_an_update = matches!(fault, Fault::UpdatedTwice | Fault::UpdatedAfterLastKernel);
        let map_type = match fault {
            Fault::MappedThenUpdated | Fault::OverwrittenInHalves => self.pick(&["to", "tofrom"]),
            Fault::UpdatedTwice => "from",
            _ => "to",
        };
        if !is_in_an_update {
            self.mark(fault);
        }
        self.directive("target data", device, &[format!("map({map_type}: {x})")]);
        self.line("{");
        match fault {
            Fault::MappedThenUpdated => self.update(device, x),
            Fault::UpdatedTwice => {
                self.needless_update(fault, device, x);
                self.update(device, x);
            }
            Fault::OverwrittenInHalves => {
                self.update(
                    device,
                    Section {
                        end: LENGTH / 2 + 4,
                        ..x
                    },
                );
                self.update(
                    device,
                    Section {
                        start: LENGTH / 2,
                        ..x
                    },
                );
            }
            Fault::UpdatedAfterLastKernel
            | Fault::MappedWithoutKernel
            | Fault::IgnoredByKernels => {}
        }
        match fault {
            Fault::MappedWithoutKernel => {}
            Fault::IgnoredByKernels => self.reader(device, Section::whole(ARRAYS[2])),
            _ => self.reader(device, x),
        }
        if fault == Fault::UpdatedAfterLastKernel {
            self.needless_update(fault, device, x);
        }
        self.line("}");
    }

    /// A copy that looks needless and is not. Nothing is mapped when this is called.
    fn control(&mut self) {
        let device = self.device();
        let x = Section::whole(self.pick(&ARRAYS));
        let array = x.array;
        self.line(format!("fill({array}, N);"));
        let region = |map_type: &str| {
            format!("#pragma omp target data device({device}) map({map_type}: {x})")
        };
        self.wrong_edit = Some((self.lines.len(), region("alloc")));
        self.line(region("to"));
        self.line("{");
        match self.random.random_range(0..4) {
            0 => {
                self.directive("target update", device, &[format!("from({x})")]);
                self.line(format!("show({array}, N);"));
            }
            1 => {
                self.update(device, Section { start: 1, ..x });
                self.reader(device, x);
            }
            2 => self.hand_out(device, x),
            _ => self.copy_to_next_device(device, x),
        }
        self.update(device, x);
        self.reader(device, x);
        self.line("}");
    }
}
