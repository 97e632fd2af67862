-- The views that rocprofv3's users query. A database that hsaprof writes has one guid, so ids alone make the joins.

CREATE VIEW code_objects AS
SELECT c.id, c.guid, c.nid, p.pid, a.absolute_index AS agent_abs_index, c.uri, c.load_base, c.load_size, c.load_delta,
    c.storage_type AS storage_type_str, json_extract(c.extdata, '$.size') AS code_object_size,
    json_extract(c.extdata, '$.storage_type') AS storage_type, json_extract(c.extdata, '$.memory_base') AS memory_base,
    json_extract(c.extdata, '$.memory_size') AS memory_size
FROM rocpd_info_code_object c JOIN rocpd_info_process p ON p.id = c.pid
LEFT JOIN rocpd_info_agent a ON a.id = c.agent_id;

CREATE VIEW kernel_symbols AS
SELECT s.id, s.guid, s.nid, p.pid, s.code_object_id, s.kernel_name, s.display_name, s.kernel_object,
    s.kernarg_segment_size, s.kernarg_segment_alignment, s.group_segment_size, s.private_segment_size, s.sgpr_count,
    s.arch_vgpr_count, s.accum_vgpr_count, NULL AS kernel_symbol_size, s.id AS kernel_id,
    NULL AS kernel_code_entry_byte_offset, s.display_name AS formatted_kernel_name,
    json_extract(s.extdata, '$.demangled_kernel_name') AS demangled_kernel_name,
    json_extract(s.extdata, '$.truncated_kernel_name') AS truncated_kernel_name, NULL AS kernel_address
FROM rocpd_info_kernel_symbol s JOIN rocpd_info_process p ON p.id = s.pid;

CREATE VIEW processes AS
SELECT p.nid, n.machine_id, n.system_name, n.hostname, n."release" AS system_release, n.version AS system_version,
    p.guid, p.ppid, p.pid, p.init, p.start, p."end", p.fini, p.command
FROM rocpd_info_process p JOIN rocpd_info_node n ON n.id = p.nid;

CREATE VIEW threads AS
SELECT t.nid, n.machine_id, n.system_name, n.hostname, n."release" AS system_release, n.version AS system_version,
    t.guid, p.ppid, p.pid, t.tid, t.start, t."end", t.name
FROM rocpd_info_thread t JOIN rocpd_info_process p ON p.id = t.pid JOIN rocpd_info_node n ON n.id = t.nid;

-- Two helpers: an event with its category, and a thread with its process.
CREATE VIEW hsaprof_categorised AS
SELECT e.*, c.string AS category FROM rocpd_event e LEFT JOIN rocpd_string c ON c.id = e.category_id;

CREATE VIEW hsaprof_threads AS
SELECT t.id, p.pid, t.tid FROM rocpd_info_thread t JOIN rocpd_info_process p ON p.id = t.pid;

CREATE VIEW regions AS
SELECT r.id, r.guid, e.category, n.string AS name, r.nid, t.pid, t.tid, r.start, r."end", r."end" - r.start AS duration,
    r.event_id, e.stack_id, e.parent_stack_id, e.correlation_id AS corr_id, e.extdata, e.call_stack, e.line_info
FROM rocpd_region r JOIN hsaprof_categorised e ON e.id = r.event_id JOIN hsaprof_threads t ON t.id = r.tid
JOIN rocpd_string n ON n.id = r.name_id;

CREATE VIEW region_args AS
SELECT r.id, r.guid, r.nid, p.pid, a.type, a.name, a.value
FROM rocpd_arg a JOIN rocpd_region r ON r.id = a.event_id JOIN rocpd_info_process p ON p.id = r.pid;

CREATE VIEW samples AS
SELECT s.id, s.guid, e.category, n.string AS name, k.nid, t.pid, t.tid, s.timestamp, s.event_id, e.stack_id,
    e.parent_stack_id, e.correlation_id AS corr_id, e.extdata, e.call_stack, e.line_info
FROM rocpd_sample s JOIN hsaprof_categorised e ON e.id = s.event_id JOIN rocpd_track k ON k.id = s.track_id
JOIN hsaprof_threads t ON t.id = k.tid JOIN rocpd_string n ON n.id = k.name_id;

CREATE VIEW sample_regions AS
SELECT id, guid, category, name, nid, pid, tid, timestamp AS start, timestamp AS "END", 0 AS duration, event_id,
    stack_id, parent_stack_id, corr_id, extdata, call_stack, line_info
FROM samples;

CREATE VIEW regions_and_samples AS SELECT * FROM regions UNION ALL SELECT * FROM sample_regions;

CREATE VIEW kernels AS
SELECT k.id, k.guid, t.tid, e.category, r.string AS region, s.display_name AS name, k.nid, t.pid,
    a.absolute_index AS agent_abs_index, a.logical_index AS agent_log_index, a.type_index AS agent_type_index,
    a.type AS agent_type, s.code_object_id, k.kernel_id, k.dispatch_id, k.stream_id, k.queue_id, q.name AS queue,
    m.name AS stream, k.start, k."end", k."end" - k.start AS duration,
    k.grid_size_x AS grid_x, k.grid_size_y AS grid_y, k.grid_size_z AS grid_z,
    k.workgroup_size_x AS workgroup_x, k.workgroup_size_y AS workgroup_y, k.workgroup_size_z AS workgroup_z,
    k.group_segment_size AS lds_size, k.private_segment_size AS scratch_size, s.arch_vgpr_count AS vgpr_count,
    s.accum_vgpr_count, s.sgpr_count, s.group_segment_size AS static_lds_size,
    s.private_segment_size AS static_scratch_size, e.stack_id, e.parent_stack_id, e.correlation_id AS corr_id
FROM rocpd_kernel_dispatch k JOIN hsaprof_categorised e ON e.id = k.event_id JOIN hsaprof_threads t ON t.id = k.tid
JOIN rocpd_info_kernel_symbol s ON s.id = k.kernel_id JOIN rocpd_info_agent a ON a.id = k.agent_id
LEFT JOIN rocpd_string r ON r.id = k.region_name_id LEFT JOIN rocpd_info_queue q ON q.id = k.queue_id
LEFT JOIN rocpd_info_stream m ON m.id = k.stream_id;

CREATE VIEW memory_copies AS
SELECT c.id, c.guid, e.category, c.nid, t.pid, t.tid, c.start, c."end", c."end" - c.start AS duration, n.string AS name,
    r.string AS region_name, c.stream_id, c.queue_id, m.name AS stream_name, q.name AS queue_name, c.size,
    d.name AS dst_device, d.absolute_index AS dst_agent_abs_index, d.logical_index AS dst_agent_log_index,
    d.type_index AS dst_agent_type_index, d.type AS dst_agent_type, c.dst_address,
    s.name AS src_device, s.absolute_index AS src_agent_abs_index, s.logical_index AS src_agent_log_index,
    s.type_index AS src_agent_type_index, s.type AS src_agent_type, c.src_address,
    e.stack_id, e.parent_stack_id, e.correlation_id AS corr_id
FROM rocpd_memory_copy c JOIN hsaprof_categorised e ON e.id = c.event_id JOIN hsaprof_threads t ON t.id = c.tid
JOIN rocpd_string n ON n.id = c.name_id LEFT JOIN rocpd_string r ON r.id = c.region_name_id
LEFT JOIN rocpd_info_agent d ON d.id = c.dst_agent_id LEFT JOIN rocpd_info_agent s ON s.id = c.src_agent_id
LEFT JOIN rocpd_info_queue q ON q.id = c.queue_id LEFT JOIN rocpd_info_stream m ON m.id = c.stream_id;

CREATE VIEW memory_allocations AS
SELECT b.id, b.guid, e.category, b.nid, t.pid, t.tid, b.start, b."end", b."end" - b.start AS duration, b.type, b.level,
    a.name AS agent_name, a.absolute_index AS agent_abs_index, a.logical_index AS agent_log_index,
    a.type_index AS agent_type_index, a.type AS agent_type, b.address, b.size, b.queue_id, q.name AS queue_name,
    b.stream_id, m.name AS stream_name, e.stack_id, e.parent_stack_id, e.correlation_id AS corr_id
FROM rocpd_memory_allocate b JOIN hsaprof_categorised e ON e.id = b.event_id JOIN hsaprof_threads t ON t.id = b.tid
LEFT JOIN rocpd_info_agent a ON a.id = b.agent_id LEFT JOIN rocpd_info_queue q ON q.id = b.queue_id
LEFT JOIN rocpd_info_stream m ON m.id = b.stream_id;

CREATE VIEW scratch_memory AS
SELECT v.id, v.guid, v.nid, v.pid, v.type AS operation, v.agent_name, v.agent_abs_index, v.agent_log_index,
    v.agent_type_index, v.agent_type, v.queue_id, v.tid, json_extract(b.extdata, '$.flags') AS alloc_flags, v.start,
    v."end", v.duration, v.size, v.address, v.corr_id AS correlation_id, v.stack_id, v.parent_stack_id, v.corr_id,
    v.category, e.extdata AS event_extdata
FROM memory_allocations v JOIN rocpd_memory_allocate b USING (id) JOIN rocpd_event e ON e.id = b.event_id
WHERE v.level = 'SCRATCH';

CREATE VIEW events_args AS
SELECT a.event_id, e.category, e.stack_id, e.parent_stack_id, e.correlation_id, a.position AS arg_position,
    a.type AS arg_type, a.name AS arg_name, a.value AS arg_value, e.call_stack, e.line_info, a.extdata
FROM rocpd_arg a JOIN hsaprof_categorised e ON e.id = a.event_id;

CREATE VIEW stream_args AS
SELECT a.id AS argument_id, a.event_id, a.position AS arg_position, a.type AS arg_type, a.value AS arg_value,
    m.id AS stream_id, m.nid, p.pid, m.name AS stream_name, m.extdata
FROM rocpd_arg a JOIN rocpd_info_stream m ON m.id = json_extract(a.extdata, '$.stream_id')
JOIN rocpd_info_process p ON p.id = m.pid
WHERE a.name = 'stream';

CREATE VIEW pmc_info AS
SELECT c.id, c.guid, c.nid, p.pid, a.absolute_index AS agent_abs_index, c.is_constant, c.is_derived, c.name,
    c.description, c.block, c.expression
FROM rocpd_info_pmc c JOIN rocpd_info_process p ON p.id = c.pid LEFT JOIN rocpd_info_agent a ON a.id = c.agent_id;

CREATE VIEW pmc_events AS
SELECT v.id, v.guid, v.pmc_id, v.event_id, k.category, k.name, k.nid, k.pid, k.dispatch_id, k.start, k."end",
    k.duration, c.name AS counter_name, v.value AS counter_value
FROM rocpd_pmc_event v JOIN rocpd_info_pmc c ON c.id = v.pmc_id JOIN kernels k ON k.id = v.event_id;

CREATE VIEW counters_collection AS
SELECT min(v.id) AS id, v.guid, k.dispatch_id, k.kernel_id, v.event_id, k.corr_id AS correlation_id, k.stack_id,
    k.parent_stack_id, k.pid, k.tid, c.agent_id, k.agent_abs_index, k.agent_log_index, k.agent_type_index,
    k.agent_type, k.queue_id, k.grid_x AS grid_size_x, k.grid_y AS grid_size_y, k.grid_z AS grid_size_z,
    k.grid_x * k.grid_y * k.grid_z AS grid_size, k.name AS kernel_name, k.region AS kernel_region,
    k.workgroup_x AS workgroup_size_x, k.workgroup_y AS workgroup_size_y, k.workgroup_z AS workgroup_size_z,
    k.workgroup_x * k.workgroup_y * k.workgroup_z AS workgroup_size, k.lds_size AS lds_block_size, k.scratch_size,
    k.vgpr_count, k.accum_vgpr_count, k.sgpr_count, c.name AS counter_name, c.symbol AS counter_symbol, c.component,
    c.description, c.block, c.expression, c.value_type, c.id AS counter_id, sum(v.value) AS value, k.start, k."end",
    c.is_constant, c.is_derived, k.duration, k.category, k.nid, v.extdata, k.code_object_id
FROM rocpd_pmc_event v JOIN rocpd_info_pmc c ON c.id = v.pmc_id JOIN kernels k ON k.id = v.event_id
GROUP BY v.event_id, c.id;

-- The two top lists are in microseconds.
CREATE VIEW top_kernels AS
SELECT name, count(*) AS total_calls, sum(duration) / 1e3 AS total_duration, avg(duration) / 1e3 AS average,
    1e2 * sum(duration) / sum(sum(duration)) OVER () AS percentage
FROM kernels GROUP BY name ORDER BY 3 DESC;

CREATE VIEW top AS
SELECT name, count(*) AS total_calls, sum(duration) / 1e3 AS total_duration, avg(duration) / 1e3 AS average,
    1e2 * sum(duration) / sum(sum(duration)) OVER () AS percentage
FROM (SELECT name, duration FROM kernels UNION ALL SELECT name, duration FROM memory_copies
    UNION ALL SELECT name, duration FROM regions)
GROUP BY name ORDER BY 3 DESC;

-- Each operation adds only the time after all that started before it have ended, so overlaps count once.
CREATE VIEW busy AS
WITH work AS (
    SELECT agent_id, start, "end" FROM rocpd_kernel_dispatch
    UNION ALL SELECT dst_agent_id, start, "end" FROM rocpd_memory_copy
    UNION ALL SELECT src_agent_id, start, "end" FROM rocpd_memory_copy
), covered AS (
    SELECT *, max("end") OVER (PARTITION BY agent_id ORDER BY start ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
        AS until
    FROM work
), used AS (
    SELECT agent_id, sum(max(0, "end" - max(start, coalesce(until, start)))) AS ns FROM covered GROUP BY agent_id
), wall AS (SELECT max("end") - min(start) AS ns FROM work)
SELECT used.agent_id, a.type, used.ns AS GpuTime, wall.ns AS WallTime, 1.0 * used.ns / wall.ns AS Busy
FROM used JOIN rocpd_info_agent a ON a.id = used.agent_id, wall
WHERE a.type = 'GPU';
