//! Random statements. Each leaves as much mapped as it found, so that it can stand in a loop or under a condition.

use super::{
    presence::{ARRAYS, DEVICES, LENGTH, Section},
    writer::Writer,
};
use rand::RngExt;

const MOST_DEPTH: u32 = 3;
const REGION_TYPES: [&str; 8] = [
    "to: ",
    "to: ",
    "tofrom: ",
    "",
    "from: ",
    "alloc: ",
    "always, to: ",
    "always, tofrom: ",
];

impl Writer {
    fn part_of(&mut self, whole: Section) -> Section {
        if self.random.random_bool(0.55) {
            return whole;
        }
        let eighths = whole.len() / 8;
        let first = self.random.random_range(0..eighths);
        let last = self.random.random_range(first..eighths);
        Section {
            start: whole.start + 8 * first,
            end: whole.start + 8 * (last + 1),
            ..whole
        }
    }

    /// A section that the runtime accepts on this device. Mostly it is of something that is mapped.
    fn section(&mut self, device: usize, mapped_odds: f64) -> Section {
        let mapped = self.presence.sections(device).to_vec();
        loop {
            let whole = if !mapped.is_empty() && self.random.random_bool(mapped_odds) {
                self.pick(&mapped)
            } else {
                Section::whole(self.pick(&ARRAYS))
            };
            let section = self.part_of(whole);
            if self.presence.allows(device, section) {
                return section;
            }
        }
    }

    /// One or two sections, of different arrays.
    fn sections(&mut self, device: usize, mapped_odds: f64) -> Vec<Section> {
        let mut sections = vec![
            self.section(device, mapped_odds),
            self.section(device, mapped_odds),
        ];
        sections.dedup_by_key(|section| section.array);
        sections
    }

    /// Two items share a clause at times.
    fn map_clauses(&mut self, sections: &[Section], types: &[&str]) -> Vec<String> {
        let items: Vec<_> = sections.iter().map(Section::to_string).collect();
        let items = if self.random.random_bool(0.5) {
            vec![items.join(", ")]
        } else {
            items
        };
        items
            .iter()
            .map(|items| format!("map({}{items})", self.pick(types)))
            .collect()
    }

    pub fn kernel(&mut self, device: usize, sections: &[Section], clauses: &[String]) {
        self.directive(
            "target",
            device,
            &[clauses, &["map(tofrom: sum)".into()]].concat(),
        );
        self.line("{");
        for Section { array, start, end } in sections {
            let write = if self.random.random_bool(0.5) {
                format!(", {array}[i] += sum")
            } else {
                String::new()
            };
            self.line(format!(
                "for (int i = {start}; i < {end}; i++) sum = sum * 31 + {array}[i]{write};"
            ));
        }
        self.line("}");
    }

    fn random_kernel(&mut self, device: usize, more_clauses: &[String]) {
        let sections = self.sections(device, 0.8);
        let clauses = [&self.map_clauses(&sections, &REGION_TYPES), more_clauses].concat();
        self.kernel(device, &sections, &clauses);
    }

    /// Its sections may overlap, and may not be mapped at all.
    fn random_update(&mut self, device: usize, more_clauses: &[String]) {
        let mut clauses = more_clauses.to_vec();
        for _ in 0..self.random.random_range(1..=2) {
            let section = self.section(device, 0.9);
            // Clang refuses two sections of one variable, so the second goes by another pointer.
            if !clauses
                .iter()
                .any(|clause| clause.contains(&format!("({}[", section.array)))
            {
                clauses.push(format!(
                    "{}({section})",
                    self.pick(&["to", "to", "to", "from"])
                ));
            } else if more_clauses.is_empty() {
                self.line(format!("alias = {};", section.array));
                clauses.push(format!(
                    "to({})",
                    Section {
                        array: "alias",
                        ..section
                    }
                ));
            }
        }
        self.directive("target update", device, &clauses);
    }

    fn data_region(&mut self, device: usize, depth: u32) {
        let sections = self.sections(device, 0.3);
        let clauses = self.map_clauses(&sections, &REGION_TYPES);
        self.directive("target data", device, &clauses);
        sections
            .iter()
            .for_each(|section| self.presence.map(device, *section));
        self.block(depth + 1);
        sections
            .iter()
            .for_each(|section| self.presence.release(device, *section));
    }

    fn enter(&mut self, device: usize) -> Section {
        let section = self.section(device, 0.3);
        if self.random.random_bool(0.3) {
            self.line(format!(
                "enter_{}({} + {}, {}, {device});",
                self.seed,
                section.array,
                section.start,
                section.len()
            ));
        } else {
            let clauses =
                self.map_clauses(&[section], &["to: ", "to: ", "alloc: ", "always, to: "]);
            self.directive("target enter data", device, &clauses);
        }
        self.presence.map(device, section);
        section
    }

    fn exit(&mut self, device: usize, section: Section) {
        let is_last = self.presence.references(device, section) == 1;
        let types = [
            "from: ",
            "always, from: ",
            "release: ",
            if is_last { "delete: " } else { "release: " },
        ];
        let clauses = self.map_clauses(&[section], &types);
        self.directive("target exit data", device, &clauses);
        self.presence.release(device, section);
    }

    /// Two mappings whose ends come in either order.
    fn enter_and_exit(&mut self, device: usize, depth: u32) {
        let mut sections = [self.enter(device), self.enter(device)];
        if self.random.random_bool(0.5) {
            sections.reverse();
        }
        self.block(depth + 1);
        self.exit(device, sections[0]);
        self.statement(MOST_DEPTH);
        self.exit(device, sections[1]);
    }

    /// The section is mapped.
    pub fn hand_out(&mut self, device: usize, section: Section) {
        let Section { array, start, .. } = section;
        if start == 0 && self.random.random_bool(0.5) {
            self.directive("target data", device, &[format!("use_device_ptr({array})")]);
            self.line(format!("PEEK({array}, {});", section.len()));
        } else {
            self.line(format!(
                "PEEK(omp_get_mapped_ptr({array} + {start}, {device}), {});",
                section.len()
            ));
        }
    }

    /// The section is mapped.
    pub fn copy_to_next_device(&mut self, device: usize, section: Section) {
        let next = (device + 1) % DEVICES;
        let length = section.len();
        self.line(format!(
            "{{ word *there = omp_target_alloc({length} * 8, {next});"
        ));
        self.line(format!("omp_target_memcpy(there, omp_get_mapped_ptr({} + {}, {device}), {length} * 8, 0, 0, {next}, {device});", section.array, section.start));
        self.directive(
            "target",
            next,
            &["is_device_ptr(there)".into(), "map(tofrom: sum)".into()],
        );
        self.line(format!(
            "for (int i = 0; i < {length}; i++) sum = sum * 31 + there[i];"
        ));
        self.line(format!("omp_target_free(there, {next}); }}"));
    }

    /// `depend` keeps the tasks in order.
    fn deferred_tasks(&mut self, device: usize) {
        let deferred = ["nowait".to_owned(), "depend(inout: out)".to_owned()];
        self.line("{");
        for _ in 0..self.random.random_range(1..=3) {
            if self.random.random_bool(0.4) {
                self.random_kernel(device, &deferred);
            } else {
                self.random_update(device, &deferred);
            }
        }
        self.line("#pragma omp taskwait");
        self.line("}");
    }

    /// A structure with an attached pointer, or the members of one without.
    fn structure(&mut self, device: usize) {
        let is_deep = self.random.random_bool(0.65);
        let (mapped, members) = if is_deep {
            (
                ["s", "s.p[0:N]"],
                &["s.w[0:8]", "s.p[0:N]", "s.p[8:16]", "s"][..],
            )
        } else {
            (
                ["t.w[0:8]", "t.v[0:8]"],
                &["t.w[0:8]", "t.v[0:8]", "t.v[2:4]"][..],
            )
        };
        let clauses = mapped.map(|item| {
            format!(
                "map({}: {item})",
                self.pick(&["to", "to", "tofrom", "alloc", "from"])
            )
        });
        self.directive("target data", device, &clauses);
        self.line("{");
        for _ in 0..self.random.random_range(1..=5) {
            match self.random.random_range(0..6) {
                0 if is_deep => {
                    self.directive("target", device, &["map(tofrom: sum)".into()]);
                    self.line("for (int i = 0; i < N; i++) sum = sum * 31 + s.p[i] + s.w[i % 8] + s.v[i % 8], s.p[i] += sum;");
                }
                0 => {
                    self.directive("target", device, &["map(t.w[0:8], t.v[0:8], sum)".into()]);
                    self.line("for (int i = 0; i < 8; i++) sum = sum * 31 + t.w[i] + t.v[i], t.v[i] += sum;");
                }
                1 => self.line("fill(s.w, 8), fill(s.p, N), fill(t.v, 8);"),
                _ => {
                    let clause = format!(
                        "{}({})",
                        self.pick(&["to", "to", "to", "from"]),
                        self.pick(members)
                    );
                    self.directive("target update", device, &[clause]);
                }
            }
        }
        self.line("}");
        self.line("show(s.w, 8), show(s.p, N), show(t.w, 8), show(t.v, 8);");
    }

    fn statement(&mut self, depth: u32) {
        let device = self.device();
        let has_mapped = !self.presence.sections(device).is_empty();
        let kinds = if depth >= MOST_DEPTH {
            0..11
        } else if has_mapped {
            0..17
        } else {
            9..17
        };
        let section = self.section(device, 1.0);
        let Section { array, start, .. } = section;
        match self.random.random_range(kinds) {
            0..=3 => self.random_update(device, &[]),
            4 => self.line(format!(
                "send_{}({array} + {start}, {}, {device});",
                self.seed,
                section.len()
            )),
            5 => self.line(format!("fill({array} + {start}, {});", section.len())),
            6 => self.line(format!("show({array}, {LENGTH});")),
            7 if has_mapped && self.random.random_bool(0.7) => self.hand_out(device, section),
            7 if has_mapped => self.copy_to_next_device(device, section),
            8 | 9 if self.has_nowait => self.deferred_tasks(device),
            7..=10 => self.random_kernel(device, &[]),
            11 | 12 => self.data_region(device, depth),
            13 => self.enter_and_exit(device, depth),
            14 => self.structure(device),
            15 => {
                self.line("for (step = 0; step < 3; step++) {");
                self.line("const int pass = step;");
                self.block(depth + 1);
                self.line("step = pass; }");
            }
            _ => {
                self.line("if (step != 1)");
                self.block(depth + 1);
            }
        }
    }

    pub fn block(&mut self, depth: u32) {
        self.line("{");
        for _ in 0..self.random.random_range(2..=3) {
            self.statement(depth);
        }
        self.line("}");
    }
}
