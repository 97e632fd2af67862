-- What rocpd has no place for. An `id` that refers to a rocpd table is that of the row which it adds to.

CREATE TABLE hsaprof_metadata (tag TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE hsaprof_process (
    id INTEGER PRIMARY KEY, -- rocpd_info_process
    rank INTEGER,
    wall_start BIGINT, -- its start, in nanoseconds since 1970
    complete INTEGER NOT NULL,
    lost INTEGER NOT NULL,
    first_event INTEGER NOT NULL,
    last_event INTEGER NOT NULL,
    notes TEXT NOT NULL, -- a JSON list
    setup TEXT, -- a JSON object
    ending TEXT, -- a JSON object
    source_facts TEXT, -- a JSON object: the clauses, loops and accepting comments at the lines of its sites
    gaps TEXT -- a JSON list of the stretches in which nothing was recorded
);

CREATE TABLE hsaprof_agent (
    id INTEGER PRIMARY KEY, -- rocpd_info_agent
    uuid TEXT,
    pci_address TEXT,
    visible_index INTEGER
);

CREATE TABLE hsaprof_site (
    id INTEGER PRIMARY KEY,
    pid INTEGER NOT NULL, -- rocpd_info_process
    file TEXT,
    line INTEGER,
    "column" INTEGER,
    function TEXT,
    address TEXT,
    construct TEXT NOT NULL,
    teams INTEGER NOT NULL,
    nowait INTEGER NOT NULL,
    kernel_symbol TEXT,
    variables TEXT NOT NULL, -- a JSON list
    directive_hash INTEGER,
    body_hash INTEGER,
    host_only INTEGER, -- it was compiled for no device
    callers TEXT, -- a JSON list, the nearest first; a construct has a row for each such path
    library TEXT,
    callee TEXT,
    name TEXT, -- of its Kokkos kernel
    host_loop TEXT -- a JSON object: the loop around a sample, and its arithmetic
);

CREATE TABLE hsaprof_kernel (
    id INTEGER PRIMARY KEY, -- rocpd_info_kernel_symbol
    compiled TEXT NOT NULL, -- a JSON object
    flaws TEXT -- a JSON list of what its machine code shows
);

CREATE TABLE hsaprof_variable (id INTEGER PRIMARY KEY, pid INTEGER NOT NULL, name TEXT NOT NULL);

CREATE TABLE hsaprof_event (
    id INTEGER PRIMARY KEY, -- rocpd_event, and the event's row in its own table
    site_id INTEGER, -- 0 for start-up, and null outside any construct
    variable_id INTEGER,
    role TEXT,
    status TEXT, -- 'untimed' or 'unfinished'
    submitted BIGINT,
    shift BIGINT, -- added to its times to remove skew
    kind TEXT, -- what a construct's call, an operation of one, or a step of start-up did
    host_ns BIGINT,
    device INTEGER,
    bytes INTEGER,
    src_device INTEGER,
    src_address INTEGER,
    dst_address INTEGER,
    trip_count INTEGER,
    contents INTEGER, -- a hash of what was copied, which is 0 for zeros
    item INTEGER, -- the index, in its site's variables, of the item that a data operation serves
    map_type INTEGER, -- the low 16 bits of that item's flags
    counted INTEGER, -- 1 for a kernel that ran alone to be counted, whose `bytes` are then those of its arrays
    waves INTEGER -- that were counted with it, as a check
);

CREATE VIEW hsaprof_sources AS
SELECT x.*, s.file, s.line, s.function, v.name AS variable,
    CASE x.site_id WHEN 0 THEN 'start-up' ELSE s.construct END AS construct
FROM hsaprof_event x LEFT JOIN hsaprof_site s ON s.id = x.site_id LEFT JOIN hsaprof_variable v ON v.id = x.variable_id;

CREATE VIEW hsaprof_kernels AS
SELECT x.file, x.line, x.function, x.construct, x.submitted, x.shift, k.*, x.counted
FROM kernels k LEFT JOIN hsaprof_sources x USING (id);

CREATE VIEW hsaprof_copies AS
SELECT x.file, x.line, x.function, x.construct, x.variable, x.role, x.submitted, x.shift, c.*
FROM memory_copies c LEFT JOIN hsaprof_sources x USING (id);

CREATE VIEW hsaprof_regions AS
SELECT x.file, x.line, x.function, x.construct, x.kind, x.variable, x.role, x.bytes, x.device, x.host_ns, x.status, r.*
FROM regions r LEFT JOIN hsaprof_sources x USING (id);
