// The shapes of what hsaprof puts in the page. docs/report.md has the report's keys.

/**
 * @typedef {{ count: number, bytes: number, ns: number }} Tally
 * @typedef {{ file: string | null, line: number | null, function: string | null }} Source
 * @typedef {{ to_device: Tally, from_device: Tally, between_devices: Tally }} Copies
 * @typedef {Copies & { calls: number, host_ns: number, kernels: { count: number, ns: number } }} Costs
 * @typedef {Source & Costs & { kernel_symbol: string | null, breakdown: Record<string, number>,
 *   callers: (Source & Costs)[] }} Site
 * @typedef {{ name: string, symbol: string, count: number, ns: number, min_ns: number | null, max_ns: number | null,
 *   p50_ns: number | null, metrics: Metrics }} Kernel
 * @typedef {{ source: string, product: string | null, per_second: Record<string, number | undefined> }} Roofs
 * @typedef {{ arithmetic_intensity: number | null, flops_per_second: number | null, bandwidth_share: number | null,
 *   compute_share: number | null, bound: string | null, roofs: Roofs | null, counted_launches: number }} Metrics
 * @typedef {Source & { kind: string, accepted: boolean }} Finding
 * @typedef {Source & { kinds: string[], message: string, saving_ns: number | null, kernel_symbol: string | null,
 *   accepted: boolean }} Fix
 * @typedef {Source & { ns: number, gpu_idle_ns: number }} Hotspot
 * @typedef {{ file: string | null, line: number | null, samples: number, active_lanes: number | null,
 *   stall_reasons: Record<string, number> | null }} WaveLine
 * @typedef {{ command: string, host: string, start_ns: number, end_ns: number, recorded_ns: number,
 *   memory_mode: string | null }} Process
 * @typedef {{ processes: Process[], devices: { busy_ns: number, kernel_busy_ns: number }[], sites: Site[],
 *   kernels: Kernel[], variables: (Copies & { name: string })[], hotspots: Hotspot[], findings: Finding[], fixes: Fix[],
 *   mpi_calls: { ns: number }[], pc_samples: { lines: WaveLine[] }[],
 *   startup: { host_ns: number }, notes: string[], warnings: string[] }} Report
 *
 * A table as people see it. Its `numbers` are behind its `texts`, and a `link` tells which events a row is about.
 * @typedef {{ site: number } | { kernel: string } | { variable: string } | { samples: Source }} Link
 * @typedef {{ texts: string[], numbers: (number | null)[], is_part: boolean, link: Link | null }} TableRow
 * @typedef {{ title: string, columns: { heading: string, is_numeric: boolean }[], rows: TableRow[] }} Table
 *
 * Durations, each with how often it was seen, in ascending order.
 * @typedef {[number, number][]} Histogram
 *
 * What the slices of one kind have in common. `site` is an index into the report's, and `track` is their thread's.
 * @typedef {{ name: string, style: string, site: number | null, place: string | null, lines: string[],
 *   variable: string | null, symbol: string | null, track: number }} Kind
 * @typedef {{ process: number, name: string, style: string, gpu: number | null, rows: number[] }} Track
 * @typedef {{ path: string, problem: string | null, lines: [number, string][] }} Excerpt
 * @typedef {{ page: 'report', report: Report, withheld: string | null, labels: string[], tables: Table[], processes: string[], tracks: Track[], kinds: Kind[],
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
