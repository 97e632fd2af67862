use crate::truth::{self, EXACT, ROUGH};
use serde_json::{Value, json};
use testbed::*;

fn node_program() -> Program {
    Program::offload("gpu-tests/programs/node.cpp", &["-g"])
}

/// Each kernel's line follows from its number of teams, which the ledger knows.
fn assert_lines(
    kernels: &[(Value, kfdsim::ledger::Entry)],
    program: &Program,
    sites: &[(u64, &str)],
) {
    let lines: Vec<_> = sites
        .iter()
        .map(|&(teams, site)| (teams, program.line(site)))
        .collect();
    for (row, entry) in kernels {
        assert!(
            lines.contains(&(entry.size / entry.workgroup, int(&row["line"]))),
            "{row}"
        );
    }
}

const NODE_SITES: [(u64, &str); 3] = [(3, "later"), (5, "blocking"), (7, "scratch")];

#[test]
fn four_threads_on_four_gpus_match_the_ledger() {
    let program = node_program();
    for node in Node::each_runtime(4) {
        let run = node.job(&[program.name()]).profile();
        truth::assert_flawless(&run.report());
        let kernels = truth::kernels(&run, EXACT);
        assert_eq!(kernels.len(), 96);
        assert_lines(&kernels, &program, &NODE_SITES);
        assert!(
            kernels
                .iter()
                .all(|(row, _)| (row["line"] == program.line("scratch"))
                    == (int(&row["scratch_size"]) > 0))
        );

        assert_eq!(
            truth::copies(&run, "role != 'runtime'", EXACT).len(),
            7 * 32
        );
        let copies = run.rows(
            "SELECT json_array(line, variable, substr(name, 13), size, count(*)) AS copies FROM hsaprof_copies
            WHERE role != 'runtime' GROUP BY line, variable, name, size ORDER BY line, name, size",
        );
        let passed = |site| format!("source from node.cpp:{}", program.line(site));
        let expected = [
            json!([
                program.line("between"),
                passed("few"),
                "DEVICE_TO_DEVICE",
                4000,
                32
            ]),
            json!([
                program.line("between"),
                passed("many"),
                "DEVICE_TO_DEVICE",
                2 << 20,
                32
            ]),
            json!([
                program.line("later"),
                "later[0:SMALL / 2]",
                "DEVICE_TO_HOST",
                400,
                32
            ]),
            json!([
                program.line("later"),
                "later[0:SMALL / 2]",
                "HOST_TO_DEVICE",
                400,
                32
            ]),
            json!([
                program.line("region"),
                "large[0:LARGE]",
                "HOST_TO_DEVICE",
                2_400_000,
                32
            ]),
            json!([
                program.line("update"),
                "small[0:SMALL]",
                "HOST_TO_DEVICE",
                800,
                32
            ]),
            json!([
                program.line("scratch"),
                "large[0:LARGE]",
                "DEVICE_TO_HOST",
                2_400_000,
                32
            ]),
        ];
        assert_eq!(
            copies,
            expected.map(|copies| json!({ "copies": copies.to_string() }))
        );
        let to_next = "SELECT count(*) FROM memory_copies
            WHERE name LIKE '%DEVICE_TO_DEVICE' AND dst_agent_type_index = (src_agent_type_index + 1) % 4";
        assert_eq!(run.count(to_next), 64);

        // Each kernel hangs under a submit, and that under a construct for its GPU, all on one thread.
        let chained =
            "SELECT count(*) FROM hsaprof_kernels k JOIN regions s ON s.stack_id = k.stack_id AND s.tid = k.tid
            JOIN hsaprof_regions c ON c.stack_id = s.parent_stack_id AND c.tid = k.tid
            WHERE s.name = 'omp_target_submit_emi' AND c.line = k.line AND c.device = k.agent_type_index";
        assert_eq!(run.count(chained), 96);
        let chained = "SELECT count(*) FROM hsaprof_copies k JOIN hsaprof_regions o ON o.stack_id = k.stack_id
            WHERE o.name = 'omp_target_data_op_emi' AND o.bytes = k.size AND o.tid = k.tid AND o.line IS NOT NULL";
        assert_eq!(run.count(chained), 7 * 32);
        let loaded =
            "SELECT count(DISTINCT arg_value) FROM samples JOIN events_args USING (event_id)
            WHERE name = 'omp_device_load' AND arg_name = 'device_num'";
        assert_eq!(run.count(loaded), 4);
    }
}

#[test]
fn in_rough_mode_each_operation_is_rightly_timed_or_counted_as_untimed() {
    let program = node_program();
    for (seed, node) in (1..).zip(Node::each_runtime(4)) {
        let run = node
            .rough(seed)
            .job(&[program.name()])
            .profile()
            .says(&["could not be timed"]);
        assert_lines(&truth::kernels(&run, ROUGH), &program, &NODE_SITES);
        let timed = truth::copies(&run, "role != 'runtime'", ROUGH).len() as u64;
        let untimed = "SELECT count(*) FROM hsaprof_untimed_copy JOIN hsaprof_event USING (id) WHERE role != 'runtime'";
        assert_eq!(timed + run.count(untimed), 7 * 32);
        let report = run.report();
        assert!((1..=run.ledger().counters.spoiled_stamps).contains(&int(&report["untimed"])));
        assert_eq!(report["unfinished"], 0);
    }
}

/// Threads that never block on a kernel leave many in flight.
fn in_flight_job(node: &Node, program: &Program) -> Job {
    node.job(&[program.name()])
        .env("KFDSIM_KERNEL_NS", "300000")
        .env("OMPTARGET_QUERY_COUNT_THRESHOLD", "1000000")
}

#[test]
fn thousands_of_nowait_kernels_in_flight_match_the_ledger() {
    let program = Program::offload("tests/programs/in_flight.c", &["-g"]);
    for node in Node::each_runtime(1) {
        let job = in_flight_job(&node, &program)
            .env("KFDSIM_BACKLOG", "3000")
            .env("LIBOMPTARGET_AMDGPU_NUM_HSA_QUEUES", "1")
            .env("LIBOMP_USE_HIDDEN_HELPER_TASK", "0");
        let run = job
            .env("LIBOMPTARGET_AMDGPU_HSA_QUEUE_SIZE", "4096")
            .profile();
        truth::assert_flawless(&run.report());
        let kernels = truth::kernels(&run, EXACT);
        assert_eq!(kernels.len(), 4000);
        assert_lines(&kernels, &program, &[(2, "first"), (3, "second")]);
        let most_in_flight = "SELECT max(open) FROM (SELECT sum(step) OVER (ORDER BY time) AS open FROM
            (SELECT submitted AS time, 1 AS step FROM hsaprof_kernels UNION ALL SELECT end, -1 FROM kernels))";
        assert!(
            run.count(most_in_flight) >= 3000,
            "{}",
            run.count(most_in_flight)
        );
        // The polls after a construct's return are its host time too.
        assert!(run.count("SELECT sum(host_ns > duration) FROM hsaprof_regions") > 1000);
    }
}

#[test]
fn overlapping_kernels_on_small_full_queues_match_the_ledger() {
    let program = Program::offload("tests/programs/in_flight.c", &["-g"]);
    for (seed, node) in (1..).zip(Node::each_runtime(1)) {
        let run = in_flight_job(&node.rough(seed), &program)
            .env("LIBOMPTARGET_AMDGPU_HSA_QUEUE_SIZE", "64")
            .profile();
        let kernels = truth::kernels(&run, ROUGH);
        assert_lines(&kernels, &program, &[(2, "first"), (3, "second")]);
        let counters = run.ledger().counters;
        let report = run.report();
        assert!(int(&report["untimed"]) <= counters.spoiled_stamps && kernels.len() > 3700);
        let overtaken =
            "SELECT count(*) FROM (SELECT end, lag(end) OVER (PARTITION BY queue_id ORDER BY start) AS earlier
            FROM kernels) WHERE end < earlier";
        assert!(run.count(overtaken) > 0);

        // The union of the ledger's intervals, less at most what was not timed.
        let mut intervals: Vec<_> = kernels
            .iter()
            .map(|(_, entry)| (entry.start_ns, entry.end_ns))
            .collect();
        intervals.sort();
        let (busy, _) = intervals
            .iter()
            .fold((0, 0), |(sum, until), &(start, end)| {
                (sum + end.saturating_sub(start.max(until)), end.max(until))
            });
        assert!(int(&report["devices"][0]["kernel_busy_ns"]).abs_diff(busy) < busy / 500);
        assert_eq!(
            report["devices"][0]["busy_ns"],
            run.count("SELECT GpuTime FROM busy")
        );
    }
}

#[test]
fn profiling_adds_no_packet_and_no_interrupt_to_a_launch_or_a_copy() {
    let program = Program::offload("gpu-tests/programs/launches.cpp", &["-g"]);
    for node in Node::each_runtime(1) {
        let job = || node.job(&[program.name(), "3000", "300"]);
        let [plain, profiled] =
            [job().unprofiled(), job().profile()].map(|run| run.ledger().counters);
        assert!(
            plain.aql_packets >= 3000 && plain.interrupts >= 3600,
            "{plain:?}"
        );
        assert_eq!(
            (profiled.aql_packets, profiled.interrupts),
            (plain.aql_packets, plain.interrupts)
        );
    }
}

#[test]
fn a_flang_program_matches_the_ledger_and_reads_like_its_source() {
    let program = Program::offload("tests/programs/solver.f90", &["-g"]);
    for node in Node::each_runtime(1) {
        let run = node.job(&[program.name()]).profile().says(&[
            &format!("grid::relax:{}", program.line("relax")),
            "solver.f90:",
        ]);
        let report = run.report();
        truth::assert_flawless(&report);
        let lines: Vec<_> = truth::kernels(&run, EXACT)
            .iter()
            .map(|(row, _)| int(&row["line"]))
            .collect();
        assert_eq!(
            lines,
            [
                [program.line("relax")].repeat(5),
                vec![program.line("single")]
            ]
            .concat()
        );
        truth::copies(&run, "true", EXACT);

        for (name, function, construct, calls) in [
            ("relax", "grid::relax", "target", 5),
            ("region", "main", "target data", 1),
            ("update", "main", "target update", 1),
        ] {
            let site = site_at(&report, program.line(name));
            let found = json!([
                site["file"],
                site["function"],
                site["construct"],
                site["calls"]
            ]);
            assert_eq!(found, json!([program.source, function, construct, calls]));
        }
        let copies = |site: &str| {
            let columns =
                "variable || ' ' || role || ' ' || substr(name, 13, 4) || ' ' || size AS copy";
            let rows = run.rows(&format!(
                "SELECT DISTINCT {columns} FROM hsaprof_copies WHERE line = {} ORDER BY 1",
                program.line(site)
            ));
            rows.iter()
                .map(|row| row["copy"].as_str().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        let with_the_data: &[&str] = match llvm().version {
            19 => &["attachment HOST 8", "descriptor HOST 48"],
            21 => &[
                "attachment HOST 8",
                "descriptor DEVI 8",
                "descriptor HOST 48",
                "descriptor HOST 8",
            ],
            22 => &[
                "attachment HOST 8",
                "descriptor DEVI 8",
                "descriptor HOST 40",
                "descriptor HOST 8",
            ],
            _ => &["attachment HOST 48", "descriptor HOST 48"],
        };
        let of_field = with_the_data
            .iter()
            .chain(&["variable DEVI 8000", "variable HOST 8000"])
            .map(|copy| format!("field {copy}"));
        let of_region: Vec<_> = ["edge variable HOST 800".into()]
            .into_iter()
            .chain(of_field)
            .collect();
        assert_eq!(copies("region"), of_region);
        // Flang gives this item no name, so it has its buffer's.
        assert_eq!(copies("update"), ["edge variable DEVI 800"]);
    }
}

pub fn hip_program() -> Program {
    Program::build(
        "hipcc",
        "tests/programs/events.hip",
        &["-O2", "--offload-arch=gfx90a"],
    )
}

#[test]
fn a_hip_program_matches_the_ledger_and_its_events_stay_right_with_system_rocr() {
    let program = hip_program();
    for node in Node::each_runtime(1) {
        // Debian's HIP is built for the system's ROCr, and aborts on some others with no profiler too.
        let is_systems = node.rocr.prefix.is_none();
        if !is_systems && !node.job(&[program.name()]).attempt(None).status.success() {
            continue;
        }
        let run = node.job(&[program.name()]).profile().says(&[
            "(outside any construct)",
            "void fill_cells<float>(float*, float)",
        ]);
        let report = run.report();
        truth::assert_flawless(&report);
        let kernels = truth::kernels(&run, EXACT);
        assert_eq!(
            (kernels.len(), &report["outside"]["kernels"]["count"]),
            (3201, &json!(3201))
        );
        assert_eq!(report["outside"]["to_device"]["bytes"], 4 << 20);

        // The events lie around the middle batch, and between its neighbours.
        let batch = |teams: u64| {
            kernels
                .iter()
                .map(|(_, entry)| entry)
                .filter(move |entry| entry.size == teams * 64)
        };
        let first_start = |teams| batch(teams).map(|entry| entry.start_ns).min().unwrap();
        let last_end = |teams| batch(teams).map(|entry| entry.end_ns).max().unwrap();
        let measured: u64 = run.stdout.trim().parse().unwrap();
        assert!(
            (last_end(5) - first_start(5) - EXACT..=first_start(7) - last_end(3))
                .contains(&measured),
            "{measured}"
        );
    }
}

#[test]
fn visible_devices_keep_their_identity() {
    let program = Program::offload("gpu-tests/programs/launches.cpp", &["-g"]);
    for node in Node::each_runtime(4) {
        let run = node
            .job(&[program.name(), "5", "0"])
            .env("ROCR_VISIBLE_DEVICES", "2,0")
            .profile();
        let report = run.report();
        let describe = |gpu: &Value| {
            json!([
                gpu["visible_index"],
                gpu["physical_index"],
                gpu["uuid"],
                gpu["arch"],
                int(&gpu["busy_ns"]) > 0
            ])
        };
        let devices: Value = report["devices"]
            .as_array()
            .unwrap()
            .iter()
            .map(describe)
            .collect();
        assert_eq!(
            devices,
            json!([
                [0, 2, "GPU-abcd000000000003", "gfx90a", true],
                [1, 0, "GPU-abcd000000000001", "gfx90a", false]
            ])
        );
        assert_eq!(
            run.ledger()
                .kernels()
                .filter(|entry| entry.gpu == 2)
                .count(),
            5
        );
    }
}
