//! The tables and views. Each rocpd table's real name ends in the trace's suffix, and a view has the bare name.

use rusqlite::Connection;

const PLACE: &str = "nid INTEGER NOT NULL REFERENCES rocpd_info_node$ (id), pid INTEGER NOT NULL REFERENCES rocpd_info_process$ (id)";
const THREAD: &str = "tid INTEGER REFERENCES rocpd_info_thread$ (id)";
const AGENT: &str = "agent_id INTEGER REFERENCES rocpd_info_agent$ (id)";
const EVENT: &str = "event_id INTEGER REFERENCES rocpd_event$ (id)";
const SPAN: &str = r#"start BIGINT NOT NULL, "end" BIGINT NOT NULL"#;
const NO_SPAN: &str = r#"start BIGINT, "end" BIGINT"#;
const NAME: &str = "name_id INTEGER NOT NULL REFERENCES rocpd_string$ (id)";
const REGION_NAME: &str = "region_name_id INTEGER REFERENCES rocpd_string$ (id)";
const LANES: &str = "queue_id INTEGER REFERENCES rocpd_info_queue$ (id), stream_id INTEGER REFERENCES rocpd_info_stream$ (id)";
const EXTDATA: &str = "extdata JSONB NOT NULL DEFAULT '{}'";

const LAUNCH_OF: &str = "agent_id INTEGER NOT NULL REFERENCES rocpd_info_agent$ (id),
    kernel_id INTEGER NOT NULL REFERENCES rocpd_info_kernel_symbol$ (id), dispatch_id INTEGER NOT NULL,
    queue_id INTEGER NOT NULL REFERENCES rocpd_info_queue$ (id),
    stream_id INTEGER NOT NULL REFERENCES rocpd_info_stream$ (id)";
const LAUNCH_SIZES: &str = "private_segment_size INTEGER, group_segment_size INTEGER,
    workgroup_size_x INTEGER NOT NULL, workgroup_size_y INTEGER NOT NULL, workgroup_size_z INTEGER NOT NULL,
    grid_size_x INTEGER NOT NULL, grid_size_y INTEGER NOT NULL, grid_size_z INTEGER NOT NULL";
const COPY_ENDS: &str = "dst_agent_id INTEGER REFERENCES rocpd_info_agent$ (id), dst_address INTEGER,
    src_agent_id INTEGER REFERENCES rocpd_info_agent$ (id), src_address INTEGER, size INTEGER NOT NULL";

/// Each table's columns after `id` and `guid`. A `$` stands for the suffix.
#[rustfmt::skip]
const TABLES: &[(&str, &[&str])] = &[
    ("rocpd_string$", &["string TEXT NOT NULL"]),
    ("rocpd_info_node$", &["hash BIGINT NOT NULL, machine_id TEXT NOT NULL, system_name TEXT, hostname TEXT,
        release TEXT, version TEXT, hardware_name TEXT, domain_name TEXT"]),
    ("rocpd_info_process$", &["nid INTEGER NOT NULL REFERENCES rocpd_info_node$ (id), ppid INTEGER,
        pid INTEGER NOT NULL, init BIGINT, fini BIGINT", NO_SPAN,
        "command TEXT, environment JSONB NOT NULL DEFAULT '{}'", EXTDATA]),
    ("rocpd_info_thread$", &["nid INTEGER NOT NULL REFERENCES rocpd_info_node$ (id), ppid INTEGER,
        pid INTEGER NOT NULL REFERENCES rocpd_info_process$ (id), tid INTEGER NOT NULL, name TEXT", NO_SPAN, EXTDATA]),
    ("rocpd_info_agent$", &[PLACE, "type TEXT, absolute_index INTEGER, logical_index INTEGER, type_index INTEGER,
        uuid INTEGER, name TEXT, model_name TEXT, vendor_name TEXT, product_name TEXT, user_name TEXT", EXTDATA]),
    ("rocpd_info_queue$", &[PLACE, "name TEXT", EXTDATA]),
    ("rocpd_info_stream$", &[PLACE, "name TEXT", EXTDATA]),
    ("rocpd_info_pmc$", &[PLACE, AGENT, "target_arch TEXT, event_code INT, instance_id INTEGER, name TEXT NOT NULL,
        symbol TEXT NOT NULL, description TEXT, long_description TEXT, component TEXT, units TEXT, value_type TEXT,
        block TEXT, expression TEXT, is_constant INTEGER, is_derived INTEGER", EXTDATA]),
    ("rocpd_info_code_object$", &[PLACE, AGENT,
        "uri TEXT, load_base BIGINT, load_size BIGINT, load_delta BIGINT, storage_type TEXT", EXTDATA]),
    ("rocpd_info_kernel_symbol$", &[PLACE, "code_object_id INTEGER NOT NULL REFERENCES rocpd_info_code_object$ (id),
        kernel_name TEXT, display_name TEXT, kernel_object INTEGER, kernarg_segment_size INTEGER,
        kernarg_segment_alignment INTEGER, group_segment_size INTEGER, private_segment_size INTEGER,
        sgpr_count INTEGER, arch_vgpr_count INTEGER, accum_vgpr_count INTEGER", EXTDATA]),
    ("rocpd_track$", &["nid INTEGER NOT NULL REFERENCES rocpd_info_node$ (id),
        pid INTEGER REFERENCES rocpd_info_process$ (id)", THREAD, "name_id INTEGER REFERENCES rocpd_string$ (id)", EXTDATA]),
    ("rocpd_event$", &["category_id INTEGER REFERENCES rocpd_string$ (id), stack_id INTEGER, parent_stack_id INTEGER,
        correlation_id INTEGER, call_stack JSONB NOT NULL DEFAULT '{}', line_info JSONB NOT NULL DEFAULT '{}'", EXTDATA]),
    ("rocpd_arg$", &["event_id INTEGER NOT NULL REFERENCES rocpd_event$ (id), position INTEGER NOT NULL,
        type TEXT NOT NULL, name TEXT NOT NULL, value TEXT", EXTDATA]),
    ("rocpd_pmc_event$", &[EVENT, "pmc_id INTEGER NOT NULL REFERENCES rocpd_info_pmc$ (id), value REAL, extdata JSONB"]),
    ("rocpd_region$", &[PLACE, "tid INTEGER NOT NULL REFERENCES rocpd_info_thread$ (id)", SPAN, NAME, EVENT, EXTDATA]),
    ("rocpd_sample$", &["track_id INTEGER NOT NULL REFERENCES rocpd_track$ (id), timestamp BIGINT NOT NULL", EVENT, EXTDATA]),
    ("rocpd_kernel_dispatch$", &[PLACE, THREAD, LAUNCH_OF, SPAN, LAUNCH_SIZES, REGION_NAME, EVENT, EXTDATA]),
    ("rocpd_memory_copy$", &[PLACE, THREAD, SPAN, NAME, COPY_ENDS, LANES, REGION_NAME, EVENT, EXTDATA]),
    ("rocpd_memory_allocate$", &[PLACE, THREAD, AGENT, "type TEXT, level TEXT", SPAN,
        "address INTEGER, size INTEGER NOT NULL", LANES, EVENT, EXTDATA]),
    // rocpd's rows must have times, and none is ever invented.
    ("hsaprof_untimed_kernel", &[PLACE, THREAD, LAUNCH_OF, NO_SPAN, LAUNCH_SIZES, REGION_NAME, EVENT]),
    ("hsaprof_untimed_copy", &[PLACE, THREAD, NO_SPAN, NAME, COPY_ENDS, LANES, REGION_NAME, EVENT]),
];

/// A cache for `hsaprof report`, which holds only until the file is changed. It is the first table of the schema, and
/// its reader goes no further.
const SUMMARY_TABLE: &str = "CREATE TABLE hsaprof_summary (summary BLOB NOT NULL)";

pub struct Schema {
    /// The trace's GUID, with hyphens.
    pub guid: String,
    pub suffix: String,
}

impl Schema {
    pub fn new() -> Self {
        let guid = uuid::Uuid::now_v7().to_string();
        Self {
            suffix: format!("_{}", guid.replace('-', "_")),
            guid,
        }
    }

    pub fn sql(&self, template: &str) -> String {
        template.replace('$', &self.suffix)
    }

    pub fn create(&self, database: &Connection) -> rusqlite::Result<()> {
        database.execute_batch(SUMMARY_TABLE)?;
        let guid = format!("guid TEXT NOT NULL DEFAULT '{}'", self.guid);
        let tables = TABLES
            .iter()
            .map(|(name, columns)| (*name, format!("{guid}, {}", columns.join(", "))));
        for (name, columns) in tables.chain([(
            "rocpd_metadata$",
            "tag TEXT NOT NULL, value TEXT NOT NULL".into(),
        )]) {
            let mut sql =
                format!("CREATE TABLE {name} (id INTEGER NOT NULL PRIMARY KEY, {columns});");
            if let Some(bare) = name.strip_suffix('$') {
                sql += &format!("CREATE VIEW {bare} AS SELECT * FROM {name};");
            }
            database.execute_batch(&self.sql(&sql))?;
        }
        database.execute_batch(include_str!("views.sql"))?;
        database.execute_batch(include_str!("hsaprof.sql"))
    }
}
