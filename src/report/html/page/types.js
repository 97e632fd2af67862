// The shapes of what hsaprof puts in the page. docs/report.md has the report's keys.

/**
 * @typedef {{ count: number, bytes: number, ns: number }} Tally
 * @typedef {{ file: string | null, line: number | null, function: string | null }} Source
 * @typedef {{ to_device: Tally, from_device: Tally, between_devices: Tally }} Copies
 * @typedef {Copies & { calls: number, host_ns: number, kernels: { count: number, ns: number } }} Costs
 * @typedef {Source & Costs & { kernel_symbol: string | null, breakdown: Record<string, number>,
 *   callers: (Source & Costs)[], variables: { name: string }[] }} Site
 * @typedef {{ name: string, symbol: string, count: number, ns: number, min_ns: number | null, max_ns: number | null,
 *   p50_ns: number | null, metrics: Metrics }} Kernel
 * @typedef {{ source: string, product: string | null, per_second: Record<string, number | undefined> }} Roofs
 * @typedef {{ arithmetic_intensity: number | null, flops_per_second: number | null, bandwidth_share: number | null,
 *   compute_share: number | null, bound: string | null, roofs: Roofs | null, counted_launches: number }} Metrics
 * @typedef {Source & { kind: string, variable: string | null, fix: number, accepted: boolean }} Finding
 * @typedef {Source & { kinds: string[], message: string, saving_ns: number | null, kernel_symbol: string | null,
 *   id: number, process: number | null, processes: number, accepted: boolean }} Fix
 * @typedef {Source & { ns: number, gpu_idle_ns: number }} Hotspot
 * @typedef {{ file: string | null, line: number | null, samples: number, active_lanes: number | null,
 *   stall_reasons: Record<string, number> | null }} WaveLine
 * @typedef {{ command: string, host: string, start_ns: number, end_ns: number, recorded_ns: number,
 *   pid: number, rank: number | null, memory_mode: string | null }} Process
 * @typedef {{ processes: Process[], devices: { busy_ns: number, kernel_busy_ns: number }[], sites: Site[],
 *   kernels: Kernel[], variables: (Copies & { name: string })[], hotspots: Hotspot[], findings: Finding[], fixes: Fix[],
 *   mpi_calls: { ns: number }[], pc_samples: { lines: WaveLine[] }[],
 *   part: string | null, steps: object | null, startup: { host_ns: number }, notes: string[], warnings: string[] }} Report
 *
 * A table as people see it. Its `numbers` are behind its `texts`, and a `link` tells which events a row is about.
 * @typedef {{ site: number } | { kernel: string } | { variable: string } | { samples: Source } | { step: number }} Link
 * @typedef {{ texts: string[], numbers: (number | null)[], is_part: boolean, link: Link | null }} TableRow
 * @typedef {{ title: string, lead: string[], columns: { heading: string, is_numeric: boolean }[], rows: TableRow[] }} Table
 *
 * Durations, each with how often it was seen, in ascending order.
 * @typedef {[number, number][]} Histogram
 *
 * What the slices of one kind have in common. `site` is an index into the report's, and `track` is their thread's.
 * @typedef {{ name: string, short: string, style: string, process: number, site: number | null, place: string | null, lines: string[],
 *   variable: string | null, symbol: string | null, track: number }} Kind
 * @typedef {{ process: number, name: string, style: string, gpu: number | null, queue: number | null, rows: number[] }} Track
 * @typedef {{ path: string, problem: string | null, lines: [number, string][] }} Excerpt
 *
 * A process of the timeline. `id` is an index into the report's, and a foreign one is from another tool's file.
 * @typedef {{ name: string, id: number | null, is_foreign: boolean }} TracedProcess
 * @typedef {{ vgprs: number | null, accum_vgprs: number | null, sgprs: number | null, lds_bytes: number, scratch_bytes: number,
 *   occupancy: number | null, occupancy_limit: string | null }} Resources
 * @typedef {{ grid: number[], workgroup: number[], resources: Resources }} Shape
 * Columns. Of each `group` of steps, the longest is listed. A length is from a step's issue to its end.
 * @typedef {{ indices: number[], starts: number[], lengths: number[], times: number[], group: number }} Steps
 * @typedef {{ page: 'report', report: Report, withheld: string | null, tables: Table[], processes: TracedProcess[], tracks: Track[], kinds: Kind[],
 *   shapes: Shape[], steps: Steps,
 *   span: [number, number], grain: number, sources: Excerpt[] | null,
 *   histograms: { sites: Histogram[], kernels: Record<string, Histogram>, variables: Record<string, Histogram> } }} ReportData
 *
 * @typedef {{ label: string, clock: string, cells: string[], regression: boolean, details: string[],
 *   histograms: [Histogram, Histogram] }} Compared
 * @typedef {{ page: 'comparison', conclusion: string, regression: boolean, totals: string[][], rows: Compared[],
 *   notes: string[] }} ComparisonData
 * @typedef {{ label: string, clock: string, ns: number[], shifts: [number, string][] }} Trend
 * @typedef {{ title: string, results: string[], reasons: (string | null)[], trends: Trend[] }} CaseHistory
 * @typedef {{ page: 'history', cases: CaseHistory[] }} HistoryData
 * @typedef {{ name: string, status: string, message: string, output: string | null, comparison: ComparisonData | null }} SuiteCase
 * @typedef {{ page: 'suite', conclusion: string, is_bad: boolean, rows: string[][], cases: SuiteCase[] }} SuiteData
 * @typedef {{ page: 'text', text: string }} TextData
 */

export {};
