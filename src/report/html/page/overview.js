// Where the time went, each GPU's use, and the findings.

import { card, element, legend, notesCard, prepareCanvas, prose } from 'page/dom.js';
import { findingCards } from 'page/findings.js';
import { shadeGaps } from 'page/paint.js';
import { rooflineCard } from 'page/roofline.js';
import { stepsCard } from 'page/steps.js';
import { tableGrid } from 'page/tables.js';
import { LEVEL_TEXTS, percentText, timeText } from 'page/units.js';

/** @import { Navigation } from './navigation.js' */
/** @import { ReportData } from './types.js' */
/** @import { Row, Trace } from './slices.js' */

/** The tables that the overview repeats, if the report has them. */
const URGENT_TABLES = ['Where it ended', 'Where it is now', 'Running at the end', 'Running now'];
const RANKS_TABLE = 'Ranks, from their first offload to their last';
const MOST_RANKS = 4;

/** @type {<Item>(items: Item[], figure: (item: Item) => number) => number} */
const total = (items, figure) => items.reduce((sum, item) => sum + figure(item), 0);

/**
 * @param {ReportData} data
 * @returns {HTMLElement}
 */
function wallTime(data) {
  const { processes, sites, devices, startup, mpi_calls: calls, part: chosen } = data.report;
  const isForeign = data.processes.some((process) => process.is_foreign);
  /** @type {(...parts: string[]) => number} */
  const inSites = (...parts) => total(sites, (site) => total(parts, (part) => site.breakdown[`${part}_ns`]));
  // Without constructs, only the GPUs tell.
  const [kernels, copies] = inSites('kernel', 'copies', 'runtime')
    ? [inSites('kernel'), inSites('copies')]
    : [total(devices, (device) => device.kernel_busy_ns), total(devices, (device) => device.busy_ns - device.kernel_busy_ns)];
  /** @type {[string, string, number][]} */
  const parts = [
    ['kernel', 'In kernels', kernels],
    ['unfinished', 'Unfinished kernels', inSites('unfinished')],
    ['to', 'Copying', copies],
    ['construct', 'Allocation, queues and runtime', inSites('allocation', 'queue', 'runtime', 'unknown')],
    ['mpi', 'MPI', total(calls, (call) => call.ns)],
    ['operation', 'Start-up', startup.host_ns],
  ];
  const run = total(processes, (process) => process.recorded_ns);
  const unrecorded = total(processes, (process) => process.end_ns - process.start_ns) - run;
  const known = total(parts, (part) => part[2]);
  parts.push(isForeign ? ['idle', 'Not in the trace', Math.max(0, run - known)] : ['parallel', 'Host code', Math.max(0, run - known)]);
  const shown = parts.filter(([, , ns]) => ns > 0);
  const bars = shown.map(([style, name, ns]) => element('div', { title: name, style: `flex: ${ns / Math.max(run, known)} 0 0; background: var(--${style})` }));
  const remarks = [
    processes.length > 1 ? 'The processes are added up.' : '',
    known > run ? `${chosen ? 'What began in the part counts whole, or threads' : 'Threads'} or GPUs worked at once, so these add up to more than the time that passed.` : '',
    unrecorded > 0 ? `Another ${timeText(unrecorded)} ${chosen ? 'is outside the part' : 'was not recorded'}, and is left out.` : '',
    isForeign ? 'This is another tool’s file, which does not tell what the rest of the time went to.' : '',
  ];
  return card(
    'Where the time went',
    element('div', { class: 'stack' }, ...bars),
    legend(shown.map(([style, name, ns]) => [style, `${name} ${timeText(ns)} (${percentText(ns, Math.max(run, known))})`])),
    element('p', { class: 'muted' }, remarks.join(' ')),
  );
}

/**
 * @param {Row[]} rows Of one GPU
 * @param {Trace} trace
 * @param {Navigation} navigation
 * @returns {HTMLElement}
 */
function strip(rows, trace, navigation) {
  const [first, last] = trace.data.span;
  const gaps = trace.gaps.get(rows[0].track.process);
  const canvas = element('canvas', { class: 'strip', role: 'img', 'aria-label': 'Kernels and copies over time' });
  /** @type {() => void} */
  const draw = () => {
    const { pen, colour } = prepareCanvas(canvas);
    const width = canvas.clientWidth;
    const height = canvas.clientHeight;
    for (let x = 0; x < width; x += 4) {
      const [from, to] = [x, x + 4].map((edge) => first + ((last - first) * edge) / width);
      let top = height;
      for (const row of rows) {
        const bar = Math.min(top, (height * (row.busyUntil(to) - row.busyUntil(from))) / (to - from));
        pen.fillStyle = colour(row.track.style);
        pen.fillRect(x, (top -= bar), 4, bar);
      }
    }
    if (gaps) shadeGaps({ pen, colour }, gaps, { from: first, to: last, width, top: 0, height });
  };
  new ResizeObserver(draw).observe(canvas);
  document.addEventListener('theme', draw);
  canvas.addEventListener('click', (event) => {
    const time = first + ((last - first) * event.offsetX) / canvas.clientWidth;
    navigation.time(time - (last - first) / 40, time + (last - first) / 40);
  });
  return canvas;
}

/**
 * @param {Trace} trace
 * @param {Navigation} navigation
 * @returns {HTMLElement[]}
 */
function gpuUse(trace, navigation) {
  const { data, rows } = trace;
  const MOST = 16;
  /** @type {Map<string, Row[]>} */
  const gpus = new Map();
  for (const row of rows.filter(({ track }) => track.gpu !== null && !LEVEL_TEXTS.has(track.style))) {
    const name = `GPU ${row.track.gpu}${data.processes.length > 1 ? ` of ${data.processes[row.track.process].name}` : ''}`;
    gpus.set(name, [...(gpus.get(name) ?? []), row]);
  }
  const strips = [...gpus].slice(0, MOST).flatMap(([name, own]) => [element('span', {}, name), strip(own, trace, navigation)]);
  const axis = element('div', { class: 'ends muted' }, ...data.span.map((ns) => element('span', {}, timeText(ns))));
  const rest = element('p', { class: 'muted' }, gpus.size > MOST ? `The timeline has ${gpus.size - MOST} more.` : '');
  /** @type {[string, string][]} */
  const unknown = [['unfinished', 'Submitted and not finished'], ['gap', data.report.part ? 'Left out' : 'Not recorded']];
  const shown = unknown.filter(([style]) => data.kinds.some((kind) => kind.style === style));
  const key = legend([['kernel', 'Kernels'], ['to', 'To GPU'], ['from', 'From GPU'], ['idle', data.processes.some((process) => process.is_foreign) ? 'Nothing in the trace' : 'Idle'], ...shown]);
  return gpus.size ? [card('GPU use over time', element('div', { class: 'strips' }, ...strips, element('span'), axis), key, rest)] : [];
}

/**
 * @param {Trace} trace
 * @param {Navigation} navigation
 * @returns {HTMLElement}
 */
export function overview(trace, navigation) {
  const { data } = trace;
  const { report } = data;
  /** @type {(title: string, most: number) => HTMLElement[]} */
  const tableCards = (title, most) => {
    const found = data.tables.filter((table) => table.title === title && table.rows.length);
    return found.map((table) => card(title, tableGrid({ ...table, rows: table.rows.slice(0, most) }, data, navigation)));
  };
  return element(
    'div',
    {},
    ...report.warnings.map((warning) => card('Warning', element('p', {}, ...prose(warning)))),
    ...URGENT_TABLES.flatMap((title) => tableCards(title, Infinity)),
    wallTime(data),
    ...gpuUse(trace, navigation),
    ...tableCards(RANKS_TABLE, MOST_RANKS),
    ...stepsCard(data, navigation),
    ...rooflineCard(report, navigation),
    ...findingCards(data, navigation),
    ...notesCard(report.notes.filter((note) => !report.warnings.includes(note))),
  );
}
